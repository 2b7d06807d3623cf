"""Read line-based text in chunks, so that a file does not have to fit in memory."""

import codecs
import io
import math
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any

import polars as pl
from charset_normalizer import from_bytes

from comove_streams.files.errors import ENCODING_MESSAGE, FileError
from comove_streams.files.sources import FileSource
from comove_streams.files.tables import PREVIEW_ROWS

FIRST_CHUNK_BYTES = 2**20
CHUNK_BYTES = 16 * 2**20
MAX_LINE_BYTES = 4 * 2**20
PARSER_THREAD_COUNT = min(os.cpu_count() or 1, 4)

_MAX_LINES_PER_QUOTED_FIELD = 100
_HEAD_BYTES = 2**18
_MAX_CHARACTER_BYTES = 4
# In order of preference. A few accented letters cannot distinguish other code pages from cp1252.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]


def detect_encoding(content: bytes) -> str:
    """Return the name of the codec for `content`, which must end with a complete character."""
    # The default threshold rejects valid UTF-8 that does not resemble prose.
    matches = from_bytes(content, threshold=math.inf, cp_isolation=_ENCODINGS)
    if not matches:
        raise FileError(ENCODING_MESSAGE)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def read_head(source: FileSource) -> bytes:
    """Return the start of the content, extended so that it does not end within a character."""
    with source.open() as file:
        head = file.read(_HEAD_BYTES + 4096)
    while len(head) > _HEAD_BYTES and not head[-2:].isascii():
        head = head[:-_MAX_CHARACTER_BYTES]
    return head


def convert_to_utf8(source: FileSource) -> FileSource:
    """Return `source` as UTF-8 in which every line ends with LF or CRLF."""
    encoding = detect_encoding(head := read_head(source))
    if encoding == "utf_8" and not re.search(rb"\r[^\n]", head):
        return source

    @contextmanager
    def open_converted() -> Iterator[IO[bytes]]:
        with source.open() as file:
            yield io.BufferedReader(_Utf8Stream(io.TextIOWrapper(file, encoding)))

    return FileSource(source.path, open_converted)


class _Utf8Stream(io.RawIOBase):
    def __init__(self, text_file: IO[str]) -> None:
        self._text_file = text_file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._text_file.read(len(buffer) // _MAX_CHARACTER_BYTES).encode()
        buffer[: len(content)] = content
        return len(content)


def read_preview_lines(source: FileSource) -> list[str]:
    """Return the first `PREVIEW_ROWS` lines, decoded and without line endings."""
    with source.open() as file:
        lines = islice(iter(partial(_read_line, file), b""), PREVIEW_ROWS)
        return [line.decode("utf-8-sig").rstrip("\r\n") for line in lines]


def parse_in_chunks(
    source: FileSource, skip_lines: int, parse_chunk: Callable[[bytes], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Yield the parsed chunks in file order, while a thread pool parses the next few."""
    chunks = _read_chunks(source, skip_lines)
    # Inference reads at most two chunks, so these are parsed without read-ahead.
    yield from map(parse_chunk, islice(chunks, 2))
    with ThreadPoolExecutor(PARSER_THREAD_COUNT) as pool:
        yield from pool.map(parse_chunk, chunks, buffersize=PARSER_THREAD_COUNT)


def _read_line(file: IO[bytes]) -> bytes:
    line = file.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise FileError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
    return line


def _read_chunks(source: FileSource, skip_lines: int) -> Iterator[bytes]:
    """Yield chunks that end at a line ending outside any quoted field."""
    with source.open() as file:
        for _ in range(skip_lines):
            _read_line(file)
        chunk = file.read(FIRST_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
        while chunk:
            tail_lines = [_read_line(file)]
            # `in` is much faster than `count`, and most files have no quotes.
            quote_count = (chunk.count(b'"') if b'"' in chunk else 0) + tail_lines[0].count(b'"')
            while quote_count % 2 and len(tail_lines) < _MAX_LINES_PER_QUOTED_FIELD:
                tail_lines.append(_read_line(file))
                quote_count += tail_lines[-1].count(b'"')
            yield b"".join([chunk, *tail_lines])
            chunk = file.read(CHUNK_BYTES)
