"""Time `watch --kafka` against Bytewax and Quix Streams, on a real broker.

Each program reads a tiny topic and a long one, each in a new process. Its rate is the difference
in trades over the difference in time, so startup is excluded for all. The long JSON topics are
prefixes of one stream, sized so that every program reads for a few seconds. Every program's output
for its long topic is checked.
"""

import argparse
import asyncio
import csv
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import numpy as np

from benchmarks.common import (
    PEERS_DIRECTORY,
    ROOT,
    ResourceUsage,
    add_peer_option,
    call_in_subprocess,
    compute_median_usage,
    create_parser,
    get_run_count,
    measure_comove,
    measure_process,
    print_table_header,
    print_table_row,
)
lazy from comove_streams.kafka.codecs.encoder import RecordFormat
lazy from comove_streams.kafka.sender import send_trades
lazy from comove_streams.kafka.transport.client import ConnectionConfig
lazy from comove_streams.kafka.transport.producer import TopicProducer
lazy from comove_streams.kafka.transport.topics import TopicConfig
lazy from comove_streams.types import NO_ID, TradeBatch

SYMBOL_COUNT = 500
PARTITION_COUNT = 12
TRADES_PER_HOUR, QUICK_TRADES_PER_HOUR = 150_000, 1_000
# An hour of the Arrow topic has this many times the trades of an hour of the JSON topics.
ARROW_SIZE_FACTOR = 20
JSON_HOURS, ARROW_HOURS = 32, 12
TINY_TOPIC_HOURS, TINY_TRADES_PER_HOUR = 2, 200
START_MILLISECONDS = 1_700_002_800_000
HOUR_MILLISECONDS = 3_600_000
# The label of each peer, and the hours of trades that it reads.
PEERS = {
    "bytewax": ("Bytewax, tumbling windows", 3),
    "bytewax-final": ("Bytewax, output only at the end", 4),
    "quix": ("Quix Streams", 1),
}

# The symbol, the end of the hour in milliseconds, and the last price.
type PriceRow = tuple[str, int, float]
# Runs a program on a topic. The second argument is whether to check its output.
type TopicMeasurer = Callable[[BenchmarkTopic, bool], ResourceUsage]


@dataclass(frozen=True)
class ProgramRate:
    """The trades per second of wall time and per second of CPU time, without startup."""

    wall: float
    cpu: float


@dataclass(frozen=True)
class BenchmarkTopic:
    broker_address: str
    name: str
    trade_count: int
    expected_prices: list[PriceRow]


def create_topic(
    broker_address: str, record_format: RecordFormat, hour_count: int, batch_size: int
) -> BenchmarkTopic:
    """Create a topic with `batch_size` simulated trades in each of `hour_count` hours."""
    rng = np.random.default_rng(0)
    symbols = [f"S{index:03}-USD" for index in range(SYMBOL_COUNT)]
    name = f"{record_format}-{hour_count}-{batch_size}"
    expected_prices: list[PriceRow] = []

    async def send_batches() -> None:
        base_prices = np.full(SYMBOL_COUNT, 100.0)
        connection = ConnectionConfig(broker_address)
        async with TopicProducer(connection, name, None, TopicConfig(PARTITION_COUNT)) as producer:
            for hour in range(hour_count):
                start = START_MILLISECONDS + hour * HOUR_MILLISECONDS
                base_prices *= np.exp(0.01 * (rng.normal() + rng.normal(size=SYMBOL_COUNT)))
                indices = rng.integers(SYMBOL_COUNT, size=batch_size, dtype=np.int32)
                times = (start + np.sort(rng.integers(HOUR_MILLISECONDS, size=batch_size))) * 10**6
                prices = (base_prices[indices] + rng.normal(0, 0.05, batch_size)).round(2)
                last_prices = dict(zip(indices.tolist(), prices.tolist(), strict=True))
                expected_prices.extend(
                    (symbols[index], start + HOUR_MILLISECONDS, price)
                    for index, price in last_prices.items()
                )
                batch = TradeBatch(symbols, indices, times, prices, np.full(batch_size, NO_ID))
                await send_trades(producer, batch, record_format)

    asyncio.run(send_batches())
    return BenchmarkTopic(broker_address, name, batch_size * hour_count, expected_prices)


def check_prices(program_name: str, prices: list[PriceRow], topic: BenchmarkTopic) -> None:
    if sorted(prices) != sorted(topic.expected_prices):
        sys.exit(f"{program_name} did not output the expected prices for topic {topic.name!r}")


def export_prices(state_directory: Path) -> list[PriceRow]:
    path = state_directory / "blocks.csv"
    measure_comove("export", "--state", state_directory, "--blocks", path)
    _, *rows = csv.reader(path.read_text().splitlines())
    return [
        (symbol, int(datetime.fromisoformat(end).timestamp()) * 1_000, float(price))
        for end, symbol, price in rows
    ]


def measure_watch(
    topic: BenchmarkTopic, is_checked: bool, source_topic: str | None = None
) -> ResourceUsage:
    """Time `watch` on `topic`, or on the `source_topic` that was reduced from it."""
    with TemporaryDirectory() as state_directory:
        usage = measure_comove(
            *("watch", "--kafka", topic.broker_address, "--topic", source_topic or topic.name),
            *("--until-end", "--state", state_directory, "--listen", "127.0.0.1:0"),
        )
        if is_checked:
            check_prices("comove", export_prices(Path(state_directory)), topic)
    return usage


def measure_reduce(topic: BenchmarkTopic, is_checked: bool) -> ResourceUsage:
    """Time one `reduce` worker. An untimed `watch` checks the blocks that it wrote."""
    blocks_topic = f"blocks-{os.urandom(8).hex()}"
    usage = measure_comove(
        *("reduce", "--kafka", topic.broker_address, "--topic", topic.name),
        *("--until-end", "--blocks-topic", blocks_topic),
    )
    if is_checked:
        measure_watch(topic, is_checked, blocks_topic)
    return usage


def measure_peer(
    peer_python: str, peer_name: str, topic: BenchmarkTopic, is_checked: bool
) -> ResourceUsage:
    with TemporaryDirectory() as directory:
        usage = measure_process(
            *(peer_python, PEERS_DIRECTORY / "kafka_last_prices.py", peer_name),
            *(topic.broker_address, topic.name, topic.trade_count, directory),
        )
        rows = json.loads(Path(directory, "prices.json").read_text())
    if is_checked:
        check_prices(peer_name, list(map(tuple, rows)), topic)
    return usage


def report_rate(
    label: str,
    measure_topic: TopicMeasurer,
    topics: tuple[BenchmarkTopic, BenchmarkTopic],
    run_count: int,
) -> ProgramRate:
    """Print a program's table row for the tiny and the long one of `topics`."""
    tiny_topic, long_topic = topics
    # The two alternate, so that a change in the machine's speed affects both.
    runs = [
        (measure_topic(tiny_topic, False), measure_topic(long_topic, index == 0))
        for index in range(run_count)
    ]
    startup, total = map(compute_median_usage, zip(*runs, strict=True))
    trade_count = long_topic.trade_count - tiny_topic.trade_count
    rate = ProgramRate(
        trade_count / (total.wall_seconds - startup.wall_seconds),
        trade_count / (total.cpu_seconds - startup.cpu_seconds),
    )
    print_table_row(
        label,
        f"{rate.wall:,.0f}",
        f"{1e9 / rate.cpu:,.0f} ns",
        f"{long_topic.trade_count:,}",
        f"{startup.wall_seconds:.1f} s",
        f"{startup.peak_megabytes:,.0f}, {total.peak_megabytes:,.0f}",
    )
    return rate


def compare_programs(broker_address: str, options: argparse.Namespace) -> None:
    run_count = get_run_count(options.quick)
    hourly_count = QUICK_TRADES_PER_HOUR if options.quick else TRADES_PER_HOUR

    @cache
    def get_topic(record_format: RecordFormat, hour_count: int, batch_size: int) -> BenchmarkTopic:
        topic = call_in_subprocess(
            create_topic, broker_address, record_format, hour_count, batch_size
        )
        # Flush the topic to disk now, or the write-back would slow the next program.
        os.sync()
        return topic

    def get_tiny_topic(record_format: RecordFormat) -> BenchmarkTopic:
        return get_topic(record_format, TINY_TOPIC_HOURS, TINY_TRADES_PER_HOUR)

    def report_program(
        label: str, measure_topic: TopicMeasurer, record_format: RecordFormat, hour_count: int
    ) -> ProgramRate:
        batch_size = hourly_count * (ARROW_SIZE_FACTOR if record_format == "arrow" else 1)
        topics = get_tiny_topic(record_format), get_topic(record_format, hour_count, batch_size)
        return report_rate(label, measure_topic, topics, run_count)

    # An untimed run fills numba's cache.
    measure_watch(get_tiny_topic("json"), True)
    print(f"{SYMBOL_COUNT} symbols in {PARTITION_COUNT} partitions. No rate includes startup.")
    print_table_header(
        *("Program", "Trades per second", "CPU per trade"),
        *("Trades", "Startup", "Peak MB, tiny and long topic"),
    )
    json_rate = report_program("watch, JSON", measure_watch, "json", JSON_HOURS)
    peer_rates = [
        report_program(label, partial(measure_peer, options.peer_python, name), "json", hour_count)
        for name, (label, hour_count) in PEERS.items()
        if options.peer_python
    ]
    arrow_rate = report_program("watch, Arrow", measure_watch, "arrow", ARROW_HOURS)
    if options.reduce:
        report_program("reduce, JSON", measure_reduce, "json", JSON_HOURS)
        report_program("reduce, Arrow", measure_reduce, "arrow", ARROW_HOURS)
    if peer_rates:
        print(
            "\nSpeedup of watch over the fastest peer: "
            f"{json_rate.wall / max(rate.wall for rate in peer_rates):.1f} by wall time, "
            f"{json_rate.cpu / max(rate.cpu for rate in peer_rates):.1f} by CPU time"
        )
    else:
        print("\nThe peers were skipped, because --peer-python is not set.")
    print(f"Speedup of Arrow over JSON: {arrow_rate.wall / json_rate.wall:.1f}")


@contextmanager
def run_broker(port: int) -> Iterator[str]:
    """Run a Kafka broker on loopback, and yield its address."""
    script = ROOT / ".ci" / "kafka-broker"
    with TemporaryDirectory() as directory:
        try:
            command = [script, "start", directory, str(port)]
            yield subprocess.check_output(command, text=True).strip()
        finally:
            subprocess.run([script, "stop", directory], check=True)


def main() -> None:
    parser = create_parser(__doc__)
    add_peer_option(parser)
    parser.add_argument("--reduce", action="store_true", help="also time a `reduce` worker")
    parser.add_argument("--port", type=int, default=29692, help="the broker uses PORT and PORT + 1")
    options = parser.parse_args()
    with run_broker(options.port) as broker_address:
        compare_programs(broker_address, options)


if __name__ == "__main__":
    main()
