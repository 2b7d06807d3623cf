"""The user's positions, and how their names are matched with a market's symbols."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from comove_detectors.analysis.panel import DataError

MAX_PORTFOLIOS = 20
# A name without a quote currency matches only pairs in these, so `ETH` never matches `ETH-BTC`.
CASH_QUOTES = ("USDT", "USDC", "USD", "EUR", "GBP", "JPY", "KRW")

_SEPARATOR_PATTERN = re.compile(r"[-/_.: ]")
# A suffix of one letter is a share class, except for the exchanges of London and Tokyo.
_EXCHANGE_SUFFIX_PATTERN = re.compile(r"(.+)\.(?:[A-Z]{2}|L|T)")


@dataclass(frozen=True, slots=True)
class Position:
    """A holding worth `value` plus `quantity` times the latest price. A short is negative.

    `portfolio` is the name of the portfolio that it belongs to, or empty.
    """

    symbol: str
    value: float = 0.0
    quantity: float = 0.0
    portfolio: str = ""

    def __post_init__(self) -> None:
        for amount in (self.value, self.quantity):
            if not math.isfinite(amount):
                raise DataError(f"the holding of {self.symbol} is {amount}; it must be finite")

    def __deepcopy__(self, memo: object) -> Self:
        """Share the immutable instance: a copied pipeline includes all versions of the holdings."""
        return self


type Holdings = tuple[Position, ...]


def to_holdings(holdings: Mapping[str, float] | Iterable[Position]) -> Holdings:
    """Convert positions, or a mapping from symbol to value."""
    if isinstance(holdings, Mapping):
        return tuple(Position(str(symbol), float(value)) for symbol, value in holdings.items())
    return tuple(holdings)


def split_portfolios(holdings: Holdings) -> dict[str, Holdings]:
    """Return all positions under the empty name, followed by each named portfolio's."""
    names = sorted({position.portfolio for position in holdings} - {""})
    if len(names) > MAX_PORTFOLIOS:
        raise DataError(f"the holdings name {len(names)} portfolios; the limit is {MAX_PORTFOLIOS}")
    return {"": holdings} | {
        name: tuple(position for position in holdings if position.portfolio == name)
        for name in names
    }


class SymbolMatcher:
    """Find the symbols that match a holding's name.

    The first rule with a match applies: the exact name; any letter case; any punctuation; the
    name without its quote currency or exchange suffix.

    >>> matcher = SymbolMatcher(["BTCUSDT", "ETH-USD", "ETH-EUR", "ETH-BTC"])
    >>> matcher.find_candidates("btc"), matcher.find_candidates("ETH")
    (['BTCUSDT'], ['ETH-EUR', 'ETH-USD'])
    """

    def __init__(self, symbols: Iterable[str]) -> None:
        self._symbols_by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for symbol in sorted(symbols):
            keys = [*_create_keys(symbol), ("base", _get_base_asset(symbol.upper()))]
            for key in keys:
                self._symbols_by_key[key].append(symbol)

    def find_candidates(self, name: str) -> list[str]:
        """Return the matching symbols. More than one means that `name` is ambiguous."""
        keys = [*_create_keys(name), ("base", name.upper())]
        return next(filter(None, map(self._symbols_by_key.get, keys)), [])


def _create_keys(name: str) -> list[tuple[str, str]]:
    upper_name = name.upper()
    return [("exact", name), ("case", upper_name), ("text", _SEPARATOR_PATTERN.sub("", upper_name))]


def _get_base_asset(symbol: str) -> str:
    for quote in CASH_QUOTES:
        if symbol.endswith(quote) and symbol != quote:
            return symbol.removesuffix(quote).rstrip("-/_.: ")
    match = _EXCHANGE_SUFFIX_PATTERN.fullmatch(symbol)
    return match[1] if match else symbol
