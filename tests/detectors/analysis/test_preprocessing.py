"""Conversion of prices to returns, by the monitor's rules and by each paper's."""

from dataclasses import replace

import numpy as np
import pytest

from comove_detectors.analysis.preprocessing import PricePanel, preprocess_prices
from comove_streams.times import HOUR
from tests.support.markets import (
    HOURLY_SETTINGS,
    START_TIME,
    compute_prices,
    make_symbols,
    simulate_returns,
)

RETURNS = simulate_returns(0, 200, 10)
OVERNIGHT_ROW, MISSING_ROW, SPLIT_ROW, JUMP_ROW = 100, 50, 150, 160


@pytest.fixture
def prices():
    """Return hourly prices with an overnight gap.

    S001 has a missing price, S002 a split, S003 a real jump, and S004 is listed late.
    """
    closes = compute_prices(RETURNS)
    closes[MISSING_ROW, 1] = closes[:120, 4] = np.nan
    closes[SPLIT_ROW:, 2] /= 2
    closes[JUMP_ROW:, 3] *= 1.115 / np.exp(RETURNS[JUMP_ROW, 3])
    ends = START_TIME + HOUR * (np.arange(200) + 17 * (np.arange(200) >= OVERNIGHT_ROW))
    return PricePanel(ends, make_symbols(10), closes)


def test_default_rules_remove_gaps_splits_and_late_listings(prices):
    result = preprocess_prices(prices, HOURLY_SETTINGS, None, forward_fill=False)
    assert result.ends.tolist() == np.delete(prices.ends, [0, OVERNIGHT_ROW]).tolist()
    assert (list(result.exclusions), result.outlier_count) == (["S004"], 1)
    assert np.argwhere(np.isnan(result.panel.values)).tolist() == [[49, 1], [50, 1], [148, 2]]


def test_atoms_paper_uses_raw_returns(prices):
    result = preprocess_prices(prices, HOURLY_SETTINGS, "atoms", forward_fill=False)
    np.testing.assert_allclose(result.panel.values, np.diff(np.log(prices.closes), axis=0))


def test_states_paper_uses_open_to_close_with_zero_for_missing(prices):
    bars = replace(prices, opens=prices.closes / np.exp(RETURNS / 2))
    values = preprocess_prices(bars, HOURLY_SETTINGS, "states", forward_fill=False).panel.values
    np.testing.assert_allclose(values, np.where(np.isnan(prices.closes), 0, RETURNS / 2))


def test_rmt_paper_retains_overnight_returns_and_only_complete_symbols(prices):
    result = preprocess_prices(prices, HOURLY_SETTINGS, "rmt", forward_fill=False)
    assert list(result.exclusions) == ["S001", "S004"]
    np.testing.assert_allclose(result.panel.values[:, 0], RETURNS[1:, 0])


def test_forward_fill_uses_previous_price(prices):
    prices.closes[:2, 5] = np.nan
    result = preprocess_prices(prices, HOURLY_SETTINGS, "rmt", forward_fill=True)
    assert (list(result.exclusions), result.ends[0]) == (["S004"], prices.ends[3])
    filled_returns = result.panel.values[MISSING_ROW - 3 : MISSING_ROW - 1, 1]
    assert filled_returns == pytest.approx([0, RETURNS[MISSING_ROW : MISSING_ROW + 2, 1].sum()])
