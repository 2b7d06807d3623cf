"""Likelihood clustering into sectors and states, on simulated returns."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from comove_detectors.analysis.clusters import remove_market_mode
from comove_detectors.analysis.panel import to_panel
from comove_detectors.analysis.sectors import find_sectors
from comove_detectors.analysis.states import find_states, measure_stability
from tests.support.markets import simulate_returns, simulate_state_returns
from tests.support.planted import (
    get_column_sets,
    shuffle_returns,
    simulate_factor_returns,
    simulate_state_sequence,
)

SECTORS = [range(30), range(30, 50), range(50, 62), range(62, 70)]


def test_market_mode_removal_standardizes_both_axes():
    scores = remove_market_mode(simulate_returns(0, 200, 40, 0.7) * np.geomspace(1, 50, 40))
    for axis in 0, 1:
        np.testing.assert_allclose(scores.mean(axis), 0, atol=1e-3)
        np.testing.assert_allclose(scores.std(axis), 1, atol=1e-3)


@pytest.mark.parametrize(("symbol_count", "market_share"), [(70, 0.3), (100, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_planted_sectors_are_recovered(seed, symbol_count, market_share):
    groups = [(columns, 0.3) for columns in SECTORS]
    result = find_sectors(simulate_factor_returns(seed, 500, symbol_count, groups, market_share))
    assert get_column_sets(result.sectors) == get_column_sets(SECTORS)
    assert result.annealed >= result.merged > 10 * result.noise
    assert 1 < result.correlation_exponent < 2


@pytest.mark.parametrize("seed", range(3))
def test_planted_states_and_random_state_are_recovered(seed):
    sequence = simulate_state_sequence(seed, 400, 0)
    returns = simulate_state_returns(seed, sequence, 100)
    result = find_states(returns)
    assert len(result.states) == 3
    assert adjusted_rand_score(sequence, result.sequence) > 0.95
    assert np.mean(result.sequence[sequence == 0] == 0) > 0.95
    assert min(measure_stability(to_panel(returns), result, seed)) > 0.95


def test_states_fitted_on_sample_are_assigned_to_all_blocks(monkeypatch):
    monkeypatch.setattr("comove_detectors.analysis.states.MAX_CLUSTERED_BLOCKS", 150)
    sequence = simulate_state_sequence(0, 600, 0)
    result = find_states(simulate_state_returns(0, sequence, 100))
    assert result.tree.count == 150
    assert adjusted_rand_score(sequence, result.sequence) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_returns_have_no_sectors_or_states(seed):
    sequence = simulate_state_sequence(seed, 300, 0)
    returns = shuffle_returns(simulate_state_returns(seed, sequence, 60), seed)
    assert find_sectors(returns).sectors == []
    assert not find_states(returns).sequence.any()
