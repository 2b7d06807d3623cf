"""Every path through Kafka yields the same blocks, readings and alerts as a file replay."""

import signal
from contextlib import ExitStack

import pytest

from comove_streams.times import HOUR
from tests.kafka.support.commands import (
    is_rebalanced,
    start_watch,
    start_worker,
    watch_to_end,
    write_config,
)
from tests.kafka.support.feeds import reduce_to_end
from tests.kafka.support.reference import BLOCK_COUNT, SYMBOL_COUNT
from tests.kafka.support.trades import START
from tests.support.polling import wait_until
from tests.support.released import run_comove_or_fail

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.mark.parametrize(
    ("partition_count", "record_format"), [(1, "json"), (12, "json"), (12, "arrow")]
)
def test_feed_then_watch_matches_replay(
    broker, reference, tmp_path, partition_count, record_format
):
    topic = f"fed-{partition_count}-{record_format}"
    flags = ("--partitions", partition_count, "--format", record_format)
    run_comove_or_fail("feed", reference.path, *broker.get_flags(topic), *flags)
    assert broker.get_properties(topic)["retention.ms"] == "2592000000"
    watch_to_end(broker, topic, tmp_path)
    reference.assert_matches(tmp_path)


def test_reduce_then_watch_matches_replay(broker, reference, tmp_path):
    broker.send_records(topic := broker.create_topic(12), reference.encode_records(12))
    watch_to_end(broker, reduce_to_end(broker.address, topic), tmp_path)
    reference.assert_matches(tmp_path)


@pytest.mark.parametrize("worker_count", [0, 1, 3])
def test_duplicates_with_a_delayed_and_an_empty_partition_match_replay(
    broker, reference, tmp_path, worker_count
):
    trades_topic, cutoff = broker.create_topic(12), START + (BLOCK_COUNT - 30) * HOUR
    topic = broker.create_topic(name=f"{trades_topic}.blocks") if worker_count else trades_topic
    on_time_records, delayed_records = [], []
    for row, record in zip(reference.rows, reference.encode_records(11), strict=True):
        is_delayed = record.partition == 3 and row[1] >= cutoff
        (delayed_records if is_delayed else on_time_records).extend([record] * 2)
    with ExitStack() as stack:
        config_flags = write_config(tmp_path, 'stale_after = "4s"')
        workers = [
            stack.enter_context(start_worker(broker, trades_topic, *config_flags))
            for _ in range(worker_count)
        ]
        watch = stack.enter_context(start_watch(broker, topic, tmp_path))
        wait_until(lambda: not workers or is_rebalanced(workers, 12))
        watch.wait_until(lambda: watch.get_metric("kafka_lag_records", partition="3") == 0)
        broker.send_records(trades_topic, on_time_records)
        # Blocks close up to the delayed partition's watermark, despite the empty partition.
        watch.wait_until(
            lambda: watch.get_metric("blocks_total", origin="trades") >= BLOCK_COUNT - 32
        )
        assert watch.get_metric("last_block_timestamp_seconds") * 10**9 <= cutoff
        broker.send_records(trades_topic, delayed_records)
        expected_count = 2 * 3 * BLOCK_COUNT * SYMBOL_COUNT
        watch.wait_until(lambda: watch.get_metric("trades_total") == expected_count)
        assert watch.stop() == 0
        watch_to_end(broker, topic, tmp_path)
    reference.assert_matches(tmp_path)


def test_rebalances_and_added_partitions_match_replay(broker, reference, tmp_path):
    topic, rows, half_count = broker.create_topic(2), reference.rows, len(reference.rows) // 2
    config_flags = write_config(tmp_path, kafka='session_timeout = "3s"')
    with (
        start_worker(broker, topic, *config_flags) as first,
        start_worker(broker, topic, *config_flags) as second,
    ):
        wait_until(lambda: is_rebalanced([first, second], 2))
        with start_watch(broker, topic, tmp_path / "direct") as direct:
            second.process.send_signal(signal.SIGSTOP)
            broker.send_records(topic, reference.encode_records(2, rows[:half_count]))
            wait_until(lambda: is_rebalanced([first], 2))
            # The worker resumes with a stale assignment.
            second.process.send_signal(signal.SIGCONT)
            wait_until(lambda: is_rebalanced([first, second], 2))
            direct.wait_until(lambda: direct.get_metric("trades_total") == half_count)
            broker.set_partition_count(topic, 5)
            broker.send_records(topic, reference.encode_records(5, rows[half_count:]))
            assert second.stop() == 0
            direct.wait_until(lambda: direct.get_metric("trades_total") == len(rows))
        watch_to_end(broker, f"{topic}.blocks", tmp_path / "reduced")
        assert is_rebalanced([first], 5)
    watch_to_end(broker, topic, tmp_path / "direct")
    reference.assert_matches(tmp_path / "direct")
    reference.assert_matches(tmp_path / "reduced")
