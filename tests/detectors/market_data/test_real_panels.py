"""The index, the exclusions and `SymbolMove` on real markets."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from comove_detectors.market_data.market import Market
from comove_detectors.market_data.move_alerts import MoveAlerts
from comove_detectors.market_data.tracker import ReturnTracker
from comove_detectors.pipeline import Pipeline
from comove_detectors.settings import HOUR
from tests.support.environment import DATA_DIRECTORY, skip_or_fail
from tests.support.markets import HOURLY_SETTINGS

pytestmark = pytest.mark.slow

CRYPTO_PANEL = "crypto_hourly_2021_2023"
LARGE_COINS = [
    f"{coin}USDT"
    for coin in (
        *("BTC", "ETH", "BNB", "XRP", "ADA", "SOL", "DOGE", "DOT", "MATIC", "LTC"),
        *("SHIB", "TRX", "AVAX", "UNI", "ATOM", "LINK", "ETC", "XLM", "BCH", "ALGO"),
        *("NEAR", "VET", "FIL", "ICP", "HBAR", "EOS", "SAND", "MANA", "AAVE", "THETA"),
        *("XTZ", "EGLD", "AXS", "FTM", "GRT", "CHZ", "MKR", "NEO", "CRV", "RUNE"),
    )
]


def load_prices(panel, symbols, start, stop):
    """Return the closes of the bars that open in `[start, stop)`, with one column per symbol."""
    if not (path := DATA_DIRECTORY / "bars" / f"{panel}.parquet").exists():
        skip_or_fail(f"{path} is missing")
    bars = pd.read_parquet(path, filters=[("symbol", "in", symbols)]).astype({"symbol": str})
    bars = bars[(bars["time"] >= start) & (bars["time"] < stop)]
    return bars.pivot(index="time", columns="symbol", values="close").astype(float)


def iter_hourly_blocks(prices):
    symbols, starts = prices.columns.to_numpy(), prices.index.as_unit("ns").asi8.tolist()
    for start, row in zip(starts, prices.to_numpy(), strict=True):
        yield start + HOUR, symbols[row > 0].tolist(), row[row > 0]


def test_index_of_40_large_coins_in_2023_matches_the_rebalanced_portfolio():
    prices = load_prices(CRYPTO_PANEL, LARGE_COINS, "2023-01-01", "2024-01-01")
    tracker = ReturnTracker(HOURLY_SETTINGS)
    for block in iter_hourly_blocks(prices):
        tracker.process_block(*block)
    expected = (1 + prices.pct_change().mean(axis=1).fillna(0)).prod()
    assert prices.shape[1] == 40
    assert np.exp(tracker.log_index) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("symbol", "start", "stop", "deadline"),
    [
        ("LUNAUSDT", "2022-04-15", "2022-05-14", "2022-05-10"),
        ("USTUSDT", "2022-04-15", "2022-05-14", "2022-05-10"),
        ("FTTUSDT", "2022-10-15", "2022-11-12", "2022-11-08 06:00"),
    ],
)
def test_holder_is_alerted_to_the_collapses_of_2022(symbol, start, stop, deadline):
    prices = load_prices(CRYPTO_PANEL, [symbol, *LARGE_COINS], start, stop)
    pipeline, move_alerts = Pipeline(HOURLY_SETTINGS, ()), MoveAlerts()
    pipeline.portfolio.get_position_weights = lambda: {symbol: 0.06}
    reports = [
        transition
        for block in iter_hourly_blocks(prices)
        for transition in move_alerts.process_block(pipeline, *block).transitions
        if transition.subject == symbol and transition.status != "resolved"
    ]
    first_time = datetime.fromtimestamp(reports[0].fired_at / 1e9, UTC)
    assert pd.Timedelta(0) <= pd.Timestamp(deadline, tz=UTC) - first_time < pd.Timedelta(days=3)
    assert (reports[0].severity, symbol in reports[0].title) == ("critical", True)
    assert min(report.evidence["move"] for report in reports) < -0.5
    assert not any("split" in report.summary for report in reports)


def test_bac_is_never_a_twin_of_c():
    minute_closes = load_prices("us_minute_2018", ["BAC", "C", "KO", "XOM"], "2018", "2019")
    prices = minute_closes.resample("1h").last().dropna(how="all")
    market, correlations = Market(HOURLY_SETTINGS), []
    for block in iter_hourly_blocks(prices):
        market.update(*block)
        if market.is_measurable:
            assert market.get_exclusions() == {}
            correlations.append(market.long_window.get_correlation(0, 1))
    assert market.symbols[:2] == ["BAC", "C"]
    assert max(correlations) >= 0.9
