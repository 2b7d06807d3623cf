"""Regression checks of the risk and its messages on real markets.

An independent implementation computes the scores. The design was selected on most of these panels,
so the tests detect regressions but do not measure performance on other markets.
"""

import runpy
from functools import cache
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import astuple, replace

from comove_detectors.evaluation.fitting import exclude_traces, fit_weights
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.pipeline import Pipeline
from comove_detectors.risk.prior import load_default_prior
from comove_detectors.settings import DAY, DetectorSettings
from comove_streams.files import read_history
from comove_streams.times import MAX_TIMESTAMP, format_time
from tests.support.crash_messages import assert_messages_are_true

# The maximum absolute change of each metric on each panel, in either direction.
# One block changes `tail_coverage` by up to 0.03.
TOLERANCES = {
    "auc_calm": 0.005,
    "alarm": 0.005,
    "firings": 0.03,
    "lift_calm": 0.3,
    "tail_coverage": 0.035,
    "warned": 0.06,
    "warned_chance": 0.01,
}
# Measured with a prior that was not fitted on the panel. Update these after an intended change.
EXPECTED_METRICS = pd.DataFrame.from_dict(
    {
        "us_daily_1990_2014": [0.703, 0.145, 0.375, 3.973, 0.852, 0.304, 0.086],
        "europe_daily_2000_2015": [0.68, 0.147, 0.607, 3.142, 0.943, 0.292, 0.072],
        "crypto_hourly_2021_2023": [0.686, 0.046, 0.158, 2.918, 0.304, 0.062, 0.009],
        "hongkong_daily_2000_2015": [0.681, 0.108, 0.507, 3.584, 0.765, 0.15, 0.055],
        "crypto_hourly_2017_2021": [0.758, 0.137, 0.255, 4.577, 0.663, 0.368, 0.082],
    },
    orient="index",
    columns=list(TOLERANCES),
)
PANELS = list(EXPECTED_METRICS.index)
US_PANEL = PANELS[0]
PRIOR_PANELS = [
    "crypto_hourly_2021_2023",
    "europe_daily_2000_2015",
    "germany_daily_1999_2018",
    "japan_daily_1999_2015",
    "russia_daily_2004_2018",
    "us_daily_1990_2014",
    "us_industries_daily_1926_1989",
]
INDICATOR_PANELS = ["europe_daily_2000_2015", "crypto_hourly_2021_2023"]

# One worker runs the whole module, so that each panel is replayed once.
pytestmark = pytest.mark.xdist_group("panels")


def replay_file(path):
    """Return the trace, and the result of each of its blocks, without the detectors."""
    history = read_history([path], MAX_TIMESTAMP)
    pipeline = Pipeline(DetectorSettings.for_block(history.block_length), ())
    if path.stem not in INDICATOR_PANELS:
        # The indicators are slow and do not enter the risk, so two panels check them.
        pipeline.indicators.update = lambda market: {}
    trace, results = PipelineTrace(), []
    for block in history.blocks:
        result = pipeline.update(block.end, block.symbols, block.prices, block.open_prices)
        trace.record_block(pipeline, block.symbols, block.prices)
        if pipeline.risk_features:
            results.append(result)
    return trace, results


def score_panel(data_directory, name, trace, prior):
    reference = runpy.run_path(str(data_directory.parent / "tools" / "referee.py"))
    market = reference["load_market"](data_directory / "bars" / f"{name}.parquet")
    replay = trace.replay_risk(prior, "normal")
    ends = pd.to_datetime([features.end for features in trace.risk_features], utc=True)
    output = pd.DataFrame({"risk": replay.risk, "alert": replay.is_firing * 1}, ends)
    output = output.reindex(market.returns.index, method="ffill")
    return reference["score"](market, output["risk"], output["alert"] > 0)


def find_changed_metrics(name, metrics):
    """Return the actual and the expected value of each metric that is outside its tolerance."""
    expected = EXPECTED_METRICS.loc[name]
    return {
        metric: (metrics[metric], expected[metric])
        for metric, tolerance in TOLERANCES.items()
        if metrics[metric] != pytest.approx(expected[metric], abs=tolerance)
    }


@pytest.fixture(scope="module")
def replay_panel(data_directory):
    return cache(lambda name: replay_file(data_directory / "bars" / f"{name}.parquet"))


@pytest.fixture(scope="module")
def fitted_traces(replay_panel):
    return {name: replay_panel(name)[0] for name in PRIOR_PANELS}


@pytest.mark.parametrize("name", PANELS)
def test_held_out_metrics_are_within_tolerance_of_recorded_values(
    data_directory, replay_panel, fitted_traces, name
):
    prior = fit_weights(exclude_traces(fitted_traces, name))
    metrics = score_panel(data_directory, name, replay_panel(name)[0], prior)
    assert find_changed_metrics(name, metrics) == {}


def test_regression_check_detects_a_degraded_model(data_directory, replay_panel):
    name, prior = "hongkong_daily_2000_2015", load_default_prior()
    prior = replace(prior, weights=replace(prior.weights, volatility=prior.weights.volatility / 4))
    metrics = score_panel(data_directory, name, replay_panel(name)[0], prior)
    assert "auc_calm" in find_changed_metrics(name, metrics)


def test_default_prior_equals_the_fit_to_its_panels(fitted_traces):
    expected_weights = astuple(fit_weights(fitted_traces).weights)
    assert set(load_default_prior().panels) == set(PRIOR_PANELS)
    assert astuple(load_default_prior().weights) == pytest.approx(expected_weights, abs=1e-3)


@pytest.mark.parametrize("name", PANELS)
def test_messages_are_short_and_true_and_each_warning_has_its_outcome(replay_panel, name):
    _, results = replay_panel(name)
    assert_messages_are_true(results)
    transitions = [transition for result in results for transition in result.transitions]
    lengths = [len(each.summary) for each in transitions if each.status == "firing"]
    assert len(lengths) > 10
    assert median(lengths) < 260


def test_alert_remains_active_and_escalates_through_the_autumn_of_2008(replay_panel):
    trace, results = replay_panel(US_PANEL)
    results = [
        result
        for features, result in zip(trace.risk_features, results, strict=True)
        if "2008-09-10" < format_time(features.end) < "2008-12"
    ]
    assert {result.reading["alert"] for result in results} == {1}
    names = [transition.name for result in results for transition in result.transitions]
    assert names.count("RiskEscalation") >= 2


def test_two_months_of_minute_bars_yield_a_risk_within_30_sessions(replay_panel):
    trace, _ = replay_panel("us_minute_2018")
    first_index = np.flatnonzero(~np.isnan(trace.get_series("risk")))[0]
    days = {features.end // DAY for features in trace.risk_features[: first_index + 1]}
    assert len(days) <= 30


@pytest.mark.parametrize("name", PANELS)
def test_truncating_a_file_changes_no_earlier_reading(data_directory, replay_panel, name, tmp_path):
    bars = pl.read_parquet(data_directory / "bars" / f"{name}.parquet")
    full_trace, full_results = replay_panel(name)
    truncated_path = tmp_path / f"{name}.parquet"
    firing_indices = np.flatnonzero(np.diff(full_trace.get_series("alert")) > 0) + 1
    # Look-ahead would have the largest effect around the block at which an alert fires.
    for last_index in firing_indices[0] - 1, firing_indices[1], firing_indices[3] + 1:
        end = full_trace.risk_features[last_index].end
        bars.filter(pl.col("time").dt.epoch("ns") < end).write_parquet(truncated_path)
        trace, results = replay_file(truncated_path)
        assert trace.risk_features == full_trace.risk_features[: last_index + 1]
        assert results == full_results[: last_index + 1]
