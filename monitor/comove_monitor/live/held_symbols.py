"""Find the symbols of a feed that the user holds."""

from collections.abc import Collection, Iterable

from comove_detectors.portfolio.positions import SymbolMatcher


def select_held_symbols(names: Iterable[str], symbols: Collection[str]) -> set[str]:
    """Return those of `symbols` that one of `names` matches unambiguously."""
    matches = map(SymbolMatcher(symbols).find_candidates, names)
    return {candidates[0] for candidates in matches if len(candidates) == 1}
