"""The startup notice, the daily digest and the heartbeat."""

import asyncio
import time

import pytest

from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.config.schema import Config, MarketConfig, RouteConfig
from comove_monitor.live import notices
from comove_monitor.live.notices import send_digests
from comove_monitor.live.service import MonitorService
from comove_monitor.store.database import Database, StoreError
from comove_monitor.store.schema import DIGEST_TIME_KEY
from comove_streams.times import DAY, HOUR, SECOND
from tests.monitor.alerts.helpers import create_test_alert
from tests.support.network import WebhookReceiver, find_free_port
from tests.support.processes import ComoveProcess
from tests.support.servers import run_simulated_exchange


def test_digest_is_sent_once_at_its_time_and_reports_missing_history(tmp_path, monkeypatch):
    config = MarketConfig(ws_url="ws://127.0.0.1:1", rest_url="http://127.0.0.1:1")
    (market,) = MonitorService(Config(markets=[config])).markets
    get_real_time, digests, clock_offset = time.time_ns, [], 0
    monkeypatch.setattr(time, "time_ns", lambda: get_real_time() + clock_offset)

    async def collect_notices():
        task = asyncio.create_task(send_digests("08:00", [market], digests.append))
        async with asyncio.timeout(60):
            while not digests:
                await asyncio.sleep(0.05)
        await asyncio.sleep(1.5)
        task.cancel()

    with Database(tmp_path, write=True) as database:
        market.open_store(database, [TerminalRoute()])
        clock_offset = 20_000 * DAY + 8 * HOUR - SECOND - get_real_time()
        asyncio.run(collect_notices())
    (digest,) = digests
    assert (digest.name, digest.time[11:16]) == ("DailyDigest", "08:00")
    assert digest.summary == (
        "There is no reading from 24 hours ago. No alert fired. Now: loading history."
    )


def test_missed_digest_is_sent_after_the_backfill_and_lists_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "DIGEST_POLL_INTERVAL_SECONDS", 0.01)
    config = MarketConfig(ws_url="ws://127.0.0.1:1", rest_url="http://127.0.0.1:1")
    (market,) = MonitorService(Config(markets=[config])).markets
    now = time.time_ns()

    async def collect_digests():
        digests = []
        task = asyncio.create_task(send_digests("08:00", [market], digests.append))
        await asyncio.sleep(0.1)
        assert not digests
        market.is_caught_up = True
        async with asyncio.timeout(60):
            while not digests:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        task.cancel()
        return digests

    with Database(tmp_path, write=True) as database:
        market.open_store(database, [])
        market.store.set_metadata(DIGEST_TIME_KEY, now - 3 * DAY)
        market.store.add_reading(now - DAY, {"index": 2.0, "risk": 0.02, "state": 1})
        market.store.add_reading(now, {"index": 1.9, "risk": 0.075, "state": 1})
        market.store.add_alerts(
            [create_test_alert("FeedStale"), create_test_alert(since=now, time=now)]
        )
        (digest,) = asyncio.run(collect_digests())
    assert digest.title.endswith("market -5.0%")
    assert digest.summary.startswith(
        "Since yesterday: market -5.0%, crash risk from 2.0% to 7.5%. Fired: CrashPrecursor. Now:"
    )


@pytest.mark.integration
@pytest.mark.parametrize("is_live", [True, False])
def test_fatal_error_is_sent_only_by_a_monitor_that_was_live(tmp_path, is_live):
    async def fail_feed(sink):
        if is_live:
            await sink.mark_caught_up()
        raise StoreError("the disk is full")

    with run_simulated_exchange(1) as exchange, WebhookReceiver() as receiver:
        config = Config(
            state=str(tmp_path),
            listen="127.0.0.1:0",
            markets=[MarketConfig(ws_url=exchange.ws_url, rest_url=exchange.rest_url)],
            routes=[RouteConfig(url=receiver.url, severity="critical")],
        )
        service = MonitorService(config)
        service.markets[0].feed.run = fail_feed
        with pytest.raises(StoreError):
            asyncio.run(service.run())
    expected_summary = (
        "Simulated. comove has stopped, so no warning can be given: the disk is full."
    )
    assert [alert["summary"] for alert in receiver.accepted] == [expected_summary] * is_live


@pytest.mark.integration
def test_startup_notice_and_heartbeat_are_sent_and_route_secrets_do_not_leak(tmp_path):
    unreachable = f"user:hunter2@127.0.0.1:{find_free_port()}/hunter2?key=hunter2"
    with (
        run_simulated_exchange(1) as exchange,
        WebhookReceiver() as receiver,
        WebhookReceiver() as heartbeat_receiver,
    ):
        command = ("watch", *exchange.flags, "--state", tmp_path, "--history", "1d")
        flags = ("--notify", receiver.url, "--heartbeat", heartbeat_receiver.url)
        with ComoveProcess(*command, *flags) as monitor:
            monitor.wait_until(lambda: heartbeat_receiver.requests and receiver.accepted)
        assert "comove is now watching: " in receiver.accepted[0]["summary"]
        flags = ("--notify", f"http://{unreachable}", "--notify", f"json://{unreachable}")
        with ComoveProcess(*command, *flags) as monitor:
            for route in "webhook-1", "apprise-2":
                monitor.wait_until(
                    lambda route=route: monitor.get_metric("route_up", route=route) == 0
                )
                assert monitor.get_metric("outbox_messages", route=route) >= 1
            outputs = [monitor.get(path)[1] for path in ("/metrics", "/", "/api/alerts")]
            outputs += [monitor.stdout, monitor.stderr]
    assert "hunter2" not in "".join(outputs)
    assert not [path for path in tmp_path.iterdir() if b"hunter2" in path.read_bytes()]
