"""Compare the kernels of the detectors' scores with plain NumPy."""

import itertools

import numpy as np
import pytest

from comove_detectors.algorithms.block_statistics import (
    ModeStatistics,
    compute_inverse_scales,
    compute_mode_statistics,
    compute_residuals,
    estimate_loadings,
)
from comove_detectors.algorithms.time_scales import TimeScales
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from tests.support.markets import simulate_returns

MASK = np.arange(12) != 0
LATE_LISTING, SPARSE_ROW = 1, 50


@pytest.fixture
def rows():
    """Returns with gaps, unchanged prices, an outlier, a late listing and a sparse row."""
    rng, rows = np.random.default_rng(0), simulate_returns(0, 80, 12, 0.5)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows[rng.random(rows.shape) < 0.05] = 0
    rows[:30, LATE_LISTING], rows[SPARSE_ROW, 5:], rows[60, 4] = np.nan, np.nan, 1.0
    return rows


def standardize_rows(rows):
    """Return the clipped standardized returns of the used symbols, and each row's amplitude."""
    values = rows[:, 2:] / np.nanmean(np.abs(rows[:, 2:]), axis=0)
    amplitudes = np.nanmean(np.abs(values), axis=1, keepdims=True)
    limits = 8 * np.maximum(amplitudes, 1)
    assert (np.abs(values) > limits).any()
    return values.clip(-limits, limits), amplitudes[:, 0]


def test_loadings_approximate_the_top_eigenvector(rows):
    loadings = estimate_loadings(rows, compute_inverse_scales(rows, MASK, 20, 5))
    values, amplitudes = standardize_rows(rows)
    weighted = np.nan_to_num(values) / np.maximum(amplitudes, 1)[:, None]
    eigenvector = np.linalg.eigh(weighted.T @ weighted).eigenvectors[:, -1]
    assert loadings[:2].tolist() == [0, 0]
    assert abs(loadings[2:] @ eigenvector) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("start", "length", "is_used"), [(70, 5, True), (70, 6, False), (30, 15, True)]
)
def test_symbol_with_a_long_recent_gap_is_not_used(start, length, is_used):
    rows = simulate_returns(0, 80, 12)
    rows[start : start + length, 3] = np.nan
    assert (compute_inverse_scales(rows, MASK, 20, 5)[3] > 0) == is_used


def test_mode_statistics_match_numpy(rows):
    inverse_scales = compute_inverse_scales(rows, MASK, 20, 5)
    loadings = estimate_loadings(rows, inverse_scales)
    series = compute_mode_statistics(rows, inverse_scales, loadings)
    assert np.flatnonzero(np.isnan(series[:, 0])).tolist() == [SPARSE_ROW]
    for index, (row, amplitude) in enumerate(zip(*standardize_rows(rows), strict=True)):
        if index == SPARSE_ROW:
            continue
        values, weights = row[~np.isnan(row)], loadings[2:][~np.isnan(row)]
        weights = weights / np.linalg.norm(weights)
        mode_return = values @ weights / np.sqrt(len(values))
        residuals = values - values @ weights * weights
        agreement = np.mean([a * b > 0 for a, b in itertools.combinations(values[values != 0], 2)])
        assert series[index] == pytest.approx(
            ModeStatistics(
                mode_return=mode_return,
                mode_magnitude=abs(mode_return),
                mode_variance=mode_return**2,
                downside_variance=min(mode_return, 0) ** 2,
                residual_variance=residuals @ residuals / (len(values) - 1),
                amplitude=amplitude,
                agreement=agreement,
                squared_agreement=agreement**2,
            )
        )


def test_residuals_match_numpy(rows):
    values, _ = standardize_rows(rows)
    expected = np.zeros(rows.shape)
    expected[:, 2:] = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    expected[SPARSE_ROW] = np.nan
    residuals = compute_residuals(rows, compute_inverse_scales(rows, MASK, 20, 5))
    np.testing.assert_allclose(residuals, expected, atol=1e-12)


def test_periods_do_not_overlap_and_skip_invalid_rows():
    series = np.arange(20.0)[:, None].copy()
    series[[5, 19]] = np.nan
    assert TimeScales(5).compare_periods(series, 3) == [[17.5], [(sum(range(2, 17)) - 5) / 14]]
    assert TimeScales(5).compare_periods(series, 1) == []


@pytest.mark.parametrize(
    ("settings", "span"),
    [
        (DetectorSettings.for_block(DAY), 20),
        (DetectorSettings.for_block(HOUR), 72),
        (DetectorSettings.for_block(HOUR, 50, 100), 25),
    ],
)
def test_span_follows_the_windows(settings, span):
    assert TimeScales.from_settings(settings).span == span
