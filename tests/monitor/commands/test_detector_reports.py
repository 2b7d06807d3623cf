"""The detectors in the output of `backtest` and `replay`, with `--sectors` and `--sensitivity`."""

import json

import numpy as np
import pytest

from comove_detectors.settings import DAY
from tests.support.markets import compute_prices, make_symbols, simulate_returns, write_bars
from tests.support.reports import invoke_command, invoke_json

SECTOR_NAMES = ("Energy", "<b>Banks</b>", "Health")


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """A daily market with a rotation at block 400, and a correlation surge from block 500."""
    directory, sector_indices = tmp_path_factory.mktemp("sectors"), np.arange(36) % 3
    returns = simulate_returns(3, 600, 36, np.repeat([0.15, 0.9, 0.15], [500, 25, 75]))
    returns += np.random.default_rng(4).normal(0, 0.005, (600, 3))[:, sector_indices]
    returns[400] += np.array([0.05, -0.05, 0])[sector_indices]
    returns[500:502] -= 0.03
    rows = (f"{name},{SECTOR_NAMES[index % 3]}\n" for index, name in enumerate(make_symbols(36)))
    (sectors_path := directory / "sectors.csv").write_text("symbol,sector\n" + "".join(rows))
    bars_path = write_bars(directory / "bars.parquet", compute_prices(returns), DAY)
    return bars_path, "--sectors", sectors_path


@pytest.mark.slow
def test_backtest_scores_the_alerts_that_replay_writes(arguments, tmp_path):
    flags = (*arguments, "--sensitivity", "high")
    detectors = invoke_json("backtest", *flags, "--html", tmp_path / "report.html")["detectors"]
    alerts = map(json.loads, invoke_command("replay", *flags, "--alerts", "-").splitlines())
    firings = [alert for alert in alerts if alert["status"] == "firing"]
    assert len(detectors) == 3
    for name, score in detectors.items():
        expected_times = [alert["time"] for alert in firings if alert["name"] == name]
        assert [alert["first"] for alert in score["alerts"]] == expected_times
        assert score["recall"] > score["chance"]
        assert score["timely_blocks"][0] <= score["median_delay_blocks"] <= 20
        assert len(score["baselines"]) == 4
    assert {alert["evidence"].get("threshold") for alert in firings} >= {2.4, 2.55, 1.84}
    assert any(alert["title"].endswith("Energy over <b>Banks</b>") for alert in firings)
    assert "Labeled event" in (tmp_path / "report.html").read_text()


def test_backtest_without_sectors_reports_that_rotations_require_them(arguments):
    output = " ".join(invoke_command("backtest", arguments[0]).split())
    assert "Rotations need --sectors" in output
    assert output.count("index shock") == 2
