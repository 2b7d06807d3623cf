"""Publish stored blocks, readings and alerts to Kafka, in order and at least once."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple, Protocol

from msgspec import json

from comove_monitor.store.market_store import MarketStore
from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.producer import ProducerRecord, TopicProducer
from comove_streams.kafka.transport.topics import TopicConfig
from comove_streams.times import MIN_TIMESTAMP, format_time

POLL_INTERVAL_SECONDS = 0.5
PAGE_SIZE = 100
# Compaction retains the last value of each key indefinitely.
TOPIC_CONFIG = TopicConfig(cleanup_policy="compact")
# The store's metadata key for a topic's cursor; it must not change.
CURSOR_KEY_FORMAT = "published {topic}"


class StoredMarket(Protocol):
    """A market whose store may be used only on its engine thread."""

    store: MarketStore

    async def run_on_engine_thread(self, function: Callable[..., Any], *arguments: Any) -> Any: ...


class _StoredItem(NamedTuple):
    """`position` orders the items of one topic. `key` is unique within the market."""

    position: int
    key: str
    value: Any


def _load_blocks(store: MarketStore, after: int) -> list[_StoredItem]:
    items = []
    for block in islice(store.iter_blocks(after), PAGE_SIZE):
        time = format_time(block.end)
        prices = dict(zip(block.symbols, block.prices.tolist(), strict=True))
        value = {"market": store.market_name, "time": time, "origin": block.origin}
        items.append(_StoredItem(block.end, time, value | {"prices": prices}))
    return items


def _load_readings(store: MarketStore, after: int) -> list[_StoredItem]:
    items = []
    for end, reading in islice(store.iter_readings(after), PAGE_SIZE):
        time = format_time(end)
        items.append(_StoredItem(end, time, {"market": store.market_name, "time": time} | reading))
    return items


def _load_alerts(store: MarketStore, after: int) -> list[_StoredItem]:
    return [
        _StoredItem(row_id, f"{alert.id}/{alert.status}", alert)
        for row_id, alert in store.get_alerts_after(after, PAGE_SIZE)
    ]


_LOADERS = frozendict(blocks=_load_blocks, readings=_load_readings, alerts=_load_alerts)


def get_published_topics(prefix: str) -> list[str]:
    return [f"{prefix}.{suffix}" for suffix in _LOADERS]


class KafkaPublisher:
    """Publishes from the store, so that an unavailable broker delays no block and no alert."""

    def __init__(self, connection: ConnectionConfig, prefix: str, market: StoredMarket) -> None:
        self._producers = [
            TopicProducer(connection, topic, topic_config=TOPIC_CONFIG)
            for topic in get_published_topics(prefix)
        ]
        self._market = market
        self._finish_requested = asyncio.Event()

    def finish(self) -> None:
        """Make `run` return once all stored records have been published."""
        self._finish_requested.set()

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            for producer in self._producers:
                await stack.enter_async_context(producer)
            while not self._finish_requested.is_set():
                await self._publish_pending()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._finish_requested.wait(), POLL_INTERVAL_SECONDS)
            await self._publish_pending()

    async def _publish_pending(self) -> None:
        market = self._market
        for suffix, producer in zip(_LOADERS, self._producers, strict=True):
            cursor_key = CURSOR_KEY_FORMAT.format(topic=producer.topic)
            while page := await market.run_on_engine_thread(self._load_page, suffix, cursor_key):
                records, cursor = page
                await producer.send(records)
                await market.run_on_engine_thread(market.store.set_metadata, cursor_key, cursor)

    def _load_page(
        self, suffix: str, cursor_key: str
    ) -> tuple[list[ProducerRecord], list[Any]] | None:
        """Return the next unpublished records, and the [fingerprint, position] cursor after them.

        A changed fingerprint means that the results were recomputed, so all are published again.
        """
        store = self._market.store
        fingerprint = None if suffix == "blocks" else store.get_metadata("fingerprint")
        published_fingerprint, position = store.get_metadata(cursor_key) or (None, MIN_TIMESTAMP)
        after = position if published_fingerprint == fingerprint else MIN_TIMESTAMP
        if not (items := _LOADERS[suffix](store, after)):
            return None
        records = [
            ProducerRecord(f"{store.market_name}/{item.key}".encode(), json.encode(item.value), 0)
            for item in items
        ]
        return records, [fingerprint, items[-1].position]
