"""Excel workbooks in the xlsx format."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
lazy import fastexcel

from comove_streams.files.errors import FileError, describe_corruption
from comove_streams.files.sources import WORKBOOK_MEMBER, check_compression_ratio
from comove_streams.files.tables import (
    DtypesByIndex,
    RawTable,
    build_preview,
    get_chunk_row_count,
    select_by_index,
)

MAX_WORKSHEET_CELLS = 20_000_000

_LAST_CELL_PATTERN = re.compile(rb'<dimension ref="\w+:(?P<column>[A-Z]{1,3})(?P<row>\d+)"')


def read_worksheet_names(content: Path | bytes, max_bytes: int) -> list[str]:
    """Return the worksheet names. Reject a workbook that decompresses to over `max_bytes`."""
    _check_workbook_size(content, max_bytes)
    try:
        return fastexcel.read_excel(content).sheet_names
    except fastexcel.FastExcelError as error:
        raise FileError(describe_corruption(error)) from None


def open_worksheet(content: Path | bytes, name: str) -> RawTable:
    try:
        workbook = fastexcel.read_excel(content)
        texts = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        floats = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise FileError(describe_corruption(error)) from None
    # fastexcel rounds numbers to nine decimals as text, which is too few for very small prices.
    frame = texts.select(
        pl.when(pl.col(column.name).cast(pl.Float64, strict=False) != column)
        .then(column.cast(pl.String))
        .otherwise(column.name)
        for column in floats
    )

    def read_chunks(skip_rows: int, dtypes: DtypesByIndex) -> Iterator[pl.DataFrame]:
        selected = select_by_index(frame.lazy(), dtypes).slice(skip_rows).collect()
        return selected.iter_slices(get_chunk_row_count(len(dtypes)))

    return RawTable(build_preview(frame), read_chunks)


def _check_workbook_size(content: Path | bytes, max_bytes: int) -> None:
    """Bound memory use: a worksheet is loaded densely, from its first cell to its last."""
    with zipfile.ZipFile(io.BytesIO(content) if isinstance(content, bytes) else content) as archive:
        if WORKBOOK_MEMBER not in archive.namelist():
            raise FileError("nested archives are not supported; extract the outer one")
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        check_compression_ratio(size, sum(member.compress_size for member in members))
        cell_count = max(_read_cell_count(archive, member) for member in members)
    if size > max_bytes or cell_count > MAX_WORKSHEET_CELLS:
        raise FileError(
            f"the workbook decompresses to {size >> 20} MiB and its largest worksheet spans "
            f"{cell_count:,} cells, but the limits are {max_bytes >> 20} MiB and "
            f"{MAX_WORKSHEET_CELLS:,} cells; save it as CSV"
        )


def _read_cell_count(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Return the cell count that a worksheet declares, or 0 for any other member."""
    with archive.open(member) as file:
        last_cell = _LAST_CELL_PATTERN.search(file.read(4096))
    if not last_cell:
        return 0
    letters = enumerate(reversed(last_cell["column"]))
    column_count: int = sum((letter - ord("A") + 1) * 26**power for power, letter in letters)
    return column_count * int(last_cell["row"])
