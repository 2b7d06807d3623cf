"""Compare the rolling matrices with a batch computation over the same rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comove_detectors.algorithms.spectrum import compute_mean_correlation, compute_top_eigenpair
from comove_detectors.market_data import pair_sums
from comove_detectors.market_data.matrices import RollingMatrices


def compute_batch_pearson(rows, min_overlap):
    matrix = pd.DataFrame(rows).corr(min_periods=min_overlap).fillna(0).to_numpy(copy=True)
    # pandas returns rounding noise if a series is constant over the rows that a pair shares.
    for i, j in np.ndindex(matrix.shape):
        shared_rows = rows[~np.isnan(rows[:, i] + rows[:, j])]
        if len(set(shared_rows[:, i])) < 2 or len(set(shared_rows[:, j])) < 2:
            matrix[i, j] = 0
    np.fill_diagonal(matrix, 1)
    return matrix


def compute_batch_agreement(rows, min_overlap):
    rises, falls = (rows > 0).astype(float), (rows < 0).astype(float)
    change_counts = (rises + falls).T @ (rises + falls)
    rates = (rises.T @ rises + falls.T @ falls) / np.maximum(change_counts, 1)
    matrix = np.where(change_counts >= min_overlap, rates, 0.5)
    np.fill_diagonal(matrix, 1)
    return matrix


def assert_matches_batch(window, rows):
    pearson = compute_batch_pearson(rows, window.min_overlap)
    agreement = compute_batch_agreement(rows, window.min_overlap)
    np.testing.assert_allclose(window.pearson(), pearson, atol=1e-9)
    np.testing.assert_allclose(window.agreement(), agreement, atol=1e-6)
    match_rates = np.where(pearson < 0, 1 - agreement, agreement)
    pairs = np.argwhere(np.triu((np.abs(pearson) >= 0.31) & (match_rates >= 0.613), 1))
    expected = [(i, j, pearson[i, j], match_rates[i, j]) for i, j in pairs]
    np.testing.assert_allclose(window.find_similar_pairs(0.31, 0.613), expected, atol=1e-6)
    assert window.return_counts.tolist() == (~np.isnan(rows)).sum(axis=0).tolist()
    assert window.change_counts.tolist() == (np.abs(rows) > 0).sum(axis=0).tolist()
    assert window.get_correlation(1, 0) == pytest.approx(pearson[0, 1], abs=1e-9)


@given(
    seed=st.integers(0, 2**32),
    length=st.integers(4, 25),
    missing_rate=st.sampled_from([0, 0.05, 0.4]),
    unchanged_rate=st.sampled_from([0, 0.2, 0.9]),
    outlier_rate=st.sampled_from([0, 0.02]),
    reindex_rate=st.sampled_from([0, 0.1]),
    is_lazy=st.booleans(),
)
def test_matrices_match_batch_computation(
    seed, length, missing_rate, unchanged_rate, outlier_rate, reindex_rate, is_lazy
):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 22))
    window, rows = (
        RollingMatrices(size, length, 3, is_lazy=is_lazy),
        np.full((length, size), np.nan),
    )
    for step in range(4 * length):
        if rng.random() < reindex_rate:
            retained = np.flatnonzero(rng.random(size) > 0.2)
            source_indices = np.insert(retained, rng.integers(0, len(retained) + 1, 2), -1)
            window.reindex_symbols(source_indices)
            rows = np.where(source_indices < 0, np.nan, rows[:, source_indices])
            size = len(source_indices)
        row = 0.01 * (rng.normal() + rng.normal(size=size))
        row[rng.random(size) < unchanged_rate] = 0
        row[rng.random(size) < outlier_rate] *= 1e7
        row[rng.random(size) < missing_rate] = np.nan
        if rng.random() < missing_rate / 4:
            row[:] = np.nan
        window.push(row)
        rows = np.vstack([rows[1:], row])
        if rng.random() < 0.7:
            window.get_upper_agreement()
        if step % length == length - 1:
            assert_matches_batch(window, rows)


@pytest.mark.parametrize("missing_rate", [0, 0.01, 0.2])
def test_factored_matrix_matches_batch_computation(missing_rate, monkeypatch):
    monkeypatch.setattr(pair_sums, "_CHUNK_PAIRS", 300)
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(60, 1)) + rng.normal(size=(60, 45))
    rows[rng.random(rows.shape) < missing_rate] = np.nan
    rows[:, 3], rows[20:, 9], rows[:, 30] = 0.0, np.nan, 0.1
    window, mask = RollingMatrices(45, 12, 3), np.arange(45) % 7 > 0
    for end, row in enumerate(rows, 1):
        window.push(row)
        matrix = window.get_factored_pearson()
        if end % 15 == 0:
            assert matrix.is_factored.any() == (missing_rate < 0.2)
            expected = compute_batch_pearson(rows[end - 12 : end], 3)[np.ix_(mask, mask)]
            eigenvalue, _ = compute_top_eigenpair(matrix, mask, np.zeros(45))
            assert eigenvalue == pytest.approx(np.linalg.eigvalsh(expected)[-1], abs=1e-7)
            expected_mean = expected[np.triu_indices_from(expected, 1)].mean()
            assert compute_mean_correlation(matrix, mask) == pytest.approx(expected_mean, abs=1e-9)


def test_similar_pairs_match_batch_computation_over_several_words_of_signs():
    rng = np.random.default_rng(4)
    rows = rng.normal(size=(170, 1)) * rng.choice([-1, 1], 9) + rng.normal(size=(170, 9))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    window = RollingMatrices(9, 150, is_lazy=True)
    for row in rows:
        window.push(row)
    assert window.find_similar_pairs(0.31, 0.613)
    assert_matches_batch(window, rows[-150:])


@pytest.mark.slow
def test_rounding_error_does_not_accumulate_over_a_million_updates():
    rows = np.random.default_rng(0).standard_t(3, (1_000_000, 4)) + 5
    rows[::7, 1] = np.nan
    window = RollingMatrices(4, 50)
    for row in rows:
        window.push(row)
    assert_matches_batch(window, rows[-50:])


def test_constant_series_has_zero_correlation_and_all_values_are_in_range():
    rng = np.random.default_rng(1)
    window = RollingMatrices(5, 10)
    for step in range(60):
        noise = rng.normal()
        window.push([noise, 0.1, 3 * noise + 1e6, noise if step < 30 else 0.0, 0.1 + 1e-17 * noise])
        assert np.abs(window.pearson()).max() <= 1
    assert window.pearson()[0, [1, 3]].tolist() == [0, 0]
    assert window.pearson()[0, 2] == pytest.approx(1)


@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e100])
def test_evicted_outlier_causes_no_rounding_error(outlier):
    rows = np.random.default_rng(2).normal(0, 1e-3, (31, 6))
    rows[10, 2], rows[12:20, 4] = outlier, np.nan
    window = RollingMatrices(6, 20)
    for row in rows:
        window.push(row)
    assert_matches_batch(window, rows[-20:])


def test_unchanged_price_is_excluded_from_agreement():
    window = RollingMatrices(2, 6)
    for row in [1, 1], [-1, -2], [1, -1], [0, 1], [0, 0], [np.nan, 1]:
        window.push(row)
    assert window.agreement()[0, 1] == pytest.approx(2 / 3)


def test_row_of_the_wrong_size_is_rejected():
    with pytest.raises(ValueError, match="expected 3 returns"):
        RollingMatrices(3, 5).push([1.0, 2.0])
