"""Resolve the source that a user names: a venue or files."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from comove_streams.errors import InputError
from comove_streams.venues import VENUES
from comove_streams.venues.base import Venue


def resolve_source(arguments: Sequence[str]) -> str | list[Path]:
    """Return the canonical name of the venue that `arguments` names, or else the file paths."""
    paths = [Path(argument) for argument in arguments]
    if len(arguments) == 1:
        if (name := arguments[0].lower()) in VENUES:
            return name
        if name.isalpha() and not paths[0].exists():
            raise InputError(f"{arguments[0]} is neither a file nor a venue{_suggest_venue(name)}")
    return paths


def get_venue_class(name: str) -> type[Venue]:
    """Return the venue called `name` in any letter case, or raise `InputError`."""
    if venue_class := VENUES.get(name.lower()):
        return venue_class
    if (path := Path(name)).is_file() or path.suffix:
        raise InputError(
            f"{name} is a file name, but a venue is required here ({', '.join(VENUES)}); "
            "`comove replay` reads files"
        )
    raise InputError(f"no venue is called {name!r}{_suggest_venue(name.lower())}")


def _suggest_venue(name: str) -> str:
    matches = difflib.get_close_matches(name, VENUES, 1)
    return f"{f'; did you mean {matches[0]}?' if matches else ''} ({', '.join(VENUES)})"
