"""Detect a file's format from its content, regardless of its name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath

import polars as pl

from comove_streams.files.errors import EmptyFileError, FileError
from comove_streams.files.formats.delimited import open_delimited
from comove_streams.files.formats.excel import open_worksheet, read_worksheet_names
from comove_streams.files.formats.frames import open_frame
from comove_streams.files.formats.json_text import (
    convert_json_document,
    is_json_document,
    open_json_lines,
)
from comove_streams.files.formats.lines import convert_to_utf8, read_head, read_preview_lines
from comove_streams.files.sources import ZIP_MAGIC, FileSource
from comove_streams.files.tables import RawTable

MAX_IN_MEMORY_BYTES = 512 * 2**20

_LEGACY_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
_SCANNERS_BY_MAGIC: dict[bytes, Callable[..., pl.LazyFrame]] = {
    b"PAR1": pl.scan_parquet,
    b"ARROW1": pl.scan_ipc,
}


def list_tables(source: FileSource) -> dict[PurePath, Callable[[], RawTable]]:
    """Return a function that opens each table of `source`, by the path that names the table."""
    with source.open() as file:
        magic = file.read(8)
    if magic.startswith(_LEGACY_EXCEL_MAGIC):
        raise FileError("the file is an xls or encrypted workbook; save it as xlsx or CSV")
    if magic.startswith(ZIP_MAGIC):
        names = read_worksheet_names(_load_seekable_content(source, magic), MAX_IN_MEMORY_BYTES)
        return {
            source.path / name if len(names) > 1 else source.path: partial(
                _open_worksheet, source, name
            )
            for name in names
        }
    for prefix in filter(magic.startswith, _SCANNERS_BY_MAGIC):
        return {source.path: partial(_open_columnar, source, prefix)}
    return {source.path: partial(_open_text, source)}


def _open_worksheet(source: FileSource, name: str) -> RawTable:
    return open_worksheet(_load_seekable_content(source, ZIP_MAGIC), name)


def _open_columnar(source: FileSource, magic: bytes) -> RawTable:
    content = _load_seekable_content(source, magic)
    return open_frame(_SCANNERS_BY_MAGIC[magic](content, glob=False, hive_partitioning=False))


def _open_text(source: FileSource) -> RawTable:
    source = convert_to_utf8(source)
    if is_json_document(read_head(source)):
        source = convert_json_document(source)
    lines = read_preview_lines(source)
    if not (first_line := next(filter(str.strip, lines), "").lstrip()):
        raise EmptyFileError("the file is empty; it needs rows of trades or bars")
    if first_line.startswith("{") or any(line.startswith('{"') for line in lines):
        return open_json_lines(source, lines)
    return open_delimited(source, lines)


def _load_seekable_content(source: FileSource, magic: bytes) -> Path | bytes:
    """Return the path of an uncompressed file, or else its decompressed bytes.

    Parquet, Feather and xlsx store their index at the end, so they cannot be read from a stream.
    """
    with source.open_raw() as file:
        if source.disk_path and file.read(len(magic)) == magic:
            return source.disk_path
    with source.open() as file:
        content = file.read(MAX_IN_MEMORY_BYTES + 1)
    if len(content) > MAX_IN_MEMORY_BYTES:
        raise FileError(
            f"the file decompresses to over {MAX_IN_MEMORY_BYTES >> 20} MiB, which is the limit "
            "for Parquet, Feather and xlsx; decompress it first"
        )
    return content
