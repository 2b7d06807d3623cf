"""Infer the length of a file's bars from their spacing."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.times import DAY, HOUR, MINUTE, SECOND, format_duration
from comove_streams.trade_table import find_unique_times
from comove_streams.types import TradeBatch

SAMPLE_SYMBOL_COUNT = 20
EDGE_BAR_COUNT = 20
MAX_WEEKEND_GAP = 5 * DAY


class BarSpacing:
    """The spacing of a file's bars, measured on the symbols with the most bars in `batches`.

    `length` is `declared_length` if the vendor's layout states one, and None if no symbol has two
    bars. `is_reliable` is False if the bars are few or irregular. `is_before_minute` is True if
    timestamps are like 10:59:59.999, which is the end of a bar.
    """

    def __init__(self, batches: Sequence[TradeBatch], declared_length: int | None) -> None:
        symbols = _select_sample_symbols(batches)
        times_by_batch = [_split_times_by_symbol(batch, symbols) for batch in batches]
        series = [
            find_unique_times(np.concatenate(times)) for times in zip(*times_by_batch, strict=True)
        ]
        gaps = np.concatenate([np.empty(0, np.int64), *map(np.diff, series)])
        self.is_at_midnight = not any((times % DAY).any() for times in series)
        self.length = _find_typical_gap(gaps) if len(gaps) else None
        self.is_reliable = bool(
            len(gaps) >= EDGE_BAR_COUNT and np.mean(_round_gaps(gaps) == self.length) > 0.5
        )
        all_times = np.concatenate([np.empty(0, np.int64), *series])
        self.is_before_minute = bool(
            (all_times % MINUTE >= MINUTE - SECOND).sum() > 0.9 * len(all_times)
        )
        self.is_daily = self.length == DAY and (
            self.is_reliable or (self.is_at_midnight and len(gaps) > 1)
        )
        gaps = _round_gaps(gaps)
        is_short = all(len(times) <= 2 for times in series) and (gaps <= MAX_WEEKEND_GAP).all()
        if declared_length:
            self.length, self.is_reliable = declared_length, True
        elif is_short and (self.is_at_midnight or (len(gaps) and not (gaps % DAY).any())):
            # A single date is a daily bar, and so are a Friday and a Monday.
            self.length = DAY
        self._edge_times = {symbol: np.empty(0, np.int64) for symbol in symbols}

    def resolve_length(self, default_lengths: Mapping[bool, int], block_length: int | None) -> int:
        """Return the bar length, and check it against the requested `block_length`, if any.

        `default_lengths`, from `find_default_lengths`, applies if the spacing is not reliable.
        """
        length = self.length
        default_length = None if self.is_reliable else default_lengths.get(self.is_at_midnight)
        if default_length and (length is None or length % default_length == 0):
            length = default_length
        if not (length := length or block_length):
            raise FileError("no symbol has two bars, so the bar length is unknown; pass --block")
        description = f"the bars are {format_duration(length)} apart"
        if length > DAY:
            raise FileError(f"{description}, but a block is at most 1d; use daily or shorter bars")
        if block_length and length > block_length:
            raise FileError(
                f"{description}, longer than --block {format_duration(block_length)}; "
                "omit --block, or use shorter bars"
            )
        return length

    def update_edges(self, batch: TradeBatch) -> None:
        """Retain the earliest and latest timestamps of the file, for `check_constant_length`."""
        symbols = list(self._edge_times)
        for symbol, new_times in zip(symbols, _split_times_by_symbol(batch, symbols), strict=True):
            times = find_unique_times(np.r_[self._edge_times[symbol], new_times])
            edge_times = np.r_[times[: EDGE_BAR_COUNT + 1], times[-EDGE_BAR_COUNT:]]
            self._edge_times[symbol] = find_unique_times(edge_times)

    def check_constant_length(self, length: int) -> None:
        """Reject a file whose first or last bars are regularly spaced, but not by `length`.

        Reading daily bars as hourly ones would expose each close 23 hours early.
        """
        series = [times for times in self._edge_times.values() if len(times) > EDGE_BAR_COUNT]
        if not series:
            return
        edges = {"first": slice(EDGE_BAR_COUNT), "last": slice(-EDGE_BAR_COUNT, None)}
        for edge_name, edge in edges.items():
            gaps = np.concatenate([np.diff(times[edge]) for times in series])
            edge_length = _find_typical_gap(gaps)
            # Sparse trading also widens the gaps, but irregularly.
            if edge_length != length and np.mean(_round_gaps(gaps) == edge_length) > 2 / 3:
                raise FileError(
                    f"most bars are {format_duration(length)} apart but the {edge_name} ones "
                    f"{format_duration(edge_length)}; put each bar length in a separate file"
                )


def find_default_lengths(spacings: Iterable[BarSpacing]) -> dict[bool, int]:
    """Return the most common reliable bar length, keyed by `is_at_midnight`."""
    counts = Counter(
        (spacing.is_at_midnight, spacing.length) for spacing in spacings if spacing.is_reliable
    )
    return {
        is_at_midnight: length
        for (is_at_midnight, length), _ in reversed(counts.most_common())
        if length
    }


def _select_sample_symbols(batches: Sequence[TradeBatch]) -> list[str]:
    """Return the symbols with the most bars, and so with the minimum of gaps."""
    bar_counts: Counter[str] = Counter()
    for batch in batches:
        batch_counts = np.bincount(batch.symbol_indices, minlength=len(batch.symbols)).tolist()
        bar_counts.update(dict(zip(batch.symbols, batch_counts, strict=True)))
    return sorted(bar_counts, key=lambda name: (-bar_counts[name], name))[:SAMPLE_SYMBOL_COUNT]


def _split_times_by_symbol(batch: TradeBatch, symbols: Sequence[str]) -> list[NDArray[np.int64]]:
    indexes = {symbol: index for index, symbol in enumerate(batch.symbols)}
    symbol_indices = [indexes.get(symbol, -1) for symbol in symbols]
    is_selected = np.isin(np.arange(len(batch.symbols)), symbol_indices)[batch.symbol_indices]
    times, row_indices = batch.times[is_selected], batch.symbol_indices[is_selected]
    return [times[row_indices == index] for index in symbol_indices]


def _round_gaps(gaps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Remove timestamp jitter, and the hour that a DST transition adds to or removes from days."""
    gaps = np.where(gaps > 0.9 * MINUTE, (gaps + MINUTE // 2) // MINUTE * MINUTE, gaps)
    days = np.maximum((gaps + HOUR) // DAY, 1) * DAY
    return np.where(abs(gaps - days) <= HOUR, days, gaps)


def _find_typical_gap(gaps: NDArray[np.int64]) -> int:
    """Return the shortest gap that is at least half as frequent as the mode.

    The mode itself may be the overnight gap if there are only two bars per day.
    """
    lengths, counts = np.unique(_round_gaps(gaps), return_counts=True)
    return int(lengths[2 * counts >= counts.max()][0])
