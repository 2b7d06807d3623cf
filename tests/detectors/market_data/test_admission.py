"""Matrix columns: qualification, reuse and the limit."""

import numpy as np
import pandas as pd

from comove_detectors.market_data import admission
from comove_detectors.market_data.market import Market
from comove_detectors.state import restore_state, serialize_state
from tests.support.markets import (
    SMALL_SETTINGS,
    compute_prices,
    iter_blocks,
    make_symbols,
    simulate_returns,
)


def simulate_listings():
    """Return prices in which S000 is delisted, and later S020 and S021 are listed."""
    prices = compute_prices(simulate_returns(0, 200, 22))
    prices[40:, 0] = prices[:130, 20] = prices[:150, 21] = np.nan
    return prices


def test_symbols_that_seldom_trade_get_no_column_and_skip_no_block():
    market, prices = Market(SMALL_SETTINGS), compute_prices(simulate_returns(0, 40, 10))
    for index, (end, symbols, row) in enumerate(iter_blocks(prices)):
        # Each extra symbol trades in two consecutive blocks at most.
        extra_count = {20: 10_001, 21: 10_001}.get(index, 100 * (index > 2))
        prefix = "BURST" if extra_count > 100 else f"ONCE{index}"
        extra_symbols = [f"{prefix}-{index}" for index in range(extra_count)]
        market.update(
            end, symbols + extra_symbols, np.r_[row, np.full(extra_count, 1 + index / 1e3)]
        )
    assert market.symbols == make_symbols(10)
    assert market.block_count == 39
    assert str(market.get_exclusions()["BURST-0"]) == "new or barely traded"


def test_symbols_over_the_limit_are_excluded_with_a_reason(monkeypatch):
    monkeypatch.setattr(admission, "MAX_MATRIX_SYMBOLS", 8)
    market, prices = Market(SMALL_SETTINGS), compute_prices(simulate_returns(0, 60, 10))
    for block in iter_blocks(prices):
        market.update(*block)
    exclusions = {symbol: str(reason) for symbol, reason in market.get_exclusions().items()}
    assert exclusions == dict.fromkeys(["S008", "S009"], "over the symbol limit")
    assert market.is_measurable


def test_listing_reuses_a_free_column_and_has_all_its_returns():
    market, prices = Market(SMALL_SETTINGS), simulate_listings()
    pearson_buffers = []
    for block in iter_blocks(prices):
        market.update(*block)
        pearson_buffers.append(market.short_window.get_upper_pearson())
    assert pearson_buffers[145] is pearson_buffers[125]
    assert market.symbols == ["S020", *make_symbols(20)[1:], "S021"]
    returns = pd.DataFrame(np.log(prices), columns=make_symbols(22)).diff()[market.symbols]
    for window in market.short_window, market.long_window:
        expected = returns.tail(window.length)
        np.testing.assert_allclose(window.get_rows(), expected, atol=1e-12)
        np.testing.assert_allclose(window.pearson(), expected.corr(), atol=1e-9)


def test_columns_depend_on_neither_input_order_nor_restores():
    prices, rng = simulate_listings(), np.random.default_rng(0)
    prices[100:, 5] *= 0.3
    prices[120, 6] *= 0.3
    expected, market = Market(SMALL_SETTINGS), Market(SMALL_SETTINGS)
    for index, (end, symbols, row) in enumerate(iter_blocks(prices)):
        expected.update(end, symbols, row)
        order = rng.permutation(len(symbols))
        market.update(end, [symbols[column] for column in order], row[order])
        if index % 4 == 0:
            snapshot, market = serialize_state(market), Market(SMALL_SETTINGS)
            restore_state(snapshot, market)
        assert (market.symbols, market.log_index) == (expected.symbols, expected.log_index)
    np.testing.assert_array_equal(market.long_window.get_rows(), expected.long_window.get_rows())
    assert market.get_rejected_moves() == expected.get_rejected_moves() != []
    assert market.get_exclusions() == expected.get_exclusions()
