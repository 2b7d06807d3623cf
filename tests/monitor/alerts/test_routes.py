"""Route selection, filters and payloads."""

import asyncio
import hmac
import subprocess
import sys

import pytest
import requests
from msgspec.structs import replace

from comove_monitor.alerts.notifier import enqueue_alerts
from comove_monitor.alerts.routes.base import DeliveryError
from comove_streams.errors import InputError
from tests.monitor.alerts.helpers import create_test_alert, create_test_routes, run_delivery_workers
from tests.support.network import WebhookReceiver


def test_webhook_has_a_signature_and_an_idempotency_key(outbox, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "s3cret")
    routes, firing = create_test_routes(receiver.url, secret="${HOOK_SECRET}"), create_test_alert()
    enqueue_alerts(outbox, routes, [firing, create_test_alert(status="resolved")])
    run_delivery_workers(outbox, routes)
    keys = [request.headers["Idempotency-Key"] for request in receiver.requests]
    assert keys == [f"{firing.id}-firing", f"{firing.id}-resolved"]
    for request in receiver.requests:
        digest = hmac.new(b"s3cret", request.body, "sha256").hexdigest()
        assert request.headers["X-Comove-Signature"] == f"sha256={digest}"


def test_apprise_route_honours_retry_after(outbox, receiver, caplog):
    receiver.replies = [(429, {"Retry-After": "3"})]
    routes = create_test_routes(f"json://{receiver.address}/")
    enqueue_alerts(outbox, routes, [create_test_alert()])
    run_delivery_workers(outbox, routes)
    assert "Cannot deliver to apprise-1 (HTTP 429); retrying in 3 s" in caplog.text
    assert len(receiver.accepted) == 1


def test_apprise_redirect_that_drops_the_body_is_a_failure(receiver):
    receiver.replies = [(301, {"Location": "/elsewhere"})]
    (route,) = create_test_routes(f"json://{receiver.address}/")
    with pytest.raises(DeliveryError, match="HTTP 301"):
        asyncio.run(route.send([create_test_alert()]))
    assert receiver.accepted == []


def test_concurrent_apprise_routes_get_their_own_status_and_restore_requests(receiver):
    async def send_to_routes(routes):
        sends = [route.send([create_test_alert()]) for route in routes]
        return await asyncio.gather(*sends, return_exceptions=True)

    original_send = requests.Session.send
    with WebhookReceiver() as other_receiver:
        receiver.status, other_receiver.status = 400, 503
        urls = [f"json://{each.address}/" for each in (receiver, other_receiver)]
        errors = asyncio.run(send_to_routes(create_test_routes(*urls)))
    assert [(type(error), str(error), error.is_rejection) for error in errors] == [
        (DeliveryError, "HTTP 400", True),
        (DeliveryError, "HTTP 503", False),
    ]
    assert requests.Session.send is original_send


@pytest.mark.slow
def test_importing_the_apprise_route_does_not_patch_requests():
    program = (
        "import requests; original_send = requests.Session.send\n"
        "import comove_monitor.alerts.routes.apprise\n"
        "assert requests.Session.send is original_send"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_apprise_route_merges_the_alerts_of_a_block_and_escapes_markup(outbox, receiver):
    routes = create_test_routes(f"json://{receiver.address}/")
    markup = "<!channel> @everyone [x](http://127.0.0.1/) *A* _B_ BTC_USD joined."
    warnings = [
        create_test_alert("EigenvalueJump"),
        create_test_alert("SupermoleculeGrowth", summary=markup),
    ]
    enqueue_alerts(outbox, routes, [*warnings, create_test_alert()])
    run_delivery_workers(outbox, routes)
    (batch,) = receiver.accepted
    assert (batch["title"], batch["type"]) == ("crypto: CrashPrecursor firing (+2 more)", "failure")
    assert "BTC_USD joined" in batch["message"]
    for token in "<!", "@everyone", "](", "://", "*", " _B":
        assert token not in batch["message"]


@pytest.mark.parametrize(
    ("filters", "expected_indices"),
    [
        ({"markets": ["stocks"]}, [2]),
        ({"names": ["EigenvalueJump"]}, [1]),
        ({"severity": "critical"}, [0, 2]),
    ],
)
def test_route_accepts_only_alerts_that_pass_its_filters(filters, expected_indices):
    alerts = [
        create_test_alert(),
        create_test_alert("EigenvalueJump"),
        create_test_alert("FeedStale", market="stocks"),
    ]
    (route,) = create_test_routes("http://127.0.0.1:1/", **filters)
    assert [index for index, alert in enumerate(alerts) if route.accepts(alert)] == expected_indices


def test_message_has_the_figure_the_trading_date_and_a_link_and_repeats_no_sentence(receiver):
    urls = (f"json://{receiver.address}/", receiver.url)
    chat, webhook = create_test_routes(*urls, public_url="http://127.0.0.1:1/comove")
    alerts = [
        replace(
            create_test_alert(
                name, market="us stocks", summary=f"{title}. You lose 5.", title=title
            ),
            trading_date="2008-10-10",
        )
        for name, title in (("EigenvalueJump", "Share 60%"), ("CrashPrecursor", "Risk 12.5%"))
    ]
    asyncio.run(chat.send(alerts))
    asyncio.run(webhook.send(alerts[:1]))
    message, payload = receiver.accepted
    crash_id = next(alert.id for alert in alerts if alert.name == "CrashPrecursor")
    link = "http://127.0.0.1:1/comove/#market=us%20stocks&alert="
    assert message["title"] == "us stocks 2008-10-10: Risk 12.5% (+1 more)"
    assert message["message"].split("\n\n") == [
        "Risk 12.5%. You lose 5. (CrashPrecursor firing)",
        "Share 60%. (EigenvalueJump firing)",
        link + crash_id,
    ]
    assert (payload["url"], payload["trading_date"]) == (link + alerts[0].id, "2008-10-10")


@pytest.mark.parametrize(
    "address", ["a:hunter2@127.0.0.1", "127.0.0.1/?t=hunter2", "[::1]/hunter2"]
)
def test_public_url_with_a_secret_is_refused(address, monkeypatch):
    monkeypatch.setenv("COMOVE_TOKEN", "hunter2")
    with pytest.raises(InputError, match="public_url appears in every message") as raised:
        create_test_routes(public_url=f"http://{address}")
    assert "hunter2" not in str(raised.value)


def test_name_filter_includes_follow_up_notices_and_summaries_that_list_the_name():
    def create_summary(name):
        evidence = {"alerts": [{"name": name, "severity": "critical"}]}
        return create_test_alert("OutageSummary", "notice", severity="critical", evidence=evidence)

    (route,) = create_test_routes("http://127.0.0.1:1/", names=["CrashPrecursor"])
    assert route.accepts(create_test_alert("RiskEscalation", "notice"))
    assert route.accepts(create_summary("CrashPrecursor"))
    assert not route.accepts(create_summary("FeedStale"))


def test_url_determines_the_route_type():
    expected_types = {
        "https://hooks.slack.com/services/T000AAAAA/B000AAAAA/XXXXXXXXXXXXXXXXXXXXXXXX": "apprise",
        "ntfy://127.0.0.1/topic": "apprise",
        "https://127.0.0.1/hook": "webhook",
        "alertmanager://127.0.0.1:9093": "alertmanager",
        "http://127.0.0.1:9094/api/v2/alerts": "alertmanager",
    }
    routes = create_test_routes(*expected_types)
    assert [route.route_type for route in routes] == list(expected_types.values())


@pytest.mark.parametrize(
    ("url", "filters", "message"),
    [
        ("nosuch://hunter2", {}, "route 1 has an unsupported URL"),
        ("http://[hunter2", {}, "not a valid http"),
        ("${NOT_SET_ANYWHERE}", {}, "needs the environment variable NOT_SET_ANYWHERE"),
        ("http://127.0.0.1/hunter2", {"names": ["FeedStail"]}, "did you mean FeedStale"),
    ],
)
def test_invalid_route_error_names_the_cause_and_omits_the_url(url, filters, message):
    with pytest.raises(InputError, match=message) as raised:
        create_test_routes(url, **filters)
    assert "hunter2" not in str(raised.value)
