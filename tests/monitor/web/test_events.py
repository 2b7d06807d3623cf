"""The stream of readings and alerts as server-sent events."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from comove_monitor.web import server
from comove_monitor.web.handlers import events
from tests.monitor.web.client import ControlledFeed, run_service
from tests.support.polling import TIMEOUT_SECONDS, wait_until

pytestmark = pytest.mark.integration


@contextmanager
def open_stream(client, query="", headers=None):
    address = client.url.removeprefix("http://")
    with closing(HTTPConnection(address, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", f"/api/events?{query}", headers=headers or {})
        with connection.getresponse() as response:
            yield response


def read_message(stream):
    """Return the fields of the next message. A comment has the empty name."""
    fields = {}
    while line := stream.readline().decode().rstrip("\n"):
        name, _, value = line.partition(": ")
        fields[name] = value
    assert fields, "the stream ended"
    return fields


def read_events(stream, reading_count):
    """Return the data by event name, and the last id, after `reading_count` readings."""
    data = {"reading": [], "alert": []}
    while len(data["reading"]) < reading_count:
        if "data" in (message := read_message(stream)):
            data[message["event"]].append(json.loads(message["data"]))
    return data, message["id"]


def test_stream_has_each_new_reading_and_alert_once_and_resumes_without_loss(monkeypatch):
    monkeypatch.setattr(events, "PAGE_SIZE", 25)
    feed = ControlledFeed(-120, 120, 24)
    with run_service({"other": ControlledFeed(-5, 5), "m": feed}) as client:
        old_alerts = client.get_json("/api/alerts")
        with open_stream(client) as stream:
            assert stream.headers["Content-Type"] == "text/event-stream"
            feed.advance(60)
            first, event_id = read_events(stream, 60)
        feed.advance(40)
        with open_stream(client, headers={"Last-Event-ID": event_id}) as stream:
            second, _ = read_events(stream, 40)
        readings = client.get_json("/api/readings?market=m&limit=100")
        alerts = [alert for alert in client.get_json("/api/alerts") if alert not in old_alerts]
        with open_stream(client, f"market=m&after={readings[-3]['time']}") as stream:
            assert read_events(stream, 2)[0]["reading"] == readings[-2:]
        assert client.get("/api/events?market=m", {"Last-Event-ID": event_id})[0] == 400
    assert first["reading"] + second["reading"] == readings
    assert first["alert"] == [alert for alert in alerts if alert["time"] <= readings[59]["time"]]
    assert second["alert"] == [alert for alert in alerts if alert["time"] >= readings[59]["time"]]
    assert first["alert"]


def test_stream_is_exempt_from_the_idle_timeout_and_receives_an_alert_between_blocks(
    feed, monkeypatch
):
    monkeypatch.setattr(server, "IDLE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(events, "KEEPALIVE_INTERVAL_SECONDS", 0.3)
    with run_service({"m": feed}) as client, open_stream(client) as stream:
        assert read_message(stream).keys() == {"id"}
        assert read_message(stream) == {"": "keepalive"}
        feed.status.stale_reason = "no trades for 61 s"
        message = wait_until(lambda: read_message(stream).get("data"))
        assert json.loads(message)["name"] == "FeedStale"
        client.loop.call_soon_threadsafe(client.service.stop_event.set)
        # `read` raises if the server closes the connection without ending the response.
        assert b"FeedStale" not in stream.read()


def test_stream_beyond_the_limit_is_refused_until_a_client_disconnects(feed, monkeypatch):
    def get_stream_status():
        with open_stream(client) as stream:
            return stream.status, stream.headers["Retry-After"]

    monkeypatch.setattr(events, "MAX_STREAMS", 1)
    with run_service({"m": feed}) as client:
        with open_stream(client):
            assert get_stream_status() == (503, "2")
        wait_until(lambda: get_stream_status() == (200, None))
