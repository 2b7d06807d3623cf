"""Check every source and route of a configuration concurrently."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import nullcontext
from pathlib import Path

from comove_monitor.alerts.alert import TEST_ALERT, AlertStatus, create_alert
from comove_monitor.alerts.routes.alertmanager import AlertmanagerRoute
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.checks.reporter import CheckReporter
from comove_monitor.checks.venue import VenueCheck
from comove_monitor.live.service import MonitorService
from comove_monitor.output.files import create_new_file
from comove_streams.errors import InputError
from comove_streams.feed import Feed
from comove_streams.live.venue_feed import VenueFeed

DEFAULT_TIMEOUT_SECONDS = 7.0


async def run_checks(
    service: MonitorService, timeout: float, recording_path: Path | None, send_test: bool
) -> int:
    """Run all checks, and return the exit status."""
    routes = [route for route in service.routes if not isinstance(route, TerminalRoute)]
    if send_test and not routes:
        raise InputError("--send-test needs a route: add --notify URL, or [[routes]] to the file")
    with create_new_file(recording_path) if recording_path else nullcontext() as recording:
        reporter = CheckReporter(timeout)
        counts = f"markets: {len(service.markets)}, routes: {len(routes)}"
        reporter.print_result("ok", "settings", counts)
        checks: list[Awaitable[object]] = []
        for market in service.markets:
            if isinstance(market.feed, VenueFeed):
                symbols = sorted(market.config.symbols)
                checks.append(
                    VenueCheck(market.name, market.feed, reporter, recording, symbols).run()
                )
            else:
                checks.append(reporter.run_step(f"{market.name} source", _check_feed(market.feed)))
        if send_test:
            name, duration = service.markets[0].name, max(0.0, timeout - DEFAULT_TIMEOUT_SECONDS)
            checks += [
                reporter.run_step(route.label, _send_test_alert(route, name, duration), None)
                for route in routes
            ]
        await asyncio.gather(*checks)
    return reporter.exit_status


async def _check_feed(feed: Feed) -> str:
    return f"{(await feed.fetch_identity(is_new=True))['source']} responds"


async def _send_test_alert(route: Route, market_name: str, firing_seconds: float) -> str:
    since = time.time_ns()

    async def send_status(status: AlertStatus) -> None:
        alert = create_alert(
            market_name,
            TEST_ALERT,
            status,
            since=since,
            time=time.time_ns(),
            summary="This is a test by `comove check`. It says nothing about the market.",
            evidence={},
        )
        await route.send([alert])

    if not (route.opens_incidents or isinstance(route, AlertmanagerRoute)):
        await send_status("notice")
        return f"it accepted a {TEST_ALERT}"
    await send_status("firing")
    try:
        await asyncio.sleep(firing_seconds)
    finally:
        await send_status("resolved")
    delay_name = "notification delay" if route.opens_incidents else "group_wait"
    return (
        f"it accepted a {TEST_ALERT} that fired for {firing_seconds:.0f} s. It notifies only of "
        f"an alert that outlasts its {delay_name}; increase --seconds to fire for longer"
    )
