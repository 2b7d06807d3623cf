"""Two monitors on one topic, with a real Alertmanager."""

import time
from datetime import datetime
from functools import partial

import pytest

from comove_streams.times import HOUR, datetime_to_timestamp
from tests.kafka.support.commands import start_watch
from tests.support.network import WebhookReceiver
from tests.support.servers import run_alertmanager

pytestmark = pytest.mark.xdist_group("kafka")

ALERT_NAME = "EigenvalueJump"


def count_deliveries(monitor):
    return monitor.get_metric("deliveries_total", route="alertmanager-1", result="sent") or 0


def has_firing_value(monitor, expected):
    return monitor.get_metric("alert_firing", name=ALERT_NAME) == expected


def test_two_replicas_notify_once_even_if_one_starts_late(broker, reference, tmp_path):
    def start_replica(name):
        return start_watch(broker, topic, tmp_path / name, "--notify", f"alertmanager://{address}")

    def send_trades(start, stop):
        rows = [row for row in reference.rows if start <= row[1] < stop]
        broker.send_records(topic, reference.encode_records(3, rows))

    def get_notified_statuses():
        alerts = [alert for message in receiver.accepted for alert in message["alerts"]]
        return [alert["status"] for alert in alerts if alert["labels"]["alertname"] == ALERT_NAME]

    transitions = [alert for alert in reference.outputs["alerts"] if alert["name"] == ALERT_NAME]
    # A block is closed by the trades of the next block.
    firing_time, resolved_time = (
        datetime_to_timestamp(datetime.fromisoformat(alert["time"])) + HOUR
        for alert in transitions[:2]
    )
    topic = broker.create_topic(3)
    send_trades(0, firing_time - 2 * HOUR)
    with (
        WebhookReceiver() as receiver,
        run_alertmanager(tmp_path, receiver.url) as address,
        start_replica("early") as early_replica,
    ):
        early_replica.wait_until_ready()
        assert get_notified_statuses() == []
        send_trades(firing_time - 2 * HOUR, firing_time)
        early_replica.wait_until(get_notified_statuses)
        with start_replica("late") as late_replica:
            late_replica.wait_until(
                lambda: has_firing_value(late_replica, 1) and count_deliveries(late_replica)
            )
            # Twice Alertmanager's group interval, within which it would notify again.
            time.sleep(2)
            assert get_notified_statuses() == ["firing"]
            send_trades(firing_time, resolved_time)
            for monitor in early_replica, late_replica:
                monitor.wait_until(partial(has_firing_value, monitor, 0))
            early_replica.wait_until(lambda: "resolved" in get_notified_statuses())
            time.sleep(2)
            assert get_notified_statuses() == ["firing", "resolved"]
