"""Trying rules with `replay` and `backtest`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from comove_monitor.cli import app
from comove_streams.times import HOUR, format_time
from tests.support.markets import START_TIME, compute_prices, simulate_returns, write_bars

CONFIG = """
[[markets]]
short_window = 24
long_window = 80
crash_horizon = "12h"
[[rules]]
name = "Drop"
measure = "symbol_return"
symbol = "S000"
below = -0.08
[[rules]]
name = "Typo"
measure = "symbol_volatility"
symbol = "S0000"
above = 0.1
"""


@pytest.mark.slow
def test_replay_and_backtest_show_when_a_rule_would_have_fired(tmp_path):
    returns = simulate_returns(1, 400, 10)
    returns[[250, 300], 0] = np.log(0.9)
    bars = str(write_bars(tmp_path / "bars.parquet", compute_prices(returns)))
    (config := tmp_path / "comove.toml").write_text(CONFIG)

    def run_command(name, *flags):
        result = CliRunner().invoke(app, [name, bars, "--config", str(config), *flags])
        assert result.exit_code == 0, result.exception
        return result

    expected = [format_time(START_TIME + index * HOUR) for index in (250, 253, 300, 303)]
    replay = run_command("replay", "--alerts", "-")
    alerts = list(map(json.loads, replay.stdout.splitlines()))
    assert [alert["time"] for alert in alerts if alert["name"] == "Drop"] == expected
    assert [alert["subject"] for alert in alerts if alert["name"] == "RuleInactive"] == ["Typo"]
    assert "The rule Drop fired 2 times. It had a value in 399 of 400 blocks" in replay.stderr
    assert "Typo never had a value, because the market has no symbol" in replay.stderr
    drop, _ = json.loads(run_command("backtest", "--json").stdout)["rules"]
    assert [each[key] for each in drop["firings"] for key in ("fired", "resolved")] == expected
    assert [(each["value"], each["followed"]) for each in drop["firings"]] == [(-0.1, False)] * 2
    report = run_command("backtest", "--html", str(tmp_path / "report.html")).stdout
    for text in expected[0], "Typo never had a value":
        assert text in " ".join(report.split())
        assert text in (tmp_path / "report.html").read_text()
