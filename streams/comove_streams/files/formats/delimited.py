"""Delimited text: CSV with commas, semicolons, tabs, vertical bars or spaces."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from comove_streams.files.formats.lines import parse_in_chunks
from comove_streams.files.schema.header import count_known_names, is_data_row
from comove_streams.files.sources import FileSource
from comove_streams.files.tables import FIELD_PADDING, DtypesByIndex, RawTable, TextRows

SEPARATORS = ",;\t|"


def open_delimited(source: FileSource, preview_lines: Sequence[str]) -> RawTable:
    separator, preview = detect_separator(preview_lines)
    # R's `write.table` separates by single spaces. Repeated ones would shift the columns.
    if not any(map(is_data_row, preview)) and not any("  " in f" {line}" for line in preview_lines):
        rows = _split_lines(preview_lines, " ")
        if not any(preview[:1]) and any(map(is_data_row, rows)):
            separator, preview = " ", rows
    return RawTable(preview, partial(_read_chunks, source, separator), separator)


def detect_separator(
    lines: Sequence[str], is_header: Callable[[list[str]], bool] | None = None
) -> tuple[str, TextRows]:
    """Return the most likely separator, and `lines` split by it.

    A caller that can recognize its header passes `is_header`, which outranks other evidence.
    """
    candidates = {separator: _split_lines(lines, separator) for separator in SEPARATORS}

    def score_separator(separator: str) -> tuple[bool, bool, int, bool]:
        rows = [row for row in candidates[separator] if len(row) > 1]
        has_header = is_header is not None and any(map(is_header, rows))
        known_name_count = max(map(count_known_names, rows[:5]), default=0)
        # Commas rank last in a tie, because they may be decimal marks.
        return has_header, bool(rows), known_name_count + len(rows), separator != ","

    separator = max(candidates, key=score_separator)
    return separator, candidates[separator]


def parse_records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's last line number, counted from 1, and its fields without padding."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for fields in reader:
        yield reader.line_num, [field.strip(FIELD_PADDING) for field in fields]


def _split_lines(lines: Sequence[str], separator: str) -> TextRows:
    """Parse each line alone, so that an unpaired quote in a title does not consume later lines."""
    return [
        next(parse_records([line], separator))[1] if separator in line else [] for line in lines
    ]


def _read_chunks(
    source: FileSource, separator: str, skip_rows: int, dtypes: DtypesByIndex
) -> Iterator[pl.DataFrame]:
    indexes = range(max(dtypes) + 1)
    read_csv = partial(
        pl.read_csv,
        has_header=False,
        separator=separator,
        columns=sorted(dtypes),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )

    def parse_chunk(chunk: bytes) -> pl.DataFrame:
        try:
            return read_csv(chunk, schema={str(i): dtypes.get(i, pl.String) for i in indexes})
        except pl.exceptions.ComputeError:
            # Fall back to text, so that the reader can count and quote the invalid values.
            return read_csv(chunk, schema=dict.fromkeys(map(str, indexes), pl.String))

    return parse_in_chunks(source, skip_rows, parse_chunk)
