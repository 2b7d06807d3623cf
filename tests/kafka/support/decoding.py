"""Decode record values with the decoder that command-line flags configure."""

import json

from comove_streams.kafka.transport.records import FetchedRecords, FetchResult
from tests.kafka.support.feeds import create_topic_feed
from tests.kafka.support.harness import build_record_batch
from tests.kafka.support.trades import encode_trade

TIME_MS, TIME_NS = 1_700_000_000_123, 1_700_000_000_123_000_000
VALID_RECORD = encode_trade("A", TIME_NS, 1.5)
EXPECTED_ROWS = [("A", TIME_NS, 1.5, -1)]


def create_decoder(**flags):
    return create_topic_feed("127.0.0.1:1", "t", **flags).subscription.decoder


def decode_values(values, key=None, decoder=None, headers=(), **flags):
    """Return the trade rows and the drop counts. Dicts and lists are encoded as JSON first."""
    values = [
        json.dumps(value).encode() if isinstance(value, dict | list) else value for value in values
    ]
    records = FetchedRecords(
        FetchResult(0, 0, 0, 0, build_record_batch(values, key=key, headers=headers))
    )
    result = (decoder or create_decoder(**flags)).decode_records(records)
    return [row for batch in result.batches for row in batch.trades.to_rows()], +result.drops
