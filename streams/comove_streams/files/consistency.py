"""Checks for files that parse correctly but would produce wrong blocks."""

from collections import Counter
from collections.abc import Collection
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from comove_streams.calendars import SessionGrid
from comove_streams.files.errors import FileError
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.symbols import normalize_symbol
from comove_streams.times import DAY, format_time
from comove_streams.types import TradeBatch

MIN_JUMP = 0.2
MIN_JUMP_COUNT = 5
MAX_JUMP_FRACTION = 0.25
MAX_UNCOVERED_FRACTION = 0.05


class AssumedSymbolRegistry:
    """The time range of each file whose symbol comes from its name or from a constant column.

    It prevents `AAPL/2021.csv` and `MSFT/2021.csv` from merging into a symbol named 2021.
    """

    def __init__(self) -> None:
        self._ranges_by_origin: dict[str, list[tuple[PurePath, int, int]]] = {}

    def register_file(
        self, path: PurePath, schema: ColumnSchema, min_time: int, max_time: int
    ) -> None:
        """Record the file. Raise if it overlaps another file with the same `symbol_origin`."""
        if not schema.symbol_origin:
            return
        ranges = self._ranges_by_origin.setdefault(schema.symbol_origin, [])
        for other_path, other_min_time, other_max_time in ranges:
            if other_path != path and other_min_time < max_time and min_time < other_max_time:
                advice = "name each file after its symbol"
                if not schema.file_symbol:
                    position = schema.column_indexes["symbol"] + 1
                    advice = (
                        "pass --symbol-column none to use the file names, or --symbol-column "
                        f"{position} if the files have the same symbol"
                    )
                raise FileError(
                    f"no column is named symbol, and the file shares {schema.symbol_origin} and "
                    f"a period with {other_path}; {advice}"
                )
        ranges.append((path, min_time, max_time))


def check_single_symbol(trades: TradeBatch) -> None:
    """Reject `trades` of supposedly one symbol whose price repeatedly jumps between levels."""
    prices = trades.prices[np.argsort(trades.times, kind="stable")]
    prices = prices[(prices > 0) & np.isfinite(prices)]
    jump_count = np.count_nonzero(np.abs(np.diff(np.log(prices))) > MIN_JUMP)
    if jump_count > max(MIN_JUMP_COUNT, MAX_JUMP_FRACTION * len(prices)):
        raise FileError(
            "no column is named symbol, but the prices jump as if several symbols were mixed; "
            "give the column with --symbol-column, or pass --symbol-column none for one symbol"
        )


def check_calendar(grid: SessionGrid, times: NDArray[np.int64], assumed_utc: bool) -> None:
    """Reject `times` that cannot be matched to the sessions of `grid`."""
    if assumed_utc:
        raise FileError(
            f"times have no zone, which --calendar {grid.calendar} requires; "
            f"pass --timezone {grid.timezone} or --timezone UTC"
        )
    # Timestamps near zero are placeholders, which the trade validator drops.
    uncovered_times = times[~grid.is_covered(times) & (abs(times) > 365 * DAY)]
    if len(uncovered_times) > max(2, MAX_UNCOVERED_FRACTION * len(times)):
        raise FileError(
            f"the calendar {grid.calendar} has no session data for "
            f"{format_time(int(uncovered_times[0]))[:10]}; omit --calendar or those years"
        )


def find_case_collisions(symbols: Collection[str]) -> list[str]:
    """Return the sorted symbols that differ from another one only in letter case."""
    counts = Counter(map(normalize_symbol, symbols))
    return sorted(symbol for symbol in symbols if counts[normalize_symbol(symbol)] > 1)
