"""JSON Lines, and JSON documents that contain one array of rows."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from comove_streams.files.errors import FileError, describe_corruption
from comove_streams.files.formats.lines import parse_in_chunks
from comove_streams.files.sources import FileSource
from comove_streams.files.tables import DtypesByIndex, RawTable, build_preview

MAX_DOCUMENT_BYTES = 128 * 2**20

_ARRAY_START_PATTERN = re.compile(rb"\[\s*[\[{\]]")
_OBJECT_START_PATTERN = re.compile(rb"\{\s*\n|\{.*:\s*\[\s*[\[{]")
# Python's `json` module writes these literals, although they are not valid JSON.
_NON_FINITE_PATTERN = re.compile(rb'": ?(NaN|-?Infinity)(?=[,}])')


def is_json_document(head: bytes) -> bool:
    """Return whether the text that starts with `head` is a single JSON array or object."""
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    is_object = _OBJECT_START_PATTERN.match(head) and b"\n{" not in head
    return bool(is_object or _ARRAY_START_PATTERN.match(head))


def convert_json_document(source: FileSource) -> FileSource:
    """Return the rows of the document: objects as JSON Lines, and arrays as headerless CSV."""
    with source.open() as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise FileError(
            f"the JSON document is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; "
            "write one object per line, as `jq -c '.[]'` does"
        )
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise FileError(describe_corruption(error)) from None
    # An API response wraps its rows in an object, beside scalar fields.
    values = document.values() if isinstance(document, dict) else [document]
    arrays = [value for value in values if isinstance(value, list)]
    if len(arrays) != 1 or set(map(type, arrays[0])) not in (set(), {dict}, {list}):
        raise FileError(
            "the JSON document must contain exactly one array of objects or of arrays; "
            "write one object per row, as pandas does with orient='records'"
        )
    text = io.StringIO()
    if arrays[0] and isinstance(arrays[0][0], list):
        csv.writer(text).writerows(arrays[0])
    else:
        text.writelines(json.dumps(row) + "\n" for row in arrays[0])
    return FileSource(source.path, partial(io.BytesIO, text.getvalue().encode()))


def open_json_lines(source: FileSource, preview_lines: Sequence[str]) -> RawTable:
    """Open `source` with one column for each key that occurs in `preview_lines`."""
    keys = _collect_keys(preview_lines)

    def parse_chunk(indexes: Sequence[int], chunk: bytes) -> pl.DataFrame:
        if b"NaN" in chunk or b"Infinity" in chunk:
            chunk = _NON_FINITE_PATTERN.sub(b'":null', chunk)
        frame = pl.read_ndjson(chunk, schema={keys[index]: pl.String for index in indexes})
        return frame.rename({keys[index]: str(index) for index in indexes})

    def read_chunks(skip_rows: int, dtypes: DtypesByIndex) -> Iterator[pl.DataFrame]:
        return parse_in_chunks(source, 0, partial(parse_chunk, list(dtypes)))

    head = parse_chunk(range(len(keys)), "\n".join(preview_lines).encode())
    return RawTable([keys, *build_preview(head)], read_chunks, has_column_names=True)


def _collect_keys(lines: Sequence[str]) -> list[str]:
    keys: dict[str, None] = {}
    for line_number, line in enumerate(lines, 1):
        try:
            keys |= dict.fromkeys(json.loads(line.strip() or "{}").keys())
        except ValueError, AttributeError, RecursionError:
            raise FileError(
                f"line {line_number} is not a JSON object; write one object per line"
            ) from None
    return list(keys)
