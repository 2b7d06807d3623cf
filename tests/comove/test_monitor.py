"""`comove.Monitor` against `comove replay`, and its matrices and indicators against pandas."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from tests.support.markets import compute_prices, make_symbols, simulate_returns
from tests.support.reports import invoke_command

ONE_HOUR = pd.Timedelta(hours=1)
START = pd.Timestamp("2024-01-01", tz="UTC")


def push_bars(monitor, wide):
    return [monitor.push_block(time + ONE_HOUR, row) for time, row in wide.iterrows()]


def assert_updates_equal_the_command(updates, market):
    readings = pd.DataFrame({"time": update.time} | update.reading for update in updates)
    pd.testing.assert_frame_equal(readings, market.readings, check_dtype=False, check_exact=True)
    assert [alert for update in updates for alert in update.alerts] == market.alerts


def create_trades(market):
    """Return two trades for each bar, in time order, of which the later one has the close."""
    bars = market.bars.rename(columns={"close": "price"})
    early = bars.assign(price=bars["price"] * 1.01)
    late = bars.assign(time=bars["time"] + pd.Timedelta(minutes=50))
    return pd.concat([early, late]).sort_values("time", kind="stable", ignore_index=True)


def test_block_results_match_the_command(market):
    updates = push_bars(comove.Monitor(**market.settings), market.wide)
    assert_updates_equal_the_command(updates, market)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: pl.from_pandas(frame).cast({"symbol": pl.Categorical}),
        lambda frame: frame.sort_values("symbol", kind="stable").set_index("time"),
        lambda frame: [
            {"symbol": row.symbol, "timestamp": row.time.value // 10**6, "price": row.price}
            for row in frame.itertuples()
        ],
        lambda frame: frame[["symbol", "time", "price"]].itertuples(index=False),
    ],
    ids=["pandas", "polars", "unordered", "dicts", "tuples"],
)
@pytest.mark.slow
def test_trade_results_match_the_command(market, convert):
    monitor, trades, updates = comove.Monitor(**market.settings), create_trades(market), []
    for start in range(0, len(trades), 997):
        updates += monitor.push_trades(convert(trades[start : start + 997]))
    assert monitor.push_trades([]) == []
    assert_updates_equal_the_command(updates + monitor.close_blocks(), market)
    assert not monitor.dropped_trades


def test_state_directory_continues_inside_a_block_and_can_be_exported(market, tmp_path):
    trades, updates = create_trades(market), []
    for part in trades[:9_001], trades[9_001:]:
        with comove.Monitor(tmp_path, **market.settings) as monitor:
            updates += monitor.push_trades(part)
            with pytest.raises(comove.DataError, match="another comove is using"):
                comove.Monitor(tmp_path)
    with comove.Monitor(tmp_path, **market.settings) as monitor:
        assert monitor.push_trades(trades[:100]) == []
        assert monitor.dropped_trades == {"replayed": 100}
        updates += monitor.close_blocks()
        assert monitor.last_end == market.readings["time"].iloc[-1]
    assert_updates_equal_the_command(updates, market)
    assert invoke_command("export", "--state", tmp_path) == market.readings_text
    with pytest.raises(comove.DataError, match="closed"):
        monitor.close_blocks()
    with pytest.raises(comove.DataError, match="block length 1h, not 1d"):
        comove.Monitor(tmp_path, name="m", block="1d")


def test_late_and_invalid_trades_are_counted():
    monitor = comove.Monitor()
    (update,) = monitor.push_trades([("A", START + k * ONE_HOUR / 4, 1.0) for k in range(6)])
    monitor.push_trades([("A", START, 2.0), ("A", START + ONE_HOUR, None)])
    monitor.push_trades({"symbol": "A", "time": "2100-01-01T00:00Z", "price": 1})
    assert update.time == START + ONE_HOUR
    assert monitor.dropped_trades == {"late": 1, "bad_price": 1, "future": 1}
    assert "1 late" in repr(monitor)


@pytest.mark.parametrize(
    "end",
    ["2024-01-01", "2024-01-01T01:00+01:00", 1_704_067_200, np.int64(1_704_067_200_000),
     np.datetime64("2024-01-01"), START.date(), START.tz_localize(None)],
)  # fmt: skip
def test_every_form_of_a_time_is_accepted(end):
    assert comove.Monitor().push_block(end, {"A": 1}).time == datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("push_block", (START, {"A": 1}), "is not after the last block's end"),
        ("push_block", (START + ONE_HOUR / 2, {"A": 1}), "not the end of a 1h block"),
        ("push_block", (START + 24 * ONE_HOUR, {"A": 1}), "set block to 1d"),
        ("push_block", (START + ONE_HOUR, {"A": -0.01}), "has -0.01 for A"),
        ("push_block", (START + ONE_HOUR, [1.0]), "must map each symbol"),
        ("push_block", (pd.NaT, {"A": 1}), "NaT is not"),
        ("push_block", (5, {"A": 1}), "5 is not"),
        ("push_trades", ([{"symbol": "A", "price": 1}],), "need time or timestamp"),
        ("push_trades", ([("A", "noon", 1.0)],), "index 0 has no valid time"),
        ("push_trades", ([("A", START, 1.0), (None, START, 1.0)],), "index 1 has no valid symbol"),
        ("push_trades", (7,), "cannot read"),
        ("get_matrix", ("spearman",), "kind must be pearson or"),
    ],
)
def test_invalid_input_is_refused_and_changes_nothing(method, arguments, message):
    monitor = comove.Monitor()
    monitor.push_block(START, {"A": 1})
    with pytest.raises(comove.DataError, match=message):
        getattr(monitor, method)(*arguments)
    assert monitor.push_block(START + ONE_HOUR, {"A": 1.02}).reading["index"] == pytest.approx(102)


def run_complete_market(symbol_count):
    """Return the monitor, the readings and the returns of 91 blocks without missing prices."""
    prices = compute_prices(simulate_returns(1, 92, symbol_count, 0.3))
    times = pd.date_range(START, periods=len(prices), freq="h")
    wide = pd.DataFrame(prices, times, make_symbols(symbol_count)[::-1]).sort_index(axis=1)
    monitor = comove.Monitor(short_window=24, long_window=80)
    readings = [update.reading for update in push_bars(monitor, wide.iloc[:, ::-1])[1:]]
    return monitor, readings, comove.log_returns(wide)


def test_matrices_equal_pandas():
    monitor, _, returns = run_complete_market(10)
    signs = np.sign(returns.tail(24))
    for kind, window, expected in (
        ("pearson", "short", returns.tail(24).corr()),
        ("covariance", "long", returns.tail(80).cov()),
        ("agreement", "short", (1 + signs.T @ signs / 24) / 2),
    ):
        tolerance = {"rtol": 1e-7 if kind == "agreement" else 1e-9, "atol": 0}
        pd.testing.assert_frame_equal(monitor.get_matrix(kind, window), expected, **tolerance)
        rows = returns.tail(24 if window == "short" else 80)
        pd.testing.assert_frame_equal(comove.compute_matrix(rows, kind), expected, **tolerance)
    assert comove.Monitor().get_matrix("covariance").empty


def test_covariance_is_positive_definite_with_more_symbols_than_blocks_and_gaps():
    returns = pd.DataFrame(simulate_returns(2, 30, 100, 0.5))
    returns[np.random.default_rng(0).random(returns.shape) < 0.2] = np.nan
    covariance = comove.compute_matrix(returns, "covariance")
    np.testing.assert_allclose(np.diag(covariance), returns.var())
    assert np.linalg.eigvalsh(covariance)[0] > 0.09 * returns.var().min()


@pytest.mark.parametrize("symbol_count", [10, 100])
def test_indicators_equal_their_definitions(symbol_count):
    monitor, readings, returns = run_complete_market(symbol_count)
    upper = np.triu_indices(symbol_count, 1)
    for name, kind in ("mean_correlation", "pearson"), ("mean_agreement", "agreement"):
        expected = monitor.get_matrix(kind).to_numpy()[upper].mean()
        assert readings[-1][name] == pytest.approx(expected, abs=1e-6)
    window = returns[:80]
    weighted = (window - window.mean()).mul(0.5 ** (np.arange(80)[::-1] / 80), axis=0)
    eigenvalues = np.linalg.eigvalsh(weighted.T @ weighted)
    absorption_ratio = eigenvalues[-(symbol_count // 5) :].sum() / eigenvalues.sum()
    assert readings[78]["absorption_ratio"] is readings[79]["turbulence"] is None
    assert readings[79]["absorption_ratio"] == pytest.approx(absorption_ratio, abs=1e-6)
    covariance = 0.9 * window.cov() + 0.1 * np.diag(window.var())
    deviation = returns.iloc[83] - window.mean()
    turbulence = deviation @ np.linalg.solve(covariance, deviation) / symbol_count
    assert readings[83]["turbulence"] == pytest.approx(turbulence, abs=1e-6)
