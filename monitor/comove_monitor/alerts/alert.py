"""The alert record that is stored, exported and delivered, and the names of all alerts."""

import hashlib
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from comove_detectors.market_data.falling import FALL_ESCALATION, MARKET_FALLING
from comove_detectors.market_data.move_alerts import MOVE_ALERT_NAMES
from comove_detectors.market_data.symbol_moves import SYMBOL_MOVE, SYMBOL_MOVE_ESCALATION
from comove_detectors.portfolio.fields import PORTFOLIO_ALERT_NAME
from comove_detectors.registry import DETECTORS
from comove_detectors.risk.messages import CRASH_ALERT_NAME, ESCALATION_NAME, OUTCOME_NAME
from comove_detectors.rules.rule import RULE_INACTIVE
from comove_monitor.config.schema import Severity
from comove_streams.times import format_time

AlertStatus = Literal["firing", "resolved", "notice"]

FEED_STALE = "FeedStale"
HOLDINGS_INVALID = "HoldingsInvalid"
CONFIG_INVALID = "ConfigInvalid"
OUTAGE_SUMMARY = "OutageSummary"
CRITICAL_ALERT_NAMES = (CRASH_ALERT_NAME, MARKET_FALLING, FEED_STALE)
ALERT_NAMES = (
    *(detector.alert_name for detector in DETECTORS),
    *CRITICAL_ALERT_NAMES,
    SYMBOL_MOVE,
    PORTFOLIO_ALERT_NAME,
    HOLDINGS_INVALID,
    CONFIG_INVALID,
    RULE_INACTIVE,
)
# These depend on the wall clock, so they cannot be recomputed from stored blocks.
WALL_CLOCK_ALERT_NAMES = (
    *MOVE_ALERT_NAMES,
    FEED_STALE,
    HOLDINGS_INVALID,
    CONFIG_INVALID,
    OUTAGE_SUMMARY,
)

MONITOR_STARTED = "MonitorStarted"
MONITOR_STOPPED = "MonitorStopped"
DAILY_DIGEST = "DailyDigest"
DATA_LOSS = "DataLoss"
TEST_ALERT = "TestAlert"
NOTICE_NAMES = (
    MONITOR_STARTED,
    MONITOR_STOPPED,
    DAILY_DIGEST,
    DATA_LOSS,
    TEST_ALERT,
    ESCALATION_NAME,
    OUTCOME_NAME,
    FALL_ESCALATION,
    SYMBOL_MOVE_ESCALATION,
    OUTAGE_SUMMARY,
)


class Alert(Struct, frozen=True):
    """One status change of an alert, or a stateless `notice`.

    A firing and its resolution form an episode, and share `id` and `since`. The field names are
    the documented JSON keys, and are also stored. Only a daily block's alert has a `trading_date`.
    """

    id: str
    time: str
    market: str
    name: str
    status: AlertStatus
    severity: Severity
    summary: str
    evidence: dict[str, Any]
    since: str
    title: str = ""
    subject: str = ""
    trading_date: str = ""

    @property
    def key(self) -> str:
        """Identifies the alert among those of its market that can be active at the same time."""
        return f"{self.name}:{self.subject}" if self.subject else self.name

    def link_to_firing(self, firing: Alert) -> Self:
        """Return a copy that belongs to the episode of `firing`."""
        return replace(self, id=firing.id, since=firing.since, severity=firing.severity)


def create_alert(
    market: str,
    name: str,
    status: AlertStatus,
    *,
    since: int,
    time: int,
    summary: str,
    evidence: dict[str, Any],
    title: str = "",
    subject: str = "",
    severity: Severity | None = None,
) -> Alert:
    """Create an alert that fired at `since` and changed to `status` at `time`, in nanoseconds."""
    identity = "\n".join(filter(None, (market, name, str(since), subject)))
    return Alert(
        id=hashlib.sha256(identity.encode()).hexdigest()[:16],
        time=format_time(time),
        market=market,
        name=name,
        status=status,
        severity=severity or _get_severity(name, status),
        summary=summary,
        evidence=evidence,
        since=format_time(since),
        title=title,
        subject=subject,
    )


def _get_severity(name: str, status: AlertStatus) -> Severity:
    if status == "notice":
        return "info"
    return "critical" if name in CRITICAL_ALERT_NAMES else "warning"
