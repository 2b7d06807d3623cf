"""Records that compaction or a producer lost, and filters that match nothing."""

import pytest

from comove_streams.feed import FeedStatus
from comove_streams.kafka.codecs.encoder import encode_gap
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.staleness import TopicStalenessMonitor
from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from tests.kafka.support.decoding import create_decoder
from tests.kafka.support.harness import ProcessorHarness
from tests.kafka.support.trades import START, encode_hours, encode_trade

END = START + HOUR


def get_origins(harness):
    return [block.origin for block in harness.processor.blocks]


def get_stale_reason(harness, values):
    """Return the reason after `values` have arrived every second for 70 s."""
    status = FeedStatus()
    monitor = TopicStalenessMonitor("t", harness.config, status, harness.now)
    for _ in range(70):
        harness.fetch({0: values})
        monitor.record_fetch(harness.processor, [0], harness.now)
    return status.stale_reason


def test_missing_offsets_become_a_gap_and_are_reported():
    harness = ProcessorHarness(1, START + DAY)
    harness.fetch({0: encode_hours(0, 2)})
    harness.end_offsets[0] += 12
    harness.fetch({0: encode_hours(5, 8)})
    assert get_origins(harness) == ["trades", *["gap"] * 5, "trades"]
    assert harness.drops == {"lost": 12}
    assert "cleanup.policy" in harness.report_losses()["lost"]


def test_gap_record_of_a_producer_marks_its_blocks_and_is_reported():
    harness, gap = ProcessorHarness(1, START + DAY), FeedGap(END, END + 2 * HOUR, "HTTP 500")
    harness.fetch({0: [*encode_hours(0, 1), encode_gap(gap).value, *encode_hours(3, 5)]})
    assert get_origins(harness) == ["trades", "gap", "gap", "trades"]
    assert not harness.drops
    assert "HTTP 500" in harness.report_losses()["gap"]


def test_pending_gap_record_delays_block_close_past_the_hold_timeout():
    harness = ProcessorHarness(2, END - MINUTE)
    harness.run_until(END, {1: 0})
    pending = encode_gap(FeedGap(START, END, "the candles lag", is_pending=True)).value
    while harness.now < END + 12 * MINUTE:
        harness.fetch({0: [pending]})
        harness.run_until(harness.now + 15 * SECOND)
    assert not harness.blocks
    assert not harness.report_losses()
    assert harness.processor.idle_cause == "its producer is backfilling a gap (the candles lag)"


@pytest.mark.parametrize(
    ("flags", "flag"), [({"keep": ["type=trades"]}, "--keep"), ({"symbols": "B"}, "--symbols")]
)
def test_stale_reason_names_a_filter_that_matches_nothing(flags, flag):
    harness = ProcessorHarness(1, END, decoder=create_decoder(**flags))
    reason = get_stale_reason(harness, [encode_trade("A", END, 1.0, type="trade")])
    assert f"the filter {flag} excludes its trades, such as" in reason
    assert '"type": "trade"' in reason


def test_requested_symbol_without_trades_is_reported_once():
    harness = ProcessorHarness(1, START + DAY, decoder=create_decoder(symbols="a,Typo"))
    harness.fetch({0: encode_hours(0, 3)})
    harness.restart()
    assert harness.processor.find_missing_symbols() == ["Typo"]
    harness.reporter.report_missing_symbols()
    assert harness.report_losses()["missing_symbols"].endswith("no trade for them: Typo.")
    harness.reporter.report_missing_symbols()
    assert not harness.report_losses()


def test_invalid_records_are_reported_without_their_values():
    harness = ProcessorHarness(1, START + DAY)
    invalid = [
        b"{secret",
        None,
        encode_trade("A", START, -1),
        encode_trade("A", START + 9 * DAY, 1),
    ]
    harness.fetch({0: [*encode_hours(0, 2), *invalid]})
    messages = harness.report_losses()
    assert messages.keys() == {"malformed", "bad_price", "future"}
    assert "offset 8" in messages["malformed"]
    assert "secret" not in messages["malformed"]
