"""`comove watch` as a process, against the simulated exchange."""

import csv
import json
import random
import signal
import time
from datetime import datetime

import pytest

from comove_monitor.alerts.alert import WALL_CLOCK_ALERT_NAMES
from comove_monitor.store.database import Database
from comove_streams.simulator.market import BLOCKS_PER_CHUNK
from comove_streams.times import HOUR
from tests.support.network import WebhookReceiver, find_free_port
from tests.support.processes import ComoveProcess, run_comove
from tests.support.servers import run_simulated_exchange

pytestmark = pytest.mark.integration

# All of the simulated market's alerts are active at this block of a crash episode.
ALL_ALERTS_ACTIVE_BLOCK = 58


def start_watch(exchange, state_directory, *flags, **options):
    return ComoveProcess("watch", *exchange.flags, "--state", state_directory, *flags, **options)


def create_short_outage_environment(directory):
    """Return an environment in which one second of delay, not an hour, counts as an outage."""
    (directory / "sitecustomize.py").write_text(
        "from comove_monitor.alerts import outage_summary\n"
        "outage_summary.MAX_ALERT_AGE_SECONDS = 1.0\n"
    )
    return {"PYTHONPATH": str(directory)}


def export_state(state_directory, *flags):
    """Return the exported CSV rows of blocks and readings, and the block-based alerts."""
    names = ("blocks", "readings", "alerts")
    paths = {name: state_directory.with_suffix(f".{name}") for name in names}
    output_flags = [part for name, path in paths.items() for part in (f"--{name}", path)]
    assert run_comove("export", "--state", state_directory, *output_flags, *flags).returncode == 0
    return {
        "blocks": paths["blocks"].read_text().splitlines()[1:],
        "readings": paths["readings"].read_text().splitlines()[1:],
        "alerts": filter_block_alerts(map(json.loads, paths["alerts"].read_text().splitlines())),
    }


def filter_block_alerts(alerts):
    """Remove the alerts and notices that differ between runs on the same blocks."""
    excluded_names = (*WALL_CLOCK_ALERT_NAMES, "MonitorStarted", "DataLoss")
    return [alert for alert in alerts if alert["name"] not in excluded_names]


def iter_summarized_alerts(alerts):
    """Yield the block-based transitions and notices that the summaries in `alerts` list."""
    for summary in (alert for alert in alerts if alert["name"] == "OutageSummary"):
        for entry in filter_block_alerts(summary["evidence"]["alerts"]):
            yield entry
            if entry["resolved"]:
                yield entry | {"status": "resolved"}


def get_transition_keys(alerts):
    return {(alert["name"], alert["id"], alert["status"]) for alert in alerts}


def get_row_time(csv_row):
    return csv_row.partition(",")[0]


def get_last_reading_time(monitor):
    return monitor.get_json("/api/readings?limit=1")[0]["time"]


def is_outbox_empty(state_directory):
    with Database(state_directory, write=False) as database:
        return not database.execute("SELECT 1 FROM outbox")


def wait_for_whole_history(monitor):
    monitor.wait_until(lambda: "the readings now use the whole history" in monitor.stderr)


def wait_for_startup_notices(monitor, receiver, count):
    monitor.wait_until(
        lambda: sum(alert["name"] == "MonitorStarted" for alert in receiver.accepted) == count
    )


def test_twenty_kills_store_and_deliver_the_same_as_an_uninterrupted_run(tmp_path):
    """At 5 blocks per second every kill is near a block's end, and a refit runs every 4 s."""
    rng = random.Random(1)
    reference_flags = ("--short-window", 24, "--long-window", 80, "--history", "60d")
    reference_state, killed_state = tmp_path / "reference", tmp_path / "killed"
    first_live_time, environment = None, create_short_outage_environment(tmp_path)
    with run_simulated_exchange(5, start_block=-40) as exchange, WebhookReceiver() as receiver:
        with start_watch(exchange, reference_state, *reference_flags) as reference:
            reference.wait_until_ready()
            flags = (*reference_flags, "--notify", receiver.url)
            for kill_index in range(20):
                receiver.status = 503 if kill_index in range(7, 13) else 200
                # After half of the kills, the missed blocks count as an outage.
                options = {"environment": environment} if kill_index % 4 in (1, 2) else {}
                with start_watch(exchange, killed_state, *flags, **options) as monitor:
                    assert monitor.url
                    # A third are killed during startup or backfill, and the rest while live.
                    if kill_index % 3:
                        monitor.wait_until_ready()
                        first_live_time = first_live_time or get_last_reading_time(monitor)
                    time.sleep(rng.uniform(0, 0.8))
        # Whether a short outage contains a whole episode depends on timing. This one does.
        exchange.clock.feed_origin += BLOCKS_PER_CHUNK * HOUR
        with start_watch(exchange, killed_state, *flags, environment=environment) as monitor:
            monitor.wait_until_ready()
            delivered_until = get_last_reading_time(monitor)
            monitor.wait_until(lambda: is_outbox_empty(killed_state))
            assert monitor.stop() == 0
        actual = export_state(killed_state)
        last_time = get_row_time(actual["readings"][-1])
        # The reference restarts once, to read the exchange's advanced clock.
        with start_watch(exchange, reference_state, *reference_flags) as reference:
            reference.wait_until_ready()
            reference.wait_until(lambda: get_last_reading_time(reference) >= last_time)
    expected = export_state(reference_state)
    assert len(actual["readings"]) > 1_100
    for name in "blocks", "readings":
        assert actual[name] == [row for row in expected[name] if get_row_time(row) <= last_time]
    assert actual["alerts"] == [alert for alert in expected["alerts"] if alert["time"] <= last_time]

    # Only episodes that ended during the initial backfill may be undelivered.
    backfilled_ids = {
        alert["id"]
        for alert in expected["alerts"]
        if alert["status"] != "firing" and alert["time"] <= first_live_time
    }
    due_alerts = [alert for alert in expected["alerts"] if alert["time"] <= delivered_until]
    required = get_transition_keys(a for a in due_alerts if a["id"] not in backfilled_ids)
    sent_directly = get_transition_keys(filter_block_alerts(receiver.accepted))
    delivered = sent_directly | get_transition_keys(iter_summarized_alerts(receiver.accepted))
    assert {status for _, _, status in required & sent_directly} >= {"firing", "resolved"}
    assert required <= delivered <= get_transition_keys(expected["alerts"])
    assert required - sent_directly, "no alert depended on an OutageSummary"
    # Both the monitor and the receiver had outages.
    summaries = [alert for alert in receiver.accepted if alert["name"] == "OutageSummary"]
    assert {summary["subject"] for summary in summaries} == {"", "webhook-1"}
    # No episode is delivered in part, not even an optional one.
    delivered_ids = {alert_id for _, alert_id, _ in delivered}
    assert get_transition_keys(a for a in due_alerts if a["id"] in delivered_ids) <= delivered


def test_backfill_sends_only_active_alerts_and_recomputation_resends_none(tmp_path):
    state_directory, config_path = tmp_path / "state", tmp_path / "comove.toml"
    config_path.write_text("[[markets]]\nshort_window = 70\nthresholds = { eigenvalue = 2.5 }")
    start_block = 600 + ALL_ALERTS_ACTIVE_BLOCK + 0.5
    with (
        run_simulated_exchange(1 / 3_600, 40, start_block=start_block) as exchange,
        WebhookReceiver() as receiver,
    ):
        flags = ("--notify", receiver.url, "--history", "60d", "--top", 12)
        with start_watch(exchange, state_directory, *flags) as monitor:
            wait_for_startup_notices(monitor, receiver, 1)
            wait_for_whole_history(monitor)
            assert monitor.stop() == 0
        before, delivered = export_state(state_directory), filter_block_alerts(receiver.accepted)
        resolved_ids = {alert["id"] for alert in before["alerts"] if alert["status"] == "resolved"}
        assert len(resolved_ids) >= 3
        active_alerts = [
            alert
            for alert in before["alerts"]
            if alert["status"] == "firing" and alert["id"] not in resolved_ids
        ]
        # An alert that was sent before the older history had loaded retains its original id.
        assert sorted((alert["name"], alert["status"]) for alert in delivered) == sorted(
            (alert["name"], "firing") for alert in active_alerts
        )
        assert "EigenvalueJump" in [alert["name"] for alert in delivered]
        with start_watch(exchange, state_directory, *flags, "--config", config_path) as monitor:
            wait_for_startup_notices(monitor, receiver, 2)
            assert "recomputing" in monitor.stderr
    after, delivered = export_state(state_directory), filter_block_alerts(receiver.accepted)
    assert after["blocks"] == before["blocks"]
    assert after["readings"] != before["readings"]
    fired_names = [alert["name"] for alert in delivered if alert["status"] == "firing"]
    assert len(fired_names) == len(set(fired_names))


def test_watch_and_replay_produce_the_same_readings(tmp_path):
    state_directory, trades_path = tmp_path / "state", tmp_path / "trades.csv"
    with (
        run_simulated_exchange(10, start_block=30) as exchange,
        start_watch(exchange, state_directory) as monitor,
    ):
        monitor.wait_until(lambda: (monitor.get_metric("blocks_total", origin="trades") or 0) > 5)
        assert monitor.stop() == 0
    exported = export_state(state_directory)
    with trades_path.open("w") as file:
        print("time,symbol,price", file=file)
        for end, symbol, price in csv.reader(exported["blocks"]):
            end_seconds = int(datetime.fromisoformat(end).timestamp())
            print(f"{end_seconds - 1},{symbol},{price}", file=file)
    result = run_comove("replay", trades_path, "--readings", "-")
    assert result.stdout.splitlines()[1:] == exported["readings"]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_second_writer_is_refused_and_a_signal_stops_the_first_cleanly(tmp_path, stop_signal):
    with (
        run_simulated_exchange(2) as exchange,
        start_watch(exchange, tmp_path, "--history", "1d") as monitor,
    ):
        monitor.wait_until_ready()
        assert monitor.get_metric("warm_up_blocks_left") > 400
        result = run_comove("watch", *exchange.flags, "--state", tmp_path)
        assert (result.returncode, "another comove is using" in result.stderr) == (2, True)
        monitor.wait_until(lambda: "warming up" in monitor.stderr)
        monitor.process.send_signal(stop_signal)
        assert monitor.process.wait(60) == 0
        assert "Traceback" not in monitor.stderr


def test_changed_block_length_is_refused_and_the_store_is_unchanged(tmp_path):
    state_directory = tmp_path / "state"
    with run_simulated_exchange(2) as exchange:
        with start_watch(exchange, state_directory, "--history", "2d") as monitor:
            monitor.wait_until_ready()
            monitor.stop()
        before = export_state(state_directory)
        result = run_comove("watch", *exchange.flags, "--state", state_directory, "--block", "5m")
    assert result.returncode == 2
    assert "block length 1h, not 5m" in result.stderr
    assert export_state(state_directory) == before


def test_unreachable_venue_error_suggests_the_demo(tmp_path):
    address = f"127.0.0.1:{find_free_port()}"
    urls = ("--ws-url", f"ws://{address}", "--rest-url", f"http://{address}")
    result = run_comove("watch", *urls, "--state", tmp_path, "--listen", "127.0.0.1:0")
    assert result.returncode == 1
    assert f"cannot reach {address}" in result.stderr
    assert "comove demo" in result.stderr
    assert "Traceback" not in result.stderr


def test_idle_feed_fires_feed_stale_and_fails_readiness_until_data_resumes(tmp_path):
    config_path = tmp_path / "comove.toml"
    config_path.write_text('[[markets]]\nstale_after = "2s"\nhistory = "1d"')
    with run_simulated_exchange(1) as exchange, WebhookReceiver() as receiver:
        flags = ("--config", config_path, "--notify", receiver.url)
        with start_watch(exchange, tmp_path, *flags) as monitor:
            monitor.wait_until_ready()
            exchange.faults.silent = True
            monitor.wait_until(lambda: monitor.get_metric("alert_firing", name="FeedStale"))
            assert (monitor.get("/readyz")[0], monitor.get("/healthz")[0]) == (503, 200)
            exchange.faults.silent = False
            monitor.wait_until(lambda: receiver.accepted[-1]["status"] == "resolved")
    firing, resolved = [alert for alert in receiver.accepted if alert["name"] == "FeedStale"][-2:]
    assert (firing["status"], firing["id"]) == ("firing", resolved["id"])


def test_market_falling_fires_before_the_block_ends(tmp_path):
    with (
        run_simulated_exchange(1 / 4, 40, start_block=54) as exchange,
        start_watch(exchange, tmp_path, "--history", "30d") as monitor,
    ):
        # The history has an earlier fall, which is reported from its closed block.
        (alert, *_) = monitor.wait_until(
            lambda: [
                alert
                for alert in monitor.get_json("/api/alerts")
                if alert["name"] == "MarketFalling" and alert["since"] > "2023-11-17T04"
            ]
        )
        assert monitor.wait_until(lambda: monitor.get_metric("provisional_risk")) > 0
    assert not alert["time"].endswith(":00:00Z")
    assert alert["evidence"]["fall"] >= 0.075
    assert "it is not a forecast" in alert["summary"]


def test_markets_have_separate_state_and_fail_independently(tmp_path):
    state_directory, config_path = tmp_path / "state", tmp_path / "comove.toml"
    with run_simulated_exchange(2) as exchange:
        urls = f'ws_url = "{exchange.ws_url}"\nrest_url = "{exchange.rest_url}"\nhistory = "2d"\n'
        config_path.write_text(
            f'[[markets]]\nname = "hourly"\n{urls}[[markets]]\nname = "slow"\nblock = "2h"\n{urls}'
            '[[markets]]\nname = "down"\nws_url = "ws://127.0.0.1:1"\n'
            f'rest_url = "http://127.0.0.1:{find_free_port()}"\n'
        )
        with ComoveProcess("watch", "--config", config_path, "--state", state_directory) as monitor:
            monitor.wait_until(
                lambda: monitor.get_metric("alert_firing", market="down", name="FeedStale")
            )
            for market, seconds in ("hourly", 3_600), ("slow", 7_200):
                monitor.wait_until(lambda market=market: monitor.get_metric("ready", market=market))
                assert monitor.get_metric("block_length_seconds", market=market) == seconds
            assert "down: no data: cannot reach" in monitor.get("/readyz")[1]
    hourly_count, slow_count = (
        len(export_state(state_directory, "--market", market)["readings"])
        for market in ("hourly", "slow")
    )
    assert hourly_count / slow_count == pytest.approx(2, rel=0.2)
    assert "pick one with --market" in run_comove("export", "--state", state_directory).stderr
