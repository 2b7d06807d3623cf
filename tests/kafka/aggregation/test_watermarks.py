"""When a block closes, with the default settings and a simulated clock."""

import pytest

from comove_streams.calendars import create_grid
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.times import HOUR, MINUTE, SECOND
from tests.kafka.support.harness import ProcessorHarness, encode_tick
from tests.kafka.support.trades import START, encode_hours, get_expected_blocks

END = START + HOUR
LAST_PRICE = 3_599.0


def create_harness(partition_count):
    return ProcessorHarness(partition_count, END - 2 * MINUTE)


def test_empty_partition_does_not_delay_the_block():
    harness = create_harness(2)
    harness.run_until(END + 25 * SECOND, {0: 0})
    assert harness.blocks == {END: {"P0": LAST_PRICE}}


def test_lagging_partition_delays_block_close():
    harness = create_harness(2)
    harness.run_until(END + 20 * MINUTE, {0: 0}, lagging=[1])
    assert not harness.blocks
    harness.fetch({1: [encode_tick(1, END - SECOND)]})
    harness.run_until(harness.now + 30 * SECOND, {0: 0})
    assert harness.blocks == {END: {"P0": LAST_PRICE, "P1": LAST_PRICE}}


def test_sparse_partition_delays_the_block_by_about_stale_after():
    harness = create_harness(2)
    harness.run_until(END - SECOND, {0: 0})
    harness.run_until(END, {0: 0, 1: 0})
    harness.run_until(END + 70 * SECOND, {0: 0})
    assert harness.blocks == {END: {"P0": LAST_PRICE, "P1": LAST_PRICE}}


@pytest.mark.parametrize("delays", [{0: 15 * MINUTE}, {0: 0, 1: 15 * MINUTE}])
def test_delayed_feed_loses_no_trades(delays):
    harness = create_harness(3)
    harness.run_until(END + 16 * MINUTE, delays)
    assert harness.blocks == {END: {f"P{partition}": LAST_PRICE for partition in delays}}
    assert not harness.drops


def test_delay_of_a_sparse_partition_is_preserved():
    harness = create_harness(2)
    for minute in range(0, 18, 2):
        harness.run_until(END + minute * MINUTE, {0: 0})
        harness.run_until(harness.now + SECOND, {0: 0, 1: 15 * MINUTE})
    harness.run_until(harness.now + 10 * SECOND, {0: 0})
    assert harness.blocks == {END: {"P0": LAST_PRICE, "P1": 3_540.0}}


@pytest.mark.parametrize("active_partitions", [{}, {0: 0}])
@pytest.mark.parametrize("restarts", [False, True])
def test_producer_that_stalls_across_the_block_end_loses_no_trades(active_partitions, restarts):
    harness = create_harness(2)
    harness.run_until(END - 10 * SECOND, {0: 0, 1: 0})
    if restarts:
        harness.restart()
    harness.run_until(END + 9 * MINUTE, active_partitions)
    assert not harness.blocks
    missed_times = range(END - 10 * SECOND, harness.now, SECOND)
    for partition in {0, 1} - active_partitions.keys():
        harness.fetch({partition: [encode_tick(partition, time) for time in missed_times]})
    assert harness.blocks == {END: {"P0": LAST_PRICE, "P1": LAST_PRICE}}
    assert not harness.drops


def test_hold_timeout_closes_only_the_last_block_of_an_idle_topic():
    harness = create_harness(2)
    harness.run_until(END - 10 * SECOND, {0: 0, 1: 0})
    harness.run_until(END + 10 * MINUTE)
    assert harness.blocks == {END: {"P0": 3_589.0, "P1": 3_589.0}}
    harness.run_until(END + 3 * HOUR)
    harness.fetch({0: [encode_tick(0, END - SECOND), *encode_hours(1, 4, "A")]})
    harness.fetch({1: encode_hours(1, 4, "B")})
    assert list(harness.blocks.items())[1:] == list(get_expected_blocks(1, 3, "AB").items())
    assert harness.drops == {"late": 1}


def test_outage_does_not_count_as_idle_time():
    harness = create_harness(1)
    harness.run_until(END - 10 * SECOND, {0: 0})
    harness.now += 2 * HOUR
    harness.run_until(harness.now + MINUTE)
    assert not harness.blocks


def test_last_block_of_a_session_closes_before_the_next_session():
    session_end = 1_700_082_000 * SECOND
    config = BlockConfig(create_grid(HOUR, "last", "XNYS"))
    harness = ProcessorHarness(2, session_end - MINUTE, config)
    harness.run_until(session_end, {0: 0, 1: 0})
    harness.run_until(session_end + 70 * SECOND)
    assert list(harness.blocks) == [session_end]
