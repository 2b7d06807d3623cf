"""The public API that docs/python.md documents."""

import doctest
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from tests.support.environment import ROOT
from tests.support.markets import compute_prices, make_symbols
from tests.support.planted import simulate_hierarchy


def test_documented_examples_pass_and_all_exports_are_documented():
    text = (ROOT / "docs" / "python.md").read_text().replace("```\n", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, "manual", None, 0)
    results = [doctest.DocTestRunner().run(examples), doctest.testmod(comove)]
    assert all(result.attempted and not result.failed for result in results)
    assert [name for name in comove.__all__ if f"`{name}" not in text] == []


@pytest.mark.parametrize("name", comove.__all__)
def test_lazy_export_resolves(name):
    assert getattr(comove, name)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_data_frame_and_array_produce_same_result(frame_class):
    prices, symbols = compute_prices(simulate_hierarchy(0, 200, 40)), make_symbols(40)
    frame = frame_class(dict(zip(symbols, prices.T, strict=True)))
    actual = comove.analyze(comove.log_returns(frame))
    expected = comove.analyze(comove.log_returns(prices), symbols)
    assert [atom.symbols for atom in actual.structure.atoms] == [
        atom.symbols for atom in expected.structure.atoms
    ]
    assert actual.sectors.sectors[0].symbols == expected.sectors.sectors[0].symbols
    assert actual.spectrum.calibrated_edge == expected.spectrum.calibrated_edge


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (np.ones((29, 9)), "at least 5 symbols and 30 blocks of returns, and has 9 symbols and 29"),
        (np.ones((99, 4)), "at least 5 symbols"),
        (np.ones((30, 5001)), "limit of 5,000 symbols"),
        (np.ones(50), "blocks by symbols"),
        (pd.DataFrame({"symbol": ["A"]}), "must be numeric"),
        (pl.DataFrame({"time": np.array(["2020-01-01"], "M8[D]"), "A": [0.1]}), "timestamps"),
        (pd.DataFrame([[1, 2]], columns=["A", "A"]), "duplicate column name 'A'"),
    ],
)
def test_invalid_returns_raise_data_error(returns, message):
    with pytest.raises(comove.DataError, match=message):
        comove.analyze(returns)


@pytest.mark.parametrize("seed", [[0, 0], [80], [-1], []])
def test_invalid_seed_columns_raise_data_error(seed):
    with pytest.raises(comove.DataError, match="distinct column indices below 80"):
        comove.partial_clustering(simulate_hierarchy(0), seed=seed)


LIBRARY_PROGRAM = """
import logging, os, signal, sys
import numpy as np, pandas as pd
import comove
from comove import Monitor, replay

class Failing(comove.Detector):
    key, alert_name, default_threshold = "failing", "Failing", 1
    def update(self, market):
        raise RuntimeError("injected failure")

def get_process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    random_state = np.random.get_state()[1].tolist()
    return dict(os.environ), logging.root.handlers[:], sys.excepthook, handlers, random_state

prices = 100 + np.random.default_rng(0).random((60, 5))
prices = pd.DataFrame(prices, pd.date_range("2020", periods=60, freq="h"), list("ABCDE"))
settings = {"short_window": 10, "long_window": 20, "detectors": [Failing]}
state = get_process_state()
assert "injected failure" in str(replay(prices, **settings).notes)
with Monitor(sys.argv[1], **settings) as monitor:
    updates = [monitor.push_block(time, row) for time, row in prices.iterrows()]
assert str(updates[-1].failures["failing"]) == "injected failure"
assert get_process_state() == state
"""


@pytest.mark.slow
def test_library_prints_nothing_on_a_terminal_and_changes_no_process_state(tmp_path):
    command = [sys.executable, "-c", LIBRARY_PROGRAM, tmp_path]
    environment = os.environ | {"TTY_COMPATIBLE": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
