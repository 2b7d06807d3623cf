"""In-process invocation of the report commands, and simulated bar files for them."""

import json

import pandas as pd
from typer.testing import CliRunner

from comove_monitor.cli import app
from tests.support.markets import compute_prices, make_symbols


def invoke_command(*arguments):
    """Run `comove` in this process and return its standard output. Exceptions propagate."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoke_json(*arguments):
    """Run `comove` with `--json`, and return the decoded output."""
    return json.loads(invoke_command(*arguments, "--json"))


def create_bar_frame(returns, symbols=None, frequency="D"):
    """Return bars from 2020-01-01 with the columns time, symbol and close."""
    times = pd.date_range("2020-01-01", periods=len(returns), freq=frequency, name="time")
    closes = pd.DataFrame(compute_prices(returns), times, symbols or make_symbols(returns.shape[1]))
    return closes.melt(ignore_index=False, var_name="symbol", value_name="close").reset_index()


def write_frame(frame, path):
    """Write Parquet or CSV according to the suffix of `path`, and return `path`."""
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    return path
