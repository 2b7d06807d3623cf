"""Encode trades as JSON or Arrow records, partitioned by symbol."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct, json
from numpy.typing import NDArray

from comove_streams.kafka.codecs.batches import extract_rows
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.kafka.transport.producer import ProducerRecord, get_partition
from comove_streams.time_conversion import EPOCH_UNITS
from comove_streams.times import format_time
from comove_streams.types import NO_ID, TradeBatch
lazy from comove_streams.kafka.codecs.arrow import encode_arrow

type RecordFormat = Literal["json", "arrow"]

# These limit an Arrow record to less than a broker's default maximum of 1 MB.
MAX_ARROW_ROWS = 20_000
MAX_ARROW_BYTES = 900_000
# Before this time, in 1973, the magnitude of an epoch count does not determine its unit.
_MIN_EPOCH_TIMESTAMP = max(EPOCH_UNITS)


class _JsonTrade(Struct, omit_defaults=True, gc=False):
    """The documented record format: the field names are the JSON keys."""

    symbol: str
    time: int | str
    price: float
    id: int = NO_ID


def encode_json_records(trades: TradeBatch, time_unit: int) -> Iterator[ProducerRecord]:
    """Yield one record per trade, with its time as a count of `time_unit` nanoseconds."""
    symbols, encode = trades.symbols, json.Encoder().encode
    keys = [symbol.encode() for symbol in symbols]
    columns = (trades.symbol_indices, trades.times, trades.prices, trades.ids)
    for index, time, price, trade_id in zip(*(column.tolist() for column in columns), strict=True):
        timestamp = time // time_unit if time >= _MIN_EPOCH_TIMESTAMP else format_time(time)
        trade = _JsonTrade(symbols[index], timestamp, price, trade_id)
        yield ProducerRecord(keys[index], encode(trade))


def encode_arrow_records(trades: TradeBatch, partition_count: int) -> Iterator[ProducerRecord]:
    """Yield records of many trades. Each trade goes to the partition of its symbol."""

    def encode_rows(rows: NDArray[np.intp]) -> Iterator[bytes]:
        if (
            len(rows) <= MAX_ARROW_ROWS
            and len(value := encode_arrow(extract_rows(trades, rows))) < MAX_ARROW_BYTES
        ):
            yield value
        else:
            for chunk in np.array_split(rows, max(2, math.ceil(len(rows) / MAX_ARROW_ROWS))):
                yield from encode_rows(chunk)

    symbol_partitions = [get_partition(name.encode(), partition_count) for name in trades.symbols]
    partitions = np.array(symbol_partitions)[trades.symbol_indices]
    for partition in np.unique(partitions).tolist():
        for value in encode_rows(np.flatnonzero(partitions == partition)):
            yield ProducerRecord(b"arrow", value, partition)


def encode_retraction(retraction: TradeRetraction) -> ProducerRecord:
    """Key the record by symbol, so that it follows its trade in the same partition."""
    return ProducerRecord(retraction.trade[0].encode(), json.encode(retraction))


def encode_gap(gap: FeedGap) -> ProducerRecord:
    return ProducerRecord(b"gap", json.encode(gap), 0)
