"""Select the page's headline. The tone is calm only if a current reading confirms it."""

import time
from typing import Literal, NamedTuple

from comove_detectors.market_data.falling import MARKET_FALLING
from comove_detectors.market_data.symbol_moves import SYMBOL_MOVE
from comove_detectors.risk.messages import CRASH_ALERT_NAME
from comove_detectors.text import format_names
from comove_monitor.alerts.alert import FEED_STALE, Alert
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.status import MarketStatus
from comove_monitor.output.formatting import describe_missing_risk
from comove_monitor.web.health import get_detector_health, get_overdue_seconds
from comove_streams.times import DAY, HOUR, MINUTE

type Tone = Literal["calm", "caution", "alarm", "warming", "stale"]

# Longer than the 15-minute delay of some feeds plus the 5-minute backfill timeout.
MAX_OVERDUE_SECONDS = 1_800
ELEVATED_RISK_RATIO = 1.5

_ALERT_DESCRIPTIONS = {
    "SupermoleculeGrowth": "more symbols move together than usual",
    "EigenvalueJump": "one common factor explains more of the market than usual",
    "MarketStateTransition": "the market's leaders and laggards have shifted",
    "PortfolioRisk": "the risk of your holdings has jumped",
    "HoldingsInvalid": "the holdings file is invalid, so the last valid holdings are in use",
    "ConfigInvalid": "the reload failed, so the previous settings are in use",
    "RuleInactive": "one of your rules has no value",
}


class Headline(NamedTuple):
    tone: Tone
    sentence: str


def create_headline(market: MarketRunner) -> Headline:
    """Return the headline of the most severe condition that applies to `market`."""
    status = market.status
    alerts = [alert for alert in status.active_alerts if alert.severity != "info"]
    active_names = list(dict.fromkeys(alert.name for alert in alerts))
    return (
        _describe_missing_data(market, active_names)
        or _describe_critical_alerts(active_names)
        or _describe_watched_conditions(status, alerts)
        or _describe_missing_reading(market)
        or _describe_warnings(status, active_names)
        or _describe_data_loss(market)
        or _describe_calm_market(market)
    )


def _describe_missing_data(market: MarketRunner, active_names: list[str]) -> Headline | None:
    feed_status = market.feed.status
    if reason := market.outage_reason:
        return Headline("stale", f"No market data, so no warning can be given: {reason}.")
    if not market.is_caught_up:
        completed, total = market.recompute_progress or feed_status.backfill_progress or (0, 0)
        progress = f" ({completed:,} of {total:,} blocks)" if total else ""
        return Headline("warming", f"Loading history{progress}, so no warning can be given yet.")
    if not feed_status.is_receiving or FEED_STALE in active_names:
        return Headline("stale", "Waiting for trades, so no warning can be given.")
    return None


def _describe_critical_alerts(active_names: list[str]) -> Headline | None:
    has_crash_alert = CRASH_ALERT_NAME in active_names
    if MARKET_FALLING in active_names:
        suffix = ", and a crash warning is active" if has_crash_alert else ""
        return Headline("alarm", f"The market has fallen sharply{suffix}.")
    if has_crash_alert:
        return Headline("alarm", "A crash warning is active: the risk is above its base rate.")
    return None


def _describe_watched_conditions(status: MarketStatus, alerts: list[Alert]) -> Headline | None:
    """Describe `SymbolMove` and the user's rules, which can fire before the detectors are ready."""
    alerts = sorted(alerts, key=lambda alert: alert.severity != "critical")
    rule_names = {each.rule.name for each in status.rules}
    moves = [alert for alert in alerts if alert.name == SYMBOL_MOVE]
    rules = [alert for alert in alerts if alert.name in rule_names]
    sentences = []
    if moves:
        names = format_names([alert.subject for alert in moves])
        sentences.append(f"{names} {'have' if len(moves) > 1 else 'has'} made an extreme move.")
    if rules:
        names = format_names([alert.name for alert in rules])
        subject = f"rules {names} are" if len(rules) > 1 else f"rule {names} is"
        sentences.append(f"Your {subject} firing.")
    is_critical = any(alert.severity == "critical" for alert in moves + rules)
    return (
        Headline("alarm" if is_critical else "caution", " ".join(sentences)) if sentences else None
    )


def _describe_missing_reading(market: MarketRunner) -> Headline | None:
    status, grid = market.status, market.feed.grid
    if (get_overdue_seconds(market) or 0) > MAX_OVERDUE_SECONDS:
        return Headline("stale", "Trades arrive, but blocks are overdue, so the reading is stale.")
    if cause := status.unmeasured_reason:
        return Headline("stale", f"The reading is stale, as {cause}. Falls are still reported.")
    if status.last_block_end is None or status.reading["risk"] is None:
        block_count = status.warm_up_blocks_left
        reason = describe_missing_risk(block_count)
        if block_count:
            reason += (
                f", about {_format_approximate_duration(block_count * grid.length)} of trading"
            )
        return Headline("warming", f"No warning can be given: {reason}.")
    return None


def _describe_warnings(status: MarketStatus, active_names: list[str]) -> Headline | None:
    risk, base_rate = status.reading["risk"] or 0, status.reading["base_rate"] or 0
    warnings = [_ALERT_DESCRIPTIONS.get(name, f"{name} is firing") for name in active_names]
    if base_rate and risk >= ELEVATED_RISK_RATIO * base_rate:
        warnings.append(f"the risk is {risk / base_rate:.1f} times its base rate")
    health = get_detector_health(status)
    warnings += [f"the {key} detector is down" for key, is_up in health.items() if not is_up]
    if not warnings:
        return None
    enumeration = " and ".join(filter(None, [", ".join(warnings[:-1]), warnings[-1]]))
    return Headline("caution", f"No crash warning is active, but {enumeration}.")


def _describe_data_loss(market: MarketRunner) -> Headline | None:
    since = time.time_ns() - HOUR
    if any(loss.time > since for loss in market.feed.status.losses.latest.values()):
        sentence = "No warning is active, but data was lost in the last hour: see Health."
        return Headline("caution", sentence)
    return None


def _describe_calm_market(market: MarketRunner) -> Headline:
    # With sessions, the risk is ready before the detectors are.
    if not market.engine.pipeline.market.is_warmed_up:
        return Headline("warming", "No crash warning is active. The detectors are warming up.")
    if not market.feed.grid.is_open(market.feed.clock.now()):
        return Headline("calm", "The market is closed, and no warning was active at the close.")
    sentence = "No warning is active, and the market's structure shows nothing unusual."
    return Headline("calm", sentence)


def _format_approximate_duration(duration: int) -> str:
    for unit_name, unit in ("days", DAY), ("hours", HOUR):
        if duration >= 2 * unit:
            return f"{round(duration / unit)} {unit_name}"
    return f"{duration // MINUTE} min"
