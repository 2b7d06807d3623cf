"""Select the symbols to subscribe to."""

import difflib
from collections.abc import Collection, Mapping, Sequence

from comove_streams.errors import InputError
from comove_streams.symbols import normalize_symbol
from comove_streams.venues.base import Venue

DEFAULT_TOP = 40
# A selected symbol is retained while its rank is within this multiple of `top`, because its
# replacement would need a warm-up period.
RETENTION_FACTOR = 1.5


class UnlistedSymbolError(InputError):
    """The venue does not list a requested symbol. During maintenance it may list none."""


def select_most_traded(
    venue: Venue, values: Mapping[str, float], top: int, current: Sequence[str] = ()
) -> list[str]:
    """Return `select_top_symbols`, or raise `UnlistedSymbolError` if that is empty."""
    if not (selected := select_top_symbols(values, top, current)):
        raise UnlistedSymbolError(
            f"{venue.name} lists no symbol that trades in {venue.quote}; set quote"
        )
    return selected


def select_top_symbols(values: Mapping[str, float], top: int, current: Sequence[str]) -> list[str]:
    """Return the `top` symbols by traded value, sorted by name, with hysteresis for `current`."""
    traded_symbols = (symbol for symbol, value in values.items() if value > 0)
    ranked = sorted(traded_symbols, key=lambda symbol: (-values[symbol], symbol))
    retained = set(current).intersection(ranked[: int(RETENTION_FACTOR * top)])
    return sorted(sorted(ranked, key=lambda symbol: symbol not in retained)[:top])


def add_held_symbols(
    venue: Venue,
    values: Mapping[str, float],
    top_symbols: Sequence[str],
    held_symbols: Collection[str],
) -> list[str]:
    """Return both sets, sorted. Past the venue's limit, omit the least traded non-holdings."""
    if len(held_symbols) > venue.max_symbols:
        raise UnlistedSymbolError(
            f"{venue.name} allows {venue.max_symbols:,} symbols, but {len(held_symbols):,} are held"
        )
    ranked = sorted(
        {*top_symbols, *held_symbols},
        key=lambda name: (name not in held_symbols, -values[name], name),
    )
    return sorted(ranked[: venue.max_symbols])


def resolve_listed_symbols(
    venue: Venue, values: Mapping[str, float], requested: Sequence[str]
) -> list[str]:
    """Return the venue's spelling of each requested symbol, or raise `UnlistedSymbolError`."""
    listed = {normalize_symbol(symbol): symbol for symbol in values}
    for symbol in requested:
        if (key := normalize_symbol(symbol)) not in listed:
            suggestions = difflib.get_close_matches(key, listed, 1, 0)
            hint = f"; did you mean {listed[suggestions[0]]}?" if suggestions else ""
            raise UnlistedSymbolError(f"{venue.name} does not trade {symbol!r}{hint}")
    return sorted({listed[normalize_symbol(symbol)] for symbol in requested})
