"""Send the notices that show whether the monitor is running."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from comove_monitor.alerts.alert import DAILY_DIGEST, MONITOR_STARTED, MONITOR_STOPPED, Alert
from comove_monitor.alerts.routes.base import DeliveryError, Route
from comove_monitor.config.schema import Severity
from comove_monitor.live.digest import describe_last_day
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.summary import summarize_market
from comove_monitor.store.schema import DIGEST_TIME_KEY
from comove_streams.errors import InputError, VenueError
from comove_streams.times import DAY, HOUR, MINUTE

logger = logging.getLogger(__name__)

STARTUP_POLL_INTERVAL_SECONDS = 0.2
DIGEST_POLL_INTERVAL_SECONDS = 1.0


async def send_startup_notice(market: MarketRunner, send_notice: Callable[[Alert], None]) -> None:
    """Send `MonitorStarted` once `market` has caught up."""
    while not market.is_caught_up:
        await asyncio.sleep(STARTUP_POLL_INTERVAL_SECONDS)
    summary = f"comove is now watching: {summarize_market(market)}."
    title = f"Started, {_format_risk(market)}"
    send_notice(_create_notice(market, MONITOR_STARTED, title, summary, {}))


async def send_stop_notices(
    markets: Sequence[MarketRunner], routes: Sequence[Route], error: Exception
) -> None:
    """Send `MonitorStopped` directly, since the fatal `error` may have made the outbox unusable.

    A market that has not caught up sends none, so a failure at each startup does not repeat it.
    """

    async def send_notice(route: Route, notice: Alert) -> None:
        try:
            await route.send([notice])
        except DeliveryError as failure:
            logger.warning("Cannot deliver %s to %s (%s)", notice.name, route.label, failure)

    reason = error if isinstance(error, InputError | VenueError) else "an internal error"
    summary = f"comove has stopped, so no warning can be given: {reason}."
    notices = [
        _create_notice(market, MONITOR_STOPPED, "comove has stopped", summary, {}, "critical")
        for market in markets
        if market.is_caught_up
    ]
    await asyncio.gather(
        *(
            send_notice(route, notice)
            for route in routes
            for notice in filter(route.accepts, notices)
        )
    )


async def send_digests(
    time_of_day: str, markets: Sequence[MarketRunner], send_notice: Callable[[Alert], None]
) -> None:
    """Send a `DailyDigest` for each market every day at `time_of_day`, which is HH:MM in UTC.

    A digest that was due while the monitor was down is sent once its market has caught up.
    """
    hours, minutes = map(int, time_of_day.split(":"))
    offset = hours * HOUR + minutes * MINUTE

    def get_due_time() -> int:
        return (time.time_ns() - offset) // DAY * DAY + offset

    startup_due_time = get_due_time()
    sent_due_times = {
        market.name: await asyncio.to_thread(market.store.get_metadata, DIGEST_TIME_KEY)
        for market in markets
    }
    while True:
        due_time = get_due_time()
        for market in markets:
            # The first start has missed no digest.
            if (sent_due_time := sent_due_times[market.name]) is not None:
                is_loading = not (market.is_caught_up or market.outage_reason)
                if due_time <= sent_due_time or (is_loading and due_time == startup_due_time):
                    continue
                send_notice(await _create_digest(market))
            sent_due_times[market.name] = due_time
            await asyncio.to_thread(market.store.set_metadata, DIGEST_TIME_KEY, due_time)
        await asyncio.sleep(DIGEST_POLL_INTERVAL_SECONDS)


async def _create_digest(market: MarketRunner) -> Alert:
    changes, evidence = await asyncio.to_thread(
        describe_last_day, market.store, market.feed.clock.now()
    )
    title = f"Digest: {_format_risk(market)}"
    if (index_change := evidence["index_change"]) is not None:
        title += f", market {index_change:+.1%}"
    summary = f"{changes} Now: {summarize_market(market)}."
    return _create_notice(market, DAILY_DIGEST, title, summary, evidence)


def _format_risk(market: MarketRunner) -> str:
    risk = market.status.reading.get("risk")
    is_current = market.is_caught_up and not market.outage_reason
    return f"crash risk {risk:.1%}" if is_current and risk is not None else "no crash risk reading"


def _create_notice(
    market: MarketRunner,
    name: str,
    title: str,
    summary: str,
    evidence: dict[str, Any],
    severity: Severity = "info",
) -> Alert:
    now = time.time_ns()
    return market.engine.create_alert(
        name, "notice", (summary, evidence), since=now, time=now, title=title, severity=severity
    )
