"""Compute each block's reading and alerts, for live, replayed and backtested markets."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from comove_detectors.base import Explanation, Reading
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.market_data.move_alerts import MoveAlerts
from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.fields import PORTFOLIO_ALERT_NAME
from comove_detectors.portfolio.positions import Holdings
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.rules.measures import Observation
from comove_detectors.rules.rule_set import RuleSet
from comove_detectors.settings import DetectorSettings
from comove_detectors.text import format_block_time
from comove_monitor.alerts.alert import Alert, AlertStatus, create_alert
from comove_monitor.config.schema import Severity
from comove_streams.times import format_time
from comove_streams.types import Block

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class BlockResult:
    """A block, with the reading and the alerts that it produced, and detectors' errors."""

    block: Block
    reading: Reading
    alerts: list[Alert]
    failures: Mapping[str, Exception] = field(default_factory=dict)


class Engine:
    """Run one market's detector pipeline, and convert its transitions to alerts.

    `holdings` need `settings.portfolio`. Each market alert then describes its impact on them.
    """

    def __init__(
        self,
        market_name: str,
        settings: DetectorSettings,
        holdings: Holdings = (),
        move_alerts: MoveAlerts | None = None,
    ) -> None:
        self.market_name = market_name
        self.settings = settings
        self.pipeline = Pipeline(settings)
        self.move_alerts = move_alerts or MoveAlerts()
        self.rules = RuleSet(self.pipeline)
        self.failure_counts: Counter[str] = Counter()
        self._last_errors: dict[str, str] = {}
        self.simulated = False
        self.pipeline.portfolio.set_holdings(holdings)

    def process_block(self, block: Block) -> BlockResult:
        """Update the pipeline with `block`, which must be later than all previous blocks."""
        result = self.move_alerts.process_block(
            self.pipeline, block.end, block.symbols, block.prices, block.open_prices
        )
        self._record_failures(result.failures, block.end)
        if reason := self.pipeline.feature_extractor.pop_history_error():
            logger.warning("%s: daily_history is not used, because %s", self.market_name, reason)
        observation = Observation(block.end, block.symbols, block.prices, result.reading)
        transitions = result.transitions + self.rules.update(observation)
        alerts = [self.convert_transition(each, block.end) for each in transitions]
        if alerts and self.settings.is_daily:
            trading_date = format_block_time(block.end, is_daily=True)
            alerts = [replace(alert, trading_date=trading_date) for alert in alerts]
        return BlockResult(block, result.reading, alerts, result.failures)

    def process_open_block(
        self, block: Block, now: int, expected_symbol_count: int | None = None
    ) -> list[Alert]:
        """Update `MarketFalling` and `SymbolMove` from the current prices of the next block."""
        time, transitions = self.move_alerts.process_open_block(
            self.pipeline,
            block.end,
            block.symbols,
            block.prices,
            block.open_prices,
            now,
            expected_symbol_count,
        )
        return [self.convert_transition(transition, time) for transition in transitions]

    def create_alert(
        self,
        name: str,
        status: AlertStatus,
        explanation: Explanation,
        *,
        since: int,
        time: int,
        title: str = "",
        subject: str = "",
        severity: Severity | None = None,
    ) -> Alert:
        """Create an alert for this market, with a prefix on its summary if it is simulated."""
        summary, evidence = explanation
        prefix = "Simulated. " if self.simulated else ""
        return create_alert(
            self.market_name,
            name,
            status,
            since=since,
            time=time,
            summary=prefix + summary,
            evidence=evidence,
            title=title and prefix + title,
            subject=subject,
            severity=severity,
        )

    def build_portfolio_reports(self) -> list[PortfolioReport]:
        """Return the pipeline's reports. A failure is logged, and does not stop the market."""
        try:
            return self.pipeline.build_portfolio_reports()
        except Exception as error:
            self._record_failures({"portfolio": error}, self.pipeline.market.end)
            return []

    def describe_failures(self) -> list[str]:
        return [
            f"The {key} detector failed {count:,} time{'s' * (count > 1)}, last with "
            f"{self._last_errors[key]}"
            for key, count in self.failure_counts.items()
        ]

    def _explain_portfolio(self) -> Explanation:
        try:
            return self.pipeline.explain_portfolio()
        except Exception as error:
            self._record_failures({"portfolio": error}, self.pipeline.market.end)
            return "The risk of your holdings could not be computed.", {}

    def _record_failures(self, failures: Mapping[str, Exception], block_end: int) -> None:
        for key, error in failures.items():
            self.failure_counts[key] += 1
            self._last_errors[key] = f"{type(error).__name__}: {error}"
            # Log only when the count is a power of two, so a broken detector cannot flood the log.
            if self.failure_counts[key].bit_count() == 1:
                location = f"{self.market_name} at {format_time(block_end)}"
                logger.error("The %s detector failed on %s", key, location, exc_info=error)

    def convert_transition(self, transition: AlertTransition, block_end: int) -> Alert:
        summary, evidence = transition.summary, transition.evidence
        is_market_alert = not transition.subject and transition.name != PORTFOLIO_ALERT_NAME
        if is_market_alert and transition.status == "firing":
            sentence, extra_evidence = self._explain_portfolio()
            summary, evidence = f"{summary} {sentence}".strip(), evidence | extra_evidence
        return self.create_alert(
            transition.name,
            transition.status,
            (summary, evidence),
            since=transition.fired_at,
            time=block_end,
            title=transition.title,
            subject=transition.subject,
            severity=transition.severity,
        )
