"""Idle timeouts and staleness, on a real broker and the wall clock."""

import asyncio
import re
import time
from contextlib import asynccontextmanager

import pytest

from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.producer import ProducerRecord, TopicProducer, create_producer
from comove_streams.times import DAY, MINUTE, SECOND
from tests.kafka.support.commands import is_rebalanced, start_worker
from tests.kafka.support.feeds import create_topic_feed
from tests.kafka.support.trades import encode_hours, encode_trade, get_expected_blocks, index_prices
from tests.support.feeds import run_feed
from tests.support.polling import wait_until

pytestmark = pytest.mark.xdist_group("kafka")

SHORT_TIMEOUTS = {"block": "1m", "grace": "1s", "stale_after": "1s"}


@asynccontextmanager
async def run_delayed_feed(broker, topic, **flags):
    """Run a feed that is 15 minutes behind, whose partition 0 traded just before `sink.end`."""
    feed = create_topic_feed(broker.address, topic, **SHORT_TIMEOUTS | flags)
    connection = ConnectionConfig(broker.address)
    async with run_feed(feed) as sink, TopicProducer(connection, topic) as producer:
        await sink.wait_until(lambda: sink.is_caught_up)
        sink.end = (time.time_ns() - 15 * MINUTE) // MINUTE * MINUTE

        async def send_trades(*seconds_after_end):
            values = [
                encode_trade("A", sink.end + int(seconds * SECOND), 100 + seconds)
                for seconds in seconds_after_end
            ]
            await producer.send([ProducerRecord(b"A", value, 0) for value in values])

        sink.send_trades = send_trades
        await send_trades(-2.5, -2, -1.5)
        yield feed, sink


def get_idle_seconds(feed):
    match = re.search(r"no trades .* for (\d+) s", feed.status.stale_reason or "")
    return int(match[1]) if match else 0


async def check_stall_delays_block_close(broker, topic):
    async with run_delayed_feed(broker, topic) as (feed, sink):
        # A timeout that ignored the delay or the stall would have closed the block within 9 s.
        await sink.wait_until(lambda: get_idle_seconds(feed) >= 9 or sink.blocks)
        assert (sink.blocks, feed.status.is_receiving) == ([], False)
        await sink.send_trades(-0.5, 2, 3)
        await sink.wait_until(lambda: sink.blocks)
        assert index_prices(sink.blocks) == {sink.end: {"A": 99.5}}
        assert not +feed.status.drops


async def check_hold_timeout_closes_the_last_block(broker, topic):
    async with run_delayed_feed(broker, topic, hold="2s") as (_, sink):
        await sink.wait_until(lambda: sink.blocks)
        assert index_prices(sink.blocks) == {sink.end: {"A": 98.5}}


async def check_future_trades_are_dropped(broker, topic):
    async with run_delayed_feed(broker, topic) as (feed, sink):
        await sink.send_trades(*[DAY // SECOND] * 3, -1, 2)
        await sink.wait_until(lambda: sink.blocks)
        assert index_prices(sink.blocks) == {sink.end: {"A": 99}}
        assert +feed.status.drops == {"future": 3}


async def check_open_transaction_counts_as_lag(broker, topic):
    producer = create_producer(ConnectionConfig(broker.address), transactional_id=topic)
    async with run_delayed_feed(broker, topic, hold="1s") as (feed, sink), producer:
        async with producer.transaction():
            value = encode_trade("B", sink.end - SECOND, 7)
            await producer.send_and_wait(topic, value, partition=1)
            await sink.send_trades(2, 3)
            deadline = time.monotonic() + 8
            await sink.wait_until(lambda: time.monotonic() > deadline or sink.blocks)
            assert (sink.blocks, feed.status.partition_lag) == ([], {0: 0, 1: 1})
            assert "wait for partition 1" in feed.status.stale_reason
        await sink.wait_until(lambda: sink.blocks)
        assert index_prices(sink.blocks) == {sink.end: {"A": 98.5, "B": 7}}


def test_blocks_close_correctly_beside_an_empty_partition(broker):
    """The scenarios run concurrently, because each mostly waits."""
    checks = (
        check_stall_delays_block_close,
        check_hold_timeout_closes_the_last_block,
        check_future_trades_are_dropped,
        check_open_transaction_counts_as_lag,
    )
    scenarios = [check(broker, broker.create_topic(2)) for check in checks]

    async def run_scenarios():
        await asyncio.gather(*scenarios)

    asyncio.run(run_scenarios())


def test_dead_worker_prevents_block_close_and_its_partitions_are_reported(broker):
    topic = broker.create_topic(2)
    records = [
        ProducerRecord(b"", value, partition)
        for partition, symbol in enumerate("AB")
        for value in encode_hours(0, 3, symbol)
    ]
    broker.send_records(topic, records)
    blocks_topic = broker.create_topic(name=f"{topic}.blocks")
    feed = create_topic_feed(broker.address, blocks_topic, stale_after="2s")

    async def run_scenario(worker):
        async with run_feed(feed) as sink:
            await sink.wait_until(lambda: sink.blocks)
            worker.process.kill()
            expected_reason = "partition 0, 1 to be reported"
            await sink.wait_until(lambda: expected_reason in (feed.status.stale_reason or ""))
            assert index_prices(sink.blocks) == get_expected_blocks(0, 2, "AB")

    with start_worker(broker, topic) as worker:
        wait_until(lambda: is_rebalanced([worker], 2))
        asyncio.run(run_scenario(worker))
