"""Known column names, header detection and column lookup."""

import re
from collections.abc import Sequence
from functools import lru_cache

from comove_streams.files.errors import FileError
from comove_streams.files.tables import HEADER_SEARCH_ROWS, TextRows

# Each tuple contains normalized names, in order of preference.
TIME_NAMES = (
    *("tsevent", "time", "timestamp", "datetime", "opentime", "transacttime", "siptimestamp"),
    *("windowstart", "tradetime", "unix", "ts", "czas"),
)
DATE_NAMES = ("date", "tradedate", "day", "data")
SYMBOL_NAMES = (
    *("symbol", "ticker", "sym", "pair", "instrument", "productid", "asset"),
    "instrumentid",
)
ADJUSTED_CLOSE_NAMES = ("adjclose", "adjustedclose", "closeadj", "adjclosingprice")
CLOSE_NAMES = ("close", "closeprice", "closingprice", "closelast", "zamkniecie")
OPEN_NAMES = ("open", "openprice", "o")
PRICE_NAMES = ("price", "tradeprice", "lastprice", "last")
RETURN_NAMES = ("return", "returns", "ret", "logreturn")
ID_NAMES = ("id", "tradeid", "aggtradeid")
# Columns that may identify the symbol, depending on their values.
POSSIBLE_SYMBOL_NAMES = (
    *("name", "code", "stock", "coin", "market", "security", "company"),
    *("isin", "ric"),
)
OTHER_NAMES = (
    *("open", "high", "low", "volume", "vol", "size", "qty", "quantity", "amount", "side", "bid"),
    *("ask", "mid", "vwap", "value", "change", "dividends", "stocksplits", "exchange"),
    *("capitalgains", "repaired", "px", "bidprice", "askprice", "bidsize", "asksize"),
)
COMMENT_NAMES = ("remark", "remarks", "note", "notes", "comment", "comments", "source", "status")
# The names that pandas writes for an unnamed index.
INDEX_NAMES = ("", "indexlevel0", "index", "unnamed0")
KNOWN_NAMES = frozenset(
    (
        *(*TIME_NAMES, *DATE_NAMES, *SYMBOL_NAMES, *POSSIBLE_SYMBOL_NAMES, *ID_NAMES),
        *(*ADJUSTED_CLOSE_NAMES, *CLOSE_NAMES, *PRICE_NAMES, *RETURN_NAMES, *OTHER_NAMES),
    )
)
# Field values that give a trade's side or order type.
FLAG_VALUES = ("true", "false", "buy", "sell", "b", "s", "l", "m")

_DUPLICATE_COLUMN_ADVICE = (
    "rename all but one, or give its position with --time-column, --symbol-column, "
    "--price-column or --close-column"
)
_TIMESTAMP_PATTERN = re.compile(
    r"\d{8,}([.,]\d+)?$|\d{8}[T ]|.*\d:\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{2}|\d{4}[-/.]\d\d?[-/.]\d"
    r"|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d",
    re.IGNORECASE,
)
_NUMBER_PATTERN = re.compile(r"[^\w]{0,2}\d[\d.,'\u2019\s]*([eE][+-]?\d+)?\W{0,2}")
_MAX_MATCH_LENGTH = 60


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case, punctuation and a trailing unit: `Adj. Close (USD)` becomes `adjclose`."""
    return re.sub(r"(?<=\w)\s*\(.*\)$|[\W_]", "", name).lower()


def count_known_names(row: Sequence[str]) -> int:
    return len(KNOWN_NAMES.intersection(map(normalize_name, row)))


def is_timestamp_like(field: str) -> bool:
    return bool(_TIMESTAMP_PATTERN.match(field[:_MAX_MATCH_LENGTH]))


def is_number_like(field: str) -> bool:
    return bool(_NUMBER_PATTERN.fullmatch(field[:_MAX_MATCH_LENGTH]))


def is_data_row(row: Sequence[str]) -> bool:
    """Return whether `row` has a timestamp and a number, and few known column names."""
    return (
        any(map(is_timestamp_like, row))
        and any(map(is_number_like, row))
        and count_known_names(row[:30]) < 3
    )


def find_header_index(rows: TextRows) -> int | None:
    """Return the index of the header row, or None if the table has no header.

    The header is the row with the most known names. If no row has two, it is the row above the
    data with the most non-empty fields, provided that it is about as wide as the data.
    """
    rows = rows[:HEADER_SEARCH_ROWS]
    widths = [sum(map(bool, row)) for row in rows]
    known_counts = [0 if is_data_row(row) else count_known_names(row) for row in rows]
    if max(known_counts, default=0) > 1:
        return known_counts.index(max(known_counts))
    data_indexes = [index for index, row in enumerate(rows) if is_data_row(row)]
    data_width = max((widths[index] for index in data_indexes), default=0)
    # A line such as `Exported,2021-03-15,1` above the header is narrower than the data.
    data_start = next(
        (index for index in data_indexes if 2 * widths[index] > data_width), len(rows)
    )
    candidates = [
        index
        for index in range(data_start)
        if index not in data_indexes and widths[index] >= max(data_width - 1, 1)
    ]
    return max(candidates, key=lambda index: (widths[index], known_counts[index]), default=None)


def find_column(
    names: Sequence[str], candidates: Sequence[str], advice: str = _DUPLICATE_COLUMN_ADVICE
) -> int | None:
    """Return the index in the normalized `names` of the first candidate that occurs there.

    If it occurs more than once, raise an error that ends with `advice`.
    """
    for candidate in candidates:
        if names.count(candidate) > 1:
            raise FileError(f"several columns are named {candidate}; {advice}")
        if candidate in names:
            return names.index(candidate)
    return None


def resolve_column_flag(
    header: Sequence[str], flag: str, value: str, max_count: int = 9
) -> list[int]:
    """Return the indexes of up to `max_count` names or 1-based positions joined by `+`."""
    parts = [value] if value in header else value.split("+", max_count - 1)
    return [_resolve_column(header, flag, part) for part in parts]


def _resolve_column(header: Sequence[str], flag: str, value: str) -> int:
    if header.count(value) == 1:
        return header.index(value)
    name = normalize_name(value)
    if name and (index := find_column(list(map(normalize_name, header)), [name])) is not None:
        return index
    if value.isdecimal() and 1 <= int(value) <= len(header):
        return int(value) - 1
    raise FileError(
        f"{flag} {value!r} is neither one of the columns {', '.join(header)[:160]!r} "
        f"nor a position from 1 to {len(header)}"
    )
