"""Ordering, retries, rejections and outages in the delivery worker, against local receivers."""

import time

import pytest

from comove_monitor.alerts import delivery
from comove_monitor.alerts.notifier import enqueue_alerts
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.outbox import Outbox
from comove_streams.times import HOUR, format_time
from tests.monitor.alerts.helpers import (
    age_outbox,
    create_test_alert,
    create_test_routes,
    get_pending_alerts,
    run_delivery_workers,
)
from tests.support.network import WebhookReceiver


def test_retries_preserve_order_honour_retry_after_and_follow_no_redirect(outbox, receiver):
    receiver.replies = [(429, {"Retry-After": "3"}), (302, {"Location": "/elsewhere"})]
    routes = create_test_routes(receiver.url)
    enqueue_alerts(outbox, routes, [create_test_alert(), create_test_alert("FeedStale")])
    (worker,) = run_delivery_workers(outbox, routes)
    assert [alert["name"] for alert in receiver.accepted] == ["CrashPrecursor", "FeedStale"]
    assert receiver.requests[1].time - receiver.requests[0].time >= 3
    assert {request.path for request in receiver.requests} == {"/hook"}
    assert (worker.result_counts["sent"], worker.result_counts["failed"]) == (2, 2)


def test_failing_route_delays_no_other_and_its_queue_survives_a_restart(tmp_path, receiver):
    with WebhookReceiver() as failing_receiver:
        failing_receiver.status = 503
        routes = create_test_routes(receiver.url, failing_receiver.url)
        with Database(tmp_path, write=True) as database:
            enqueue_alerts(Outbox(database), routes, [create_test_alert()])
            run_delivery_workers(
                Outbox(database),
                routes,
                lambda workers: workers[0].result_counts["sent"] and workers[1].is_failing,
            )
        failing_receiver.status = 200
        with Database(tmp_path, write=True) as database:
            run_delivery_workers(Outbox(database), routes[1:])
    assert len(failing_receiver.accepted) == 1
    assert failing_receiver.accepted == receiver.accepted


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(delivery, "compute_backoff", lambda *_: 0.001)


def get_accepted_transitions(receiver):
    return [(alert["name"], alert["status"]) for alert in receiver.accepted]


def get_listed_names(summary):
    return [entry["name"] for entry in summary["evidence"]["alerts"]]


@pytest.mark.usefixtures("no_backoff")
def test_receiver_that_rejects_everything_is_failing_and_loses_nothing(outbox, receiver):
    receiver.status = 400
    routes = create_test_routes(receiver.url)
    alerts = [create_test_alert(), create_test_alert("FeedStale")]
    enqueue_alerts(outbox, routes, alerts)
    (worker,) = run_delivery_workers(outbox, routes, lambda _: len(receiver.requests) > 30)
    assert (worker.is_failing, worker.pending_count) == (True, 2)
    assert get_pending_alerts(outbox, routes[0]) == alerts
    receiver.status = 200
    run_delivery_workers(outbox, routes)
    assert [alert["name"] for alert in receiver.accepted] == ["CrashPrecursor", "FeedStale"]


@pytest.mark.usefixtures("no_backoff")
def test_rejected_message_blocks_no_other_and_is_reported_in_a_summary(outbox, receiver):
    receiver.rejected_text = "Unacceptable"
    routes = create_test_routes(receiver.url)
    rejected = create_test_alert(summary="Unacceptable.", title="Crash risk 12%")
    enqueue_alerts(outbox, routes, [rejected, create_test_alert("EigenvalueJump")])
    (worker,) = run_delivery_workers(
        outbox, routes, lambda workers: receiver.accepted[1:] and not workers[0].is_failing
    )
    other, summary = receiver.accepted
    assert (other["name"], summary["name"]) == ("EigenvalueJump", "OutageSummary")
    assert (summary["severity"], get_listed_names(summary)) == ("critical", ["CrashPrecursor"])
    assert "webhook-1 rejected alerts" in summary["summary"]
    assert "Crash risk 12%" in summary["summary"]
    assert (worker.result_counts["rejected"], outbox.get_route_keys()) == (1, set())


@pytest.mark.usefixtures("no_backoff")
def test_resolution_does_not_bypass_its_rejected_firing(outbox, receiver):
    receiver.rejected_text = '"firing"'
    routes = create_test_routes(receiver.url)
    enqueue_alerts(outbox, routes, [create_test_alert(), create_test_alert(status="resolved")])
    run_delivery_workers(outbox, routes, lambda _: len(receiver.requests) > 20)
    assert receiver.accepted == []


def test_three_hour_outage_with_a_crash_is_one_critical_summary(outbox, receiver):
    routes = create_test_routes(receiver.url)
    store, start = MarketStore(outbox.database, "crypto"), time.time_ns() // HOUR * HOUR - 3 * HOUR
    for hour, level in enumerate([200, 100, 96, 70, 80], -2):
        store.add_reading(start + hour * HOUR, {"index": level})
    times = {"since": start, "time": start}
    active = create_test_alert("EigenvalueJump", summary="The share is 60%.", **times)
    alerts = [
        create_test_alert("MarketFalling", title="Market down 8%", **times),
        active,
        create_test_alert("RiskEscalation", "notice", severity="warning", **times),
        create_test_alert("MarketFalling", "resolved", since=start, time=start + 2 * HOUR),
        create_test_alert("FeedStale", "resolved", **times),
    ]
    enqueue_alerts(outbox, routes, alerts)
    age_outbox(outbox, 3 * 3_600)
    run_delivery_workers(outbox, routes)

    assert get_accepted_transitions(receiver) == [
        ("OutageSummary", "notice"),
        ("EigenvalueJump", "firing"),
        ("FeedStale", "resolved"),
    ]
    summary, late_firing, _ = receiver.accepted
    assert summary["severity"] == "critical"
    assert summary["title"] == "Outage of 3 hours: 4 alerts, deepest fall 30.0%"
    assert "deepest fall was 30.0%, and its net change -20.0%" in summary["summary"][:160]
    assert "Fired and resolved: MarketFalling." in summary["summary"]
    assert "Fired and still active: EigenvalueJump." in summary["summary"]
    assert summary["evidence"]["alerts"][0]["resolved"] == format_time(start + 2 * HOUR)
    assert [alert.id for alert in store.get_alerts()] == [summary["id"]]
    fired_at = active.time[:16].replace("T", " ")
    assert late_firing["summary"] == f"As of {fired_at} UTC: The share is 60%."


def test_short_outage_delivers_every_alert_with_its_time(outbox, receiver):
    routes = create_test_routes(receiver.url)
    firing = create_test_alert(summary="Simulated. The risk is 9%.", title="Risk 9%")
    enqueue_alerts(outbox, routes, [firing, create_test_alert(status="resolved")])
    age_outbox(outbox, 1_800)
    run_delivery_workers(outbox, routes)
    delivered_firing, _ = receiver.accepted
    assert delivered_firing["summary"] == "Simulated. As of 1970-01-01 00:00 UTC: The risk is 9%."
    assert delivered_firing["title"] == "Risk 9% (as of 1970-01-01 00:00 UTC)"


def test_rejected_summary_falls_back_to_individual_alerts(outbox, receiver):
    receiver.rejected_text = "OutageSummary"
    routes = create_test_routes(receiver.url)
    enqueue_alerts(outbox, routes, [create_test_alert(), create_test_alert(status="resolved")])
    age_outbox(outbox, 3 * 3_600)
    run_delivery_workers(outbox, routes)
    assert [alert["status"] for alert in receiver.accepted] == ["firing", "resolved"]
