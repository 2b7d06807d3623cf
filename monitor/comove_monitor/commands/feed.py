"""`comove feed`: produce the trades of a venue or of files to a Kafka topic."""

import logging
from pathlib import Path
from typing import Annotated
lazy import asyncio

from typer import Argument
lazy from msgspec.structs import replace

from comove_monitor.commands import kafka_options, options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_monitor.commands.jobs import run_cancellable_job
lazy from comove_monitor.config.loading import get_single_market, load_config
lazy from comove_monitor.config.schema import MarketConfig
lazy from comove_monitor.signals import ignore_hangup
lazy from comove_monitor.sources.files import load_file_trades
lazy from comove_monitor.sources.kafka import create_trades_producer, require_kafka_config
lazy from comove_monitor.sources.resolution import resolve_source
lazy from comove_monitor.sources.venue import create_venue_feed
lazy from comove_streams.kafka.codecs.batches import concatenate_batches
lazy from comove_streams.kafka.codecs.encoder import RecordFormat
lazy from comove_streams.kafka.forwarder import Forwarder
lazy from comove_streams.kafka.sender import send_trades
lazy from comove_streams.kafka.transport.producer import TopicProducer

log = logging.getLogger(__name__)


@add_flags(
    kafka_options.CLUSTER,
    kafka_options.PRODUCER,
    {name: flag for name, flag in options.VENUE.items() if name != "history"},
    options.FILES,
    {name: options.BLOCKS[name] for name in ("block", "calendar")},
    options.CONFIG,
)
def run_feed(
    flags: Flags,
    sources: Annotated[
        list[str], Argument(metavar="VENUE|FILE...", help="A live venue, or trades or bars.")
    ],
) -> None:
    """Write the trades of a venue or of files to a Kafka topic."""
    ignore_hangup("feed")
    market = get_single_market(load_config(flags))
    kafka, _ = require_kafka_config(market)
    producer = create_trades_producer(market)
    source = resolve_source(sources)
    if isinstance(source, str):
        run_cancellable_job(_forward_venue(replace(market, venue=source), producer, kafka.format))
    else:
        # No signal handler: an interrupted upload must not exit with status 0.
        asyncio.run(_send_files(source, market, producer, kafka.format))


async def _forward_venue(
    market: MarketConfig, producer: TopicProducer, record_format: RecordFormat
) -> None:
    feed = create_venue_feed(market)
    await feed.fetch_identity(is_new=True)
    async with producer:
        await producer.connect()
        symbol_count = len(feed.connection.symbols)
        log.info("Sending %d symbols of %s to %s", symbol_count, market.venue, producer.topic)
        await Forwarder(feed, producer, record_format).run()


async def _send_files(
    paths: list[Path], market: MarketConfig, producer: TopicProducer, record_format: RecordFormat
) -> None:
    trades = await asyncio.to_thread(concatenate_batches, load_file_trades(paths, market))
    async with producer:
        await producer.connect()
        await send_trades(producer, trades, record_format)
    log.info("Sent %s trades to %s", f"{len(trades):,}", producer.topic)
