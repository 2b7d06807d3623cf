"""The requests that Apprise makes to incident and push services, redirected to loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from apprise.url import URLBase
from requests.adapters import HTTPAdapter

from comove_monitor.alerts.notifier import enqueue_alerts
from comove_monitor.alerts.routes.base import DeliveryError
from comove_monitor.checks.runner import _send_test_alert
from tests.monitor.alerts.helpers import (
    age_outbox,
    create_test_alert,
    create_test_routes,
    run_delivery_workers,
)

PAGERDUTY_URL = "pagerduty://integrationkey@apikey"
OPSGENIE_URL = "opsgenie://apikey"
SPLUNK_URL = "splunk://routingkey@apikey"
NTFY_URL = "ntfy://127.0.0.1/topic"
PUSHOVER_URL = f"pover://{'u' * 30}@{'a' * 30}"

FIRING = create_test_alert(title="Crash risk 12%")
RESOLUTION = create_test_alert(status="resolved")
WARNING = create_test_alert("EigenvalueJump")


@pytest.fixture
def service(monkeypatch):
    """Send every request of the `requests` library to a loopback server, which records it."""
    service = SimpleNamespace(requests=[], status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.json = json.loads(self.text) if self.text.startswith("{") else None
            service.requests.append(self)
            body = b'{"requestId": "not-the-alert-id"}'
            self.send_response(service.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def send_to_loopback(adapter, request, **options):
        address = f"127.0.0.1:{server.server_port}"
        request.url = urlsplit(request.url)._replace(scheme="http", netloc=address).geturl()
        return original_send(adapter, request, **options | {"proxies": {}})

    original_send = HTTPAdapter.send
    monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        server.shutdown()


def send_alerts(url, *alerts, **settings):
    """Send each alert through a new route, as if the monitor restarted in between."""
    for alert in alerts:
        (route,) = create_test_routes(url, **settings)
        asyncio.run(route.send([alert]))


def test_pagerduty_resolution_closes_the_incident_of_its_firing(service):
    send_alerts(PAGERDUTY_URL, FIRING, WARNING, RESOLUTION)
    events = [request.json for request in service.requests]
    assert [(event["event_action"], event["dedup_key"]) for event in events] == [
        ("trigger", f"comove-{FIRING.id}"),
        ("trigger", f"comove-{WARNING.id}"),
        ("resolve", f"comove-{FIRING.id}"),
    ]
    assert [event["payload"]["severity"] for event in events[:2]] == ["critical", "warning"]
    assert events[0]["payload"]["summary"].startswith("crypto: Crash risk 12%")


def test_long_pagerduty_summary_is_truncated_and_retains_its_link(service):
    alert = create_test_alert(summary="word " * 400)
    send_alerts(PAGERDUTY_URL, alert, public_url="http://127.0.0.1:1")
    (request,) = service.requests
    assert len(request.json["payload"]["summary"]) <= 1_024
    assert request.json["links"] == [
        {"href": f"http://127.0.0.1:1/#market=crypto&alert={alert.id}"}
    ]


@pytest.mark.parametrize("url", [OPSGENIE_URL, "jira://apikey"])
def test_opsgenie_resolution_closes_by_alias_and_a_notice_makes_a_request(service, url):
    send_alerts(url, FIRING, RESOLUTION, create_test_alert("DailyDigest", "notice"))
    created, closed, notice = service.requests
    assert (created.json["alias"], created.json["priority"]) == (f"comove-{FIRING.id}", "P1")
    assert closed.path == f"{created.path}/comove-{FIRING.id}/close?identifierType=alias"
    assert closed.headers["Authorization"] == "GenieKey apikey"
    assert (notice.path, notice.json["priority"]) == (created.path, "P5")
    service.status = 401
    with pytest.raises(DeliveryError, match="HTTP 401"):
        send_alerts(url, RESOLUTION)


@pytest.mark.parametrize(("path", "prefix"), [("", "comove"), ("/desk", "desk")])
def test_splunk_alerts_have_separate_entities(service, path, prefix):
    send_alerts(SPLUNK_URL + path, FIRING, WARNING, RESOLUTION)
    assert [(r.json["message_type"], r.json["entity_id"]) for r in service.requests] == [
        ("CRITICAL", f"{prefix}-{FIRING.id}"),
        ("WARNING", f"{prefix}-{WARNING.id}"),
        ("RECOVERY", f"{prefix}-{FIRING.id}"),
    ]


@pytest.mark.parametrize(
    "url",
    [
        "goalert://127.0.0.1/0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f",
        "ilert://integrationkey",
        "pagertree://int_key1234567",
        "signl4://secret",
    ],
)
def test_other_incident_services_receive_one_key_per_episode(service, url):
    send_alerts(url, FIRING, RESOLUTION)
    assert [f"comove-{FIRING.id}" in request.text for request in service.requests] == [True, True]


@pytest.mark.parametrize("url", [PAGERDUTY_URL, OPSGENIE_URL, SPLUNK_URL])
def test_incident_service_receives_a_resolved_test_and_no_unrequested_info_notice(service, url):
    (route,) = create_test_routes(url)
    asyncio.run(_send_test_alert(route, "crypto", 0))
    _, closed = service.requests
    assert any(word in closed.path + closed.text for word in ('"resolve"', "/close", "RECOVERY"))
    digest = create_test_alert("DailyDigest", "notice")
    assert not route.accepts(digest)
    assert create_test_routes(url, names=["DailyDigest"])[0].accepts(digest)


def test_expired_episode_is_still_resolved_at_an_incident_service(service, outbox):
    routes = create_test_routes(PAGERDUTY_URL)
    enqueue_alerts(outbox, routes, [FIRING, RESOLUTION])
    age_outbox(outbox, 3 * 3_600)
    run_delivery_workers(outbox, routes)
    summary, resolution = (request.json for request in service.requests)
    assert "Fired and resolved: CrashPrecursor" in summary["payload"]["summary"]
    assert (resolution["event_action"], resolution["dedup_key"]) == (
        "resolve",
        f"comove-{FIRING.id}",
    )


def test_ntfy_priority_follows_the_severity_unless_the_url_sets_one(service):
    send_alerts(NTFY_URL, FIRING, WARNING, RESOLUTION)
    send_alerts(f"{NTFY_URL}?priority=low", FIRING)
    priorities = [request.headers["X-Priority"] for request in service.requests]
    assert priorities == ["max", None, None, "low"]


def test_pushover_priority_follows_the_severity_and_a_long_message_is_split(service):
    send_alerts(PUSHOVER_URL, FIRING, WARNING, create_test_alert(summary="word " * 300))
    forms = [parse_qs(request.text) for request in service.requests]
    assert [form["priority"] for form in forms] == [["1"], ["0"], ["1"], ["1"]]
    messages = [form["message"][0] for form in forms[2:]]
    assert max(map(len, messages)) <= 1_024
    assert " ".join(messages).count("word") == 300
