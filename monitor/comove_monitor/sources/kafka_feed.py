"""A market's Kafka feed, with `--seed` and `--publish`."""

import asyncio
import logging
from itertools import islice
from typing import cast

from msgspec.structs import replace

from comove_monitor.config.schema import MarketConfig
from comove_monitor.output.kafka_publisher import KafkaPublisher, StoredMarket, get_published_topics
from comove_monitor.sources.files import load_file_history
from comove_monitor.sources.kafka import (
    create_subscription,
    require_kafka_config,
    validate_distinct_topics,
)
from comove_monitor.sources.resolution import get_venue_class, resolve_source
from comove_monitor.sources.venue import create_venue_feed, fetch_history
from comove_monitor.store.market_store import PAGE_SIZE
from comove_streams.errors import InputError
from comove_streams.feed import BlockSink
from comove_streams.kafka.aggregation.ranking import filter_block
from comove_streams.kafka.topic_feed import TopicFeed
from comove_streams.live.rate_limiter import RateLimiterRegistry
from comove_streams.times import format_duration
from comove_streams.types import Block, BlockHistory

log = logging.getLogger(__name__)


class KafkaMarketFeed(TopicFeed):
    """Deliver the seed history before the topic, and publish the stored results concurrently."""

    def __init__(
        self, market: MarketConfig, rate_limiters: RateLimiterRegistry | None = None
    ) -> None:
        super().__init__(create_subscription(market))
        self._market = market
        self._rate_limiters = rate_limiters
        self._kafka, _ = require_kafka_config(market)
        if prefix := self._kafka.publish:
            topics = [("--publish", topic) for topic in get_published_topics(prefix)]
            validate_distinct_topics(self._kafka, topics)

    async def run(self, sink: BlockSink) -> None:
        if not (prefix := self._kafka.publish):
            await super().run(sink)
            return
        publisher = KafkaPublisher(self.subscription.connection, prefix, cast(StoredMarket, sink))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(publisher.run())
            await super().run(sink)
            publisher.finish()

    async def deliver_seed(self, sink: BlockSink) -> Block | None:
        """Write the seed's blocks to `sink`, except the last one, which is returned."""
        if not self._kafka.seed:
            return None
        history, symbols = await self._load_seed(), self._market.symbols
        blocks = (filter_block(block, symbols) if symbols else block for block in history.blocks)
        block_count = 0
        pending: list[Block] = []
        while page := await asyncio.to_thread(list, islice(blocks, PAGE_SIZE)):
            pending += [block for block in page if block.symbols]
            await sink.write_blocks(pending[:-1])
            del pending[:-1]
            block_count += len(page)
            self.status.backfill_progress = (block_count, history.block_count)
        self.status.backfill_progress = None
        log.info("Seeded %d blocks from %s", block_count, ", ".join(self._kafka.seed))
        return pending[0] if pending else None

    async def _load_seed(self) -> BlockHistory:
        market = replace(self._market, block=format_duration(self.grid.length), kafka=None)
        source = resolve_source(self._kafka.seed)
        if not isinstance(source, str):
            return await asyncio.to_thread(load_file_history, source, market)
        if not market.calendar and (calendar := get_venue_class(source).calendar):
            raise InputError(f"the candles of {source} follow sessions; add --calendar {calendar}")
        feed = create_venue_feed(replace(market, venue=source), self._rate_limiters)
        return await fetch_history(feed)
