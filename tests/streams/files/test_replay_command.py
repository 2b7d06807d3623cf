"""Equity files, read through `comove replay`."""

import gzip

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from comove_monitor.cli import app
from comove_streams.errors import InputError


@pytest.fixture
def run_replay(tmp_path):
    """Return a function that runs `comove replay` and returns the file written by `output_flag`."""

    def run_replay(*arguments, output_flag="--blocks", stdin=None):
        arguments = ["replay", *map(str, arguments), output_flag, str(tmp_path / "output")]
        result = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return (tmp_path / "output").read_text()

    return run_replay


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [2, 10, 1 / 8])
def test_stock_split_raises_no_alert(run_replay, write_file, ratio):
    rng = np.random.default_rng(1)
    days = pd.bdate_range("2021-01-04", periods=110, name="time")
    hours = [day + pd.Timedelta(hours=hour) for day in days for hour in range(9, 16)]
    returns = rng.normal(0, 0.003, (len(hours), 20)) + rng.normal(0, 0.002, (len(hours), 1))
    closes = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), hours).add_prefix("S")
    flags = ["--calendar", "XNYS", "--timezone", "America/New_York"]
    alerts_without_split = run_replay(write_file(closes.to_csv()), *flags, output_flag="--alerts")
    closes.loc[days[95] :, "S3"] /= ratio
    alerts_with_split = run_replay(write_file(closes.to_csv()), *flags, output_flag="--alerts")
    assert alerts_with_split == alerts_without_split == ""


def test_closed_market_yields_no_blocks(run_replay, write_file):
    times = pd.date_range("2021-04-01 19:30", "2021-04-05 13:30", freq="30min", tz="UTC")
    trades = pd.DataFrame({"time": times, "symbol": "A", "price": range(1, len(times) + 1)})
    assert run_replay(write_file(trades.to_csv()), "--calendar", "XNYS").splitlines()[1:] == [
        "2021-04-01T20:00:00Z,A,1.0",
        f"2021-04-05T14:00:00Z,A,{len(times)}.0",
    ]


def test_daily_bars_end_at_session_close_and_skip_holidays(run_replay, write_file):
    bars = write_file("Date,A\n2021-11-24,1\n2021-11-25,1\n2021-11-26,2\n")
    assert run_replay(bars, "--calendar", "XNYS").splitlines()[1:] == [
        "2021-11-24T21:00:00Z,A,1.0",
        "2021-11-26T18:00:00Z,A,2.0",
    ]


def test_cancels_and_corrections_are_applied_on_standard_input(run_replay):
    codes_and_prices = [
        ("00", 10),
        ("01", 11),
        ("07", 91),
        ("08", 92),
        ("10", 92),
        ("11", 91),
        ("12", 93),
    ]
    rows = [
        f"09300{second}000000000|A|@|{price}|{code}\n"
        for second, (code, price) in enumerate(codes_and_prices)
    ]
    header = "Time|Symbol|Sale Condition|Trade Price|Trade Correction Indicator\n"
    taq = gzip.compress(f"{header}{''.join(rows)}END|20210315|7||\n".encode())
    assert run_replay("-", stdin=taq) == "time,symbol,price\n2021-03-15T14:00:00Z,A,11.0\n"


@pytest.mark.parametrize(
    ("time", "calendar", "message"),
    [
        ("2021-03-15 15:30", "XNYS", "pass --timezone America/New_York or --timezone UTC"),
        ("2021-03-14T15:30Z", "XNYS", "3 market_closed.*check --calendar"),
        ("1990-03-15T01:30Z", "XTKS", "has no session data for 1990-03-15"),
    ],
)
def test_calendar_mismatch_is_rejected(run_replay, write_file, time, calendar, message):
    with pytest.raises(InputError, match=message):
        run_replay(write_file("time,symbol,price\n" + f"{time},A,1\n" * 3), "--calendar", calendar)
