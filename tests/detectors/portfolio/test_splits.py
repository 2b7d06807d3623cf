"""Splits in unadjusted prices, on simulated markets."""

import numpy as np
import pytest

from comove_detectors.settings import DAY, HOUR
from tests.detectors.portfolio.helpers import build_report, create_tracker, load_tracker
from tests.support.markets import compute_prices, make_symbols, simulate_returns

HOLDINGS = {"S000": 100, "S001": 100}
JUMP_ROW = 150


def simulate_prices(ratio=1.0, later_volatility=1.0, columns=0):
    returns = simulate_returns(0, 200, 6)
    returns[JUMP_ROW:, 0] *= later_volatility
    prices = compute_prices(returns)
    prices[JUMP_ROW:, columns] *= ratio
    return prices


def get_lowest_return(prices):
    return load_tracker(prices, {}).history.get_returns(np.array([0])).min()


@pytest.mark.parametrize(("block_length", "delay"), [(DAY, 6), (HOUR, 25)])
@pytest.mark.parametrize("ratio", [0.5, 0.25, 10])
def test_split_counts_until_later_rows_confirm_it(ratio, block_length, delay):
    def build_reports(row):
        return [
            build_report(simulate_prices(each)[: row + 1], HOLDINGS, block_length)
            for each in (ratio, 1.0)
        ]

    unadjusted, adjusted = build_reports(JUMP_ROW + delay - 1)
    assert unadjusted.figures.volatility > 3 * adjusted.figures.volatility
    unadjusted, adjusted = build_reports(JUMP_ROW + delay)
    assert unadjusted.figures.var == pytest.approx(adjusted.figures.var, rel=1e-4)
    assert unadjusted.figures.profit == pytest.approx(adjusted.figures.profit, abs=1e-3)
    adjusted_losses = {day.date: day.loss for day in adjusted.worst_days}
    for day in unadjusted.worst_days[: len(adjusted_losses) - 1]:
        assert day.loss == pytest.approx(adjusted_losses[day.date], abs=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"ratio": 0.5, "later_volatility": 5}, id="high volatility follows"),
        pytest.param({"ratio": 0.5, "later_volatility": 0}, id="halted"),
        pytest.param({"ratio": 0.5, "columns": slice(4)}, id="most symbols"),
        pytest.param({"ratio": 0.42}, id="no split ratio"),
        pytest.param({"ratio": 2 / 3}, id="a fall by a third"),
    ],
)
def test_real_fall_is_retained_in_the_history(arguments):
    lowest_return = get_lowest_return(simulate_prices(**arguments))
    assert lowest_return == pytest.approx(arguments["ratio"] - 1, abs=0.05)


def test_five_for_one_is_a_split_only_in_a_market_that_closes():
    prices, tracker = simulate_prices(0.2), create_tracker({})
    for index, row in enumerate(prices):
        tracker.add_block((index + 2 * (index // 5) + 1) * DAY, make_symbols(6), row)
    assert tracker.history.get_returns(np.array([0])).min() > -0.1
    assert get_lowest_return(prices) == pytest.approx(-0.8, abs=0.02)
