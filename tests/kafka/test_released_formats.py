"""Checkpoints and `blocks/1` records that version 0.1.0 wrote still resume.

Every offset below a stored position contains a sentinel record with `SENTINEL_PRICE`. A reader that
ignores its checkpoint consumes the sentinels, and its blocks differ from the expected ones.
"""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.processes import run_comove
from tests.support.released import (
    EXPECTED,
    FIXTURES,
    copy_store,
    export_blocks,
    read_csv,
    read_json_lines,
    run_comove_or_fail,
)

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("kafka")]

TRADES_TOPIC = "released-trades"
STORED_MARKETS = ("trades", "seeded", "gap", "blocks")
MARKET_FLAGS = ("--config", FIXTURES / "config" / "kafka.toml")
SESSION_FLAGS = ("--config", FIXTURES / "config" / "sessions.toml")
FILTER_FLAGS = ("--keep", "type=trade,match", "--drop", "conditions=I,W", "--symbols", "A,B,C,D")
# The offset of released-blocks at which the stored market `blocks` resumes.
STORED_BLOCKS_POSITION = 8
# The last millisecond of the block that is open in every checkpoint: 2023-11-15T17:59:59.999Z.
SENTINEL_TIME_MS = 1_700_071_199_999
SENTINEL_PRICE = 999_999.0


def read_fixture(name):
    return read_json_lines(FIXTURES / "kafka" / f"{name}.jsonl")


def create_topic(broker, topic, records, partition_count=1):
    """Create `topic` with `records`, each of which has a `value` and an optional `partition`."""

    async def send_records(producer):
        for record in records:
            key, value = record.get("key", "").encode(), record["value"].encode()
            await producer.send(topic, value, key, record.get("partition", 0))

    broker.create_topic(partition_count, topic)
    broker.run_with_producer(send_records)


def make_sentinel_update():
    record = read_fixture("blocks")[0]
    prices = [["A", SENTINEL_TIME_MS * 10**6, SENTINEL_PRICE, 0]]
    update = json.loads(record["value"]) | {"prices": prices}
    return record | {"value": json.dumps(update, separators=(",", ":"))}


def resume_worker(broker, blocks_topic, checkpoints, *flags):
    """Commit `checkpoints` to the default group of `blocks_topic`, then run `reduce` to the end."""
    offsets = {
        TopicPartition(TRADES_TOPIC, row["partition"]): (row["offset"], row["metadata"])
        for row in checkpoints
    }

    async def commit_offsets():
        options = {"group_id": f"comove.{blocks_topic}", "enable_auto_commit": False}
        async with AIOKafkaConsumer(bootstrap_servers=broker.address, **options) as consumer:
            consumer.assign(list(offsets))
            await consumer.commit(offsets)

    asyncio.run(commit_offsets())
    topic_flags = (*broker.get_flags(TRADES_TOPIC), "--blocks-topic", blocks_topic)
    run_comove_or_fail("reduce", *topic_flags, "--until-end", *flags)


def make_watch_command(broker, state_directory, *flags):
    service_flags = ("--state", state_directory, "--listen", "127.0.0.1:0")
    return "watch", "--kafka", broker.address, "--until-end", *service_flags, *flags


@pytest.fixture(scope="module")
def trades_topic(broker):
    """Sentinels up to the stored offsets, then the trades that followed the checkpoints."""
    sentinel = {"symbol": "A", "time": SENTINEL_TIME_MS, "price": SENTINEL_PRICE, "type": "trade"}
    trades = [
        {"partition": checkpoint["partition"], "value": sentinel}
        for checkpoint in read_fixture("blocks-offsets")
        for _ in range(checkpoint["offset"])
    ] + read_fixture("next-trades")
    records = [trade | {"value": json.dumps(trade["value"])} for trade in trades]
    create_topic(broker, TRADES_TOPIC, records, partition_count=2)


@pytest.fixture(scope="module")
def resumed_store(broker, trades_topic, tmp_path_factory):
    """A copy of the store, after `watch` has read every Kafka market to the end."""
    create_topic(broker, "released-blocks", [make_sentinel_update()] * STORED_BLOCKS_POSITION)
    resume_worker(broker, "released-blocks", read_fixture("blocks-offsets"), *FILTER_FLAGS)
    state_directory = copy_store(tmp_path_factory.mktemp("resumed") / "state")
    result = run_comove_or_fail(*make_watch_command(broker, state_directory, *MARKET_FLAGS))
    return SimpleNamespace(directory=state_directory, log=result.stderr)


@pytest.mark.parametrize("market", STORED_MARKETS)
def test_stored_market_resumes_at_its_offsets_with_its_open_block(resumed_store, market):
    expected = read_csv(EXPECTED / f"{market}.resumed.csv")
    assert export_blocks(resumed_store.directory, market) == expected


def test_only_unpublished_blocks_are_published(broker, resumed_store):
    def make_keys(market, first_hour, last_hour):
        return [f"{market}/2023-11-15T{hour}:00:00Z" for hour in range(first_hour, last_hour + 1)]

    expected_origins = dict.fromkeys(make_keys("gap", 15, 17), "gap")
    for market in STORED_MARKETS:
        expected_origins |= dict.fromkeys(make_keys(market, 18, 20), "trades")
    # The stored gap ends inside the block that ends at 18:00.
    expected_origins["gap/2023-11-15T18:00:00Z"] = "gap"
    records = broker.read_records("released-output.blocks")
    origins = [(record.key.decode(), json.loads(record.value)["origin"]) for record in records]
    assert sorted(origins) == sorted(expected_origins.items())
    assert broker.get_properties("released-output.blocks")["cleanup.policy"] == "compact"


def test_stored_filters_cause_a_warning_only_if_they_differ(broker, resumed_store, tmp_path):
    warning = re.compile(r"\bfilters?\b", re.IGNORECASE)
    assert not warning.search(resumed_store.log)
    flags = (
        *broker.get_flags(TRADES_TOPIC),
        "--market",
        "trades",
        "--top",
        3,
        "--keep",
        "type=trade",
    )
    command = make_watch_command(broker, copy_store(tmp_path / "state"), *flags)
    assert warning.search(run_comove_or_fail(*command).stderr)


@pytest.mark.parametrize(
    ("name", "worker_flags", "monitor_flags"),
    [("blocks", FILTER_FLAGS, ()), ("sessions", SESSION_FLAGS, SESSION_FLAGS)],
    ids=["blocks", "sessions"],
)
@pytest.mark.usefixtures("trades_topic")
def test_released_records_are_continued_by_reduce_and_read_by_watch(
    broker, tmp_path, name, worker_flags, monitor_flags
):
    topic = f"released-{name}-continued"
    create_topic(broker, topic, read_fixture(name))
    resume_worker(broker, topic, read_fixture(f"{name}-offsets"), *worker_flags)
    flags = ("--topic", topic, "--market", name, *monitor_flags)
    run_comove_or_fail(*make_watch_command(broker, tmp_path, *flags))
    assert export_blocks(tmp_path, name) == read_csv(EXPECTED / f"{name}.resumed.csv")


def test_released_records_with_another_block_length_are_rejected(broker, tmp_path):
    create_topic(broker, topic := "released-blocks-rejected", read_fixture("blocks"))
    result = run_comove(*make_watch_command(broker, tmp_path, "--topic", topic, "--block", "5m"))
    assert result.returncode == 2, result.stderr
    assert "1h" in result.stderr
    assert "5m" in result.stderr
