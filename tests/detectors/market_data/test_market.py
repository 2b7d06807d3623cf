"""Returns, skipped blocks, outliers and the universe, tested through the pipeline."""

import numpy as np
import pytest

from comove_detectors.market_data.exclusion import ExclusionReason
from comove_detectors.pipeline import Pipeline
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from tests.support.markets import (
    HOURLY_SETTINGS,
    SMALL_SETTINGS,
    START_TIME,
    collect_transitions,
    compute_prices,
    iter_blocks,
    make_symbols,
    run_pipeline,
    simulate_returns,
)

DAILY_SETTINGS = DetectorSettings(DAY, 24, 80)


def build_market(prices, settings=SMALL_SETTINGS, symbols=None):
    pipeline = Pipeline(settings)
    run_pipeline(prices, settings, symbols, pipeline)
    return pipeline.market


def find_skipped_indices(results):
    return [index for index, result in enumerate(results) if result.reading["skipped"]]


def test_missing_price_yields_missing_returns_and_is_not_forward_filled():
    prices = compute_prices(simulate_returns(0, 60, 10))
    prices[50:55, 2] = np.nan
    returns = build_market(prices).short_window.get_rows()[:, 2]
    assert np.flatnonzero(np.isnan(returns)).tolist() == list(range(14, 20))
    assert returns[20] == pytest.approx(np.log(prices[56, 2] / prices[55, 2]))


def test_move_across_a_gap_updates_the_index_but_not_the_windows():
    pipeline, prices = Pipeline(SMALL_SETTINGS), compute_prices(simulate_returns(0, 30, 10))
    before = run_pipeline(prices, SMALL_SETTINGS, pipeline=pipeline)[-1].reading
    after = pipeline.update(START_TIME + 35 * HOUR, make_symbols(10), 0.8 * prices[-1]).reading
    assert after == before | {
        "index": pytest.approx(0.8 * before["index"]),
        "drawdown": pytest.approx(1 - 0.8 * (1 - before["drawdown"]), abs=1e-5),
        "skipped": 1,
    }
    assert pipeline.market.block_count == 29


def test_daily_returns_span_weekends_and_filled_holidays_but_not_an_outage():
    prices, symbols = compute_prices(simulate_returns(0, 20, 10)), make_symbols(10)
    prices[3] = prices[2]
    prices[6, 2:] = np.nan
    prices[10] = np.nan
    days = np.r_[0:13, 15:20, 40:42]
    pipeline, results = Pipeline(DetectorSettings(DAY, 10, 80)), []
    for day, row in zip(days.tolist(), prices, strict=True):
        columns = np.flatnonzero(~np.isnan(row))
        results.append(pipeline.update(day * DAY, [symbols[i] for i in columns], row[columns]))
        if day == 7:
            expected_returns = np.log(prices[7] / prices[5])
            np.testing.assert_allclose(pipeline.market.latest_returns, expected_returns)
    assert find_skipped_indices(results) == [0, 3, 6, 10, 11, 18]


def test_first_block_with_a_single_price_does_not_delay_returns():
    prices = compute_prices(simulate_returns(0, 10, 30))
    prices[:, 0], prices[0, 1:] = 1.0, np.nan
    assert find_skipped_indices(run_pipeline(prices, DAILY_SETTINGS)) == [0, 1]


def test_shorter_symbol_list_skips_one_block_and_loses_no_index_move():
    prices = compute_prices(simulate_returns(0, 130, 40))
    prices[120:, 10:] = np.nan
    prices[120:] *= 0.7
    results = run_pipeline(prices, SMALL_SETTINGS)
    assert find_skipped_indices(results) == [0, 120]
    assert results[121].reading["symbols"] == 10
    index_ratio = results[121].reading["index"] / results[119].reading["index"]
    assert index_ratio == pytest.approx((prices[121, :10] / prices[119, :10]).mean())


def test_recurring_sparse_hours_are_not_a_shorter_list():
    prices = compute_prices(simulate_returns(0, 120, 40))
    is_evening = np.arange(120) % 12 >= 9
    prices[is_evening, 5:] = np.nan
    results = run_pipeline(prices, SMALL_SETTINGS)
    assert all(results[index].reading["skipped"] for index in np.flatnonzero(is_evening)[3:])


def test_new_symbol_list_has_no_reading_until_its_symbols_qualify():
    prices = compute_prices(simulate_returns(0, 160, 20))
    prices[:120, 10:] = prices[120:, :10] = np.nan
    pipeline, measurable_flags = Pipeline(SMALL_SETTINGS), []
    for block in iter_blocks(prices):
        reading = pipeline.update(*block).reading
        measurable_flags.append(pipeline.market.is_measurable)
    # 70% of the short window is 17 returns, of which the first is at block 121.
    assert measurable_flags[119:] == [True] + [False] * 17 + [True] * 23
    assert pipeline.market.get_universe_symbols() == make_symbols(20)[10:]
    assert reading["risk"] is not None


def test_session_open_has_a_row_without_the_night_and_an_index_move_with_it():
    pipeline, prices = Pipeline(SMALL_SETTINGS), compute_prices(simulate_returns(0, 31, 10))
    before = run_pipeline(prices[:30], SMALL_SETTINGS, pipeline=pipeline)[-1].reading
    open_prices, closes = 0.9 * prices[29], 0.9 * prices[30]
    open_prices[3], open_prices[4] = np.nan, 0.5 * open_prices[4]
    after = pipeline.update(START_TIME + 47 * HOUR, make_symbols(10), closes, open_prices).reading
    expected_row = np.log(prices[30] / prices[29])
    expected_row[[3, 4]] = np.nan
    market = pipeline.market
    np.testing.assert_allclose(market.short_window.get_rows()[-1], expected_row)
    np.testing.assert_allclose(market.total_returns, np.log(closes / prices[29]))
    assert after["index"] / before["index"] == pytest.approx((closes / prices[29]).mean())
    assert after["skipped"] == 0
    assert [(move.symbol, move.reason) for move in market.get_rejected_moves()] == [
        ("S004", "reverted")
    ]


def test_reading_is_complete_within_700_blocks_on_a_market_with_sessions():
    pipeline = Pipeline(HOURLY_SETTINGS)
    for index, row in enumerate(compute_prices(simulate_returns(0, 700, 10))):
        result = pipeline.update(index // 6 * DAY + index % 6 * HOUR, make_symbols(10), row)
        assert (result.reading["risk"] is None) == (pipeline.warm_up_blocks_left > 0)
    assert None not in result.reading.values()


def test_every_excluded_symbol_has_a_reason():
    rng = np.random.default_rng(0)
    returns = simulate_returns(0, 300, 18, 0.3)
    noise = rng.normal(0, 0.01, 300)
    extra_returns = {
        "USDC": noise / 100,
        "RENAMED": returns[:, 0] + noise / 50,
        "WBTC": returns[:, 1] + noise / 3,
        "TRIPLE": 3 * returns[:, 2],
        "SHORT": -returns[:, 3],
        "S004UP": 2 * returns[:, 4] + noise,
        "S005UP": rng.normal(0, 0.01, 300),
        "STALE": noise * (rng.random(300) < 0.2) * 5,
        "ILLIQUID": rng.normal(0, 0.01, 300),
    }
    prices = compute_prices(np.column_stack([returns, *extra_returns.values()]))
    prices[::3, -1] = np.nan
    symbols = ["S000", "BTC", *make_symbols(18)[2:], *extra_returns]
    market = build_market(prices, HOURLY_SETTINGS, symbols)
    exclusions = market.get_exclusions()
    assert {symbol: str(exclusion) for symbol, exclusion in exclusions.items()} == {
        "USDC": "pegged",
        "RENAMED": "twin of S000",
        "WBTC": "twin of BTC",
        "TRIPLE": "leveraged on S002",
        "SHORT": "leveraged on S003",
        "S004UP": "leveraged on S004",
        "STALE": "price seldom moves",
        "ILLIQUID": "new or barely traded",
    }
    reasons = {exclusion.reason for exclusion in exclusions.values()}
    assert reasons == set(ExclusionReason) - {ExclusionReason.OVER_LIMIT}


@pytest.mark.parametrize("pair", [("C", "BAC"), ("M", "WM"), ("DAY", "WDAY")])
def test_ticker_that_ends_with_a_correlated_ticker_is_not_a_twin(pair):
    returns = simulate_returns(0, 300, 10, 0.3)
    returns[:, 1] = returns[:, 0] + np.random.default_rng(1).normal(0, 0.004, 300)
    assert 0.91 < np.corrcoef(returns[:, :2].T)[0, 1] < 0.95
    market = build_market(compute_prices(returns), HOURLY_SETTINGS, [*pair, *make_symbols(8)])
    assert market.get_exclusions() == {}


def test_metric_label_values_of_exclusion_reasons_are_stable():
    expected = {"new or barely traded", "pegged", "price seldom moves", "twin", "leveraged"}
    expected.add("over the symbol limit")
    assert {reason.value for reason in ExclusionReason} == expected


@pytest.mark.parametrize("symbol_count", [5, 50])
@pytest.mark.parametrize("rows", [slice(650, None), slice(650, 651)], ids=["split", "bad print"])
@pytest.mark.slow
def test_single_outlier_is_listed_and_fires_no_alert(symbol_count, rows):
    prices = compute_prices(simulate_returns(3, 800, symbol_count, 0.5))
    expected = run_pipeline(prices)
    prices[rows, 1] /= 2
    pipeline = Pipeline(HOURLY_SETTINGS)
    results = run_pipeline(prices, pipeline=pipeline)
    expected_counts = [len(result.transitions) for result in expected]
    assert [len(result.transitions) for result in results] == expected_counts
    assert results[-1].reading["index"] == pytest.approx(expected[-1].reading["index"], rel=0.01)
    assert list(pipeline.market.get_outlier_times()) == ["S001"]


@pytest.mark.parametrize("falling_count", [40, 12])
def test_fall_of_many_symbols_is_not_rejected_as_outliers(falling_count):
    prices = compute_prices(simulate_returns(0, 600, 40))
    prices[560:, :falling_count] *= 0.6
    market = build_market(prices[:561], HOURLY_SETTINGS)
    assert (market.latest_returns[:falling_count] < -0.4).all()
    assert build_market(prices, HOURLY_SETTINGS).universe_size == 40


@pytest.mark.parametrize(
    "missing_rows", [slice(None, 650), slice(650, None)], ids=["listed", "delisted"]
)
def test_universe_change_does_not_affect_scores(missing_rows):
    returns = np.hstack([simulate_returns(0, 900, 30, 0.1), simulate_returns(1, 900, 25, 0.8)])
    prices = compute_prices(returns)
    prices[missing_rows, 30:] = np.nan
    results = run_pipeline(prices)[600:]
    sizes = [result.reading["symbols"] for result in results]
    assert {sizes[0], sizes[-1]} == {30, 55}
    index = np.flatnonzero(np.diff(sizes))[0]
    before, after = results[index].reading, results[index + 1].reading
    assert abs(after["top_eigenvalue_share"] - before["top_eigenvalue_share"]) > 0.1
    for name in "eigenvalue_score", "supermolecule_score":
        assert after[name] == pytest.approx(before[name], abs=0.6)
    assert collect_transitions(results) == []
