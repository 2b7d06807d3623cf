"""Files with invented symbols and prices, in layouts that vendors write.

Each directory has the inputs, `case.json` with the arguments, and the expected blocks or error.
"""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from comove_monitor.cli import app
from comove_streams.errors import InputError

CASES_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "files"
REJECTED_CASES = {"conflicting-exchanges", "conflicting-series", "returns-as-prices"}


@pytest.mark.parametrize("name", sorted(path.name for path in CASES_DIRECTORY.iterdir()))
def test_layout_yields_expected_blocks_or_error(name, monkeypatch):
    monkeypatch.chdir(CASES_DIRECTORY / name)
    case = json.loads(Path("case.json").read_text())
    result = CliRunner().invoke(app, case["arguments"])
    if name in REJECTED_CASES:
        assert isinstance(result.exception, InputError)
        assert re.search(case["expected_error"], str(result.exception))
    else:
        assert result.exception is None
        assert_frame_equal(pl.read_csv(result.stdout_bytes), pl.read_csv("expected.csv"))
