"""`comove watch -` as a process."""

import json
import signal
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

import comove
from tests.support.environment import ROOT
from tests.support.markets import simulate_crash_returns
from tests.support.network import fetch_url
from tests.support.polling import wait_until
from tests.support.processes import run_comove
from tests.support.reports import create_bar_frame, invoke_command

pytestmark = pytest.mark.integration

DETECTOR = f"{ROOT / 'examples' / 'custom_detector.py'}:NewLows"
FLAGS = ["--short-window", "24", "--long-window", "80", "--detector", DETECTOR]


@pytest.fixture(scope="module")
def trades():
    bars = create_bar_frame(simulate_crash_returns(3, [150], 300, 8), frequency="h")
    times = (bars["time"].astype("datetime64[ms]").astype("int64")) + 1_800_000
    trades = pd.DataFrame({"symbol": bars["symbol"], "time": times, "price": bars["close"]})
    return trades.sort_values("time", kind="stable")


def encode_lines(trades):
    return "".join(json.dumps(trade) + "\n" for trade in trades.to_dict("records"))


def test_readings_of_piped_trades_match_replay(trades, tmp_path):
    (path := tmp_path / "trades.jsonl").write_text(text := encode_lines(trades))
    state = ["--state", tmp_path / "state"]
    result = run_comove("watch", "-", *FLAGS, *state, "--listen", "127.0.0.1:0", input=text + "{\n")
    assert result.returncode == 0, result.stderr
    assert "Dropped 1 as malformed since startup. Line 2,401" in result.stderr
    expected = invoke_command("replay", path, *FLAGS, "--readings", "-")
    assert invoke_command("export", *state) == expected
    assert "lows_score" in expected
    with comove.Monitor(state[1], name="stdin", short_window=24, long_window=80) as monitor:
        assert monitor.get_matrix().shape == (8, 8)


def test_open_pipe_serves_the_metrics_of_a_users_detector_and_stops_on_a_signal(trades, tmp_path):
    command = [sys.executable, "-m", "comove", "watch", "-", *FLAGS, "--state", str(tmp_path)]
    process = subprocess.Popen(
        [*command, "--listen", "127.0.0.1:0"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    with process, closing(process.stdin):
        try:
            url = next(line for line in process.stderr if "the page is at" in line).split()[-1]
            process.stdin.write(encode_lines(trades))
            process.stdin.flush()
            metrics = wait_until(
                lambda: "comove_lows_score{" in (text := fetch_url(url + "metrics")[1]) and text
            )
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert 'comove_alert_firing{market="stdin",name="NewLows"}' in metrics
    assert 'comove_detector_up{detector="lows",market="stdin"} 1.0' in metrics
    assert "# HELP comove_new_low_count Symbols at their low" in metrics
