"""Read a small CSV file that has one value per symbol, such as holdings or sectors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from comove_streams.files.errors import NO_ROWS_MESSAGE, FileError, attribute_errors_to
from comove_streams.files.formats.delimited import detect_separator, parse_records
from comove_streams.files.formats.lines import detect_encoding
from comove_streams.files.schema.header import find_column, normalize_name
from comove_streams.files.tables import HEADER_SEARCH_ROWS
from comove_streams.files.values.symbols import normalize_text

MAX_BYTES = 4_000_000

_SYMBOL_NAMES = ("symbol", "ticker", "asset", "instrument")


class SymbolRow(NamedTuple):
    line_number: int
    symbol: str
    value: str
    optional_fields: dict[str, str]


@dataclass(frozen=True, slots=True)
class SymbolTable:
    """The rows of a file, without empty rows and repeated headers.

    `column_name` is the one of the requested names that contains the values.
    """

    rows: list[SymbolRow]
    separator: str
    column_name: str


def read_symbol_table(
    path: Path,
    column_names: Sequence[str],
    hint: str,
    optional_columns: Mapping[str, Sequence[str]] = frozendict(),
) -> SymbolTable:
    """Read the symbol column and the first of `column_names` that the file has.

    `hint` ends the error message if the file has none of them. `optional_columns` lists the
    possible column names for each key of `SymbolRow.optional_fields`.
    """
    required_columns = (_SYMBOL_NAMES, _normalize_header(column_names))

    def is_header(fields: list[str]) -> bool:
        names = set(_normalize_header(fields))
        return all(names.intersection(candidates) for candidates in required_columns)

    with attribute_errors_to(path):
        lines = _read_lines(path)
        separator, preview = detect_separator(lines[:HEADER_SEARCH_ROWS], is_header)
        header_index = next((index for index, row in enumerate(preview) if is_header(row)), None)
        if header_index is None:
            raise FileError(
                f"found no header with the columns symbol and {column_names[0]}; {hint}"
            )
        header = _normalize_header(preview[header_index])
        symbol_index, value_index = (
            find_column(header, candidates, "rename all but one") for candidates in required_columns
        )
        optional_indices = {
            key: find_column(header, _normalize_header(names), "rename all but one")
            for key, names in optional_columns.items()
        }
        # An Interactive Brokers statement starts each line with its section and its row type.
        data_prefix = [header[0], "data"] if header[1] == "header" else []
        rows = []
        for line_count, fields in parse_records(lines[header_index + 1 :], separator):
            line_number = header_index + 1 + line_count
            if _normalize_header(fields[: len(data_prefix)]) != data_prefix:
                continue
            if any(fields[len(header) :]):
                raise FileError(
                    f"line {line_number} has more fields than the header; "
                    f"quote fields that contain {separator!r}"
                )
            symbol, value = _get_field(fields, symbol_index), _get_field(fields, value_index)
            if (symbol or value) and _normalize_header(fields) != header:
                optional = {key: _get_field(fields, i) for key, i in optional_indices.items()}
                rows.append(SymbolRow(line_number, symbol, value, optional))
        if not rows:
            raise FileError(NO_ROWS_MESSAGE)
    column_name = column_names[required_columns[1].index(header[value_index or 0])]
    return SymbolTable(rows, separator, column_name)


def _read_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise FileError(f"the file is longer than the limit of {MAX_BYTES:,} bytes")
    return re.split(r"\r\n?|\n", content.decode(detect_encoding(content)).removeprefix("\ufeff"))


def _normalize_header(fields: Sequence[str]) -> list[str]:
    # `Value %` must stay distinct from `Value`.
    return [normalize_name(normalize_text(field).replace("%", "percent")) for field in fields]


def _get_field(fields: Sequence[str], index: int | None) -> str:
    return normalize_text(fields[index]) if index is not None and index < len(fields) else ""
