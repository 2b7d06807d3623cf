"""Reject invalid and late trades, and track the watermark (event time) of one input."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_grid import MARKET_CLOSED
from comove_streams.jit import compile_kernel
from comove_streams.times import DAY, MIN_TIMESTAMP, MINUTE
from comove_streams.types import TradeBatch

# How far ahead of the clock a timestamp may be.
CLOCK_TOLERANCE = MINUTE
# The number of trades needed to advance the watermark by more than one block.
JUMP_CONFIRMATION_COUNT = 3

# Label values of the metric `dropped_trades_total`.
REJECTION_REASONS = ("bad_price", "stamped_1970", "future", "late", "market_closed")
_BAD_PRICE, _EPOCH_TIMESTAMP, _FUTURE, _LATE, _MARKET_CLOSED = range(5)
_START_OF_1971 = 365 * DAY
_NO_CLOSE_DELAY = -1
# Indices into the state array. Kafka checkpoints store it, so the order is fixed.
_WATERMARK, _JUMP_COUNT, _EARLIEST_JUMP_TIME = range(3)


class TradeValidator:
    """Validates the trades of one input.

    A block accepts trades until the watermark is `close_delay` past its end. With a `close_delay`
    of None, as for files, the watermark makes no trade late.
    """

    def __init__(self, block_length: int, close_delay: int | None) -> None:
        self._block_length = block_length
        self._close_delay = _NO_CLOSE_DELAY if close_delay is None else close_delay
        self._state = np.array([MIN_TIMESTAMP, 0, 0], np.int64)

    @property
    def watermark(self) -> int:
        return int(self._state[_WATERMARK])

    @property
    def state(self) -> list[int]:
        """The complete mutable state, for checkpoints."""
        return list(self._state.tolist())

    @state.setter
    def state(self, values: list[int]) -> None:
        self._state[:] = values

    def advance_watermark(self, time: int) -> None:
        """Record that the input has sent every trade up to `time`."""
        self._state[_WATERMARK] = max(time, self.watermark)

    def validate_trades(
        self,
        trades: TradeBatch,
        ends: NDArray[np.int64],
        last_closed_end: int,
        now: int,
        drops: Counter[str],
        allow_1970: bool = False,
    ) -> NDArray[np.bool_]:
        """Return the mask of valid trades, and count the others in `drops` by reason.

        `ends` contains the block end of each trade. Without `allow_1970`, a timestamp in that year
        is a placeholder.
        """
        is_valid, rejection_counts = _validate_rows(
            trades.times,
            trades.prices,
            ends,
            self._state,
            self._block_length,
            self._close_delay,
            last_closed_end,
            now + CLOCK_TOLERANCE,
            allow_1970,
        )
        for reason, count in zip(REJECTION_REASONS, rejection_counts.tolist(), strict=True):
            if count:
                drops[reason] += count
        return is_valid


@compile_kernel()
def _validate_rows(
    times: NDArray[np.int64],
    prices: NDArray[np.float64],
    ends: NDArray[np.int64],
    state: NDArray[np.int64],
    block_length: int,
    close_delay: int,
    last_closed_end: int,
    max_time: int,
    allow_1970: bool,
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Return the mask of valid rows and the count for each rejection reason. Update `state`."""
    is_valid = np.zeros(len(times), np.bool_)
    rejection_counts = np.zeros(len(REJECTION_REASONS), np.int64)
    for row in range(len(times)):
        time = times[row]
        if not 0.0 < prices[row] < np.inf:
            rejection_counts[_BAD_PRICE] += 1
        elif not allow_1970 and 0 <= time < _START_OF_1971:
            rejection_counts[_EPOCH_TIMESTAMP] += 1
        elif time > max_time:
            rejection_counts[_FUTURE] += 1
        else:
            if ends[row] == MARKET_CLOSED:
                rejection_counts[_MARKET_CLOSED] += 1
            elif ends[row] <= last_closed_end or (
                close_delay != _NO_CLOSE_DELAY and ends[row] + close_delay <= state[_WATERMARK]
            ):
                rejection_counts[_LATE] += 1
                continue
            else:
                is_valid[row] = True
            if time > state[_WATERMARK] + block_length:
                # One outlier timestamp must not close blocks, so other trades must confirm a jump.
                if state[_JUMP_COUNT] == 0 or time < state[_EARLIEST_JUMP_TIME]:
                    state[_EARLIEST_JUMP_TIME] = time
                state[_JUMP_COUNT] += 1
                if state[_JUMP_COUNT] == JUMP_CONFIRMATION_COUNT:
                    state[_WATERMARK] = max(state[_WATERMARK], state[_EARLIEST_JUMP_TIME])
                    state[_JUMP_COUNT] = 0
            elif time > state[_WATERMARK]:
                state[_WATERMARK] = time
                state[_JUMP_COUNT] = 0
    return is_valid, rejection_counts
