"""`comove backtest` on simulated and real histories."""

import json
import re
import runpy

import numpy as np
import pandas as pd
import pytest

from comove_streams.errors import InputError
from tests.support.markets import (
    compute_prices,
    simulate_crash_returns,
    simulate_returns,
    write_bars,
)
from tests.support.processes import ComoveProcess
from tests.support.referee import load_market_with_index
from tests.support.reports import invoke_command, invoke_json
from tests.support.servers import run_simulated_exchange


@pytest.fixture(scope="module")
def bars_path(tmp_path_factory):
    prices = compute_prices(simulate_crash_returns(0, [700, 1500, 2100], 2500, 12))
    return write_bars(tmp_path_factory.mktemp("bars") / "<planted>.parquet", prices)


@pytest.mark.slow
def test_json_contains_planted_crashes_and_same_alerts_as_replay(bars_path):
    result = invoke_json("backtest", bars_path, "--sensitivity", "high")
    assert [crash["fall"] > 0.15 for crash in result["crashes"]] == [True] * 3
    assert result["signals"]["risk"]["auc_calm_interval"][0] > 0.5
    assert result["signals"]["risk"]["alarm"] == result["sensitivities"]["high"]
    replay_output = invoke_command("replay", bars_path, "--sensitivity", "high", "--alerts", "-")
    firing_times = [
        alert["time"]
        for alert in map(json.loads, replay_output.splitlines())
        if (alert["name"], alert["status"]) == ("CrashPrecursor", "firing")
    ]
    assert [alert["first"] for alert in result["alerts"]] == firing_times
    low_result = invoke_json("backtest", bars_path, "--sensitivity", "low")
    assert low_result["sensitivities"] == result["sensitivities"]


@pytest.mark.slow
def test_terminal_and_html_show_all_signals(bars_path, tmp_path):
    text = invoke_command("backtest", bars_path, "--html", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    for phrase in "MarketStateTransition", "turbulence", "CrashPrecursor normal*", "largely noise":
        assert phrase in text
        assert phrase in html
    assert "…" not in text
    assert "<planted>" not in html
    figures = re.findall(r'"figure" type="application/json">(.*?)</script>', html)
    timeline, miss_rate, _ = map(json.loads, figures)
    assert len(timeline["layout"]["shapes"]) == 3
    assert {trace["name"] for trace in timeline["data"]} >= {"Detector alert", "Labeled event"}
    assert re.findall(r'<li><a href="#(\w+)"', html) == re.findall(r'<details id="(\w+)"', html)
    assert miss_rate["data"][-1]["text"] == ["low", "normal", "high"]


def test_misspelled_venue_error_lists_venues():
    with pytest.raises(InputError, match=r"neither a file nor a venue.* \(coinbase"):
        invoke_command("backtest", "coinbsae")


@pytest.mark.slow
def test_history_without_crash_has_null_scores_and_warning(bars_path, tmp_path):
    flags = ["--crash-depth", 0.9, "--crash-horizon", "24h", "--html", tmp_path / "report.html"]
    result = invoke_json("backtest", bars_path, *flags)
    assert (result["crash"]["horizon"], result["crashes"]) == (24, [])
    assert {signal["auc_calm"] for signal in result["signals"].values()} == {None}
    assert re.search("not validated.*No crash was scored", " ".join(result["notes"]))


@pytest.mark.parametrize(
    ("shape", "message"),
    [((3, 5), "552 blocks to warm up"), ((600, 5), "72 more"), ((900, 2), "3 symbols or more")],
)
def test_insufficient_history_is_rejected(shape, message, tmp_path):
    path = write_bars(tmp_path / "bars.parquet", compute_prices(simulate_returns(0, *shape)))
    with pytest.raises(InputError, match=message):
        invoke_command("backtest", path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state", "directory"], "one source"),
        (["--crash-horizon", "1h"], "at least 2 blocks"),
        (["--html", "no/such/directory/report.html"], "cannot write"),
        (["--json", "--html", "-"], "standard output"),
    ],
)
def test_invalid_flags_raise_input_error(bars_path, flags, message):
    with pytest.raises(InputError, match=message):
        invoke_command("backtest", bars_path, *flags)


@pytest.mark.parametrize("panel_name", ["hongkong_daily_2000_2015", "europe_daily_2000_2015"])
def test_auc_matches_reference_implementation(data_directory, panel_name, tmp_path):
    reference = runpy.run_path(str(data_directory.parent / "tools/referee.py"))
    path, readings_path = data_directory / f"bars/{panel_name}.parquet", tmp_path / "readings.csv"
    invoke_command("replay", path, "--readings", readings_path)
    market = load_market_with_index(reference, path, readings_path, tmp_path)
    expected = reference["score_rivals"](market)
    expected.loc["risk"] = pd.Series(reference["score_readings"](market, readings_path))
    result = invoke_json("backtest", path)
    assert any("in-sample" in note for note in result["notes"]) == panel_name.startswith("europe")
    # The two score slightly different blocks, and each tail has about 35.
    assert result["signals"]["risk"]["alarm"]["tail_coverage"] == pytest.approx(
        expected.loc["risk", "tail_coverage"], abs=0.06
    )
    for metric in "auc_calm", "auc_all":
        actual = [result["signals"][signal][metric] for signal in expected.index]
        np.testing.assert_allclose(actual, expected[metric], atol=0.02)


def test_warm_up_and_baseline_without_values_are_not_scored(data_directory):
    path = data_directory / "bars" / "us_daily_2006_2007.parquet"
    assert "from 2007-03-30" in invoke_command("backtest", path)
    signals = invoke_json("backtest", path)["signals"]
    assert signals["turbulence"]["auc_calm"] is None
    assert 0 < signals["asset volatility"]["auc_calm"] < 1


@pytest.mark.integration
def test_venue_name_ignores_letter_case():
    with run_simulated_exchange(5, start_block=200) as exchange:
        flags = "--rest-url", exchange.rest_url, "--history", "40d"
        assert invoke_json("backtest", "COINBASE", *flags)["market"] == "coinbase"


@pytest.mark.integration
def test_venue_and_state_directory_are_valid_sources(tmp_path):
    with run_simulated_exchange(5, start_block=200) as exchange:
        flags = "--rest-url", exchange.rest_url, "--history", "40d"
        venue_result = invoke_json("backtest", "coinbase", *flags)
        with ComoveProcess(
            "watch", *exchange.flags, "--history", "40d", "--state", tmp_path
        ) as monitor:
            monitor.wait_until_ready()
            state_result = invoke_json("backtest", "--state", tmp_path)
    for result in venue_result, state_result:
        assert len(result["crashes"]) == 1
        assert "The market is simulated." in result["notes"]
