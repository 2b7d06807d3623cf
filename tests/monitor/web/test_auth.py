"""Listen addresses, token authentication and Host validation."""

from base64 import b64encode

import pytest

from comove_monitor.config.schema import Config, RouteConfig
from comove_monitor.web.auth import parse_listen_address
from comove_streams.errors import InputError
from tests.monitor.web.client import run_service
from tests.support.network import WebhookReceiver
from tests.support.polling import wait_until
from tests.support.processes import run_comove
from tests.support.servers import run_simulated_exchange

API_PATHS = [f"/api/{name}" for name in ("status", "readings", "alerts", "timeline")]
PROTECTED_PATHS = ["/", "/static/page.js", "/metrics", *API_PATHS]
TOKEN = "s3cret-tökén"


def build_basic_auth(password):
    return {"Authorization": f"Basic {b64encode(f'anyone:{password}'.encode()).decode()}"}


def test_non_loopback_address_requires_a_token_or_no_token(monkeypatch):
    assert parse_listen_address(Config()) == ("127.0.0.1", 9808)
    assert parse_listen_address(Config(listen="[::1]:80")) == ("::1", 80)
    assert parse_listen_address(Config(listen=":80")) == ("127.0.0.1", 80)
    assert parse_listen_address(Config(listen="0.0.0.0:80", no_token=True)) == ("0.0.0.0", 80)
    monkeypatch.setenv("COMOVE_TOKEN", "")
    with pytest.raises(InputError, match="set COMOVE_TOKEN, or pass --no-token"):
        parse_listen_address(Config(listen="0.0.0.0:80"))
    monkeypatch.setenv("COMOVE_TOKEN", TOKEN)
    assert parse_listen_address(Config(listen="0.0.0.0:80")) == ("0.0.0.0", 80)


@pytest.mark.parametrize(
    "listen", ["9808", "localhost", "localhost:port", "localhost:70000", "[:1"]
)
def test_malformed_listen_address_is_refused(listen):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_listen_address(Config(listen=listen))


@pytest.mark.integration
def test_port_in_use_produces_a_one_line_error(client, tmp_path):
    used_address = client.url.removeprefix("http://")
    with run_simulated_exchange(1) as exchange:
        result = run_comove("watch", *exchange.flags, "--state", tmp_path, "--listen", used_address)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "change --listen" in result.stderr


@pytest.mark.integration
def test_token_protects_everything_except_probe_status_codes(feed, monkeypatch):
    monkeypatch.setenv("COMOVE_TOKEN", TOKEN)
    bearer_auth = {"Authorization": f"Bearer {TOKEN}".encode()}
    invalid_headers = [
        {},
        build_basic_auth("other"),
        build_basic_auth(""),
        {"Authorization": "Basic !"},
        {"Authorization": "é"},
    ]
    with run_service({"m": feed}) as client:
        for path in [*PROTECTED_PATHS, "/api/figure", "/unknown"]:
            assert {client.get(path, headers)[0] for headers in invalid_headers} == {401}, path
        for path in PROTECTED_PATHS:
            assert client.get(path, bearer_auth)[0] == 200, path
            assert client.get(path, build_basic_auth(TOKEN))[0] == 200, path
        feed.status.stale_reason = "no trades"
        assert client.get("/healthz") == (200, "ok\n")
        assert client.get("/readyz") == (503, "not ok\n")
        assert "no trades" in client.get("/readyz", bearer_auth)[1]


@pytest.mark.integration
@pytest.mark.parametrize(("no_token", "expected_status"), [(False, 403), (True, 200)])
def test_untrusted_host_header_can_read_only_metrics_unless_no_token(
    feed, no_token, expected_status
):
    headers = {"Host": "elsewhere.invalid"}
    with run_service({"m": feed}, no_token=no_token) as client:
        assert {client.get(path, headers)[0] for path in ["/", *API_PATHS]} == {expected_status}
        assert client.get("/metrics", headers)[0] == 200
        assert client.get("/", {"Host": "localhost:9808"})[0] == 200


@pytest.mark.integration
def test_responses_contain_no_secret(feed, monkeypatch):
    monkeypatch.setenv("COMOVE_TOKEN", "s3cret-token")
    with WebhookReceiver() as receiver:
        receiver.status = 500
        route = RouteConfig(url=f"http://me:s3cret@{receiver.address}/s3cret", secret="s3cret")
        with run_service({"m": feed}, routes=[route]) as client:

            def get_body(path):
                return client.get(path, {"Authorization": "Bearer s3cret-token"})[1]

            wait_until(lambda: '"route":"webhook-1","up":false' in get_body("/api/status"))
            bodies = "".join(map(get_body, PROTECTED_PATHS))
    assert 'comove_route_up{route="webhook-1"} 0' in bodies
    assert "s3cret" not in bodies
    assert receiver.address not in bodies
