"""The store, prior and configurations that version 0.1.0 wrote still load and resume.

These tests use only external interfaces, so that no internal rename can change what they check.
"""

import hashlib
import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.network import WebhookReceiver
from tests.support.processes import ComoveProcess
from tests.support.released import (
    EXPECTED,
    FIXTURES,
    copy_store,
    export_blocks,
    parse_csv,
    read_csv,
    read_json_lines,
    run_comove_or_fail,
)
from tests.support.servers import run_simulated_exchange

WINDOW_FLAGS = ("--short-window", 24, "--long-window", 80)
STORED_WEBHOOK_URL = "http://127.0.0.1:46543/hook"
# The simulated exchange's block index when the store was written, and one after its crash episode.
STORED_BLOCK_INDEX = 58.5
CALM_BLOCK_INDEX = 250.5


@pytest.fixture
def state_directory(tmp_path):
    return copy_store(tmp_path / "state")


def select_keys(actual_rows, expected_rows):
    """Drop keys that later versions added. Raise if a released key or a row is missing."""
    pairs = zip(actual_rows, expected_rows, strict=True)
    return [{key: actual[key] for key in expected} for actual, expected in pairs]


def get_route_key(url):
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def redirect_outbox(state_directory, url):
    """Assign the queued messages to the route `url`, and return their firing alerts."""
    with closing(sqlite3.connect(state_directory / "comove.sqlite")) as database, database:
        keys = (get_route_key(url), get_route_key(STORED_WEBHOOK_URL))
        database.execute("UPDATE outbox SET route = ? WHERE route = ?", keys)
        rows = database.execute(
            "SELECT alerts FROM outbox WHERE route = ? ORDER BY position", keys[:1]
        ).fetchall()
    alerts = [alert for (message,) in rows for alert in json.loads(message)]
    return [alert for alert in alerts if alert["status"] == "firing"]


def resume_venue_market(state_directory, block_index):
    """Run `watch` until it has caught up. Return the queued alerts and the delivered alerts."""
    with (
        run_simulated_exchange(1 / 3_600, start_block=block_index) as exchange,
        WebhookReceiver() as receiver,
    ):
        queued = redirect_outbox(state_directory, receiver.url)
        assert [alert["name"] for alert in queued] == ["CrashPrecursor", "SupermoleculeGrowth"]
        flags = ("--state", state_directory, "--market", "venue", "--notify", receiver.url)
        with ComoveProcess("watch", *exchange.flags, *flags, *WINDOW_FLAGS) as monitor:
            monitor.wait_until_ready()
            monitor.wait_until(
                lambda: monitor.get_metric("outbox_messages", route="webhook-1") == 0
            )
            assert monitor.stop() == 0
    return queued, [alert for alert in receiver.accepted if alert["status"] != "notice"]


@pytest.mark.parametrize("market", ["venue", "trades", "seeded", "gap", "blocks"])
@pytest.mark.slow
def test_export_returns_all_stored_blocks_readings_and_alerts(state_directory, tmp_path, market):
    readers = {"blocks.csv": read_csv, "readings.csv": read_csv, "alerts.jsonl": read_json_lines}
    flags = [f"--{name.partition('.')[0]}={tmp_path / name}" for name in readers]
    run_comove_or_fail("export", "--state", state_directory, "--market", market, *flags)
    for name, read_rows in readers.items():
        expected = read_rows(EXPECTED / f"{market}.{name}")
        assert select_keys(read_rows(tmp_path / name), expected) == expected, name


@pytest.mark.integration
def test_watch_delivers_queued_alerts_and_does_not_repeat_active_alerts(state_directory):
    queued, delivered = resume_venue_market(state_directory, STORED_BLOCK_INDEX)
    for actual, expected in zip(delivered[: len(queued)], queued, strict=True):
        # A late alert states the time of its figures.
        prefix = f"Simulated. As of {datetime.fromisoformat(expected['time']):%Y-%m-%d %H:%M} UTC: "
        summary = prefix + expected["summary"].removeprefix("Simulated. ")
        evidence = expected["evidence"] | {"late": True}
        expected_fields = expected | {"summary": summary, "evidence": evidence}
        assert select_keys([actual], [expected_fields]) == [expected_fields]
    # Changed detectors may resolve an active alert, but must not send it twice in a row.
    for name in (alert["name"] for alert in queued):
        statuses = [alert["status"] for alert in delivered if alert["name"] == name]
        assert ("firing", "firing") not in pairwise(statuses), name
    assert export_blocks(state_directory, "venue") == read_csv(EXPECTED / "venue.blocks.csv")


@pytest.mark.integration
def test_watch_backfills_without_a_gap_and_resolves_active_alerts(state_directory):
    queued, delivered = resume_venue_market(state_directory, CALM_BLOCK_INDEX)
    resolved_ids = {alert["id"] for alert in delivered if alert["status"] == "resolved"}
    assert {alert["id"] for alert in queued} <= resolved_ids

    # The outage is reported.
    assert (
        "OutageSummary"
        in run_comove_or_fail(
            "export", "--state", state_directory, "--market", "venue", "--alerts", "-"
        ).stdout
    )

    stored_rows = read_csv(EXPECTED / "venue.blocks.csv")
    rows = export_blocks(state_directory, "venue")
    assert rows[: len(stored_rows)] == stored_rows
    new_rows = rows[len(stored_rows) :]
    last_stored_end = datetime.fromisoformat(stored_rows[-1]["time"])
    hours = range(1, int(CALM_BLOCK_INDEX - STORED_BLOCK_INDEX) + 1)
    expected_ends = {last_stored_end + timedelta(hours=hour) for hour in hours}
    assert {datetime.fromisoformat(row["time"]) for row in new_rows} == expected_ends
    assert {row["symbol"] for row in new_rows} == {row["symbol"] for row in stored_rows}


@pytest.mark.slow
def test_prior_file_changes_the_risk():
    def replay_risks(*flags):
        trades = EXPECTED / "venue.blocks.csv"
        result = run_comove_or_fail("replay", trades, *WINDOW_FLAGS, "--readings", "-", *flags)
        return [float(row["risk"]) for row in parse_csv(result.stdout) if row["risk"]]

    default_risks, risks = replay_risks(), replay_risks("--prior", FIXTURES / "prior.json")
    assert len(risks) == len(default_risks) > 0
    assert risks != default_risks


def test_configuration_with_all_documented_keys_loads_and_applies(tmp_path):
    trades = tmp_path / "trades.csv"
    trades.write_text(
        "when;code;px\n"
        "03/04/2023 10:15:00;A;1,250\n03/04/2023 11:15:00;A;1,500\n"
        "03/04/2023 11:20:00;C;9,000\n03/04/2023 12:15:00;B;2,125\n"
    )
    flags = ("--config", "config/all-keys.toml", "--market", "trade-file", "--blocks", "-")
    result = run_comove_or_fail("replay", trades, *flags, cwd=FIXTURES)
    assert parse_csv(result.stdout) == [
        {"time": "2023-04-03T16:00:00Z", "symbol": "A", "price": "1.5"},
        {"time": "2023-04-03T18:00:00Z", "symbol": "B", "price": "2.125"},
    ]


def test_configuration_written_by_init_loads(state_directory):
    flags = ("--config", FIXTURES / "config" / "init.toml", "--state", state_directory)
    result = run_comove_or_fail("export", *flags, "--market", "venue", "--blocks", "-")
    assert parse_csv(result.stdout) == read_csv(EXPECTED / "venue.blocks.csv")
