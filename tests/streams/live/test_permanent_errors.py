"""Test that errors which no retry can fix stop the feed, and that incomplete rows do not."""

import asyncio

import pytest

from comove_streams.errors import VenueError
from comove_streams.venues import VENUES
from comove_streams.venues.base import VenueOptions
from tests.support.feeds import MemorySink
from tests.support.venues.runner import (
    SERVER_CLASSES,
    TUESDAY,
    create_venue_test_feed,
    run_venue_feed,
)
from tests.support.venues.server import create_response
from tests.support.venues.virtual_clock import run_with_virtual_clock

pytestmark = pytest.mark.integration


def test_wrong_websocket_path_is_fatal():
    async def run_scenario():
        async with SERVER_CLASSES["coinbase"](3) as server:
            feed = create_venue_test_feed(server, ws_url=f"{server.ws_url}/wrong")
            await feed.fetch_identity(is_new=True)
            with pytest.raises(VenueError, match="HTTP 400; check ws_url"):
                await asyncio.wait_for(feed.connection.run(), 60)

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize("venue", ["coinbase", "kraken", "bybit", "okx"])
def test_rejection_of_every_symbol_is_fatal(venue):
    async def run_scenario():
        async with SERVER_CLASSES[venue](3) as server:
            server.delisted = {server.symbols[0]}
            feed = create_venue_test_feed(server, symbols=server.symbols[:1])
            await feed.fetch_identity(is_new=True)
            with pytest.raises(VenueError, match=server.symbols[0]):
                await asyncio.wait_for(feed.connection.run(), 60)

    run_with_virtual_clock(TUESDAY, run_scenario())


def test_rejected_listing_is_fatal_without_a_stored_selection():
    async def run_scenario():
        async with SERVER_CLASSES["coinbase"](3) as server:
            server.handle_request = lambda *_: create_response({"message": "NotFound"}, 404)
            with pytest.RaisesGroup(pytest.RaisesExc(VenueError, match="cannot select symbols")):
                await asyncio.wait_for(create_venue_test_feed(server).run(MemorySink(TUESDAY)), 60)

    run_with_virtual_clock(TUESDAY, run_scenario())


def test_rejected_symbol_is_reported_as_a_loss():
    async def run_scenario():
        async with SERVER_CLASSES["coinbase"](3) as server:
            server.delisted = {"DOGE-USD"}
            async with run_venue_feed(feed := create_venue_test_feed(server)) as sink:
                await sink.wait_until(lambda: feed.status.is_receiving)
        assert "Not watching DOGE-USD" in feed.status.losses.latest["rejected_symbols"].message

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize(
    ("venue", "responses", "expected_values"),
    [
        (
            "coinbase",
            [
                [{"id": "A-USD"}, {"id": "B-USD"}, {"id": "C-USD"}],
                {
                    "A-USD": {"stats_24hour": {"last": "2", "volume": "3"}},
                    "B-USD": {},
                    "C-USD": None,
                },
            ],
            {"A-USD": 6, "B-USD": 0, "C-USD": 0},
        ),
        (
            "binance",
            [
                {
                    "symbols": [
                        {"symbol": s, "status": "TRADING", "quoteAsset": "USDT"} for s in "AB"
                    ]
                },
                [{"symbol": "A", "quoteVolume": "6"}, {"symbol": "B"}],
            ],
            {"A": 6, "B": 0},
        ),
        (
            "kraken",
            [
                {"result": {name: {"wsname": f"{name}/USD"} for name in "AB"}},
                {"result": {"A": {"v": ["1", "3"], "p": ["1", "2"]}, "B": {"v": ["1", "1"]}}},
            ],
            {"A/USD": 6, "B/USD": 0},
        ),
    ],
)
def test_incomplete_row_of_the_listing_needs_no_other_request(venue, responses, expected_values):
    remaining_responses = iter(responses)

    async def fetch_json(*_, **__):
        return next(remaining_responses)

    values = asyncio.run(VENUES[venue](VenueOptions()).fetch_traded_values(fetch_json))
    assert values == expected_values
