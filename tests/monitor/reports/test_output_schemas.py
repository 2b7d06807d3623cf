"""The JSON keys and CSV columns of the reports, which users' programs depend on.

`report_schemas.json` lists those of the released version. Names may be added, but not removed.
"""

import json
import re

import numpy as np
import pytest

from tests.support.environment import ROOT
from tests.support.markets import (
    compute_prices,
    simulate_crash_returns,
    simulate_state_returns,
    write_bars,
)
from tests.support.planted import simulate_state_sequence, simulate_supermolecule
from tests.support.reports import create_bar_frame, invoke_json, write_frame

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released_schemas():
    return json.loads((ROOT / "tests" / "fixtures" / "report_schemas.json").read_text())


def collect_key_paths(value, prefix=""):
    """Return the dotted paths of all keys, with `*` for a signal or sensitivity name."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, item in value.items():
        path = prefix + ("*" if prefix in ("signals.", "sensitivities.") else key)
        paths |= {path} | collect_key_paths(item, f"{path}.")
    return paths


def read_csv_headers(directory):
    """Return each file's header, with numbered columns collapsed into one that ends in `N`."""
    headers = {}
    for path in sorted(directory.glob("*.csv")):
        header = re.sub(r"(component_|state_|S)\d+", r"\1N", path.read_text().splitlines()[0])
        headers[path.name] = ",".join(dict.fromkeys(header.split(",")))
    return headers


def create_analyze_arguments(directory):
    """Write inputs that produce every report section, and return the command's arguments."""
    state_returns = simulate_state_returns(0, simulate_state_sequence(0, 600, 0.5), 100)
    returns = np.hstack([simulate_supermolecule(0), state_returns])
    returns[300] -= 0.05
    bars_path = write_frame(create_bar_frame(returns), directory / "bars.parquet")
    (holdings_path := directory / "holdings.txt").write_text("symbol,value\nS000,100\nS200,50\n")
    return "analyze", bars_path, "--holdings", holdings_path, "--out", directory


def create_backtest_arguments(directory):
    """Write a history long enough to test the conjecture, and return the command's arguments."""
    returns = simulate_crash_returns(0, [700, 2200, 3700, 5200, 6700], 8000, 12)
    return "backtest", write_bars(directory / "bars.parquet", compute_prices(returns))


def test_analyze_outputs_retain_released_keys_and_columns(released_schemas, tmp_path):
    result = invoke_json(*create_analyze_arguments(tmp_path))
    assert collect_key_paths(result) >= set(released_schemas["analyze_json"])
    assert read_csv_headers(tmp_path).items() >= released_schemas["analyze_csv"].items()


def test_backtest_json_retains_released_keys(released_schemas, tmp_path):
    result = invoke_json(*create_backtest_arguments(tmp_path))
    assert collect_key_paths(result) >= set(released_schemas["backtest_json"])
