"""Run the programs in examples/."""

import runpy

import pytest

from tests.support.environment import ROOT
from tests.support.markets import compute_prices, make_symbols, simulate_crash_returns
from tests.support.reports import create_bar_frame, write_frame

EXAMPLES = ROOT / "examples"


class FakeExchange:
    """Serves one simulated trade per symbol and minute, in the structure of ccxt's trades."""

    id = "fake"

    def __init__(self, prices):
        self.prices, self.minute = prices, 0

    def fetch_trades(self, symbol, since=None):
        column, start = int(symbol[1:]), 1_700_000_040_000
        trades = [
            {"id": str(row), "symbol": symbol, "timestamp": start + 60_000 * row + 45_000}
            | {"price": float(self.prices[row, column]), "amount": 1.0, "info": {}}
            for row in range(self.minute + 1)
        ]
        return [trade for trade in trades if trade["timestamp"] >= (since or 0)]

    def sleep(self, seconds):
        self.minute += 1
        if self.minute == len(self.prices):
            raise KeyboardInterrupt


def test_ccxt_feed_prints_one_line_per_block(tmp_path, capsys):
    exchange = FakeExchange(compute_prices(simulate_crash_returns(0, [], 80, 5)))
    watch_exchange = runpy.run_path(EXAMPLES / "ccxt_feed.py")["watch_exchange"]
    with pytest.raises(KeyboardInterrupt):
        watch_exchange(exchange, make_symbols(5), tmp_path, exchange.sleep)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0]) == (79, "2023-11-14 22:15 warming up")
    assert lines[-1].startswith("2023-11-14 23:33 correlation 0.")


@pytest.mark.slow
def test_custom_detector_passes_the_checks(capsys):
    runpy.run_path(EXAMPLES / "custom_detector.py", run_name="__main__")
    assert capsys.readouterr() == ("NewLows passed every check.\n", "")


def test_crash_study_finds_the_planted_crash(tmp_path, capsys):
    bars = create_bar_frame(simulate_crash_returns(1, [400], 600, 12))
    study_crash = runpy.run_path(EXAMPLES / "crash_study.py")["study_crash"]
    study_crash(write_frame(bars, tmp_path / "bars.csv"), tmp_path / "crash.html")
    output = capsys.readouterr().out
    assert "from 2021-0" in output
    assert "mean_correlation" in output
    assert "during the fall: MarketFalling" in output
    assert "Crash risk" in (tmp_path / "crash.html").read_text()
