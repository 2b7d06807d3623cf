"""Read the level of a rule's measure at one block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.base import Reading
from comove_detectors.market_data.exclusion import ExclusionReason
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.portfolio.positions import SymbolMatcher
from comove_detectors.rules.rule import CORRELATION, SUPERMOLECULE_MEMBER, Measurement, Rule
from comove_detectors.text import format_names

WARMING_UP = Measurement(None, "the history is still too short", is_warming_up=True)


class Observation(NamedTuple):
    """A block and its reading."""

    end: int
    symbols: Sequence[str]
    prices: FloatArray
    reading: Reading


class MeasureReader:
    """Read measures from an observation, and from `pipeline` as of its latest block."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._matched_columns: dict[str, int] | None = None

    def find_symbols(self, name: str) -> list[str]:
        """Return the market's symbols that match `name`."""
        columns = self._pipeline.market.tracker.columns
        if columns is not self._matched_columns:
            self._matched_columns, self._matcher = columns, SymbolMatcher(columns)
        return self._matcher.find_candidates(name)

    def read_level(self, rule: Rule, observation: Observation) -> Measurement:
        """Return the measure's level. For a return or a volatility, that is the symbol's price."""
        if not rule.symbols:
            return self._read_field(rule.measure, observation.reading)
        symbols = []
        for name in rule.symbols:
            match self.find_symbols(name):
                case []:
                    return Measurement(None, f"the market has no symbol that matches {name}")
                case [symbol]:
                    symbols.append(symbol)
                case candidates:
                    return Measurement(None, f"{name} can mean {format_names(candidates)}")
        if not rule.needs_pipeline:
            return _read_price(symbols[0], observation)
        if rule.measure == SUPERMOLECULE_MEMBER:
            return self._read_membership(symbols[0], observation.reading)
        return self._read_pair(rule, symbols)

    def _read_field(self, field: str, reading: Reading) -> Measurement:
        if (value := reading.get(field)) is not None:
            return Measurement(value)
        base_field, _, portfolio = field.partition(".")
        is_portfolio_field = base_field in PORTFOLIO_FIELDS
        if is_portfolio_field and portfolio and field not in reading:
            return Measurement(None, f"the holdings have no portfolio called {portfolio}")
        if not self._pipeline.market.is_warmed_up:
            return WARMING_UP
        if is_portfolio_field:
            return Measurement(None, f"the holdings have too few prices for {field}")
        if self._pipeline.warm_up_blocks_left:
            return WARMING_UP
        if not self._pipeline.market.is_measurable:
            return Measurement(None, f"fewer than {MIN_UNIVERSE_SIZE} symbols trade enough")
        return Measurement(None, f"the reading has no {field}")

    def _read_membership(self, symbol: str, reading: Reading) -> Measurement:
        if (share := self._read_field("supermolecule_share", reading)).value is None:
            return share
        exclusion = self._pipeline.market.get_exclusions().get(symbol)
        if exclusion and exclusion.reason is not ExclusionReason.TWIN:
            return Measurement(None, f"the detectors exclude {symbol} ({exclusion})")
        return Measurement(float(symbol in self._pipeline.get_supermolecule()))

    def _read_pair(self, rule: Rule, symbols: list[str]) -> Measurement:
        market = self._pipeline.market
        window = market.long_window if rule.window == "long" else market.short_window
        if symbols[0] == symbols[1]:
            return Measurement(None, f"both names mean {symbols[0]}")
        if market.block_count < window.length:
            return WARMING_UP
        undefined = Measurement(None, f"{' and '.join(symbols)} have too few returns in common")
        if not all(symbol in market.symbols for symbol in symbols):
            return undefined
        columns = list(map(market.symbols.index, symbols))
        rows = window.buffer[:, columns]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if rule.measure == CORRELATION:
            # The matrix has 0 for an undefined pair, which would satisfy `below`.
            is_defined = len(rows) >= window.min_overlap and np.ptp(rows, axis=0).all()
            return Measurement(window.get_correlation(*columns)) if is_defined else undefined
        signs = np.sign(rows).prod(axis=1)
        if (moved_count := np.count_nonzero(signs)) < window.min_overlap:
            return undefined
        return Measurement(float(np.count_nonzero(signs > 0) / moved_count))


def _read_price(symbol: str, observation: Observation) -> Measurement:
    if symbol not in observation.symbols:
        return Measurement(None, f"{symbol} has no price")
    return Measurement(float(observation.prices[observation.symbols.index(symbol)]))
