"""The `daily_history` setting, from the file to the engine."""

import numpy as np
import pytest

from comove_detectors.settings import DAY, HOUR
from comove_monitor.config.factories import create_detector_settings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.engine import Engine
from comove_streams.errors import InputError
from comove_streams.types import Block
from tests.support.markets import compute_prices, make_symbols, simulate_returns

SYMBOLS = make_symbols(5)
PRICES = compute_prices(simulate_returns(0, 90, len(SYMBOLS)))
WEEKDAYS = np.busday_offset("2024-01-02", range(80))


def write_closes(path, times):
    rows = [
        f"{time},{symbol},{price}"
        for time, prices in zip(times, PRICES, strict=False)
        for symbol, price in zip(SYMBOLS, prices, strict=True)
    ]
    path.write_text("\n".join(["time,symbol,close", *rows]))
    return str(path)


@pytest.mark.parametrize(("delay_days", "is_used"), [(1, True), (30, False)])
def test_file_warms_up_the_risk_or_the_reason_is_logged(tmp_path, caplog, delay_days, is_used):
    market = MarketConfig(daily_history=write_closes(tmp_path / "daily.csv", WEEKDAYS))
    engine = Engine("stocks", create_detector_settings(market, HOUR))
    start = int(WEEKDAYS[-1].astype(int) + delay_days) * DAY + 15 * HOUR
    for hour, prices in enumerate(PRICES[80:84]):
        result = engine.process_block(Block(start + hour * HOUR, SYMBOLS, prices))
    assert (result.reading["risk"] is not None) == is_used
    assert caplog.text.count("stocks: daily_history is not used") == (not is_used)


@pytest.mark.parametrize(
    ("times", "block_length", "horizon", "message"),
    [
        (WEEKDAYS, DAY, None, "needs intraday blocks"),
        (WEEKDAYS, HOUR, "6h", "crash_horizon of 2d or more, not 6h"),
        (WEEKDAYS[0] + np.arange(80), HOUR, None, "trades every day"),
        (np.datetime64("2024-01-02T00:00") + 60 * np.arange(80), HOUR, None, "must have daily"),
    ],
)
def test_unsuitable_file_or_market_is_rejected(tmp_path, times, block_length, horizon, message):
    path = write_closes(tmp_path / "bars.csv", times)
    with pytest.raises(InputError, match=message):
        create_detector_settings(
            MarketConfig(daily_history=path, crash_horizon=horizon), block_length
        )
