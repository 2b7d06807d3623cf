"""Simulated trade records, and the blocks expected from them."""

import json

from comove_streams.times import HOUR, MILLISECOND, SECOND
from tests.support.feeds import get_prices

START = 1_700_002_800 * SECOND


def encode_trade(symbol, time, price, **fields):
    trade = {"symbol": symbol, "time": time // MILLISECOND, "price": price}
    return json.dumps(trade | fields).encode()


def encode_hours(first_hour, last_hour, symbol="A"):
    """Return one trade per quarter of an hour. The last price of hour `n` is `n + 1`."""
    return [
        encode_trade(symbol, START + quarter * HOUR // 4, (quarter + 1) / 4)
        for quarter in range(4 * first_hour, 4 * last_hour)
    ]


def get_expected_blocks(first_hour, last_hour, symbols="A"):
    """Return the prices by block end that result from `encode_hours`."""
    return {
        START + hour * HOUR: dict.fromkeys(symbols, float(hour))
        for hour in range(first_hour + 1, last_hour + 1)
    }


def index_prices(blocks):
    return {block.end: get_prices(block) for block in blocks}
