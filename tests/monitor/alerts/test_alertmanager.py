"""The Alertmanager route, against a real Alertmanager."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from comove_monitor.alerts.notifier import enqueue_alerts
from comove_monitor.alerts.routes import alertmanager
from comove_streams.times import HOUR, SECOND
from tests.monitor.alerts.helpers import create_test_alert, create_test_routes, run_delivery_workers
from tests.support.network import fetch_url, find_free_port
from tests.support.polling import wait_until
from tests.support.processes import ComoveProcess
from tests.support.servers import run_alertmanager, run_simulated_exchange

ALERT_NAME = "EigenvalueJump"


def fetch_active_alerts(address):
    return json.loads(fetch_url(f"http://{address}/api/v2/alerts")[1])


@pytest.mark.integration
def test_firing_and_resolution_apply_despite_clock_offset(tmp_path, receiver, monkeypatch):
    with run_alertmanager(tmp_path, receiver.url) as address:
        for offset_seconds in 2, 3_600, -2, -3_600:

            def get_time(offset=offset_seconds * SECOND):
                return time.time_ns() + offset

            monkeypatch.setattr(alertmanager, "time", SimpleNamespace(time_ns=get_time))
            since = get_time()
            for status, expected_count in ("firing", 1), ("resolved", 0):
                # A new route has not measured the offset yet, as after a restart.
                (route,) = create_test_routes(f"alertmanager://{address}")
                alert = create_test_alert(status=status, since=since, time=get_time())
                asyncio.run(route.send([alert]))
                assert len(fetch_active_alerts(address)) == expected_count, offset_seconds


@pytest.mark.integration
def test_subjects_notices_and_short_episodes_notify_with_links(tmp_path, outbox, receiver):
    def get_notified_alerts():
        alerts = [alert for message in receiver.accepted for alert in message["alerts"]]
        return {(a["labels"]["alertname"], a["labels"].get("subject")): a for a in alerts}

    alerts = [
        create_test_alert("SymbolMove", subject="A", title="A fell 80%"),
        create_test_alert("SymbolMove", subject="B"),
        create_test_alert("RiskEscalation", "notice", severity="critical"),
        create_test_alert("MonitorStarted", "notice"),
        create_test_alert("FeedStale"),
        create_test_alert("FeedStale", "resolved"),
    ]
    page_url = "http://127.0.0.1:1/"
    with run_alertmanager(tmp_path, receiver.url) as address:
        routes = create_test_routes(f"alertmanager://{address}", public_url=page_url)
        enqueue_alerts(outbox, routes, alerts)
        run_delivery_workers(outbox, routes)
        assert len(fetch_active_alerts(address)) == 4
        wait_until(lambda: len(get_notified_alerts()) == 4)
    notified = get_notified_alerts()
    summary = notified["OutageSummary", "alertmanager-1"]
    assert "Fired and resolved: FeedStale." in summary["annotations"]["summary"]
    assert notified["RiskEscalation", None]["labels"]["severity"] == "critical"
    move = notified["SymbolMove", "A"]
    assert move["generatorURL"] == f"{page_url}#market=crypto&alert={move['annotations']['id']}"
    assert summary["generatorURL"] == f"{page_url}#market=crypto&view=alerts"
    assert move["annotations"]["runbook_url"] == f"{page_url}runbook#SymbolMove"
    assert move["annotations"]["title"] == "A fell 80% (as of 1970-01-01 00:00 UTC)"


@pytest.mark.integration
def test_active_alert_survives_timeout_and_restarts_and_replicas_notify_once(tmp_path, receiver):
    def get_active_alerts():
        alerts = fetch_active_alerts(f"127.0.0.1:{port}")
        return [alert for alert in alerts if alert["labels"]["alertname"] == ALERT_NAME]

    def get_notified_statuses():
        alerts = [alert for message in receiver.accepted for alert in message["alerts"]]
        return [alert["status"] for alert in alerts if alert["labels"]["alertname"] == ALERT_NAME]

    def start_replica(name, history):
        flags = ("--state", tmp_path / name, "--history", history, "--top", 8)
        notify = ("--notify", f"alertmanager://127.0.0.1:{port}")
        return ComoveProcess("watch", *exchange.flags, *flags, *notify)

    port, route = find_free_port(), "alertmanager-1"
    with run_simulated_exchange(1 / 3_600, start_block=62.5) as exchange:
        with run_alertmanager(tmp_path, receiver.url, port, "1s"):
            with start_replica("first", "30d") as first:
                first.wait_until(get_notified_statuses)
            # The monitor is down for longer than the resolve timeout.
            time.sleep(3)
            assert len(get_active_alerts()) == 1
            with start_replica("first", "30d") as first, start_replica("second", "35d") as second:
                second.wait_until(
                    lambda: second.get_metric("deliveries_total", route=route, result="sent")
                )
                first.wait_until_ready()
                time.sleep(2)
                assert (len(get_active_alerts()), get_notified_statuses()) == (1, ["firing"])
        with start_replica("first", "30d") as first:
            first.wait_until(lambda: first.get_metric("route_up", route=route) == 0)
            with run_alertmanager(tmp_path, receiver.url, port, "1s"):
                first.wait_until(get_active_alerts)
                assert "resolved" not in get_notified_statuses()
                first.stop()
                exchange.clock.feed_origin += 200 * HOUR
                with start_replica("first", "30d"):
                    wait_until(lambda: get_notified_statuses()[-1] == "resolved")
                assert not get_active_alerts()
