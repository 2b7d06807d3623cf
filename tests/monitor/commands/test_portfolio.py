"""`--holdings` in replay, analyze and backtest, on simulated bars."""

import csv
import json

import numpy as np
import pytest

from comove_streams.times import HOUR
from tests.support.markets import compute_prices, simulate_crash_returns, write_bars
from tests.support.reports import invoke_command, invoke_json

pytestmark = pytest.mark.slow

PRICES = compute_prices(simulate_crash_returns(0, [650], 900, 12))


@pytest.fixture
def holdings_flags(tmp_path):
    text = 'portfolio,symbol,quantity\n"a,b",S000,10\nc,S001,20\nc,S002,-5\n'
    (tmp_path / "holdings.csv").write_text(text)
    return "--holdings", tmp_path / "holdings.csv"


def replay_prices(directory, prices, flags):
    readings_path, alerts_path = directory / "readings.csv", directory / "alerts.jsonl"
    outputs = ("--readings", readings_path, "--alerts", alerts_path)
    invoke_command("replay", write_bars(directory / "bars.parquet", prices, HOUR), *flags, *outputs)
    readings = list(csv.DictReader(readings_path.read_text().splitlines()))
    return readings, list(map(json.loads, alerts_path.read_text().splitlines()))


def test_replay_has_no_look_ahead_and_agrees_with_analyze(tmp_path, holdings_flags):
    prefix_readings, _ = replay_prices(tmp_path, PRICES[:755], holdings_flags)
    readings, alerts = replay_prices(tmp_path, PRICES, holdings_flags)
    assert prefix_readings == readings[:755]
    period = ("--from", readings[600]["time"], "--to", prefix_readings[-1]["time"])
    result = invoke_json("analyze", tmp_path / "bars.parquet", *holdings_flags, *period)
    assert [report["figures"]["var"] for report in result["portfolios"]] == pytest.approx(
        [float(prefix_readings[-1][f"portfolio_var{suffix}"]) for suffix in ("", ".a,b", ".c")]
    )
    firing = next(
        alert
        for alert in alerts
        if (alert["name"], alert["status"]) == ("CrashPrecursor", "firing")
    )
    reading = next(reading for reading in readings if reading["time"] == firing["time"])
    assert firing["evidence"]["portfolio"]["var"] == float(reading["portfolio_var"])
    assert "a market fall of 15% would cost about" in firing["summary"]


def test_analyze_counts_a_collapse_that_the_matrices_reject(tmp_path, holdings_flags):
    prices = PRICES[:400].copy()
    prices[390:, 0] *= 0.23
    result = invoke_json("analyze", write_bars(tmp_path / "bars.parquet", prices), *holdings_flags)
    values, returns = prices[-1, :3] * [10, 20, -5], prices[1:, :3] / prices[:-1, :3] - 1
    contributions = values * (np.cov(returns.T) @ values)
    assert "returns rejected as splits or bad prints: 1" in result["notes"]
    assert result["book"]["by_holding"]["S000"] == pytest.approx(
        contributions[0] / contributions.sum()
    )
    assert result["portfolios"][0]["figures"]["profit"] == pytest.approx(
        (prices[-1] - prices[-25])[:3] @ [10, 20, -5], abs=0.01
    )


def test_analyze_counts_a_holding_that_the_analysis_excludes(tmp_path, holdings_flags):
    prices = PRICES[:400].copy()
    prices[300:, 1] *= 0.4
    prices[310:390, 1] = np.nan
    result = invoke_json("analyze", write_bars(tmp_path / "bars.parquet", prices), *holdings_flags)
    assert "S001" in result["left_out"]
    assert (next(iter(result["book"]["by_holding"])), result["book"]["coverage"]) == ("S001", 1)


def test_backtest_scores_each_portfolio(tmp_path, holdings_flags):
    arguments = ("backtest", write_bars(tmp_path / "bars.parquet", PRICES), *holdings_flags)
    total, *named = invoke_json(*arguments, "--fee", 0.002)["portfolios"]
    assert [score["name"] for score in named] == ["a,b", "c"]
    assert (total["tests"]["periods"], total["fee"]) == (35, 0.002)
    assert total["tests"]["violations"] >= 1
    assert total["profit"] == pytest.approx((PRICES[-1] - PRICES[30])[:3] @ [10, 20, -5])
    assert all(cut["losses_avoided"] > 0 < cut["fees"] for cut in total["cuts"])
    assert "Kupiec" in invoke_command(*arguments)
