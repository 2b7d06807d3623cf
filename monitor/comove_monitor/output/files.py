"""Open output files without losing existing data."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from comove_streams.errors import InputError

STANDARD_OUTPUT = Path("-")


def escape_formula(value: str) -> str:
    """Prefix a CSV value that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if value.lstrip()[:1] in ("=", "+", "-", "@") else value


@contextmanager
def open_output(path: Path) -> Iterator[TextIO]:
    """Open `path` for writing. A regular file is replaced atomically, and only on success."""
    if path == STANDARD_OUTPUT:
        yield sys.stdout
        return
    is_special_file = path.exists() and not path.is_file()
    target = path if is_special_file else path.resolve()
    write_path = (
        target if is_special_file else target.with_name(f".{target.name}.{os.getpid()}.part")
    )
    try:
        with write_path.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not is_special_file:
            write_path.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_special_file and write_path.exists():
            write_path.unlink()


@contextmanager
def create_new_file(path: Path) -> Iterator[BinaryIO]:
    """Open a new, unbuffered file. Raise `InputError` if `path` exists or is not writable."""
    try:
        file = path.open("xb", buffering=0)
    except FileExistsError:
        raise InputError(f"{path} exists, and was not changed; name another file") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    with file:
        yield file


def validate_output_paths(output_paths: Iterable[Path | None], input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if an output would overwrite an input or another output."""
    roles = {path.resolve(): "an input" for path in input_paths if path != STANDARD_OUTPUT}
    for path in filter(None, output_paths):
        if (role := roles.get(path.resolve())) and path != Path(os.devnull):
            raise InputError(f"cannot write {path}: it is {role}; choose another name")
        roles[path.resolve()] = "another output"
