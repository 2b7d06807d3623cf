"""The names, labels and help texts of the metrics, for scrapes and for the OpenMetrics export."""

from typing import NamedTuple

from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.registry import READING_FIELDS

METRIC_PREFIX = "comove_"


class MetricDefinition(NamedTuple):
    """A metric's help text, and its label in addition to `market` or `route`, if any."""

    description: str
    label: str | None = None


# The field `alert` is exposed as alert_firing.
READING_METRICS = {name: text for name, text in READING_FIELDS.items() if name != "alert"}
PROVISIONAL_FIELDS = ("risk", "supermolecule_share", "top_eigenvalue_share", "index")

# A name that ends in _total is a counter, and any other is a gauge.
MARKET_METRICS = {
    **{name: MetricDefinition(description) for name, description in READING_METRICS.items()},
    **{
        f"provisional_{name}": MetricDefinition(f"Value of {name} if the open block ended now")
        for name in PROVISIONAL_FIELDS
    },
    "alert_firing": MetricDefinition("1 while the alert is firing, else 0", "name"),
    "detector_threshold": MetricDefinition("Score at which the detector's alert fires", "detector"),
    "rule_value": MetricDefinition("Value that the rule compares with its threshold", "rule"),
    "rule_threshold": MetricDefinition("Threshold of the rule", "rule"),
    "simulated": MetricDefinition("1 if the market is simulated, else 0"),
    "ready": MetricDefinition(
        "1 once history is loaded, while trades arrive and are measured, else 0"
    ),
    "warm_up_blocks_left": MetricDefinition("Blocks still needed before the first risk"),
    "symbols_left_out": MetricDefinition("Symbols excluded from the detectors", "reason"),
    "block_length_seconds": MetricDefinition("Length of a block"),
    "last_block_timestamp_seconds": MetricDefinition("End of the last closed block"),
    "last_trade_timestamp_seconds": MetricDefinition("Watermark of the feed"),
    "feed_lag_seconds": MetricDefinition("How far the feed's watermark is behind its clock"),
    "block_overdue_seconds": MetricDefinition("Time since the open block's end, or 0 before it"),
    "kafka_lag_records": MetricDefinition("Records not yet consumed", "partition"),
    "block_processing_seconds": MetricDefinition("Time to process and store the last block"),
    "detector_up": MetricDefinition("1 if the detector scored the last block, else 0", "detector"),
    **{name: MetricDefinition(text, "portfolio") for name, text in PORTFOLIO_FIELDS.items()},
    "book_supermolecule_share": MetricDefinition("Share of the holdings in the supermolecule"),
    "book_molecule_risk_share": MetricDefinition(
        "Share of the holdings' variance; 0 is the remainder", "molecule"
    ),
    "book_component_risk_share": MetricDefinition(
        "Share of the holdings' variance; 0 is the remainder", "component"
    ),
    "trades_total": MetricDefinition("Trades received"),
    "dropped_trades_total": MetricDefinition("Trades and records dropped or lost", "reason"),
    "blocks_total": MetricDefinition("Blocks closed, by the origin of their prices", "origin"),
    "reconnects_total": MetricDefinition("Connections to the feed that ended or failed"),
    "detector_failures_total": MetricDefinition("Blocks on which the detector failed", "detector"),
}

ROUTE_METRICS = {
    "deliveries_total": MetricDefinition("Delivery attempts, by result", "result"),
    "outbox_messages": MetricDefinition("Messages pending delivery"),
    "route_up": MetricDefinition("0 while deliveries fail, else 1"),
}
