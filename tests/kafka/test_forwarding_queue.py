"""Cancels and corrections yield the same blocks through a topic as they do in `watch`."""

import random
from itertools import batched

import pytest

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.kafka import forwarding_queue
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.codecs.encoder import (
    encode_arrow_records,
    encode_json_records,
    encode_retraction,
)
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.kafka.forwarding_queue import ForwardingQueue
from comove_streams.live.builder_sink import BuilderSink
from comove_streams.times import DAY, MINUTE, SECOND
from comove_streams.types import TradeAmendment, TradeBatch
from tests.kafka.support.harness import ProcessorHarness
from tests.kafka.support.trades import START, index_prices

GRACE = 15 * SECOND
END = START + MINUTE
NOW = START + DAY
GRID = BlockGrid(MINUTE)


def apply_events(sink, events):
    """Pass each event, a trade row or an amendment, to a `TradeSink`."""
    for event in events:
        if isinstance(event, TradeAmendment):
            sink.apply_amendments([event], NOW)
        else:
            sink.add_trades(TradeBatch.from_rows([event]), NOW)
    return sink


def forward_events(events, record_format="json", grid=GRID):
    """Return the record values that `feed` writes for `events`."""
    records = []
    for event in apply_events(ForwardingQueue(grid, GRACE, START, True), events).pop_events():
        if isinstance(event, TradeRetraction):
            records.append(encode_retraction(event))
        elif record_format == "json":
            records += encode_json_records(event, time_unit=1)
        else:
            records += encode_arrow_records(event, partition_count=1)
    return [record.value for record in records]


def consume_values(values, fetch_size, grid=GRID):
    """Return the blocks of a monitor that restarts after each fetch."""
    harness = ProcessorHarness(1, NOW, BlockConfig(grid, grace=GRACE))
    for chunk in batched(values, fetch_size, strict=False):
        harness.fetch({0: chunk})
        assert "malformed" not in harness.drops
        harness.restart()
    harness.processor.blocks += harness.processor.merger.close_blocks(NOW)
    return harness.blocks


def create_trade(seconds_after_end, price):
    return "A", END + seconds_after_end * SECOND, float(price), price


def create_amendment(price, corrected=None):
    return TradeAmendment("A", float(price), price, corrected)


TRADES = [create_trade(-9, 5), create_trade(-8, 10), create_trade(-7, 99)]


@pytest.mark.parametrize(
    ("events", "expected_price"),
    [
        pytest.param([create_amendment(99)], 10, id="cancel"),
        pytest.param([create_amendment(99, (11.0, 1))], 11, id="correction"),
        pytest.param([create_amendment(10)], 99, id="earlier trade"),
        pytest.param([create_amendment(10), create_amendment(99)], 5, id="outranked trade"),
        pytest.param([*map(create_amendment, (99, 10, 5))], None, id="every trade"),
        pytest.param([create_trade(14, 1), create_amendment(99)], 10, id="within grace"),
        pytest.param([create_trade(15, 1), create_amendment(99)], 99, id="late"),
    ],
)
@pytest.mark.parametrize("fetch_size", [1, 2, 100])
@pytest.mark.parametrize("record_format", ["json", "arrow"])
def test_amendment_reprices_the_block(events, expected_price, fetch_size, record_format):
    blocks = consume_values(forward_events(TRADES + events, record_format), fetch_size)
    assert blocks.get(END) == (expected_price and {"A": expected_price})


@pytest.mark.parametrize("fetch_size", [1, 3, 100])
def test_resent_records_do_not_restore_a_cancelled_trade(fetch_size):
    values = forward_events([*TRADES, create_amendment(99)])
    assert consume_values(values * 2, fetch_size) == {END: {"A": 10}}


def test_retraction_does_not_clear_a_later_backfilled_candle():
    candle = forward_events([("A", END - 1, 12.0, -1)])
    values = candle + forward_events([*TRADES, create_amendment(99)])
    assert consume_values(values, 1) == {END: {"A": 12}}


@pytest.mark.parametrize("price_rule", ["last", "nearest"])
@pytest.mark.parametrize("seed", range(10))
def test_random_amendments_yield_the_blocks_of_a_direct_feed(price_rule, seed):
    rng, grid, events, rows = random.Random(seed), BlockGrid(MINUTE, price_rule), [], []
    for index in range(1, 100):
        if rows and rng.random() < 0.45:
            symbol, _, price, trade_id = rng.choice(rows[-5:])
            corrected = rng.choice([None, None, (price + 0.5, rng.randrange(100, 10**9))])
            events.append(TradeAmendment(symbol, price, trade_id, corrected))
        else:
            time = START + (3 * index + rng.randrange(8)) * SECOND
            rows.append((rng.choice("AB"), time, float(index), index))
            events.append(rows[-1])
    builder = apply_events(BuilderSink(BlockBuilder(grid, GRACE), True), events).builder
    expected = index_prices(block for block in builder.close_all_blocks() if block.symbols)
    values = forward_events(events, rng.choice(["json", "arrow"]), grid)
    assert any(b"retraction" in value for value in values)
    assert consume_values(values, rng.choice([1, 3, 7, 1_000]), grid) == expected


def test_full_queue_drops_and_counts_the_oldest_trades(monkeypatch):
    monkeypatch.setattr(forwarding_queue, "MAX_QUEUED_TRADES", 2)
    queue = apply_events(ForwardingQueue(GRID, GRACE, START, False), TRADES)
    assert [row for batch in queue.pop_events() for row in batch.to_rows()] == TRADES[1:]
    assert queue.overflow_count == 1
