"""Rules, thresholds, routes and holdings of a running monitor, and their changes."""

import asyncio
import json
import select
import signal
import socket

import pytest
from msgspec.structs import replace

from comove_monitor import __version__
from comove_monitor.config.schema import RouteConfig, RuleConfig
from comove_monitor.live.reload import reload_config
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.network import WebhookReceiver
from tests.support.polling import wait_until
from tests.support.processes import ComoveProcess
from tests.support.servers import run_simulated_exchange

pytestmark = pytest.mark.integration

DROP_RULE = RuleConfig(name="Drop", measure="symbol_return", symbol="FUEL1", below=-0.3, over="1d")


def reload_service(client, market_settings=None, **settings):
    """Reload the service's configuration with `settings` replaced."""
    config = client.service.config
    markets = [replace(market, **(market_settings or {})) for market in config.markets]
    coroutine = reload_config(client.service, lambda: replace(config, markets=markets, **settings))
    asyncio.run_coroutine_threadsafe(coroutine, client.loop).result()


def scale_price(feed, factor):
    feed.scale = [factor if symbol == "FUEL1-USD" else 1 for symbol in feed.symbols]


def get_statuses(alerts, name):
    return [alert["status"] for alert in alerts if alert["name"] == name]


def test_watch_applies_edited_holdings_and_rules_and_survives_an_invalid_file(tmp_path):
    def write_config(rule_keys, routed_name):
        config_path.write_text(
            f'[[markets]]\nholdings = "{holdings_path}"\nshort_window = 30\nlong_window = 60\n'
            f'[[routes]]\nurl = "{receiver.url}"\nnames = ["{routed_name}", "ConfigInvalid"]\n'
            f'[[rules]]\nname = "{routed_name}"\nmeasure = "portfolio_gross"\n{rule_keys}\n'
        )

    def wait_for_alerts(count):
        monitor.wait_until(lambda: len(receiver.accepted) >= count)
        return [(alert["name"], alert["status"]) for alert in receiver.accepted]

    config_path, holdings_path = tmp_path / "comove.toml", tmp_path / "holdings.csv"
    holdings_path.write_text("symbol,value\nFUEL1,100\n")
    with run_simulated_exchange(2) as exchange, WebhookReceiver() as receiver:
        write_config("above = 9000", "Exposure")
        flags = ("--config", config_path, "--state", tmp_path / "state", "--history", "5d")
        with ComoveProcess("watch", *exchange.flags, *flags, "--log-format", "json") as monitor:
            monitor.wait_until_ready()
            assert monitor.get_metric("rule_value", rule="Exposure") == 100
            write_config("abve = 500", "Limit")
            monitor.process.send_signal(signal.SIGHUP)
            assert wait_for_alerts(1) == [("ConfigInvalid", "firing")]
            assert "did you mean above?" in receiver.accepted[0]["summary"]
            assert monitor.get_metric("rule_threshold", rule="Exposure") == 9000
            # Neither edit alone satisfies the rule.
            holdings_path.write_text("symbol,value\nFUEL1,300\nFARM1,-400\n")
            write_config('above = 500\nseverity = "critical"', "Limit")
            monitor.process.send_signal(signal.SIGHUP)
            assert set(wait_for_alerts(3)[1:]) == {
                ("ConfigInvalid", "resolved"),
                ("Limit", "firing"),
            }
            (alert,) = (alert for alert in receiver.accepted if alert["name"] == "Limit")
            assert (alert["severity"], alert["evidence"]["value"]) == ("critical", 700)
            assert monitor.get_metric("alert_firing", name="Limit") == 1
            assert monitor.get_metric("build_info", version=__version__) == 1
            assert monitor.stop() == 0
            records = list(map(json.loads, monitor.stderr.splitlines()))
    (error,) = (record for record in records if record["level"] == "error")
    assert "previous settings remain in use" in error["message"]


def test_rule_alert_is_sent_once_across_restarts_and_a_recomputation(tmp_path):
    feed = ControlledFeed()
    with WebhookReceiver() as receiver:
        config = {"routes": [RouteConfig(url=receiver.url, names=["Drop"])], "rules": [DROP_RULE]}
        with run_service({"m": feed}, state=tmp_path, **config) as client:
            assert feed.select_held_symbols(feed.symbols) == {"FUEL1-USD"}
            scale_price(feed, 0.6)
            feed.advance()
            (firing,) = wait_until(lambda: receiver.accepted)
            (expected,) = client.get_json("/api/status")[0]["rules"]
            assert (expected["state"], expected["since"]) == ("firing", firing["since"])
            assert expected["condition"] == "the return of FUEL1 over 1d is below -30%"
        for settings in SMALL_WINDOWS, SMALL_WINDOWS | {"short_window": 20}:
            feed = ControlledFeed(feed.next_index, history_count=0)
            with run_service({"m": feed}, settings, tmp_path, **config) as client:
                assert client.get_json("/api/status")[0]["rules"] == [expected]
                assert get_statuses(client.get_json("/api/alerts"), "Drop") == ["firing"]
        feed = ControlledFeed(feed.next_index, history_count=0)
        with run_service({"m": feed}, settings, tmp_path, routes=[RouteConfig(url=receiver.url)]):
            wait_until(lambda: get_statuses(receiver.accepted, "Drop") == ["firing", "resolved"])
    (resolution,) = (alert for alert in receiver.accepted if "was removed" in alert["summary"])
    assert resolution["id"] == firing["id"]


def test_new_rule_uses_the_stored_history_and_an_unknown_symbol_is_reported(caplog):
    feed = ControlledFeed()
    with run_service({"m": feed}) as client:
        scale_price(feed, 0.6)
        feed.advance(3)
        reload_service(client, rules=[DROP_RULE, replace(DROP_RULE, name="Typo", symbol="FULE1")])
        states = [rule["state"] for rule in client.get_json("/api/status")[0]["rules"]]
        assert states == ["pending", "no_value"]
        assert "the rule Typo has no value, because the market has no symbol" in caplog.text
        feed.advance()
        firing = client.get_json("/api/status")[0]["firing"]
        assert {("Drop", ""), ("RuleInactive", "Typo")} <= {
            (a["name"], a["subject"]) for a in firing
        }


def test_threshold_applies_to_later_blocks_and_causes_no_recomputation(tmp_path, caplog):
    feed, thresholds = ControlledFeed(history_count=150), {"thresholds": {"eigenvalue": 0.01}}
    with run_service({"m": feed}, state=tmp_path) as client:
        previous_alerts = client.get_json("/api/alerts")
        reload_service(client, thresholds | {"top": 5}, listen="127.0.0.1:1")
        assert "only after a restart: listen, top of the market m" in caplog.text
        assert client.get_samples("detector_threshold")["eigenvalue", "m"] == 0.01
        feed.advance(30)
        alerts = client.get_json("/api/alerts")
        new_alerts = [alert for alert in alerts if alert not in previous_alerts]
        assert 0.01 in [alert["evidence"].get("threshold") for alert in new_alerts]
    feed = ControlledFeed(feed.next_index, history_count=0)
    with run_service({"m": feed}, SMALL_WINDOWS | thresholds, tmp_path) as client:
        assert client.get_json("/api/alerts") == alerts


def test_invalid_holdings_file_prevents_the_whole_reload(tmp_path):
    paths = [tmp_path / name for name in ("first.csv", "second.csv")]
    paths[0].write_text("symbol,value\nFUEL1,100\n")
    with run_service(
        {"m": ControlledFeed()}, SMALL_WINDOWS | {"holdings": str(paths[0])}
    ) as client:
        reload_service(client, {"holdings": str(paths[1])}, rules=[DROP_RULE])
        assert "second.csv" in client.markets["m"].config_error
        assert client.get_json("/api/status")[0]["rules"] == []
        paths[1].write_text("symbol,value\nFUEL1,250\n")
        reload_service(client, {"holdings": str(paths[1])}, rules=[DROP_RULE])
        assert client.get_samples("portfolio_gross") == {("m", ""): 250}
        assert client.get_samples("rule_threshold") == {("m", "Drop"): -0.3}


@pytest.mark.parametrize("command", ["feed", "reduce"])
def test_kafka_command_logs_sighup_and_continues(command):
    # A broker that never responds prevents the command from exiting.
    with run_simulated_exchange(1) as exchange, socket.create_server(("127.0.0.1", 0)) as broker:
        source = ("coinbase", *exchange.flags) if command == "feed" else ()
        flags = ("--kafka", f"127.0.0.1:{broker.getsockname()[1]}", "--topic", "trades")
        with ComoveProcess(command, *source, *flags, serves=False) as process:
            process.wait_until(lambda: select.select([broker], [], [], 0)[0])
            process.process.send_signal(signal.SIGHUP)
            process.wait_until(lambda: f"SIGHUP is ignored, because {command}" in process.stderr)
            assert process.stop() == 0
