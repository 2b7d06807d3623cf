"""`comove feed VENUE`, from a local exchange to a real topic."""

import asyncio
import json
import time
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from comove_streams.block_grid import BlockGrid
from comove_streams.kafka import forwarder
from comove_streams.kafka.forwarder import Forwarder
from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.producer import TopicProducer
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR, SECOND
from comove_streams.venues import VENUES
from comove_streams.venues.base import VenueOptions
from tests.kafka.support.decoding import decode_values
from tests.kafka.support.feeds import read_to_end, reduce_to_end
from tests.kafka.support.trades import index_prices
from tests.support.feeds import get_expected_prices
from tests.support.polling import TIMEOUT_SECONDS
from tests.support.processes import ComoveProcess
from tests.support.servers import run_simulated_exchange
from tests.support.venues.equity_servers import fake_api_keys  # noqa: F401

pytestmark = pytest.mark.xdist_group("kafka")


def create_alpaca_feed(channel, address="127.0.0.1:1"):
    options = VenueOptions(f"ws://{address}/ws", f"http://{address}", channel=channel)
    config = VenueFeedConfig(symbols=["A", "B", "C"], stale_after=60 * SECOND)
    return VenueFeed(VENUES["alpaca"](options), BlockGrid(HOUR), config)


def test_bar_length_is_added_to_stale_after_once():
    producer = TopicProducer(ConnectionConfig("127.0.0.1:1"), "t")
    ingestor = Forwarder(create_alpaca_feed("bars"), producer, "json").ingestor
    assert ingestor.staleness.timeout_seconds == 60 + 60


async def forward_alpaca_frames(broker, topic, record_format, frames, trade_count):
    """Serve `frames` as Alpaca, and forward them until the topic has `trade_count` trades."""

    async def handle_socket(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.receive()
        await socket.send_json([{"T": "success", "msg": "authenticated"}])
        await socket.receive()
        for frame in [[{"T": "subscription"}], *frames]:
            await socket.send_json(frame)
        await socket.receive()
        return socket

    app = web.Application()
    app.router.add_get("/ws", handle_socket)
    producer = TopicProducer(ConnectionConfig(broker.address), topic)
    async with TestServer(app) as server, producer, asyncio.timeout(TIMEOUT_SECONDS):
        feed = create_alpaca_feed("trades", f"127.0.0.1:{server.port}")
        feed.connection.symbols = ["A", "B", "C"]
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(Forwarder(feed, producer, record_format).run())
            rows = []
            while len(rows) < trade_count:
                records = await asyncio.to_thread(broker.read_records, topic)
                rows, _ = decode_values([record.value for record in records])
            task.cancel()


@pytest.mark.parametrize("record_format", ["json", "arrow"])
def test_cancelled_and_corrected_trades_do_not_price_a_block(broker, monkeypatch, record_format):
    # The mock server has no candles.
    monkeypatch.setattr(forwarder, "DEFAULT_BACKFILL_WINDOW", 0)
    end = time.time_ns() // HOUR * HOUR - HOUR

    def create_trade(symbol, seconds_after_end, price):
        timestamp = datetime.fromtimestamp(end // SECOND + seconds_after_end, UTC).isoformat()
        return {"T": "t", "S": symbol, "t": timestamp, "p": price, "i": price, "c": ["@"], "z": "C"}

    frames = [
        [create_trade("A", -9, 10), create_trade("A", -8, 99)],
        [create_trade("B", -7, 88), create_trade("C", -6, 77)],
        [
            {"T": "x", "S": "A", "p": 99, "i": 99},
            {"T": "c", "S": "B", "op": 88, "oi": 88, "cp": 20, "ci": 1, "cc": ["@"], "z": "C"},
            {"T": "x", "S": "C", "p": 77, "i": 77},
        ],
    ]
    topic = broker.create_topic(3)
    # The topic ends with the two replacements, after the four trades and their retractions.
    asyncio.run(forward_alpaca_frames(broker, topic, record_format, frames, 4 + 2))
    for source_topic in topic, reduce_to_end(broker.address, topic):
        sink = read_to_end(broker.address, source_topic)
        assert index_prices(sink.blocks)[end] == {"A": 10, "B": 20}
        assert sink.status.drops["cancelled"] == 3


def test_feed_backfills_a_disconnect_and_a_restart_and_the_venue_seeds_its_topic(broker):
    topic = broker.create_topic(3)

    def count_fed_hours():
        records = broker.read_records(topic)
        return len({json.loads(record.value).get("time", 0) // HOUR for record in records} - {0})

    with run_simulated_exchange(1, symbol_count=6, start_block=30) as exchange:
        command = ("feed", "coinbase", *exchange.flags, *broker.get_flags(topic))
        with ComoveProcess(*command, serves=False) as feed:
            feed.wait_until(lambda: count_fed_hours() > 1)
            # Reconnecting takes over a second, which is one simulated block.
            exchange.call(exchange.disconnect())
            feed.wait_until(lambda: exchange.connection_count > 1)
            hour_count = count_fed_hours()
            feed.wait_until(lambda: count_fed_hours() > hour_count + 2)
            assert feed.stop() == 0
        hour_count = count_fed_hours()
        # With the next startup, the simulated exchange passes several blocks while no feed runs.
        time.sleep(1)
        with ComoveProcess(*command, serves=False) as feed:
            feed.wait_until(lambda: count_fed_hours() > hour_count + 4)
            assert feed.stop() == 0
        fed_blocks = read_to_end(broker.address, topic).blocks[:-1]
        urls = {"ws_url": exchange.ws_url, "rest_url": exchange.rest_url}
        seeded = read_to_end(broker.address, topic, seed=["coinbase"], history="1d", **urls).blocks
        assert [block.end for block in fed_blocks] == list(
            range(fed_blocks[0].end, fed_blocks[-1].end + 1, HOUR)
        )
        assert seeded[0].origin == "candles"
        assert len(seeded) >= 23
        for end, prices in index_prices([*fed_blocks, *seeded[:20]]).items():
            assert prices == get_expected_prices(exchange, end)
