"""Fetching from a real broker: compression, transactions and failures."""

import asyncio

import pytest

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.transport import fetcher
from tests.kafka.support.feeds import create_topic_feed, read_to_end
from tests.kafka.support.trades import encode_hours, get_expected_blocks, index_prices
from tests.support.feeds import run_feed
from tests.support.network import find_free_port
from tests.support.processes import run_comove
from tests.support.released import run_comove_or_fail

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(broker, codec):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 50), codec)
    assert index_prices(read_to_end(broker.address, topic).blocks) == get_expected_blocks(0, 50)


def test_aborted_transactions_are_not_read(broker):
    topic = broker.create_topic()

    async def send_transactions(producer):
        for hour in range(3):
            for values, end_transaction in (
                (encode_hours(hour, hour + 1), producer.commit_transaction),
                (encode_hours(hour, hour + 1, "ABORTED"), producer.abort_transaction),
            ):
                await producer.begin_transaction()
                for value in values:
                    await producer.send(topic, value)
                await producer.flush()
                await end_transaction()

    broker.run_with_producer(send_transactions, transactional_id=topic)
    assert index_prices(read_to_end(broker.address, topic).blocks) == get_expected_blocks(0, 3)


def test_missing_topic_is_reported_and_not_created(broker):
    with pytest.raises(InputError, match="has no topic 'trdaes'"):
        read_to_end(broker.address, "trdaes")
    assert "trdaes" not in broker.list_topics()


def test_check_verifies_the_broker_and_the_topic(broker):
    assert (
        "responds" in run_comove_or_fail("check", *broker.get_flags(broker.create_topic())).stdout
    )
    result = run_comove("check", *broker.get_flags("trdaes"))
    assert (result.returncode, "has no topic 'trdaes'" in result.stdout) == (2, True)


def test_unreachable_broker_is_reported():
    with pytest.raises(VenueError, match=r"cannot reach Kafka .* refused"):
        read_to_end(f"127.0.0.1:{find_free_port()}", "t")


def test_stalled_client_is_detected_and_replaced(broker, monkeypatch):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 3))
    feed = create_topic_feed(broker.address, topic, stale_after="1s")
    fetch_from_leader, stall_detected = fetcher.TopicFetcher._fetch_from_leader, asyncio.Event()

    async def fetch_after_detection(self, *arguments):
        return await fetch_from_leader(self, *arguments) if stall_detected.is_set() else []

    monkeypatch.setattr(fetcher.TopicFetcher, "_fetch_from_leader", fetch_after_detection)
    monkeypatch.setattr(fetcher, "STALL_TIMEOUT_SECONDS", 2)

    async def run_scenario():
        async with run_feed(feed) as sink:
            await sink.wait_until(lambda: "stalled at offset 0" in (feed.status.stale_reason or ""))
            assert feed.status.reconnect_count
            stall_detected.set()
            await sink.wait_until(lambda: sink.blocks)
            assert index_prices(sink.blocks) == get_expected_blocks(0, 2)

    asyncio.run(run_scenario())
