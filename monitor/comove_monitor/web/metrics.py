"""Collect Prometheus metrics. Each scrape rebuilds them, so no obsolete series remains."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from comove_detectors.portfolio.attribution import RiskShare
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.tracker import create_reading_values
from comove_detectors.registry import get_plugin_fields
from comove_monitor.alerts.alert import ALERT_NAMES
from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.web.health import (
    REJECTED_BY_VENUE_REASON,
    get_detector_health,
    get_lag_seconds,
    get_overdue_seconds,
)
from comove_monitor.web.metric_definitions import (
    MARKET_METRICS,
    METRIC_PREFIX,
    PROVISIONAL_FIELDS,
    ROUTE_METRICS,
    MetricDefinition,
)
from comove_monitor.web.service_metrics import collect_service_metrics
from comove_streams.times import SECOND
from comove_streams.types import BlockOrigin

# Molecules and components with a higher number are summed under the label value 0.
MAX_RISK_SHARE_NUMBER = 5
# These series start at 0, because a counter that first appears at 1 shows no increase.
DROP_REASONS = (
    *("bad_price", "stamped_1970", "future", "late", "market_closed"),
    *("duplicate", "replayed", "sale_condition", "cancelled", "malformed", "lost"),
    *("tombstone", "oversized", "clock_change", "too_many_symbols"),
)

# By metric name: one value, the values by the metric's own label, or None for no sample.
type MetricValues = Mapping[str, float | Mapping[str, float] | None]


def create_registry(
    markets: Sequence[MarketRunner], workers: Sequence[DeliveryWorker]
) -> CollectorRegistry:
    """Create a registry with the market, delivery and process metrics."""
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(markets, workers))
    ProcessCollector("comove", registry=registry)
    return registry


class PublicMetrics(Collector):
    """The metrics of `registry`, without those that can be amounts of the user's money."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        private_prefixes = (f"{METRIC_PREFIX}portfolio_", f"{METRIC_PREFIX}rule_")
        for family in self._registry.collect():
            if not family.name.startswith(private_prefixes):
                yield family


class _ServiceCollector(Collector):
    def __init__(self, markets: Sequence[MarketRunner], workers: Sequence[DeliveryWorker]) -> None:
        self._markets = markets
        self._workers = workers

    def collect(self) -> Iterator[Metric]:
        by_market = {market.name: _get_market_values(market) for market in self._markets}
        by_route = {worker.route.label: _get_route_values(worker) for worker in self._workers}
        plugin_metrics = {
            name: MetricDefinition(description)
            for market in self._markets
            for name, description in get_plugin_fields(market.engine.settings.plugins).items()
        }
        yield from _build_families(MARKET_METRICS | plugin_metrics, "market", by_market)
        yield from _build_families(ROUTE_METRICS, "route", by_route)
        yield from collect_service_metrics(self._markets[0].store.database.path)


def _build_families(
    definitions: Mapping[str, MetricDefinition],
    common_label: str,
    values_by_common_label: Mapping[str, MetricValues],
) -> Iterator[Metric]:
    for name, (description, label) in definitions.items():
        family_class = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        labels = [common_label, label] if label else [common_label]
        family = family_class(METRIC_PREFIX + name, description, labels=labels)
        for common_label_value, values in values_by_common_label.items():
            if isinstance(value := values.get(name), Mapping):
                for label_value, sample in value.items():
                    family.add_metric([common_label_value, label_value], sample)
            elif value is not None:
                family.add_metric([common_label_value], value)
        yield family


def _get_route_values(worker: DeliveryWorker) -> MetricValues:
    return {
        "deliveries_total": worker.result_counts,
        "outbox_messages": worker.pending_count,
        "route_up": not worker.is_failing,
    }


def _get_market_values(market: MarketRunner) -> MetricValues:
    status, feed_status = market.status, market.feed.status
    last_end, watermark = status.last_block_end, feed_status.watermark
    provisional = market.provisional.reading if market.provisional else {}
    active_names = {alert.name for alert in status.active_alerts}
    detector_health = get_detector_health(status)
    exclusion_counts = Counter(exclusion.reason.value for exclusion in status.exclusions.values())
    exclusion_counts[REJECTED_BY_VENUE_REASON] = len(feed_status.rejected_symbols)
    block_counts, runners = market.block_counts_by_origin, market.engine.pipeline.runners
    rules = {each.rule.name: each for each in status.rules}
    alert_names = (*ALERT_NAMES, *rules, *(each.detector.alert_name for each in runners.values()))
    return {
        **status.reading,
        **{f"provisional_{name}": provisional.get(name) for name in PROVISIONAL_FIELDS},
        **_get_portfolio_values(status.portfolios),
        "alert_firing": {name: name in active_names for name in alert_names},
        "detector_threshold": {key: runner.detector.threshold for key, runner in runners.items()},
        "rule_value": {name: each.value for name, each in rules.items() if each.value is not None},
        "rule_threshold": {name: each.rule.threshold for name, each in rules.items()},
        "simulated": market.engine.simulated,
        "ready": market.is_ready,
        "warm_up_blocks_left": (
            status.warm_up_blocks_left if last_end else market.engine.settings.warm_up_blocks
        ),
        "symbols_left_out": +exclusion_counts,
        "block_length_seconds": market.feed.grid.length / SECOND,
        "last_block_timestamp_seconds": last_end and last_end / SECOND,
        "last_trade_timestamp_seconds": watermark and watermark / SECOND,
        "feed_lag_seconds": get_lag_seconds(market),
        "block_overdue_seconds": get_overdue_seconds(market),
        "kafka_lag_records": {
            str(partition): lag for partition, lag in feed_status.partition_lag.items()
        },
        "block_processing_seconds": market.processing_seconds,
        "detector_up": detector_health,
        "trades_total": feed_status.trade_count,
        "dropped_trades_total": dict.fromkeys(DROP_REASONS, 0) | feed_status.drops,
        "blocks_total": {origin: block_counts[origin] for origin in get_args(BlockOrigin)},
        "reconnects_total": feed_status.reconnect_count,
        "detector_failures_total": {
            key: status.failure_counts.get(key, 0) for key in detector_health
        },
    }


def _get_portfolio_values(reports: Sequence[PortfolioReport]) -> MetricValues:
    samples: dict[str, dict[str, float]] = {field: {} for field in PORTFOLIO_FIELDS}
    for report in reports:
        for field, value in create_reading_values(report.figures, report.coverage).items():
            if value is not None:
                samples[field][report.name] = value
    if not (reports and reports[0].figures):
        return samples
    return {
        **samples,
        "book_supermolecule_share": reports[0].supermolecule_share,
        "book_molecule_risk_share": _group_risk_shares(reports[0].by_molecule),
        "book_component_risk_share": _group_risk_shares(reports[0].by_component),
    }


def _group_risk_shares(risk_shares: Sequence[RiskShare]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for risk_share in risk_shares:
        number = risk_share.number if risk_share.number <= MAX_RISK_SHARE_NUMBER else 0
        totals[str(number)] += risk_share.share
    return totals
