"""Selection of the requested time range and symbols from a stream of blocks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from comove_detectors.analysis.panel import check_size_limits
from comove_detectors.analysis.preprocessing import PricePanel
from comove_detectors.arrays import FloatArray
from comove_streams.errors import InputError
from comove_streams.symbols import SymbolFilter
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, datetime_to_timestamp, format_time
from comove_streams.types import Block


@dataclass(frozen=True, slots=True)
class TimeRange:
    """Selects the blocks whose end timestamp is in (`start`, `stop`]."""

    start: int
    stop: int


def parse_time_range(start: str | None, stop: str | None) -> TimeRange:
    """Parse the values of `--from` and `--to`. None leaves that side unbounded."""
    time_range = TimeRange(
        _parse_interval(start, "--from")[0] if start else MIN_TIMESTAMP,
        _parse_interval(stop, "--to")[1] if stop else MAX_TIMESTAMP,
    )
    if time_range.start >= time_range.stop:
        raise InputError(f"--from {start} is not before --to {stop}")
    return time_range


def _parse_interval(text: str, flag: str) -> tuple[int, int]:
    """Return the start and end timestamps of a year, month or day. For a time, they are equal."""
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            start = datetime.fromisoformat(f"{text}-01-01"[:10])
            end = (start + timedelta(days=366 if len(text) == 4 else 31)).replace(day=1)
        else:
            start = datetime.fromisoformat(text.upper())
            end = start + timedelta(days=len(text) <= len("2007-12-31"))
    except ValueError, OverflowError:
        raise InputError(
            f"{flag} {text[:40]!r} is not a valid date or time; "
            "use a form such as 2007, 2007-06, 2007-06-30 or 2007-06-30T14:00Z"
        ) from None
    timezone = start.tzinfo or UTC
    return (
        datetime_to_timestamp(start.replace(tzinfo=timezone)),
        datetime_to_timestamp(end.replace(tzinfo=timezone)),
    )


def collect_prices(
    blocks: Iterable[Block], time_range: TimeRange, requested_symbols: Sequence[str]
) -> PricePanel:
    """Build a panel of the `requested_symbols` in any letter case, or of all symbols if empty.

    Size limits are checked after each block, so that an oversized input fails early.
    """
    selected: list[Block] = []
    available_symbols: set[str] = set()
    first_end, last_end = MAX_TIMESTAMP, MIN_TIMESTAMP
    for block in blocks:
        first_end, last_end = min(first_end, block.end), block.end
        if time_range.start < block.end <= time_range.stop:
            selected.append(block)
            available_symbols.update(block.symbols)
            check_size_limits(len(selected), len(requested_symbols) or len(available_symbols))
    if not available_symbols:
        message = "the period contains no block with prices"
        if first_end <= last_end:
            message += f"; the data runs from {format_time(first_end)} to {format_time(last_end)}"
        raise InputError(message)
    symbol_filter = SymbolFilter(requested_symbols)
    if missing := symbol_filter.find_missing(available_symbols):
        raise InputError(f"--symbols names {', '.join(missing[:5])}, with no price in the period")
    symbols = sorted(filter(symbol_filter.matches, available_symbols))
    ends = [block.end for block in selected]
    return PricePanel(np.array(ends), symbols, align_prices(selected, ends, symbols))


def align_prices(
    blocks: Iterable[Block], ends: Sequence[int], symbols: Sequence[str]
) -> FloatArray:
    """Return the prices of `blocks` as a matrix of `ends` by `symbols`, with NaN for missing."""
    rows = {end: row for row, end in enumerate(ends)}
    columns = {symbol: column for column, symbol in enumerate(symbols)}
    # The prices of other symbols are written to an extra column, which is discarded.
    prices = np.full((len(ends), len(symbols) + 1), np.nan)
    for block in blocks:
        if (row := rows.get(block.end)) is not None:
            prices[row, [columns.get(symbol, -1) for symbol in block.symbols]] = block.prices
    return prices[:, :-1]
