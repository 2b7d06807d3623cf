"""Read and validate the files, URLs and names that settings refer to."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from comove_streams.errors import InputError

MAX_TEXT_LENGTH = 1_000_000


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return the valid name that is most similar to a misspelled one."""
    return difflib.get_close_matches(name, list(valid_names), 1, 0)[0]


def read_text_file(path: Path) -> str:
    """Read a UTF-8 file of up to `MAX_TEXT_LENGTH` characters, or raise `InputError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_LENGTH + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"{path}: longer than the limit of {MAX_TEXT_LENGTH:,} characters")
    return text


def expand_environment_variables(text: str, name: str) -> str:
    """Replace each `${VARIABLE}` in the setting `name`, so that files need not contain secrets."""

    def get_variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(f"{name} needs the environment variable {match[1]}, which is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", get_variable, text)


def validate_url(url: str, name: str, scheme: str = "http") -> str:
    """Return `url` if it has a host and `scheme` or its TLS variant.

    The error names the setting and omits the URL, which may contain a secret.
    """
    try:
        parts = urlsplit(url)
        if parts.scheme in (scheme, f"{scheme}s") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise InputError(f"{name} is not a valid {scheme} or {scheme}s URL")
