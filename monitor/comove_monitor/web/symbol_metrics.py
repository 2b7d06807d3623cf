"""Collect the metrics that name symbols. Their cardinality is bounded for any market size."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.rules.measures import MeasureReader, Observation
from comove_detectors.rules.rule import AGREEMENT, CORRELATION, Rule
from comove_detectors.symbol_statistics import SymbolStatistics
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.queries import find_block_end
from comove_monitor.web.cache import cancel_tasks
from comove_monitor.web.metric_definitions import METRIC_PREFIX
from comove_monitor.web.state.queries import query_symbols
from comove_monitor.web.state.reader import StateReader, get_live_block_ref, is_restoring
from comove_monitor.web.symbol_prices import rank_symbols
from comove_streams.times import DAY

logger = logging.getLogger(__name__)

MAX_HELD_SYMBOLS = 30
MAX_NAMED_SYMBOLS = 20
MAX_MOVERS = 10
MAX_MARKET_LEADERS = 5
MAX_PAIRS = 20
MAX_GRID_SYMBOLS = 12
# A scrape that would wait longer for the engine returns the values of an earlier block.
REFRESH_TIMEOUT_SECONDS = 0.25

_SYMBOL_LABELS, _PAIR_LABELS = ("symbol",), ("symbol", "other")
# The help text and the labels besides `market`, by name.
SYMBOL_METRICS = {
    "symbol_info": ("Always 1; role is held, named or leading", ("symbol", "role")),
    "symbol_price": ("Price in the last block", _SYMBOL_LABELS),
    "symbol_return": ("Simple return over the last block or day", ("symbol", "period")),
    "symbol_volatility": ("Standard deviation of the return per block", _SYMBOL_LABELS),
    "symbol_loading": ("Correlation with the market's mean return", _SYMBOL_LABELS),
    "symbol_cluster": ("Number of the cluster: 1 is the supermolecule, 0 none", _SYMBOL_LABELS),
    "holding_value": ("Value of the holding; a short is negative", _SYMBOL_LABELS),
    "holding_risk_share": ("Share of the variance of all holdings", _SYMBOL_LABELS),
    "holding_correlation": ("Correlation of two of the largest holdings", _PAIR_LABELS),
    "pair_correlation": ("Correlation of a configured pair", _PAIR_LABELS),
    "pair_agreement": ("Sign agreement of a configured pair", _PAIR_LABELS),
    "portfolio_stressed_var": ("Value at risk at the worst past correlations", ("portfolio",)),
}

# The values by metric name, then by label values. None is no sample.
type Samples = defaultdict[str, dict[tuple[str, ...], float | None]]


class _EngineValues(NamedTuple):
    statistics: dict[str, SymbolStatistics]
    held_symbols: list[str]
    named_symbols: list[str]
    pair_samples: Samples


class SymbolCollector(Collector):
    """Compute the samples at most once per block, and only if they are scraped."""

    def __init__(self, markets: Sequence[MarketRunner], reader: StateReader) -> None:
        self._markets = markets
        self._reader = reader
        self._samples: dict[str, Samples] = {}
        self._versions: dict[str, Hashable] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def refresh_samples(self) -> None:
        """Start updating each outdated market, and wait for at most `REFRESH_TIMEOUT_SECONDS`."""
        new_tasks = []
        for market in self._markets:
            task, portfolios = self._tasks.get(market.name), market.status.portfolios
            holdings = [each.holdings for each in portfolios]
            version = get_live_block_ref(market), tuple(market.rules), tuple(map(tuple, holdings))
            is_outdated = self._versions.get(market.name) != version and not is_restoring(market)
            if is_outdated and (task is None or task.done()):
                self._versions[market.name] = version
                self._tasks[market.name] = asyncio.create_task(self._update_market(market))
                new_tasks.append(self._tasks[market.name])
        if new_tasks:
            await asyncio.wait(new_tasks, timeout=REFRESH_TIMEOUT_SECONDS)

    def collect(self) -> Iterator[Metric]:
        for name, (description, labels) in SYMBOL_METRICS.items():
            family = GaugeMetricFamily(
                METRIC_PREFIX + name, description, labels=["market", *labels]
            )
            for market_name, samples in self._samples.items():
                for label_values, value in sorted(samples[name].items()):
                    if value is not None:
                        family.add_metric([market_name, *label_values], value)
            yield family

    async def close(self) -> None:
        await cancel_tasks(*self._tasks.values())

    async def _update_market(self, market: MarketRunner) -> None:
        rule_pairs = [rule.symbols for rule in market.rules if len(rule.symbols) == 2]
        names = [name for rule in market.rules for name in rule.symbols]
        names += [*(name for pair in market.config.pairs for name in pair), *market.config.symbols]
        reports, pairs = market.status.portfolios, [*market.config.pairs, *rule_pairs]
        try:
            result = await self._reader.run_query(
                get_live_block_ref(market), _query_engine_values, reports, names, pairs
            )
            self._samples[market.name] = await asyncio.to_thread(
                _build_samples, market.store, result.end, result.value, reports
            )
        # The other metrics must remain available, and these must not report stale values.
        except Exception:
            logger.exception("%s: cannot compute the metrics of symbols", market.name)
            self._samples.pop(market.name, None)


def _query_engine_values(
    pipeline: Pipeline,
    reports: Sequence[PortfolioReport],
    names: Sequence[str],
    pairs: Sequence[Sequence[str]],
) -> _EngineValues:
    """`names` and `pairs` are spelled as in the configuration. Ambiguous names are ignored."""
    reader, samples = MeasureReader(pipeline), _create_samples()
    no_observation = Observation(0, (), np.empty(0), {})

    def match_symbols(names: Sequence[str]) -> list[str]:
        matches = map(reader.find_symbols, names)
        return list(dict.fromkeys(match[0] for match in matches if len(match) == 1))

    def measure_pair(measure: str, pair: tuple[str, ...]) -> float | None:
        return reader.read_level(Rule("", measure, "above", 0, pair), no_observation).value

    matched_pairs = dict.fromkeys(tuple(match_symbols(pair)) for pair in pairs)
    for pair in [pair for pair in matched_pairs if len(pair) == 2][:MAX_PAIRS]:
        samples["pair_correlation"][pair] = measure_pair(CORRELATION, pair)
        samples["pair_agreement"][pair] = measure_pair(AGREEMENT, pair)
    holdings = sorted(reports[0].holdings if reports else (), key=lambda each: -abs(each.value))
    held_symbols = [holding.symbol for holding in holdings[:MAX_HELD_SYMBOLS]]
    grid = samples["holding_correlation"]
    for first, second in combinations(held_symbols[:MAX_GRID_SYMBOLS], 2):
        if (value := measure_pair(CORRELATION, (first, second))) is not None:
            grid |= {(first, second): value, (second, first): value}
            grid |= {(first, first): 1, (second, second): 1}
    named_symbols = [symbol for symbol in match_symbols(names) if symbol not in held_symbols]
    statistics = query_symbols(pipeline, "short")
    return _EngineValues(statistics, held_symbols, named_symbols[:MAX_NAMED_SYMBOLS], samples)


def _build_samples(
    store: MarketStore, end: int | None, values: _EngineValues, reports: Sequence[PortfolioReport]
) -> Samples:
    samples = values.pair_samples
    if end is None:
        return samples
    block_entries, day_entries = (
        rank_symbols(store, values.statistics, earlier_end, end)
        for earlier_end in (find_block_end(store, end, -1), find_block_end(store, end - DAY))
    )
    movers = [entry.symbol for entry in day_entries if entry.simple_return][:MAX_MOVERS]
    roles = (
        dict.fromkeys(movers + _find_market_leaders(values.statistics), "leading")
        | dict.fromkeys(values.named_symbols, "named")
        | dict.fromkeys(values.held_symbols, "held")
    )
    for period, entries in ("block", block_entries), ("day", day_entries):
        for entry in entries:
            if entry.symbol in roles:
                samples["symbol_return"][entry.symbol, period] = entry.simple_return
    for entry in block_entries:
        if (symbol := entry.symbol) in roles:
            samples["symbol_info"][symbol, roles[symbol]] = 1
            samples["symbol_price"][symbol,] = entry.price
            samples["symbol_volatility"][symbol,] = entry.volatility
            samples["symbol_loading"][symbol,] = entry.loading
            is_measured = entry.loading is not None and not entry.excluded
            samples["symbol_cluster"][symbol,] = (entry.cluster or 0) if is_measured else None
    for holding in reports[0].holdings if reports else ():
        if holding.symbol in values.held_symbols:
            samples["holding_value"][holding.symbol,] = holding.value
            samples["holding_risk_share"][holding.symbol,] = holding.share
    samples["portfolio_stressed_var"] = {(each.name,): each.stressed_var for each in reports}
    return samples


def _find_market_leaders(statistics: Mapping[str, SymbolStatistics]) -> list[str]:
    loadings = {
        symbol: each.loading
        for symbol, each in statistics.items()
        if each.loading is not None and not each.excluded
    }
    return sorted(loadings, key=loadings.__getitem__, reverse=True)[:MAX_MARKET_LEADERS]


def _create_samples() -> Samples:
    return defaultdict(dict)
