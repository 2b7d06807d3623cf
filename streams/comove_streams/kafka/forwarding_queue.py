"""The `TradeSink` that buffers a venue's trades until they are sent to Kafka."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from comove_streams.block_grid import BlockGrid
from comove_streams.kafka.aggregation.retractions import AmendmentResolver, get_block_end
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP
from comove_streams.types import TradeAmendment, TradeBatch, TradeRow
from comove_streams.validation import CLOCK_TOLERANCE

MAX_QUEUED_TRADES = 5_000_000

type QueuedEvent = TradeBatch | TradeRetraction


class ForwardingQueue:
    """Queues trades and retractions in order. When it is full, the oldest are dropped.

    It also builds the open blocks as `watch` would. A consumer retains only each symbol's best
    trade, so when a cancel or correction removes that trade, the queue supplies its replacement.
    `overflow_ends` contains the blocks of the dropped trades.
    """

    def __init__(
        self, grid: BlockGrid, grace: int, last_closed_end: int, track_amendments: bool
    ) -> None:
        self.last_closed_end = last_closed_end
        self.close_delay = grid.lookahead + grace
        self.overflow_count = 0
        self.overflow_ends: set[int] = set()
        self._grid = grid
        self._resolver = AmendmentResolver(grid, grace, track_amendments)
        self._rows_by_end: dict[int, list[TradeRow]] = {}
        self._latest_time = MIN_TIMESTAMP
        # Each event with the latest trade time up to and including it.
        self._events: deque[tuple[int, QueuedEvent]] = deque()
        self._size = 0

    @property
    def watermark(self) -> int:
        return self._resolver.sink.watermark

    @property
    def is_empty(self) -> bool:
        return not self._events

    def add_trades(self, trades: TradeBatch, now: int) -> None:
        is_valid = trades.times <= now + CLOCK_TOLERANCE
        self._latest_time = int(trades.times[is_valid].max(initial=self._latest_time))
        self._enqueue_event(trades)
        self._resolver.sink.add_trades(trades, now)
        self._rows_by_end |= self._resolver.close_complete_blocks()

    def apply_amendments(self, amendments: Sequence[TradeAmendment], now: int) -> None:
        for event in self._resolver.resolve_amendments(amendments, now):
            self._enqueue_event(event)

    def advance_watermark(self, time: int) -> None:
        self._resolver.sink.advance_watermark(time)

    def is_complete(self, end: int) -> bool:
        """Return whether the venue has moved past the grace of the block at `end`."""
        return max(self.watermark, self._latest_time) >= end + self.close_delay

    def get_best_trades(self, end: int) -> list[TradeRow]:
        return self._rows_by_end.get(end) or self._resolver.builder.get_rows([end])

    def close_blocks(self, until: int) -> None:
        """Record that the blocks up to `until` need no further backfill."""
        self.last_closed_end = until
        self._rows_by_end = {end: rows for end, rows in self._rows_by_end.items() if end > until}

    def pop_events(self, before: int = MAX_TIMESTAMP) -> list[QueuedEvent]:
        """Remove and return the events that precede the first trade at or after `before`."""
        events = []
        while self._events and self._events[0][0] < before:
            events.append(self._pop_event())
        return events

    def _pop_event(self) -> QueuedEvent:
        _, event = self._events.popleft()
        self._size -= _count_trades(event)
        return event

    def _enqueue_event(self, event: QueuedEvent) -> None:
        self._events.append((self._latest_time, event))
        self._size += _count_trades(event)
        while self._size > MAX_QUEUED_TRADES:
            self.overflow_count += _count_trades(dropped := self._pop_event())
            if isinstance(dropped, TradeBatch):
                ends = np.unique(self._grid.get_block_ends(dropped.times))
                self.overflow_ends.update(ends.tolist())
            else:
                self.overflow_ends.add(get_block_end(self._grid, dropped.trade))


def _count_trades(event: QueuedEvent) -> int:
    return len(event) if isinstance(event, TradeBatch) else 1
