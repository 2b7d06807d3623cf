"""Backlogs that are not in time order, and what is reported when trades are dropped."""

from dataclasses import replace
from itertools import batched

import pytest

from comove_streams.kafka.aggregation import backlog
from comove_streams.kafka.aggregation.backlog import MIN_LATE_RUN
from comove_streams.kafka.codecs.encoder import encode_retraction
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.times import DAY, HOUR, SECOND
from tests.kafka.support.harness import HOURLY_CONFIG, ProcessorHarness
from tests.kafka.support.trades import START, encode_hours, encode_trade, get_expected_blocks

HOUR_COUNT = 699
NOW = START + 60 * DAY
RECENT_TRADES = encode_hours(HOUR_COUNT - 1, HOUR_COUNT)[:3]
EARLY_RECENT_TRADES = [*encode_hours(0, 100), *RECENT_TRADES, *encode_hours(100, HOUR_COUNT)]


def read_backlog(values, fetch_size, restarts=False):
    """Return a harness that has read `values`, which were all in the topic at startup."""
    harness, chunks = ProcessorHarness(1, NOW), list(batched(values, fetch_size, strict=False))
    for index, chunk in enumerate(chunks, 1):
        harness.fetch({0: chunk}, lagging=[0], lag=max(len(values) - index * fetch_size, 0))
        if restarts:
            harness.restart()
    harness.processor.blocks += harness.processor.merger.close_blocks(NOW)
    return harness


@pytest.mark.parametrize("fetch_size", [37, 403, 10_000])
def test_recent_trades_early_in_a_backlog_make_no_trade_late(fetch_size):
    harness = read_backlog(EARLY_RECENT_TRADES, fetch_size)
    assert harness.blocks == get_expected_blocks(0, HOUR_COUNT)
    assert not harness.drops
    assert not harness.report_losses()


@pytest.mark.parametrize(("fetch_size", "restarts"), [(70, False), (10_000, False), (400, True)])
def test_backlog_sorted_by_symbol_loses_no_trade(fetch_size, restarts):
    symbols = "ABCDEFGHIJ"
    values = [value for symbol in symbols for value in encode_hours(0, 100, symbol)]
    harness = read_backlog(values, fetch_size, restarts)
    assert harness.blocks == get_expected_blocks(0, 100, symbols)
    assert not harness.drops


@pytest.mark.parametrize("fetch_size", [7, 10_000])
def test_isolated_late_trades_of_a_backlog_are_dropped_as_they_are_live(fetch_size):
    values = encode_hours(0, 1)
    for hour in range(1, 3 * MIN_LATE_RUN):
        values += encode_hours(hour, hour + 1)
        if hour % 3 == 0:
            values.append(encode_trade("A", START + hour * HOUR - SECOND, 0.5))
    values += encode_hours(3 * MIN_LATE_RUN, 3 * MIN_LATE_RUN + 9)
    values += [encode_trade("A", START + HOUR - SECOND, 0.5)] * 2
    harness = read_backlog(values, fetch_size)
    assert harness.blocks == get_expected_blocks(0, 3 * MIN_LATE_RUN + 9)
    assert harness.drops == {"late": MIN_LATE_RUN + 1}


def test_retraction_applies_to_a_late_trade_that_is_retained():
    cancelled = ("C", START + SECOND, 9.0, -1)
    retraction = encode_retraction(TradeRetraction(cancelled)).value
    values = [*encode_hours(0, 50), encode_trade(*cancelled[:3]), retraction]
    harness = read_backlog([*values, *encode_hours(0, 50, "B")], 10_000)
    assert harness.blocks == get_expected_blocks(0, 50, "AB")


def test_large_ordered_backlog_closes_blocks_before_its_end(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BUFFERED_PRICES", 15)
    harness = ProcessorHarness(1, NOW)
    harness.fetch({0: encode_hours(0, 10)}, lagging=[0], lag=10_000)
    assert not harness.blocks
    harness.fetch({0: encode_hours(10, 20)}, lagging=[0], lag=10_000)
    assert harness.blocks == get_expected_blocks(0, 19)
    # The blocks that are still open are buffered again once the order breaks.
    harness.fetch({0: [*RECENT_TRADES, *encode_hours(20, 60)]}, lagging=[0], lag=10_000)
    harness.fetch({0: encode_hours(60, HOUR_COUNT)})
    assert harness.blocks == get_expected_blocks(0, HOUR_COUNT - 1)


def test_history_that_is_written_after_startup_is_retained_while_its_blocks_are_open():
    harness = ProcessorHarness(1, NOW)
    harness.fetch()
    for chunk in batched(EARLY_RECENT_TRADES, 600, strict=False):
        harness.fetch({0: chunk})
    harness.run_until(harness.now + 10 * SECOND)
    assert harness.blocks == get_expected_blocks(0, HOUR_COUNT - 1)
    assert not harness.drops


def test_continuous_history_delays_block_close_until_the_hold_timeout():
    harness = ProcessorHarness(1, NOW, replace(HOURLY_CONFIG, hold=20 * SECOND))
    harness.fetch({0: [*encode_hours(0, 1), *RECENT_TRADES]}, lagging=[0])
    harness.fetch({0: RECENT_TRADES})
    closed_count = len(harness.blocks)
    for _ in range(20):
        harness.fetch({0: encode_hours(1, 31)})
    assert len(harness.blocks) == closed_count
    for _ in range(2):
        harness.fetch({0: encode_hours(1, 31)})
    assert harness.blocks == get_expected_blocks(0, 31)


def test_trades_for_closed_blocks_are_reported_with_the_cause(caplog):
    harness = ProcessorHarness(1, NOW)
    harness.fetch({0: encode_hours(0, 100)})
    harness.fetch({0: encode_hours(0, 100, "B")})
    message = harness.report_losses()["late"]
    assert "Dropped 396 as late" in message
    assert "Write each partition in time order" in message
    assert message in caplog.text
