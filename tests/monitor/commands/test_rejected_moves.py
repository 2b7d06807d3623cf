"""`--rejected`, and the reports of falls, in `replay` and `export`."""

import csv
import json

import pytest

from tests.monitor.web.client import ControlledFeed, run_service
from tests.support.markets import compute_prices, simulate_returns, write_bars
from tests.support.reports import invoke_command


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_replay_lists_every_rejected_move_and_reports_the_falls(tmp_path):
    prices = compute_prices(simulate_returns(0, 60, 6) / 5)
    prices[30, 0] *= 0.001
    prices[35:, 1] *= 0.01
    prices[40:, 2] *= 0.2
    prices[59, 3] *= 0.6
    holdings_path = tmp_path / "holdings.csv"
    holdings_path.write_text("symbol,value\nS002,90\nS004,10\n")
    rejected_path, alerts_path = tmp_path / "rejected.csv", tmp_path / "alerts.jsonl"
    flags = "--holdings", holdings_path, "--rejected", rejected_path, "--alerts", alerts_path
    invoke_command("replay", write_bars(tmp_path / "bars.parquet", prices), *flags)
    rows = read_rows(rejected_path)
    assert [(row["symbol"], row["reason"], row["split_factor"]) for row in rows] == [
        ("S000", "reverted", ""),
        ("S001", "split", "100.0"),
        ("S002", "confirmed", ""),
        ("S003", "unconfirmed", ""),
    ]
    sizes = [float(row["size"]) for row in rows]
    assert sizes == pytest.approx([-0.999, -0.99, -0.8, -0.4], abs=0.005)
    alerts = list(map(json.loads, alerts_path.read_text().splitlines()))
    symbol_move, market_falling = (
        next(alert for alert in alerts if alert["name"] == name)
        for name in ("SymbolMove", "MarketFalling")
    )
    assert (symbol_move["subject"], symbol_move["severity"]) == ("S002", "critical")
    assert symbol_move["time"] == rows[2]["time"] < market_falling["time"]
    assert market_falling["evidence"]["fall"] == pytest.approx(0.8 / 6, abs=0.01)


def test_export_lists_the_same_moves_as_the_api(tmp_path):
    with run_service({"m": (feed := ControlledFeed())}, state=tmp_path / "state") as client:
        feed.scale = [0.01] + [1.0] * 11
        feed.advance(2)
        (expected,) = client.get_json("/api/status")[0]["set_aside"]
    invoke_command("export", "--state", tmp_path / "state", "--rejected", tmp_path / "rejected.csv")
    assert expected["reason"] == "split"
    assert read_rows(tmp_path / "rejected.csv") == [
        {key: str(value) for key, value in expected.items()}
    ]
