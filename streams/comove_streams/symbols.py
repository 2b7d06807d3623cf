"""Match the symbols that a user requests with those in the data, ignoring letter case."""

from collections.abc import Iterable


def normalize_symbol(symbol: str) -> str:
    """Return the key by which symbols are compared. It is not for display."""
    return symbol.casefold()


class SymbolFilter:
    """A set of requested symbols. An empty filter is false and matches every symbol."""

    def __init__(self, symbols: Iterable[str] = ()) -> None:
        self._requested = {normalize_symbol(symbol): symbol for symbol in symbols}

    def __bool__(self) -> bool:
        return bool(self._requested)

    def matches(self, symbol: str) -> bool:
        return not self._requested or normalize_symbol(symbol) in self._requested

    def find_missing(self, available: Iterable[str]) -> list[str]:
        """Return the requested symbols that `available` lacks, as the user spelled them."""
        available_keys = set(map(normalize_symbol, available))
        return [symbol for key, symbol in self._requested.items() if key not in available_keys]
