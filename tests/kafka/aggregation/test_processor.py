"""Validation, merging, backpressure and ranking, from fetches to blocks."""

import json
from dataclasses import replace

import numpy as np
import pytest

from comove_streams.calendars import create_grid
from comove_streams.errors import VenueError
from comove_streams.kafka.aggregation.processor import MAX_BLOCKS_AHEAD
from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from tests.kafka.support.harness import HOURLY_CONFIG, ProcessorHarness, encode_tick
from tests.kafka.support.trades import START, encode_hours, encode_trade, get_expected_blocks

END = START + HOUR


@pytest.mark.parametrize("time_error", [30 * MINUTE, DAY])
@pytest.mark.parametrize("read_delay", [0, 7 * DAY])
def test_future_trade_is_dropped_whenever_it_is_read(time_error, read_delay):
    harness = ProcessorHarness(1, END + read_delay)
    for time in range(END - 5 * MINUTE, END + MINUTE, 30 * SECOND):
        harness.now = time + read_delay
        future = [encode_trade("P0", time + time_error, 1.0)] if time == END - 2 * MINUTE else []
        harness.fetch({0: [*future, encode_tick(0, time)]}, timestamp=time)
    assert harness.blocks == {END: {"P0": 3_570.0}}
    assert harness.drops == {"future": 1}


@pytest.mark.parametrize("timestamp", [0, START - DAY])
def test_consistently_wrong_record_timestamps_are_ignored(timestamp):
    harness = ProcessorHarness(1, START + DAY)
    harness.fetch({0: encode_hours(0, 4)}, timestamp=timestamp)
    assert harness.blocks == get_expected_blocks(0, 3)
    assert not harness.drops


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_tie_across_partitions_does_not_depend_on_the_read_order(order):
    harness = ProcessorHarness(2, START + DAY)
    for partition in order:
        values = [encode_trade("T", END - SECOND, partition + 1), *encode_hours(0, 2)]
        harness.fetch({partition: values}, lagging=order)
    harness.fetch()
    assert harness.blocks[END]["T"] == 2


def test_partition_far_ahead_is_paused():
    harness = ProcessorHarness(2, START + 30 * DAY)
    values = {0: encode_hours(0, MAX_BLOCKS_AHEAD + 5), 1: encode_hours(0, 2, "B")}
    harness.fetch(values, lagging=[0, 1])
    assert list(harness.processor.get_fetch_positions(2)) == [1]


def test_decreased_partition_count_is_an_error():
    harness = ProcessorHarness(3, END - 2 * MINUTE)
    harness.fetch()
    with pytest.raises(VenueError, match="has 2 partitions, but had 3"):
        harness.processor.get_fetch_positions(2)


def test_top_ranks_by_traded_value_across_restarts():
    harness = ProcessorHarness(1, START + 30 * DAY, replace(HOURLY_CONFIG, top=2))
    for hour in range(8):
        sizes = {"A": 50, "B": 40, "C": 1}
        sizes |= {"D": 2, "E": 0} if hour < 4 else {"D": 9_000, "E": 900}
        time = START + hour * HOUR + MINUTE
        trades = [encode_trade(symbol, time, 2.0, size=size) for symbol, size in sizes.items()]
        harness.fetch({0: trades})
        harness.restart()
    assert ["".join(prices) for prices in harness.blocks.values()] == ["AB"] * 4 + ["AD"] * 3


def test_top_includes_portfolio_holdings():
    harness = ProcessorHarness(1, START + DAY, replace(HOURLY_CONFIG, top=1))
    harness.processor.merger.select_held_symbols = lambda symbols: {"C"} & set(symbols)
    sizes = {"A": 50, "B": 40, "C": 1}
    trades = [encode_trade(symbol, START, 2.0, size=size) for symbol, size in sizes.items()]
    harness.fetch({0: [*trades, *encode_hours(1, 2)]})
    assert harness.blocks == {END: {"A": 2.0, "C": 2.0}}


@pytest.mark.parametrize(("top", "symbol_count"), [(10, 10), (None, 10_001)])
def test_record_with_10_001_symbols_does_not_stop_the_monitor(top, symbol_count):
    harness = ProcessorHarness(1, START + DAY, replace(HOURLY_CONFIG, top=top))
    trades = [{"symbol": f"S{n}", "time": START, "price": 1, "size": 1e-4} for n in range(10_001)]
    harness.fetch({0: [json.dumps(trades).encode()]})
    harness.restart()
    harness.fetch({0: encode_hours(1, 4)})
    blocks = harness.blocks
    assert len(blocks.pop(END)) == symbol_count
    assert blocks == get_expected_blocks(1, 3)
    assert not harness.drops


def test_first_block_of_a_session_has_opening_prices_but_not_from_bars():
    grid, session_start = create_grid(HOUR, "last", "XNYS"), 1_700_058_600 * SECOND
    harness = ProcessorHarness(2, session_start + DAY, replace(HOURLY_CONFIG, grid=grid))
    bar = json.dumps({"symbol": "B", "time": session_start + MINUTE - 1, "price": 7}).encode()
    harness.fetch({0: [encode_trade("A", session_start + 2 * SECOND, 2.0), bar]})
    harness.fetch({1: [encode_trade("A", session_start + SECOND, 1.0)]})
    harness.restart()
    harness.fetch({0: [encode_trade("A", session_start + 2 * MINUTE, 3.0)]})
    (block,) = harness.processor.merger.close_blocks(session_start + HOUR)
    np.testing.assert_equal([block.prices, block.open_prices], [[3, 7], [1, np.nan]])
