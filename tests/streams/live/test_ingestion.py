"""Test what `TradeIngestor` passes to a `TradeSink` that is not a block builder."""

from comove_streams.block_grid import BlockGrid
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR, MIN_TIMESTAMP, SECOND
from comove_streams.types import TradeAmendment
from comove_streams.venues.alpaca import Alpaca
from comove_streams.venues.coinbase import Coinbase
from tests.support.feeds import START


class RecordingSink:
    last_closed_end = START
    watermark = MIN_TIMESTAMP

    def __init__(self):
        self.events = []

    def add_trades(self, trades, now):
        self.events += trades.to_rows()

    def apply_amendments(self, amendments, now):
        self.events += amendments

    def advance_watermark(self, time):
        self.watermark = time


def create_ingestor(venue):
    feed = VenueFeed(venue, BlockGrid(HOUR), VenueFeedConfig(stale_after=60 * SECOND))
    sink = RecordingSink()
    return feed.create_ingestor(sink), sink


def test_sink_receives_amendments_after_their_trades():
    ingestor, sink = create_ingestor(Alpaca.create_parser("trades"))
    trade, cancel = ("A", START + 1, 99.0, 7), TradeAmendment("A", 99.0, 7)
    ingestor.buffer.amendments.append(cancel)
    ingestor.buffer.rows.append(trade)
    ingestor.flush()
    ingestor.flush()
    assert sink.events == [trade, cancel]


def test_duplicates_are_dropped_and_skipped_ids_mark_the_block_as_lossy():
    ingestor, sink = create_ingestor(Coinbase.create_parser())
    ingestor.buffer.rows += [("A", START + trade_id, 1.0, trade_id) for trade_id in (1, 2, 2, 5)]
    ingestor.flush()
    assert [trade_id for *_, trade_id in sink.events] == [1, 2, 5]
    assert ingestor.status.drops == {"duplicate": 1, "lost": 2}
    assert ingestor.gaps.lossy_ends == {START + HOUR}


def test_heartbeat_advances_the_sink_watermark():
    ingestor, sink = create_ingestor(Coinbase.create_parser())
    ingestor.buffer.has_heartbeat, ingestor.buffer.watermark = True, START + 5
    ingestor.flush()
    assert sink.watermark == ingestor.status.watermark == START + 5


def test_bar_length_is_added_to_the_idle_timeout_once():
    ingestor, _ = create_ingestor(Alpaca.create_parser("bars"))
    assert ingestor.staleness.timeout_seconds == 120
