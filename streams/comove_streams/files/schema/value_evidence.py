"""Recognize open, high, low, close and volume columns by their values, in any language."""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise, permutations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.values.prices import parse_with_either_mark
from comove_streams.files.values.timestamps import is_descending

type _Values = NDArray[np.float64]

_MAX_COLUMN_COUNT = 40
_MIN_BAR_COUNT = 5
# Columns that are named like tickers need more evidence.
_MIN_BAR_COUNT_FOR_TICKERS = 15
_MIN_ENCLOSED_FRACTION = 0.9
# The range of a bar is 2 to 3 times its mean move. Distinct symbols drift much further apart.
_MAX_RANGE_IN_MOVES = 12
_DECISIVE_GAP_RATIO = 1.5
_MIN_VALUE_COUNT = 12
_MAX_FIELD_COUNT = 6
_MAX_SPREAD_IN_MOVES = 2
_MIN_VOLUME_MOVE = 0.15

_CLOSE_STEM_PATTERN = re.compile("cl[oô][st]|schluss|cierre|chius|fecham|ltimo|終|收|종가|закр")
_TICKER_PATTERN = re.compile(r"[A-Z0-9^][A-Z0-9.:/=_-]*")


def parse_log_values(schema: ColumnSchema, indexes: Sequence[int]) -> dict[int, _Values]:
    """Return the logarithms of the sampled values of each column, with NaN for any other text."""
    indexes = indexes[:_MAX_COLUMN_COUNT]
    rows = schema.sample_rows
    texts = [row[index] if index < len(row) else "" for index in indexes for row in rows]
    values = parse_with_either_mark(pl.Series(texts, dtype=pl.String))
    logarithms = np.log(np.where((values > 0) & np.isfinite(values), values, np.nan))
    return dict(zip(indexes, logarithms.reshape(len(indexes), len(rows)), strict=True))


def find_bar_ranges(schema: ColumnSchema, columns: dict[int, _Values]) -> dict[int, list[int]]:
    """Find adjacent columns of highs and lows that enclose two others, such as open and close.

    Return the indexes of the enclosed columns, by the index of the first column of each pair.
    """
    ranges = {}
    for first, second in pairwise(columns):
        high, low = columns[first], columns[second]
        if np.nansum(high - low) < 0:
            high, low = low, high
        is_bar = np.isfinite(high - low)
        if is_bar.sum() < _MIN_BAR_COUNT:
            continue
        enclosed_indexes = [
            index
            for index, values in columns.items()
            if index not in (first, second)
            and ((low <= values) & (values <= high))[is_bar].mean() >= _MIN_ENCLOSED_FRACTION
        ]
        names = [schema.header[index] for index in (first, second, *enclosed_indexes)]
        are_tickers = all(map(_TICKER_PATTERN.fullmatch, names))
        spreads = (columns[a] - columns[b] for a, b in combinations(enclosed_indexes, 2))
        move = np.abs(np.diff(high[is_bar])).mean()
        if (
            is_bar.sum() >= (_MIN_BAR_COUNT_FOR_TICKERS if are_tickers else _MIN_BAR_COUNT)
            and 0 < (high - low)[is_bar].mean() <= _MAX_RANGE_IN_MOVES * move
            and {first - 1, second + 1} & set(enclosed_indexes)
            # The spread between two symbols drifts, unlike that between open and close.
            and any(_is_noise(spread) or np.nanstd(spread) < 0.1 * move for spread in spreads)
        ):
            ranges[first] = enclosed_indexes
    return ranges


def _is_noise(values: _Values) -> bool:
    """Return whether the finite `values` resemble white noise more than a random walk."""
    values = values[np.isfinite(values)]
    # The mean step is 1.4 deviations for white noise, and 0.4 for a random walk of 40 steps.
    return bool(np.abs(np.diff(values)).mean() > np.abs(values - np.median(values)).mean())


def find_open_and_close(schema: ColumnSchema) -> tuple[int, int] | None:
    """Return the indexes of the open and the close, or None if the table has no bar ranges.

    A bar opens near the previous close. If that is ambiguous, use the names or else the order.
    """
    time_indexes = schema.column_indexes.values()
    columns = parse_log_values(
        schema, [index for index in range(len(schema.header)) if index not in time_indexes]
    )
    if not (ranges := find_bar_ranges(schema, columns)):
        return None
    first, enclosed_indexes = next(iter(ranges.items()))
    if all(set(indexes) <= {first, first + 1, *enclosed_indexes} for indexes in ranges.values()):
        time_values = [" ".join(parts) for parts in schema.get_sample_times()]
        order = slice(None, None, -1 if is_descending(time_values) else 1)
        gaps = {
            (open_index, close_index): np.nanmean(
                np.abs(np.r_[0, columns[open_index][order][1:] - columns[close_index][order][:-1]])
            )
            for open_index, close_index in permutations(enclosed_indexes, 2)
        }
        best_pair = min(gaps, key=gaps.__getitem__)
        if all(
            gap > _DECISIVE_GAP_RATIO * gaps[best_pair]
            for (_, index), gap in gaps.items()
            if not np.array_equal(columns[index], columns[best_pair[1]], equal_nan=True)
        ):
            return best_pair
        names = schema.normalized_header
        closes = [index for index in enclosed_indexes if _CLOSE_STEM_PATTERN.search(names[index])]
        if len(closes) == 1:
            return min((pair for pair in gaps if pair[1] == closes[0]), key=gaps.__getitem__)
        if enclosed_indexes == [first - 1, first + 2]:
            return first - 1, first + 2
    candidates = sorted({index for indexes in ranges.values() for index in indexes})
    raise FileError(
        "the values are opens, highs, lows and closes, but the close may be any of the columns "
        f"{', '.join(map(schema.describe_column, candidates[:6]))}; pass --close-column"
    )


def check_no_volume_column(schema: ColumnSchema, columns: dict[int, _Values]) -> None:
    """Reject a supposedly wide table if some of its `columns` change far more than prices do."""
    moves = {
        index: float(np.median(np.abs(np.diff(finite_values))))
        for index, values in columns.items()
        if len(finite_values := values[np.isfinite(values)]) >= _MIN_VALUE_COUNT
        and not any(re.match(r"-\d", value) for value in schema.get_sample_values(index))
    }
    threshold = max(_MIN_VOLUME_MOVE, 5 * min(moves.values(), default=0))
    volume_indexes = [index for index, move in moves.items() if move > threshold]
    # One illiquid symbol among many may move as much.
    if volume_indexes and 8 * len(volume_indexes) >= len(moves):
        raise FileError(
            f"column {schema.describe_column(volume_indexes[0])} changes like a volume, not like "
            "a price; pass --close-column (bars) or --price-column (trades) for a file of one "
            "symbol, or remove the column"
        )


def check_distinct_series(schema: ColumnSchema, columns: dict[int, _Values]) -> None:
    """Reject a narrow, supposedly wide table in which two columns differ only by noise."""
    indexes = [index for index in columns if not _TICKER_PATTERN.fullmatch(schema.header[index])]
    for first, second in combinations(indexes if len(columns) <= _MAX_FIELD_COUNT else [], 2):
        is_finite = np.isfinite(columns[first] - columns[second])
        values, spread = columns[first][is_finite], (columns[first] - columns[second])[is_finite]
        if (
            len(values) >= _MIN_VALUE_COUNT
            and np.abs(spread).mean() < _MAX_SPREAD_IN_MOVES * np.abs(np.diff(values)).mean()
            and _is_noise(spread)
            and not _is_noise(values)
        ):
            raise FileError(
                f"the columns {schema.describe_column(first)} and {schema.describe_column(second)} "
                "look like prices of one symbol, such as its open and close; pass --close-column, "
                "or list the columns in --symbols if they are symbols"
            )
