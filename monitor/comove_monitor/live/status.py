"""Immutable snapshots of a market, which the web server reads without locking the engine."""

from dataclasses import dataclass, field
from typing import Self

from comove_detectors.base import Reading
from comove_detectors.market_data.exclusion import Exclusion
from comove_detectors.market_data.outliers import RejectedMove
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.rules.rule_set import RuleStatus
from comove_monitor.alerts.alert import Alert
from comove_monitor.live.persistent_engine import PersistentEngine


@dataclass(frozen=True, slots=True)
class MarketStatus:
    """A market's state after its last closed block.

    `unmeasured_reason` is why the reading does not describe the market, although blocks arrive.
    `exclusions` are keyed by symbol, and `failure_counts` by detector.
    """

    last_block_end: int | None = None
    unmeasured_reason: str | None = None
    reading: Reading = field(default_factory=dict)
    warm_up_blocks_left: int = 0
    active_alerts: list[Alert] = field(default_factory=list)
    exclusions: dict[str, Exclusion] = field(default_factory=dict)
    rejected_moves: list[RejectedMove] = field(default_factory=list)
    failure_counts: dict[str, int] = field(default_factory=dict)
    portfolios: list[PortfolioReport] = field(default_factory=list)
    rules: list[RuleStatus] = field(default_factory=list)
    crash_definition: CrashDefinition | None = None
    state_labels: dict[int, str] = field(default_factory=dict)

    @classmethod
    def from_engine(
        cls, persistent_engine: PersistentEngine, unmeasured_reason: str | None
    ) -> Self:
        """Copy the engine's current state. Call this on the engine's thread."""
        engine, readings = persistent_engine.engine, persistent_engine.recent_readings
        pipeline, latest_alerts = engine.pipeline, persistent_engine.latest_alerts
        end, reading = readings[-1] if readings else (None, {})
        return cls(
            last_block_end=end,
            unmeasured_reason=unmeasured_reason,
            reading=reading,
            warm_up_blocks_left=pipeline.warm_up_blocks_left,
            active_alerts=[alert for alert in latest_alerts.values() if alert.status == "firing"],
            exclusions=pipeline.market.get_exclusions(),
            rejected_moves=pipeline.market.get_rejected_moves(),
            failure_counts=dict(engine.failure_counts),
            portfolios=engine.build_portfolio_reports(),
            rules=engine.rules.get_statuses(),
            crash_definition=pipeline.crash_definition,
            state_labels=pipeline.get_state_labels(),
        )


@dataclass(frozen=True, slots=True)
class ProvisionalReading:
    """The reading that the open block would produce if it ended at `time`."""

    time: int
    reading: Reading
