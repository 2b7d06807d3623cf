"""Recognize a wide table, which has one price column per symbol."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence

from comove_streams.files.errors import FileError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.header import (
    ADJUSTED_CLOSE_NAMES,
    CLOSE_NAMES,
    INDEX_NAMES,
    KNOWN_NAMES,
    is_number_like,
)
from comove_streams.files.schema.symbol_column import may_contain_symbols
from comove_streams.files.schema.time_columns import (
    EPOCH_PATTERN,
    TIME_NAME_PATTERN,
    assign_time_columns,
    contains_dates,
)
from comove_streams.files.schema.value_evidence import (
    check_distinct_series,
    check_no_volume_column,
    find_bar_ranges,
    parse_log_values,
)
from comove_streams.files.values.prices import NULL_VALUES

_MIN_UNIQUE_TIME_FRACTION = 0.75

_BAR_FIELD_PATTERN = r"adj(?:usted)?(?:[ ._]*close)?|close|price|last|open|high|low|volume|bid|ask"
# These match `IBM.Close`, `IBM_volume` and `Close IBM`.
_COMPOUND_NAME_PATTERNS = [
    re.compile(rf"(?i)(?P<symbol>.+?)[ ._]+(?P<field>{_BAR_FIELD_PATTERN})"),
    re.compile(rf"(?i)(?P<field>{_BAR_FIELD_PATTERN})[ ._]+(?P<symbol>.+)"),
]


def assign_wide_columns(schema: ColumnSchema, options: ReadOptions) -> bool:
    """Assign one price column per symbol if the table is wide, and return whether it is.

    LOW, OPEN and TS are also tickers, so the decision uses the values as well as the names.
    """
    names = schema.normalized_header
    if any([options.symbol_column, options.price_column, options.close_column]):
        return False
    date_indexes = _find_repeated_date_columns(schema)
    if (
        {"price", "symbol", *CLOSE_NAMES, *ADJUSTED_CLOSE_NAMES} & set(names)
        or (len(names) < 12 and {"o", "h", "l", "c"} <= set(names))
        or not assign_time_columns(
            schema,
            ["" if index in date_indexes else name for index, name in enumerate(names)],
            options,
            fallback_indexes=[0],
        )
    ):
        return False
    time_indexes = {*schema.column_indexes.values(), *date_indexes}
    value_indexes = [
        index
        for index, name in enumerate(names)
        if name not in INDEX_NAMES and index not in time_indexes
    ]
    text_indexes = [index for index in value_indexes if _is_text_column(schema, index)]
    non_ticker_count = sum(
        names[index] in KNOWN_NAMES or index in text_indexes for index in value_indexes
    )
    times = schema.get_sample_times()
    if (
        2 * non_ticker_count >= len(value_indexes)
        or any(may_contain_symbols(schema, index) for index in text_indexes)
        or len(set(times)) < _MIN_UNIQUE_TIME_FRACTION * len(times)
    ):
        return False
    symbols = _select_close_columns(
        {index: schema.header[index] for index in value_indexes if index not in text_indexes}
    )
    columns = parse_log_values(schema, list(symbols))
    if not symbols or find_bar_ranges(schema, columns):
        return False
    if not options.returns and not options.symbols:
        check_no_volume_column(schema, columns)
        check_distinct_series(schema, columns)
    [(symbol, column_count)] = Counter(symbols.values()).most_common(1)
    if column_count > 1:
        raise FileError(f"several columns are named {symbol}; keep one for each symbol")
    schema.wide_symbols, schema.has_bars = symbols, True
    if date_indexes:
        _assign_dates_to_prices(schema, date_indexes)
    schema.warnings += [
        f"the column {schema.header[index]!r} contains text and is ignored"
        for index in text_indexes
    ]
    return True


def _find_repeated_date_columns(schema: ColumnSchema) -> list[int]:
    """Return the indexes of the date columns if other columns separate them, or else [].

    Raise if the columns after them have the same name, as in `Date,Close,Date,Close`.
    """
    indexes = [index for index in range(len(schema.header)) if contains_dates(schema, index)]
    # pandas renames repeated columns to `Date.1` and so on.
    names = [re.sub(r"\.\d+$", "", name) for name in schema.header]
    indexes = [
        index
        for index in indexes
        # A price or volume may have the length of an epoch timestamp.
        if names[index] == names[indexes[0]]
        or TIME_NAME_PATTERN.fullmatch(schema.normalized_header[index])
        or not schema.matches_majority(index, EPOCH_PATTERN.fullmatch)
    ]
    if not indexes or indexes[-1] - indexes[0] < len(indexes):
        return []
    next_names = [names[index + 1] for index in indexes if index + 1 < len(names)]
    # In a headerless table, the start and the end of a bar are further apart than such pairs.
    are_pairs = any(names) or indexes[1] - indexes[0] <= 3
    if len(next_names) > 1 and are_pairs and len(set(next_names)) == 1:
        raise FileError(
            f"each security has its own date column, but every price column has the name "
            f"{next_names[0]!r}; name each price column after its symbol"
        )
    return indexes


def _assign_dates_to_prices(schema: ColumnSchema, date_indexes: Sequence[int]) -> None:
    """Assign each price column the nearest preceding date column, if these differ."""
    ranks = [bisect(date_indexes, index) for index in schema.wide_symbols]
    if len(set(ranks)) == 1:
        return
    if "date" in schema.column_indexes or 0 in ranks:
        raise FileError(
            "each security has its own date column; give each a single time column, "
            "directly before its prices"
        )
    schema.wide_indexes["time"] = [date_indexes[rank - 1] for rank in ranks]


def _is_text_column(schema: ColumnSchema, index: int) -> bool:
    return schema.matches_majority(
        index, lambda value: not is_number_like(value) and value.lower() not in NULL_VALUES
    )


def _select_close_columns(names_by_index: dict[int, str]) -> dict[int, str]:
    """Return the symbol of each close column of a wide table, by index.

    Unless at least half of the names include a field, as in `IBM.Close`, all columns are closes.
    """
    symbols_by_field: dict[str, dict[int, str]] = {}
    for index, name in names_by_index.items():
        matches = (pattern.fullmatch(name) for pattern in _COMPOUND_NAME_PATTERNS)
        if match := next(filter(None, matches), None):
            field = "adj" if match["field"].lower().startswith("adj") else match["field"].lower()
            symbols_by_field.setdefault(field, {})[index] = match["symbol"]
    if 2 * sum(map(len, symbols_by_field.values())) < len(names_by_index):
        return names_by_index
    for field in ("adj", "close", "price"):
        if symbols := symbols_by_field.get(field):
            # A single match, such as `close_usd`, does not necessarily include a symbol.
            return symbols if len(symbols) > 1 else {}
    return {}
