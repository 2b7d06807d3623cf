"""Transitions, memory time and predictability of simulated state sequences."""

import numpy as np
import pytest

from comove_detectors.analysis.dynamics import (
    estimate_memory_time,
    estimate_transitions,
    follow_states,
)
from tests.support.markets import simulate_state_returns
from tests.support.planted import simulate_state_sequence


def test_transition_matrix_has_zero_row_for_state_without_successor():
    transitions = estimate_transitions(np.array([0, 0, 1, 0, 2]))
    assert transitions.tolist() == [[1 / 3] * 3, [1, 0, 0], [0] * 3]


def test_memory_time_matches_known_markov_chain():
    sequence = simulate_state_sequence(0, 20_000, 0.8)
    memory_time = estimate_memory_time(sequence)
    assert memory_time == pytest.approx(-1 / np.log(0.8), rel=0.06)
    assert estimate_memory_time(sequence, 3) == pytest.approx(memory_time / 3, rel=0.06)


@pytest.mark.parametrize(("persistence", "has_memory"), [(0, False), (0.8, True)])
def test_only_persistent_states_have_memory_and_predict_returns(persistence, has_memory):
    sequence = simulate_state_sequence(1, 2000, persistence)
    dynamics = follow_states(simulate_state_returns(1, sequence, 30), sequence)
    memory, ratios = dynamics.memory, dynamics.predictability
    assert (memory.real[0] > memory.shuffled + 4 * memory.shuffled_spread) == has_memory
    assert memory.markov[0] == pytest.approx(memory.real[0], rel=0.3)
    assert (ratios.next_block.mean() > 3 * ratios.noise.mean()) == has_memory
    assert ratios.same_block.mean() > 5 * ratios.noise.mean()


def test_dynamics_include_returns_by_state_and_states_after_crash():
    sequence = simulate_state_sequence(2, 600, 0.5)
    returns = simulate_state_returns(2, sequence, 20)
    returns[200] -= 0.09
    returns[203] -= 0.06
    returns[::7, 0] = np.nan
    dynamics = follow_states(returns, sequence)
    means = np.array([np.nanmean(returns[sequence == state], axis=0) for state in range(4)])
    np.testing.assert_allclose(dynamics.mean_returns, means)
    np.testing.assert_allclose(dynamics.expected_returns, estimate_transitions(sequence) @ means)
    crashes = [(crash.block, crash.states) for crash in dynamics.crashes]
    assert crashes == [(200, tuple(sequence[200:210]))]
