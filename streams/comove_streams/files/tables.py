"""The two views of a file's rows: columns by index, and columns by meaning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

HEADER_SEARCH_ROWS = 100
PREVIEW_ROWS = HEADER_SEARCH_ROWS + 20
CHUNK_VALUE_COUNT = 1_000_000
# Quotes remain in a field where a space follows the separator. NUL pads fixed-width exports, and
# concatenated files contain byte order marks.
FIELD_PADDING = ' \t\r\n\0\u00a0\ufeff"'

type TextRows = list[list[str]]
# A dtype is a hint: a format may parse the column as that type, which is faster, or ignore it.
type DtypesByIndex = Mapping[int, type[pl.DataType]]
type DtypesByName = Mapping[str, type[pl.DataType]]


@dataclass(frozen=True, slots=True)
class RawTable:
    """A file in any format, before the meaning of its columns is known.

    `preview` contains the first `PREVIEW_ROWS` rows as text. If `has_column_names`, the format
    stores the names apart from the data, and they are prepended to `preview`. Only delimited text
    has a `separator`.

    `read_chunks(skip_rows, dtypes)` yields the rows after the first `skip_rows` of `preview`. A
    chunk has the columns in `dtypes`, each named by its index.
    """

    preview: TextRows
    read_chunks: Callable[[int, DtypesByIndex], Iterator[pl.DataFrame]]
    separator: str | None = None
    has_column_names: bool = False


@dataclass(frozen=True, slots=True)
class PriceTable:
    """Unparsed values in the columns `time`, `symbol` and `price`, plus optional columns.

    The column `row_number` locates a row in messages. `read_chunks` is None if `first_chunk`
    contains all rows.
    """

    first_chunk: pl.DataFrame
    separator: str | None = None
    read_chunks: Callable[[DtypesByName], Iterator[pl.DataFrame]] | None = None

    def iter_chunks(self, dtypes: DtypesByName | None = None) -> Iterable[pl.DataFrame]:
        """Return all rows in chunks, starting from the first row."""
        return self.read_chunks(dtypes or {}) if self.read_chunks else [self.first_chunk]

    def format_location(self, row_number: int) -> str:
        return f"{'line' if self.separator else 'row'} {row_number}"


def build_preview(frame: pl.DataFrame) -> TextRows:
    """Return the first `PREVIEW_ROWS` rows as stripped text, with "" for null."""
    rows = frame.head(PREVIEW_ROWS).rows()
    return [["" if value is None else str(value).strip() for value in row] for row in rows]


def select_by_index(frame: pl.LazyFrame, indexes: Iterable[int]) -> pl.LazyFrame:
    """Select the columns at `indexes`, and name each by its index."""
    return frame.select(pl.nth(index).alias(str(index)) for index in indexes)


def get_chunk_row_count(column_count: int) -> int:
    return max(CHUNK_VALUE_COUNT // max(column_count, 4), 1)
