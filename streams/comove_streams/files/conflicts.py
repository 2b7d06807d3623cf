"""Distinguish a revised bar from two different series that share a symbol."""

from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.files.inspection import InspectedFile
from comove_streams.files.schema.column_schema import ColumnSchema, apply_schema
from comove_streams.files.schema.header import COMMENT_NAMES, OTHER_NAMES, is_number_like
from comove_streams.files.schema.time_columns import contains_dates, contains_times
from comove_streams.files.values.symbols import SymbolIds, normalize_symbols
from comove_streams.times import format_time
from comove_streams.types import TradeBatch

# A revision is smaller than a 3-for-2 split, and affects few of a symbol's blocks.
MAX_REVISION_RATIO = 1.4
MAX_REVISED_FRACTION = 0.2
TOLERATED_REVISION_COUNT = 3

# The same price differs by less than this in single and double precision.
_RELATIVE_TOLERANCE = 1e-6
_MAX_EVIDENCE_ROWS = 1_000_000


class _Conflict(NamedTuple):
    ratio: float
    symbol: str
    symbol_id: int
    time: int
    description: str


class _Extent(NamedTuple):
    """The symbols and the period of one batch of a file."""

    path: PurePath
    symbol_ids: NDArray[np.int32]
    min_time: int
    max_time: int


class ConflictChecker:
    """Check the closes that replace another close of the same symbol and bar, in any file."""

    def __init__(self) -> None:
        self._symbol_ids = SymbolIds()
        # The numbers of priced blocks and of revisions, by symbol id.
        self._counts = np.zeros((2, 0), np.int64)
        self._extents: list[_Extent] = []
        self._largest_revision: _Conflict | None = None

    def check_batch(
        self, file: InspectedFile, bars: TradeBatch, replaced_prices: NDArray[np.float64]
    ) -> int:
        """Return the number of revised closes. Raise if they are too large or too frequent.

        `replaced_prices` is the output of `BlockBuilder.add_trades`.
        """
        ids = self._symbol_ids.get_ids(bars)
        min_time, max_time = int(bars.times.min()), int(bars.times.max())
        self._extents.append(_Extent(file.path, ids.astype(np.int32), min_time, max_time))
        if (missing_count := int(ids.max()) + 1 - self._counts.shape[1]) > 0:
            self._counts = np.pad(self._counts, [(0, 0), (0, 2 * missing_count)])
        block_counts, revision_counts = self._counts
        new_symbol_indices = bars.symbol_indices[replaced_prices == 0]
        block_counts[ids] += np.bincount(new_symbol_indices, minlength=len(ids))
        rows = np.flatnonzero(replaced_prices > 0)
        ratios = np.exp(np.abs(np.log(bars.prices[rows]) - np.log(replaced_prices[rows])))
        is_revised = ratios > 1 + _RELATIVE_TOLERANCE
        if not is_revised.any():
            return 0
        rows, ratios = rows[is_revised], ratios[is_revised]
        row_ids = ids[bars.symbol_indices[rows]]
        np.add.at(revision_counts, row_ids, 1)
        limits = np.maximum(TOLERATED_REVISION_COUNT, MAX_REVISED_FRACTION * block_counts[row_ids])
        is_conflict = (ratios > MAX_REVISION_RATIO) | (revision_counts[row_ids] > limits)
        index = np.where(is_conflict | ~is_conflict.any(), ratios, 0).argmax()
        row = rows[index]
        symbol, time = bars.symbols[bars.symbol_indices[row]], int(bars.times[row])
        description = (
            f"{symbol} has the closes {replaced_prices[row]:.10g} and {bars.prices[row]:.10g} "
            f"for the bar that ends at {format_time(time + 1)}"
        )
        conflict = _Conflict(ratios[index], symbol, row_ids[index], time, description)
        if is_conflict.any():
            advice = _find_separating_column(file, symbol, text_only=False)
            raise FileError(f"{description}; {advice or self._suggest_file_fix(file, conflict)}")
        self._largest_revision = max(conflict, self._largest_revision or conflict)
        return len(rows)

    def finish_file(self, file: InspectedFile) -> str | None:
        """Return a warning about the revisions in `file`. Raise if a text column separates them."""
        revision, self._largest_revision = self._largest_revision, None
        if revision and (advice := _find_separating_column(file, revision.symbol, text_only=True)):
            raise FileError(f"{revision.description}; {advice}")
        return revision and f"{revision.description}; the later row of such a bar is used"

    def _suggest_file_fix(self, file: InspectedFile, conflict: _Conflict) -> str:
        for path, symbol_ids, min_time, max_time in reversed(self._extents):
            is_covered = min_time <= conflict.time <= max_time and conflict.symbol_id in symbol_ids
            if is_covered and path != file.path:
                advice = f"one is from {path}; omit one of the files, or give them distinct symbols"
                if len(file.schema.wide_symbols) == 1:
                    advice += ", or pass --close-column if each file is named after its symbol"
                return advice
        return (
            "keep one row per symbol and bar, or pass --symbol-column or --time-column if another "
            "column distinguishes the rows"
        )


def _find_separating_column(file: InspectedFile, symbol: str, text_only: bool) -> str | None:
    """Return advice that names a column in which the conflicting rows of `symbol` differ."""
    schema = file.schema
    used_indexes = {*schema.column_indexes.values(), *schema.wide_symbols}
    numeric_indexes = {
        index
        for index in range(len(schema.header))
        if schema.matches_majority(index, is_number_like) or contains_times(schema, index)
    }
    ignored_names = {*OTHER_NAMES, *(COMMENT_NAMES if text_only else ())} - {"exchange", "side"}
    indexes = [
        index
        for index, name in enumerate(schema.normalized_header)
        if index not in used_indexes
        and name not in ignored_names
        and not (text_only and index in numeric_indexes)
    ]
    if not indexes or schema.wide_symbols:
        return None
    rows = _read_symbol_rows(file, symbol, indexes)
    counts = rows.group_by("time").agg(pl.col("price", r"^\d+$").n_unique())
    counts = counts.filter(pl.col("price") > 1)
    for index in sorted(indexes, key=numeric_indexes.__contains__):
        if 2 * (counts[str(index)] > 1).sum() <= counts.height:
            continue
        values = rows[str(index)].unique(maintain_order=True)
        if contains_times(schema, index):
            return _suggest_time_column(schema, index)
        if index not in numeric_indexes or 2 * len(values) <= rows.height:
            symbol_indexes = [
                value for name, value in schema.column_indexes.items() if name.startswith("symbol")
            ]
            positions = "+".join(str(value + 1) for value in (*symbol_indexes, index))
            return (
                f"the rows differ in column {schema.describe_column(index)}, which has "
                f"{', '.join(repr(value)[:30] for value in values.head(4))}; pass --symbol-column "
                f"{positions} to read them as separate symbols, or keep the rows of one value"
            )
    return None


def _suggest_time_column(schema: ColumnSchema, index: int) -> str:
    positions = str(index + 1)
    if not contains_dates(schema, index):
        positions = f"{schema.column_indexes['time'] + 1}+{positions}"
    return (
        f"the rows differ in column {schema.describe_column(index)}; pass --time-column "
        f"{positions} if it gives their times, or else keep one row per symbol and bar"
    )


def _read_symbol_rows(file: InspectedFile, symbol: str, indexes: list[int]) -> pl.DataFrame:
    """Read the unparsed rows of `symbol` again, with the columns `indexes` named by index."""
    column_indexes = file.schema.column_indexes | {str(index): index for index in indexes}
    table = apply_schema(file.open_table(), replace(file.schema, column_indexes=column_indexes))
    rows = table.first_chunk.clear()
    for chunk in table.iter_chunks():
        rows.vstack(chunk.filter(normalize_symbols(chunk["symbol"]) == symbol), in_place=True)
        if rows.height > _MAX_EVIDENCE_ROWS:
            break
    return rows
