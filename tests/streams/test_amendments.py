"""Test how cancels and corrections reprice open blocks."""

import pytest

from comove_streams.block_grid import BlockGrid
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR, MINUTE, SECOND
from comove_streams.types import TradeAmendment
from comove_streams.venues.alpaca import Alpaca
from tests.support.feeds import START, get_prices

END = START + HOUR


def compute_amended_price(trades, amendments, rule="last"):
    """Return the block's price for (minutes after `END`, price) and (price, correction) pairs."""
    config = VenueFeedConfig(grace=15 * SECOND)
    feed = VenueFeed(Alpaca.create_parser("trades"), BlockGrid(HOUR, rule), config)
    ingestor = feed.ingestor
    for minutes, price in trades:
        ingestor.buffer.rows.append(("A", END + int(minutes * MINUTE), price, 1))
        ingestor.flush()
    for price, corrected in amendments:
        ingestor.buffer.amendments.append(TradeAmendment("A", price, 1, corrected))
    ingestor.flush()
    return get_prices(feed.builder.close_block(END)).get("A")


@pytest.mark.parametrize(
    ("amendments", "expected"),
    [
        ([(30, None)], 20),
        ([(20, None)], 30),
        ([(30, None), (20, None)], 10),
        ([(30, None), (20, None), (10, None)], None),
        ([(30, (31, 1))], 31),
        ([(20, (21, 1))], 30),
        ([(30, (31, 1)), (31, None)], 20),
        ([(99, None)], 30),
    ],
)
def test_last_uncancelled_trade_sets_the_price(amendments, expected):
    assert compute_amended_price([(-3, 10), (-2, 20), (-1, 30), (0.1, 40)], amendments) == expected


def test_cancel_after_grace_is_ignored():
    assert compute_amended_price([(-3, 10), (-2, 20), (-1, 30), (1, 40)], [(30, None)]) == 30


@pytest.mark.parametrize(("first_minutes", "expected"), [(-2.5, 30), (-1.5, 10)])
def test_nearest_rule_falls_back_to_next_nearest_trade(first_minutes, expected):
    later_trades = [(3 + step / 10, 50) for step in range(100)]
    trades = [(first_minutes, 10), (1, 20), (2, 30), *later_trades]
    assert compute_amended_price(trades, [(20, None)], "nearest") == expected
