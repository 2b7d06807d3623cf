"""Compute hourly last prices with Bytewax or Quix Streams, for `benchmarks.kafka`.

Arguments: the peer's name, the broker address, the topic, its record count and an output directory.
Bytewax decodes large batches with msgspec, and Quix Streams runs without changelog topics.
Each function imports its own framework, so that a peer's memory excludes the other's.
"""

import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

HOUR_MILLISECONDS = 3_600_000

# The key is the symbol and the end of the hour in milliseconds.
LastPrices = dict[tuple[str, int], float]


class JsonTrade(msgspec.Struct, gc=False):
    symbol: str
    time: int
    price: float


def run_bytewax(broker_address: str, topic: str, use_windows: bool) -> LastPrices:
    """Run the Bytewax job. Without `use_windows`, it emits results only at the end of input."""
    from bytewax import operators
    from bytewax.connectors.kafka import KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.operators import windowing
    from bytewax.testing import TestingSink, run_main

    decode_trade = msgspec.json.Decoder(JsonTrade).decode

    def decode_batch(records: list[Any]) -> list[tuple[str, JsonTrade]]:
        trades = [decode_trade(record.value) for record in records]
        if use_windows:
            return [(trade.symbol, trade) for trade in trades]
        return [(f"{trade.symbol} {trade.time // HOUR_MILLISECONDS}", trade) for trade in trades]

    flow = Dataflow("last")
    source = KafkaSource([broker_address], [topic], tail=False, batch_size=2_000)
    trades = operators.flat_map_batch("decode", operators.input("in", flow, source), decode_batch)
    if use_windows:
        clock = windowing.EventClock(
            lambda trade: datetime.fromtimestamp(trade.time / 1_000, UTC), timedelta(minutes=10)
        )
        windower = windowing.TumblingWindower(timedelta(hours=1), datetime.fromtimestamp(0, UTC))
        windows = windowing.reduce_window("hour", trades, clock, windower, lambda _, last: last)
        last_trades = operators.map_value("unwrap", windows.down, lambda window: window[1])
    else:
        last_trades = operators.reduce_final("hour", trades, lambda _, last: last)
    results: list[tuple[str, JsonTrade]] = []
    operators.output("out", last_trades, TestingSink(results))
    run_main(flow)
    return {
        (trade.symbol, (trade.time // HOUR_MILLISECONDS + 1) * HOUR_MILLISECONDS): trade.price
        for _, trade in results
    }


def run_quix_streams(
    broker_address: str, topic: str, record_count: int, state_directory: Path
) -> LastPrices:
    """Run the Quix Streams job until it has processed `record_count` records."""
    from quixstreams import Application
    from quixstreams.dataframe.windows import Last

    application = Application(
        broker_address,
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        state_dir=state_directory,
        use_changelog_topics=False,
        loglevel="ERROR",
    )
    prices: LastPrices = {}
    processed_count = 0

    def store_price(window: dict[str, Any], key: bytes, *_: Any) -> None:
        nonlocal processed_count
        prices[key.decode(), window["end"]] = window["price"]
        processed_count += 1
        if processed_count == record_count:
            application.stop()

    source = application.topic(topic, timestamp_extractor=lambda value, *_: value["time"])
    windows = application.dataframe(source).tumbling_window(HOUR_MILLISECONDS)
    windows.agg(price=Last("price")).current().update(store_price, metadata=True)
    application.run()
    return prices


def main() -> None:
    peer_name, broker_address, topic, record_count, output_directory = sys.argv[1:]
    if peer_name == "quix":
        state_directory = Path(output_directory, "state")
        prices = run_quix_streams(broker_address, topic, int(record_count), state_directory)
    else:
        prices = run_bytewax(broker_address, topic, use_windows=peer_name == "bytewax")
    rows = [[*key, price] for key, price in prices.items()]
    Path(output_directory, "prices.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
