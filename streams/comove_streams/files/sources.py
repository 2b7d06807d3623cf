"""Expand paths to byte streams: directories, glob patterns, archives, compression and pipes."""

import glob
import gzip
import io
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any

from comove_streams.files.errors import FileError, attribute_errors_to

STANDARD_INPUT = Path("-")
MAX_FILE_COUNT = 100_000
MAX_COMPRESSION_RATIO = 200
DECOMPRESSION_ALLOWANCE_BYTES = 64 * 2**20
DATA_SUFFIXES = (
    *(".csv", ".tsv", ".psv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx"),
    *(".feather", ".arrow", ".gz", ".zst", ".zstd", ".zip"),
)
ZIP_MAGIC = b"PK\3\4"
# The member that distinguishes an xlsx workbook from other zip archives.
WORKBOOK_MEMBER = "xl/workbook.xml"

_EMPTY_ZIP_MAGIC = b"PK\5\6"
_ZIP_ENCRYPTED_FLAG = 1
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_MAX_MEMBERS_TO_REOPEN = 100
_DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


@dataclass(frozen=True, slots=True)
class FileSource:
    """One file or archive member, which can be opened repeatedly.

    `path` names it in messages. `open_raw` opens it without decompression. `disk_path` is the
    location of those raw bytes, or None for an archive member.
    """

    path: PurePath
    open_raw: Callable[[], AbstractContextManager[IO[bytes]]]
    disk_path: Path | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the content, decompressing gzip and zstd."""
        with self.open_raw() as raw_file:
            magic = b""
            # A converted stream is not seekable, and is never compressed.
            if raw_file.seekable():
                magic = raw_file.read(4)
                raw_file.seek(0)
            for prefix, open_decompressed in _DECOMPRESSORS_BY_MAGIC.items():
                if magic.startswith(prefix):
                    with open_decompressed(raw_file) as decompressed_file:
                        yield io.BufferedReader(_RatioLimitedStream(decompressed_file, raw_file))
                    return
            yield raw_file


class _RatioLimitedStream(io.RawIOBase):
    """A decompressed stream that checks the compression ratio before each read."""

    def __init__(self, decompressed_file: io.BufferedIOBase, compressed_file: IO[bytes]) -> None:
        self._decompressed_file = decompressed_file
        self._compressed_file = compressed_file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        check_compression_ratio(self._decompressed_file.tell(), self._compressed_file.tell())
        return self._decompressed_file.readinto(buffer)


def check_compression_ratio(decompressed_size: int, compressed_size: int) -> None:
    """Reject a decompression bomb."""
    if decompressed_size > DECOMPRESSION_ALLOWANCE_BYTES + MAX_COMPRESSION_RATIO * compressed_size:
        raise FileError(
            f"the file decompresses to over {MAX_COMPRESSION_RATIO} times its size, which is the "
            "limit; if it is valid, decompress it first"
        )


def find_sources(paths: Sequence[Path], exit_stack: ExitStack) -> list[FileSource]:
    """Return every file that `paths` refer to. They are readable until `exit_stack` closes."""
    if not paths:
        raise FileError("no file to read; pass files, directories, or - for standard input")
    sources: list[FileSource] = []
    for path in paths:
        with attribute_errors_to(path):
            file_paths = _expand_path(path)
        for file_path in file_paths:
            with attribute_errors_to(file_path):
                sources += _create_sources(file_path, exit_stack)
                _check_file_count(len(sources))
    return sources


def is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or (path.exists() and not path.is_file() and not path.is_dir())


def _check_file_count(file_count: int) -> None:
    if file_count > MAX_FILE_COUNT:
        raise FileError(f"more than {MAX_FILE_COUNT:,} files, which is the limit; pass fewer")


def _expand_path(path: Path) -> list[Path]:
    """Return the data files in a directory, the matches of a glob pattern, or else `path`."""
    if path.is_dir() and path != STANDARD_INPUT:
        candidates = (entry for entry in path.rglob("*") if _is_data_file(entry.relative_to(path)))
    elif not path.exists() and glob.escape(str(path)) != str(path):
        matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        candidates = (match for match in matches if _is_data_file(PurePath(match.name)))
    else:
        return [path]
    file_paths = sorted(islice(filter(Path.is_file, candidates), MAX_FILE_COUNT + 1))
    _check_file_count(len(file_paths))
    if not file_paths:
        raise FileError(f"found no file whose name ends in {', '.join(DATA_SUFFIXES)}")
    return file_paths


def _is_data_file(path: PurePath) -> bool:
    """Return False for checksums, READMEs, hidden files and spreadsheet lock files."""
    is_hidden = any(part.startswith((".", "__", "~$")) for part in path.parts)
    return path.suffix.lower() in DATA_SUFFIXES and not is_hidden and path.stem.lower() != "readme"


def _create_sources(path: Path, exit_stack: ExitStack) -> list[FileSource]:
    """Return a source for the file at `path`, or one for each member if it is a zip archive."""
    disk_path = path
    if is_pipe(path):
        disk_path = _spool_pipe(path, exit_stack)
        path = Path("stdin") if path == STANDARD_INPUT else path
    with disk_path.open("rb") as file:
        is_zip = file.read(4) in (ZIP_MAGIC, _EMPTY_ZIP_MAGIC)
    if is_zip:
        with zipfile.ZipFile(disk_path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
        if all(member.filename != WORKBOOK_MEMBER for member in members):
            return _create_member_sources(path, disk_path, members, exit_stack)
    return [FileSource(path, lambda: disk_path.open("rb"), disk_path.resolve())]


def _spool_pipe(path: Path, exit_stack: ExitStack) -> Path:
    """Copy a pipe to a temporary file, because inference may need several passes."""
    is_stdin = path == STANDARD_INPUT
    pipe = sys.stdin.buffer if is_stdin else exit_stack.enter_context(path.open("rb"))
    if pipe.isatty() or (not is_stdin and path.is_char_device()):
        raise FileError("the input is a terminal or device; pass a file, or pipe one in")
    directory = exit_stack.enter_context(tempfile.TemporaryDirectory(prefix="comove-"))
    spool_path = Path(directory) / "input"
    with spool_path.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return spool_path


def _create_member_sources(
    path: Path, disk_path: Path, members: list[zipfile.ZipInfo], exit_stack: ExitStack
) -> list[FileSource]:
    if len(members) != 1:
        members = [member for member in members if _is_data_file(PurePath(member.filename))]
    if not members:
        raise FileError("the archive contains no data file")
    check_compression_ratio(sum(member.file_size for member in members), disk_path.stat().st_size)
    for member in members:
        if member.flag_bits & _ZIP_ENCRYPTED_FLAG or member.compress_type not in _ZIP_METHODS:
            raise FileError(
                f"the member {member.filename!r} is encrypted or uses an unsupported compression "
                "method; extract the archive first"
            )
    # A large archive stays open because its index is slow to read. Small ones are reopened,
    # because many of them would exhaust the file descriptors.
    shared_archive = None
    if len(members) > _MAX_MEMBERS_TO_REOPEN:
        shared_archive = exit_stack.enter_context(zipfile.ZipFile(disk_path))

    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        if shared_archive:
            return shared_archive.open(member)
        with zipfile.ZipFile(disk_path) as archive:
            return archive.open(member)

    members.sort(key=lambda member: member.filename)
    return [FileSource(path / member.filename, partial(open_member, member)) for member in members]
