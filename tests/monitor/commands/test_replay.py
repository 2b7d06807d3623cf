import csv
import io
import json

import polars as pl
import pytest

from tests.support.processes import run_comove

EXPECTED_HEADER = "time,symbols,supermolecule_share,top_eigenvalue_share,state,risk,alert,"
ALERT_FIELDS = {"id", "time", "market", "name", "status", "severity", "summary", "evidence"}


@pytest.mark.parametrize(
    ("name", "fractions"),
    [("crypto_hourly_2021_2023", (0.3, 0.08)), ("us_daily_1990_2014", (1, 0.3))],
)
def test_truncating_real_bars_changes_no_earlier_output(data_directory, tmp_path, name, fractions):
    def replay_prefix(fraction):
        path = tmp_path / "prefix.parquet"
        bars.filter(pl.col("time") <= pl.col("time").quantile(fraction)).write_parquet(path)
        outputs = ("--readings", tmp_path / "readings.csv", "--alerts", tmp_path / "alerts.jsonl")
        result = run_comove("replay", path, *outputs)
        assert (result.returncode, "failed" in result.stderr) == (0, False), result.stderr
        return outputs[1].read_text(), outputs[3].read_text()

    bars = pl.read_parquet(data_directory / "bars" / f"{name}.parquet")
    (readings, alerts), (prefix_readings, prefix_alerts) = map(replay_prefix, fractions)
    assert readings.startswith(EXPECTED_HEADER)
    assert prefix_readings.count("\n") > 2_000
    assert readings.startswith(prefix_readings)
    assert alerts.startswith(prefix_alerts)
    rows = list(csv.DictReader(io.StringIO(readings)))
    assert rows[0]["risk"] == ""
    assert all("" not in row.values() and 0 <= float(row["risk"]) <= 1 for row in rows[700:])
    transitions = [json.loads(line) for line in alerts.splitlines()]
    assert all(alert.keys() >= ALERT_FIELDS for alert in transitions)
    assert {alert["name"] for alert in transitions} == {
        *("SupermoleculeGrowth", "EigenvalueJump", "MarketStateTransition"),
        *("CrashPrecursor", "RiskEscalation", "CrashOutcome", "MarketFalling", "FallEscalation"),
    }


@pytest.fixture
def trades_path(tmp_path):
    path = tmp_path / "trades.csv"
    path.write_text(
        "time,symbol,price\n"
        '2024-01-01T00:10:00Z,"=HYPERLINK(""x"",1)",0.1\n'
        "2024-01-01T00:20:00Z,NA,0.00000001\n"
        "2024-01-01T01:00:00Z,NA,37000.5\n"
    )
    return path


def test_blocks_are_labelled_by_their_end_and_symbols_remain_strings(trades_path):
    result = run_comove("replay", trades_path, "--blocks", "-")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["time", "symbol", "price"]
    assert [(time[11:], symbol, float(price)) for time, symbol, price in rows] == [
        ("01:00:00Z", '\'=HYPERLINK("x",1)', 0.1),
        ("01:00:00Z", "NA", 1e-8),
        ("02:00:00Z", "NA", 37000.5),
    ]
    assert "warming up" in result.stderr


@pytest.mark.slow
def test_invalid_arguments_overwrite_no_file(trades_path, tmp_path):
    existing_path, text = tmp_path / "readings.csv", trades_path.read_text()
    existing_path.write_text("earlier")
    for flags, message in (
        ((trades_path, "--blocks", trades_path), "it is an input"),
        (
            (trades_path, "--blocks", existing_path, "--readings", existing_path),
            "it is another output",
        ),
        ((tmp_path / "absent.csv", "--readings", existing_path), "No such file"),
        ((trades_path, "--readings", tmp_path / "no" / "directory.csv"), "cannot write"),
        ((trades_path, "--block", "7s"), "from 1m to 1d"),
    ):
        result = run_comove("replay", *flags)
        assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
        assert message in result.stderr
    assert (existing_path.read_text(), trades_path.read_text()) == ("earlier", text)
    assert len(list(tmp_path.iterdir())) == 2


def test_symbols_and_holdings_that_match_nothing_are_reported(data_directory, tmp_path):
    (tmp_path / "holdings.csv").write_text("symbol,value\nXOM,5\nZZZ,3\n")
    flags = ("--symbols", "xom,CVX,KBH,LEN,NOPE", "--holdings", tmp_path / "holdings.csv")
    stderr = run_comove(
        "replay", data_directory / "bars" / "us_daily_2006_2007.parquet", *flags
    ).stderr
    assert "Not found in the files: NOPE\n" in stderr
    assert stderr.count("cover 62% of your holdings, and omit ZZZ (no such symbol).\n") == 1
