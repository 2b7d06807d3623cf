"""File errors, and the translation of library exceptions into them."""

import csv
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import PurePath

import polars as pl

from comove_streams.errors import InputError

NO_ROWS_MESSAGE = "the file has a header but no rows; export it again with its data"
ENCODING_MESSAGE = "the text encoding is unsupported or mixed; save the file as CSV in UTF-8"

_LIBRARY_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class FileError(InputError):
    """The file at `path` cannot be used because of `reason`.

    Code that does not know the path omits it, and `attribute_errors_to` sets it.
    """

    def __init__(self, reason: str, path: PurePath | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return self.reason if self.path is None else f"{self.path}: {self.reason}"


class EmptyFileError(FileError):
    """A file has no rows. Among other files it is skipped: a day may have had no trades."""


class MissingColumnError(FileError):
    """A table has no time or price column. In a workbook it is skipped: it may contain notes."""


@contextmanager
def attribute_errors_to(path: PurePath) -> Iterator[None]:
    """Convert every read error inside the context to a `FileError` for `path`."""
    try:
        yield
    except FileError as error:
        error.path = error.path or path
        raise
    except InputError as error:
        raise FileError(str(error), path) from None
    except _LIBRARY_ERRORS as error:
        raise FileError(_describe_library_error(error), path) from None


def describe_corruption(error: BaseException) -> str:
    """Return the message for a file that a parser or decompressor rejected with `error`."""
    return (
        f"the file is corrupt or truncated ({_summarize_error(error)}); export or download it again"
    )


def _summarize_error(error: BaseException) -> str:
    return str(error).partition("\n")[0][:120]


def _describe_library_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}; check the path and its permissions"
    # Polars raises the same exception type for all of these, so only its message identifies them.
    summary = _summarize_error(error)
    if isinstance(error, UnicodeError) or "utf8" in summary.lower().replace("-", ""):
        return ENCODING_MESSAGE
    if summary.startswith(("could not parse", "CSV malformed")):
        return (
            f'a quotation mark (") is unpaired or inside a field ({summary}); remove or double it'
        )
    return describe_corruption(error)
