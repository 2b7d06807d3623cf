"""The settings of created topics, and topics that were recreated or compacted."""

import asyncio

import pytest

from comove_streams.block_grid import BlockGrid
from comove_streams.calendars import create_grid
from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.fetcher import TopicFetcher
from comove_streams.kafka.transport.producer import ProducerRecord
from comove_streams.kafka.transport.topics import TopicConfig, ensure_topic
from comove_streams.times import DAY, HOUR, MINUTE
from tests.kafka.support.feeds import read_to_end, reduce_to_end
from tests.kafka.support.trades import START, encode_hours, get_expected_blocks, index_prices
from tests.support.polling import wait_until

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.mark.parametrize(
    ("length", "calendar"), [(MINUTE, None), (HOUR, None), (HOUR, "XNYS"), (DAY, None)]
)
def test_retention_covers_the_warm_up(length, calendar):
    grid = create_grid(length, "last", calendar)
    retention = TopicConfig.for_history(grid, START).retention
    assert len(grid.list_ends(START - retention, START, 700)) == 700
    assert retention == 30 * DAY or len(grid.list_ends(START - retention, START, 999)) < 800


def test_existing_topic_with_the_default_retention_causes_a_warning(broker, caplog):
    connection, config = (
        ConnectionConfig(broker.address),
        TopicConfig.for_history(BlockGrid(HOUR), START),
    )
    asyncio.run(ensure_topic(connection, topic := broker.create_topic(), config))
    assert f"{topic} has retention.ms=604800000" in caplog.text
    assert "--add-config retention.ms=2592000000" in caplog.text
    caplog.clear()
    topic = broker.create_topic(properties={"retention.ms": "-1"})
    asyncio.run(ensure_topic(connection, topic, config))
    assert "retention.ms" not in caplog.text


@pytest.mark.parametrize("hour_count", [899, 250])
def test_recreated_topic_is_read_from_its_start(broker, hour_count):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 200))
    sink = read_to_end(broker.address, topic)
    broker.recreate_topic(topic)
    broker.send_records(topic, encode_hours(200, hour_count))
    read_to_end(broker.address, topic, sink)
    assert index_prices(sink.blocks) == get_expected_blocks(0, hour_count)
    assert "was recreated" in sink.status.losses.pending["gap"].message
    broker.send_records(topic, encode_hours(hour_count, hour_count + 1))
    assert not read_to_end(broker.address, topic, sink).status.losses.latest
    assert sink.status.trade_count == 4


def test_recreated_blocks_topic_is_read_from_its_start(broker):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 3))
    blocks_topic = reduce_to_end(broker.address, topic)
    properties = broker.get_properties(blocks_topic)
    assert (properties["cleanup.policy"], properties["retention.ms"]) == ("delete", "2592000000")
    sink = read_to_end(broker.address, blocks_topic)
    broker.recreate_topic(blocks_topic)
    for hour in 3, 4:
        broker.send_records(topic, encode_hours(hour, hour + 1))
        reduce_to_end(broker.address, topic)
    read_to_end(broker.address, blocks_topic, sink)
    assert index_prices(sink.blocks) == get_expected_blocks(0, 5)
    assert "was recreated" in sink.status.losses.pending["gap"].message


def test_compacted_topic_is_reported_as_lost_and_not_as_recreated(broker):
    properties = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    topic = broker.create_topic(properties=properties)

    def send_hours(first_hour, last_hour):
        values = encode_hours(first_hour, last_hour)
        broker.send_records(topic, [ProducerRecord(b"A", value) for value in values])

    async def count_missing_offsets():
        async with TopicFetcher(ConnectionConfig(broker.address), topic) as fetcher:
            return (await fetcher.fetch_batch(0, 40)).missing_count

    send_hours(0, 10)
    sink = read_to_end(broker.address, topic)
    send_hours(10, 698)
    send_hours(698, 899)
    wait_until(lambda: asyncio.run(count_missing_offsets()))
    read_to_end(broker.address, topic, sink)
    assert sink.status.drops["lost"] == 4 * 688 - 1
    assert [block.origin for block in sink.blocks[10:]] == ["gap"] * 688 + ["trades"] * 201
    assert index_prices(sink.blocks[697:]) == get_expected_blocks(697, 899)
    assert sink.status.losses.pending.keys() == {"lost"}
    assert "compaction deleted" in sink.status.losses.pending["lost"].message
