"""The history of uncleaned returns, on simulated prices."""

import numpy as np
import pytest

from comove_detectors.portfolio.history import DAILY_CAPACITY
from comove_detectors.settings import DAY, HOUR
from tests.detectors.portfolio.helpers import create_tracker, load_tracker
from tests.support.markets import compute_prices, make_symbols, simulate_returns

COLUMNS = np.arange(4)


def simulate_prices(block_count):
    return compute_prices(simulate_returns(0, block_count, 4))


def get_returns(prices, block_length=DAY):
    return load_tracker(prices, {}, block_length).history.get_returns(COLUMNS)


def test_ring_buffer_retains_the_latest_simple_returns():
    prices = simulate_prices(DAILY_CAPACITY + 50)
    expected = (prices[1:] / prices[:-1] - 1)[-DAILY_CAPACITY:]
    np.testing.assert_allclose(get_returns(prices), expected, atol=1e-7)


def test_move_across_missing_prices_counts_at_the_next_price():
    prices = simulate_prices(40)
    prices[20:25, 0] = np.nan
    returns = get_returns(prices)[:, 0]
    assert not returns[19:24].any()
    assert returns[24] == pytest.approx(prices[25, 0] / prices[19, 0] - 1, abs=1e-7)


def test_persistent_collapse_counts_and_reversed_print_does_not():
    clean_prices = simulate_prices(40)
    clean_prices[20:, 0] *= 0.2
    prices = clean_prices.copy()
    prices[30, 1] *= 1e-6
    clean_prices[30, 1] = clean_prices[29, 1]
    assert get_returns(prices[:31])[-1, 1] == pytest.approx(-1, abs=1e-5)
    np.testing.assert_allclose(get_returns(prices), get_returns(clean_prices), atol=1e-6)
    assert get_returns(prices)[19, 0] == pytest.approx(-0.8, abs=0.01)


def test_redenomination_counts_as_a_doubling_until_it_is_confirmed():
    prices = simulate_prices(40)
    prices[20:, 0] *= 20_000
    assert get_returns(prices[:26]).max() == 1
    assert get_returns(prices).max() < 0.05


def test_filled_holiday_adds_no_row():
    prices = simulate_prices(40)
    with_holiday = np.insert(prices, 20, prices[19], axis=0)
    np.testing.assert_array_equal(get_returns(with_holiday), get_returns(prices))


def test_rows_before_a_listing_have_the_symbols_volatility():
    prices = compute_prices(simulate_returns(0, 400, 4) * [3, 1, 1, 1])
    prices[:300, 0] = np.nan
    assert get_returns(prices)[:299, 0].std() == pytest.approx(0.03, rel=0.35)


def test_short_blocks_are_merged_into_hourly_rows():
    prices, tracker = simulate_prices(12 * 50), create_tracker({}, HOUR // 12)
    for index, row in enumerate(prices, 1):
        tracker.add_block(index * HOUR // 12, make_symbols(4), row)
    hourly_prices = prices[11::12]
    expected = hourly_prices[1:] / hourly_prices[:-1] - 1
    np.testing.assert_allclose(tracker.history.get_returns(COLUMNS), expected, atol=1e-6)
    assert tracker.history.rows_per_day == 24


def test_symbol_without_prices_is_removed():
    prices = simulate_prices(DAILY_CAPACITY // 4 + 20)
    prices[10:, 0] = np.nan
    assert load_tracker(prices, {}).history.symbols == make_symbols(4)[1:]
