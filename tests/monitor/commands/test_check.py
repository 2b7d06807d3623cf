import asyncio
import json
import time

import pytest

from comove_monitor.checks.runner import DEFAULT_TIMEOUT_SECONDS, run_checks
from comove_monitor.config.schema import Config, MarketConfig, RouteConfig
from comove_monitor.live.service import MonitorService
from comove_streams.errors import InputError, VenueError
from comove_streams.venues import VENUES
from tests.support.network import WebhookReceiver, find_free_port
from tests.support.polling import wait_until
from tests.support.processes import run_comove
from tests.support.servers import run_alertmanager, run_simulated_exchange
from tests.support.venues.equity_servers import (
    SECRET,
    fake_api_keys,  # noqa: F401
)
from tests.support.venues.runner import SERVER_CLASSES, TUESDAY, create_market_config
from tests.support.venues.server import create_response
from tests.support.venues.tape import parse_new_york_time
from tests.support.venues.virtual_clock import run_with_virtual_clock


@pytest.fixture
def check_venue(capsys):
    """Return a function that checks a mock venue, and returns the exit status and the steps."""

    def run_check(
        venue, prepare=None, start=TUESDAY, seconds=DEFAULT_TIMEOUT_SECONDS, record=None, **settings
    ):
        async def run_scenario():
            async with SERVER_CLASSES[venue](500) as server:
                if prepare:
                    prepare(server)
                start_time = time.monotonic()
                service = MonitorService(Config(markets=[create_market_config(server, **settings)]))
                status = await run_checks(service, seconds, record, send_test=False)
                assert time.monotonic() - start_time < seconds + 0.5
                assert server.violations == []
                return status

        return run_with_virtual_clock(start, run_scenario()), parse_steps(
            capsys.readouterr().out, f"{venue} "
        )

    return run_check


def parse_steps(output, prefix=""):
    lines = ((line[:8].strip(), *line[8:].split(": ", 1)) for line in output.splitlines())
    return {step.removeprefix(prefix): f"{result}: {detail}" for result, step, detail in lines}


def get_failed_steps(steps):
    return {step for step, result in steps.items() if not result.startswith("ok")}


@pytest.mark.parametrize("venue", VENUES)
def test_a_working_venue_passes_every_step(check_venue, venue):
    status, steps = check_venue(venue)
    channel = "bars" if venue == "alpaca" else "trades"
    assert steps.keys() == {"settings", "clock", "symbols", "candles", "subscription", channel}
    assert (status, get_failed_steps(steps)) == (0, set())
    assert "all 500 symbols" in steps["subscription"]
    assert ("--seconds 75" if venue == "alpaca" else "received") in steps[channel]


def test_longer_timeout_waits_for_bars(check_venue):
    assert "received" in check_venue("alpaca", seconds=75)[1]["bars"]
    status, steps = check_venue(
        "alpaca", lambda server: setattr(server, "silent", True), seconds=75
    )
    assert (status, get_failed_steps(steps)) == (1, {"bars"})


def test_closed_market_skips_the_trades_step(check_venue):
    status, steps = check_venue("massive", start=parse_new_york_time("2026-11-26 02:00"))
    assert (status, get_failed_steps(steps)) == (0, {"trades"})
    assert steps["trades"] == "skipped: the market is closed"
    assert "up to 2026-11-25T21:00:00Z" in steps["candles"]


def stop_sending(server):
    server.silent = True


def ignore_subscriptions(server):
    server.handle_message = lambda *_: asyncio.sleep(0)


def send_malformed_frames(server):
    server.build_frames = lambda *_: ['{"data":[{"T":"soon"}]}']


def send_second_timestamps(server):
    build_frames = server.build_frames
    server.build_frames = lambda name, timestamp, *rest: build_frames(
        name, timestamp // 1_000, *rest
    )


def remove_candles(server):
    server.get_candles = lambda *_: []


def delist_symbol(server):
    server.delisted = {"BTCUSDT"}


@pytest.mark.parametrize(
    ("inject_fault", "step", "message"),
    [
        (stop_sending, "trades", "none received"),
        (ignore_subscriptions, "subscription", "timed out"),
        (send_malformed_frames, "trades", "malformed"),
        (send_second_timestamps, "trades", "old timestamps"),
        (remove_candles, "candles", "none for BTCUSDT"),
        (delist_symbol, "subscription", "Invalid symbol"),
    ],
)
def test_each_injected_fault_fails_only_its_step(check_venue, inject_fault, step, message):
    status, steps = check_venue("bybit", inject_fault)
    assert (status, get_failed_steps(steps)) == (1, {step})
    assert message in steps[step]


def test_websocket_is_checked_even_if_rest_is_blocked(check_venue):
    def block_rest_api(server):
        server.check_credentials = lambda _: create_response({}, 451)

    status, steps = check_venue(
        "binance", block_rest_api, symbols=[f"K{a}AUSDT" for a in "ABCDEFGHIJKLMNO"], seconds=99
    )
    assert (status, get_failed_steps(steps)) == (1, {"clock", "symbols", "candles"})
    assert "data-api.binance.vision" in steps["clock"]
    assert check_venue("binance", block_rest_api)[1]["candles and subscription"].startswith(
        "skipped"
    )


def test_an_unknown_symbol_exits_with_status_2(check_venue):
    status, steps = check_venue("okx", symbols=["BTC-USTD"])
    assert status == 2
    assert "did you mean BTC-USDT?" in steps["symbols"]


def test_a_recording_contains_frames_and_no_api_key(check_venue, tmp_path, monkeypatch):
    assert check_venue("massive", record=tmp_path / "good")[0] == 0
    lines = [line.split(" ", 2) for line in (tmp_path / "good").read_text().splitlines()]
    assert int(lines[-1][0]) > TUESDAY + (DEFAULT_TIMEOUT_SECONDS - 2) * 1e9
    assert {event["ev"] for *_, frame in lines for event in json.loads(frame)} == {"status", "T"}
    with pytest.raises(InputError, match="exists"):
        check_venue("massive", record=tmp_path / "good")

    monkeypatch.setenv("MASSIVE_API_KEY", f"{SECRET}2")
    status, steps = check_venue("massive", record=tmp_path / "refused", symbols=["YOU"])
    assert status == 1
    assert "authentication failed for [key]" in (tmp_path / "refused").read_text()
    assert SECRET not in (tmp_path / "refused").read_text() + str(steps)


def test_one_failing_market_does_not_stop_other_checks(capsys):
    class UnreachableFeed:
        async def fetch_identity(self, is_new):
            raise VenueError(f"no broker for a market that is {'new' if is_new else 'old'}")

    async def run_scenario():
        async with SERVER_CLASSES["okx"](500) as server:
            markets = [create_market_config(server, name=name) for name in ("near", "far")]
            service = MonitorService(Config(markets=markets))
            service.markets[1].feed = UnreachableFeed()
            return await run_checks(service, DEFAULT_TIMEOUT_SECONDS, None, send_test=False)

    assert run_with_virtual_clock(TUESDAY, run_scenario()) == 1
    steps = parse_steps(capsys.readouterr().out)
    assert get_failed_steps(steps) == {"far source"}
    assert steps["far source"] == "FAILED: no broker for a market that is new"
    assert "near trades" in steps


def create_unreachable_market():
    address = f"127.0.0.1:{find_free_port()}"
    return MarketConfig(ws_url=f"ws://{address}", rest_url=f"http://{address}")


def test_test_alert_is_sent_to_every_route_despite_filters(capsys):
    with (
        WebhookReceiver() as webhook,
        WebhookReceiver() as alertmanager,
        WebhookReceiver() as broken,
    ):
        broken.status = 500
        routes = [
            RouteConfig(url=webhook.url, severity="critical", names=["FeedStale"]),
            RouteConfig(url=f"alertmanager://{alertmanager.address}"),
            RouteConfig(url=f"{broken.url}/hidden"),
        ]
        service = MonitorService(Config(markets=[create_unreachable_market()], routes=routes))
        assert asyncio.run(run_checks(service, DEFAULT_TIMEOUT_SECONDS, None, send_test=True)) == 1
    steps = parse_steps(output := capsys.readouterr().out)
    assert [(alert["name"], alert["status"]) for alert in webhook.accepted] == [
        ("TestAlert", "notice")
    ]
    (firing,), (resolved,) = alertmanager.accepted
    assert firing["labels"] == resolved["labels"]
    assert resolved["endsAt"] < firing["endsAt"]
    assert get_failed_steps(steps) & {"webhook-1", "alertmanager-2", "webhook-3"} == {"webhook-3"}
    assert steps["webhook-3"] == "FAILED: HTTP 500"
    assert "cannot reach 127.0.0.1" in steps["coinbase clock"]
    assert "hidden" not in output


@pytest.mark.integration
def test_real_alertmanager_notifies_of_test_alert_and_resolution(tmp_path):
    with WebhookReceiver() as receiver, run_alertmanager(tmp_path, receiver.url) as address:
        routes = [RouteConfig(url=f"alertmanager://{address}")]
        service = MonitorService(Config(markets=[create_unreachable_market()], routes=routes))
        asyncio.run(run_checks(service, DEFAULT_TIMEOUT_SECONDS + 5, None, send_test=True))
        wait_until(lambda: receiver.accepted and receiver.accepted[-1]["status"] == "resolved")
    assert receiver.accepted[0]["status"] == "firing"


@pytest.mark.integration
def test_command_exit_status_reflects_the_failure(tmp_path):
    with run_simulated_exchange(blocks_per_second=1) as exchange, WebhookReceiver() as webhook:
        command = ("check", *exchange.flags, "--seconds", 100)
        healthy = run_comove(*command, "--send-test", "--notify", webhook.url)
        assert (
            healthy.returncode,
            get_failed_steps(parse_steps(healthy.stdout)),
            healthy.stderr,
        ) == (0, set(), "")
        assert len(webhook.accepted) == 1

        exchange.faults.socket_status = 451
        blocked = run_comove(*command)
        assert (blocked.returncode, get_failed_steps(parse_steps(blocked.stdout))) == (
            1,
            {"coinbase subscription"},
        )

        for arguments, message in (
            (["--send-test"], "needs a route"),
            (["alpaca"], "APCA_API_KEY_ID"),
        ):
            refused = run_comove(*command, *arguments, environment={"APCA_API_KEY_ID": ""})
            assert (refused.returncode, refused.stdout) == (2, "")
            assert message in refused.stderr
