"""Send a batch of trades to a topic."""

import asyncio

import numpy as np
from numpy.typing import NDArray

from comove_streams.kafka.codecs.batches import extract_rows
from comove_streams.kafka.codecs.encoder import (
    RecordFormat,
    encode_arrow_records,
    encode_json_records,
)
from comove_streams.kafka.transport.producer import ProducerRecord, TopicProducer
from comove_streams.times import MILLISECOND
from comove_streams.types import TradeBatch

ROWS_PER_SEND = frozendict(json=50_000, arrow=240_000)


async def send_trades(
    producer: TopicProducer,
    trades: TradeBatch,
    record_format: RecordFormat,
    time_unit: int | None = None,
) -> None:
    """Send `trades` in time order, since a consumer drops late trades.

    JSON times count `time_unit` nanoseconds: by default, the largest unit that loses no precision.
    """
    order = await asyncio.to_thread(np.argsort, trades.times, kind="stable")
    unit = time_unit or next(
        candidate for candidate in (MILLISECOND, 1_000, 1) if not (trades.times % candidate).any()
    )

    def encode_rows(rows: NDArray[np.intp], partition_count: int) -> list[ProducerRecord]:
        chunk = extract_rows(trades, rows)
        if record_format == "arrow":
            return list(encode_arrow_records(chunk, partition_count))
        return list(encode_json_records(chunk, unit))

    partition_count, chunk_size = await producer.send([]), ROWS_PER_SEND[record_format]
    for start in range(0, len(order), chunk_size):
        rows = order[start : start + chunk_size]
        records = await asyncio.to_thread(encode_rows, rows, partition_count)
        partition_count = await producer.send(records)
