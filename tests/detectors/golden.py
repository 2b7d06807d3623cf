"""Record the pipeline's output on a seeded simulated market, with the algorithm versions.

After incrementing a version, run `python -m tests.detectors.golden` to update golden.json.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

from comove_detectors.fingerprint import get_algorithm_versions
from comove_detectors.pipeline import Pipeline
from comove_detectors.registry import READING_FIELDS
from tests.support.markets import (
    HOURLY_SETTINGS,
    compute_prices,
    run_pipeline,
    simulate_state_returns,
)

GOLDEN_PATH = Path(__file__).with_name("golden.json")
SAMPLE_INTERVAL = 100
# Readings have six decimals, and the last one can differ between CPUs and BLAS builds.
TOLERANCE = 2e-5


def simulate_prices():
    """Return a market that fires every alert, and has gaps, an outlier and excluded symbols."""
    rng = np.random.default_rng(5)
    sequence = np.r_[rng.integers(1, 3, 700), rng.integers(3, 5, 400)]
    returns = simulate_state_returns(5, sequence, 60)
    returns[850:890] += rng.normal(-0.005, 0.03, (40, 1))
    returns[:, 27] /= 100
    returns[:, 28] = returns[:, 0] + rng.normal(0, 0.0005, len(returns))
    returns[:, 29] = 3 * returns[:, 1] + rng.normal(0, 0.0005, len(returns))
    prices = compute_prices(returns)
    prices[rng.random(prices.shape) < 0.02] = np.nan
    prices[:200, 3], prices[150:, 8], prices[220:223] = np.nan, np.nan, np.nan
    prices[120:, 5] /= 2
    return prices


def describe_layout(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    return type(json.loads(json.dumps(value))).__name__


def compute_golden_record():
    pipeline = Pipeline(HOURLY_SETTINGS)
    results = run_pipeline(simulate_prices(), pipeline=pipeline)
    readings = {}
    for name in READING_FIELDS:
        values = [result.reading[name] for result in results]
        present_values = [value for value in values if value is not None]
        # The count and the mean cover the blocks between the samples.
        summary = [len(present_values), round(float(np.mean(present_values)), 6)]
        readings[name] = summary + values[SAMPLE_INTERVAL - 1 :: SAMPLE_INTERVAL]
    return {
        "versions": get_algorithm_versions(),
        "readings": readings,
        "transitions": {
            f"{index} {transition.name}": transition.status
            for index, result in enumerate(results)
            for transition in result.transitions
        },
        "snapshot": {key: describe_layout(value) for key, value in pipeline.get_state().items()},
    }


def is_close(actual, expected):
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_close, actual, expected, strict=True))
    if isinstance(actual, int | float) and isinstance(expected, int | float):
        return math.isclose(actual, expected, rel_tol=1e-6, abs_tol=TOLERANCE)
    return actual == expected


def find_differences(actual, expected):
    """Return the name of each output that differs between two records."""
    return [
        f"{section}: {key}"
        for section in ("readings", "transitions", "snapshot")
        for key in sorted(actual[section].keys() | expected[section].keys())
        if not is_close(actual[section].get(key), expected[section].get(key))
    ]


def load_golden_record():
    return json.loads(GOLDEN_PATH.read_text())


def write_golden_record(record):
    GOLDEN_PATH.write_text(json.dumps(record, indent=1) + "\n")


def main():
    actual, expected = compute_golden_record(), load_golden_record()
    differences = find_differences(actual, expected)
    if differences and actual["versions"] == expected["versions"]:
        sys.exit(f"Increment an algorithm version first. These outputs changed: {differences}")
    write_golden_record(actual)


if __name__ == "__main__":
    main()
