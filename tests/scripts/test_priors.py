"""The scripts that fit and validate a prior, run on simulated markets."""

import runpy
import sys
from pathlib import Path

import pytest

from comove_detectors.risk.prior import parse_prior
from tests.support.markets import (
    compute_prices,
    iter_blocks,
    record_trace,
    simulate_crash_returns,
    simulate_returns,
    write_bars,
)

SCRIPTS_DIRECTORY = Path(__file__).resolve().parents[2] / "scripts"


@pytest.fixture
def run_script(monkeypatch, capsys):
    def capture_script_output(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(SCRIPTS_DIRECTORY / name), run_name="__main__")
        return capsys.readouterr().out

    return capture_script_output


@pytest.fixture
def bar_files(tmp_path):
    return [
        write_bars(
            tmp_path / f"{name}.parquet",
            compute_prices(simulate_crash_returns(seed, [650, 1100], 1400, 8)),
        )
        for seed, name in enumerate("ab")
    ]


@pytest.mark.slow
def test_fitted_prior_predicts_a_new_crash_and_has_track_records(run_script, bar_files):
    prior = parse_prior(run_script("fit_prior.py", *bar_files))
    assert prior.panels == ("a", "b")
    prices = compute_prices(simulate_crash_returns(2, [650], 750, 8))
    risk = record_trace(iter_blocks(prices), detector_classes=()).replay_risk(prior, "normal").risk
    assert risk[-40:].mean() > 2 * risk[560:640].mean()
    assert sum(record.alert_count for record in prior.records) > 0


@pytest.mark.slow
def test_validation_excludes_each_file_from_its_own_prior(run_script, bar_files, tmp_path):
    prices = compute_prices(simulate_crash_returns(2, [650], 900, 8))
    path = write_bars(tmp_path / "c.parquet", prices)
    tables = run_script("validate_risk.py", *bar_files, "--priors", tmp_path, "--test-set", path)
    assert "| Test set | c | mean |" in tables
    assert "| volatility, three scores |" in tables
    assert parse_prior((tmp_path / "without_a.json").read_text()).panels == ("b",)
    assert parse_prior((tmp_path / "without_c.json").read_text()).panels == ("a", "b")


def test_history_without_a_crash_is_rejected(run_script, tmp_path, capsys):
    path = write_bars(tmp_path / "calm.parquet", compute_prices(0.1 * simulate_returns(0, 700, 5)))
    with pytest.raises(SystemExit, match="2"):
        run_script("fit_prior.py", path)
    assert "calm has no crash" in capsys.readouterr().err
