"""The equal-weight index, and the classification of extreme moves."""

import numpy as np
import pytest

from comove_detectors.market_data.tracker import ReturnTracker
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from tests.support.markets import (
    START_TIME,
    collect_transitions,
    compute_prices,
    iter_blocks,
    run_pipeline,
    simulate_returns,
)


def track_prices(prices, block_length=HOUR):
    """Return the index after each block, from 1, and all rejected moves."""
    tracker, log_indices, moves = ReturnTracker(DetectorSettings.for_block(block_length)), [], []
    for block in iter_blocks(prices, block_length=block_length):
        tracker.process_block(*block)
        log_indices.append(tracker.log_index)
        moves += tracker.decided_moves
    return np.exp(log_indices), moves + tracker.get_pending_moves()


def compute_rebalanced_index(prices):
    return np.cumprod([1, *np.nanmean(prices[1:] / prices[:-1], axis=1)])


def simulate_prices(symbol_count, block_count=120):
    return compute_prices(simulate_returns(0, block_count, symbol_count) / 2)


def test_index_is_the_rebalanced_portfolio():
    prices = compute_prices(5 * simulate_returns(0, 200, 20))
    prices[50:60, 3] = prices[:100, 4] = np.nan
    index, moves = track_prices(prices)
    np.testing.assert_allclose(index, compute_rebalanced_index(prices))
    assert moves == []


@pytest.mark.parametrize(("symbol_count", "ratio"), [(4, 0.2), (4, 0.6), (40, 0.05), (40, 1.7)])
def test_persistent_move_counts_at_the_next_price(symbol_count, ratio):
    prices = simulate_prices(symbol_count)
    prices[100:, 0] *= ratio
    index, (move,) = track_prices(prices)
    assert index[100] == pytest.approx(index[99], rel=0.01)
    np.testing.assert_allclose(index[101:], compute_rebalanced_index(prices)[101:])
    assert (move.time, move.symbol, move.reason) == (START_TIME + 100 * HOUR, "S000", "confirmed")
    assert move.size == pytest.approx(prices[100, 0] / prices[99, 0] - 1)


@pytest.mark.parametrize(("symbol_count", "falling_count"), [(40, 8), (2, 2)])
def test_simultaneous_halvings_are_not_splits(symbol_count, falling_count):
    prices = simulate_prices(symbol_count)
    prices[100:, :falling_count] /= 2
    index, moves = track_prices(prices)
    np.testing.assert_allclose(index[101:], compute_rebalanced_index(prices)[101:])
    assert [move.reason for move in moves] == ["confirmed"] * falling_count


def test_eight_consecutive_falls_all_count():
    prices = simulate_prices(7)
    for row in range(100, 108):
        prices[row:, 0] *= 0.8
    index, moves = track_prices(prices)
    np.testing.assert_allclose(index[101:], compute_rebalanced_index(prices)[101:])
    assert index[107] / index[99] < 0.82
    assert [move.reason for move in moves] == ["confirmed"] * 8


@pytest.mark.parametrize("faulty_count", [1, 3, 15, 40])
@pytest.mark.parametrize(
    ("stop", "ratio", "expected_reasons"),
    [
        (101, 0.001, ["reverted"]),
        (101, 1000, ["reverted"]),
        (None, 0.001, ["split"]),
        (None, 100, ["split"]),
        (105, 0.001, ["split", "split"]),
    ],
)
def test_wrong_units_do_not_move_the_index(faulty_count, stop, ratio, expected_reasons):
    prices = simulate_prices(40)
    expected, _ = track_prices(prices)
    prices[100:stop, :faulty_count] *= ratio
    index, moves = track_prices(prices)
    np.testing.assert_allclose(index, expected, rtol=0.01)
    assert [move.reason for move in moves if move.symbol == "S000"] == expected_reasons


@pytest.mark.parametrize("stop", [601, None], ids=["bad print", "redenomination"])
def test_three_of_40_symbols_at_a_thousandth_fire_no_alert(stop):
    prices = simulate_prices(40, 620)
    expected = [(each.name, each.fired_at) for each in collect_transitions(run_pipeline(prices))]
    prices[600:stop, :3] *= 0.001
    results = run_pipeline(prices)
    assert [(each.name, each.fired_at) for each in collect_transitions(results)] == expected
    assert max(result.reading["drawdown"] for result in results[600:]) < 0.05


@pytest.mark.parametrize("stop", [101, 104])
def test_reverted_bad_price_causes_no_rebalancing_gain(stop):
    prices = simulate_prices(10)
    expected, _ = track_prices(prices)
    prices[100:stop, 0] *= 0.15
    assert track_prices(prices)[0][-1] == pytest.approx(expected[-1], rel=0.003)


def test_stock_split_is_excluded_from_a_daily_index():
    prices = simulate_prices(5)
    expected, _ = track_prices(prices, DAY)
    prices[100:, 0] /= 20
    index, (move,) = track_prices(prices, DAY)
    np.testing.assert_allclose(index, expected, rtol=0.003)
    assert (move.reason, move.split_factor) == ("split", 20)


@pytest.mark.parametrize(
    ("absence", "ratio", "expected_reason", "expected_change"),
    [(2, 0.4, "confirmed", 0.94), (48, 0.053, "split", 1)],
)
def test_extreme_move_across_a_halt_is_classified(absence, ratio, expected_reason, expected_change):
    prices = simulate_prices(10)
    prices[100 - absence : 100, 0] = np.nan
    expected, _ = track_prices(prices)
    prices[100:, 0] *= ratio
    index, (move,) = track_prices(prices)
    assert move.reason == expected_reason
    assert index[-1] / expected[-1] == pytest.approx(expected_change, abs=0.003)


def test_last_price_of_a_delisted_symbol_is_listed_as_unconfirmed():
    prices = simulate_prices(10, 600)
    prices[100, 0] *= 0.4
    prices[101:, 0] = np.nan
    assert [(move.symbol, move.reason) for move in track_prices(prices)[1]] == [
        ("S000", "unconfirmed")
    ]
