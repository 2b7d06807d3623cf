"""Write records to a topic."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2

from comove_streams.errors import VenueError
from comove_streams.kafka.transport.client import (
    REQUEST_TIMEOUT_SECONDS,
    RETRIABLE_ERRORS,
    ConnectionConfig,
    stop_clients,
)
from comove_streams.kafka.transport.retry import RetryLoop
from comove_streams.kafka.transport.topics import TopicConfig, ensure_topic

MAX_BATCH_BYTES = 2**18
SEND_TIMEOUT_SECONDS = 2.0 * REQUEST_TIMEOUT_SECONDS


class ProducerRecord(NamedTuple):
    """A record to send. If `partition` is None, `get_partition` derives it from the key."""

    key: bytes
    value: bytes | None
    partition: int | None = None
    headers: Sequence[tuple[str, bytes]] = ()


@lru_cache(2**14)
def get_partition(key: bytes, partition_count: int) -> int:
    """Return the partition that Kafka's default partitioner assigns to `key`."""
    return int(murmur2(key) & 0x7FFFFFFF) % partition_count


def create_producer(
    connection: ConnectionConfig, compression: str | None = None, **options: Any
) -> Any:
    """Create an idempotent aiokafka producer, not yet started."""
    return AIOKafkaProducer(
        enable_idempotence=True,
        compression_type=compression,
        max_batch_size=MAX_BATCH_BYTES,
        metadata_max_age_ms=5_000,
        **connection.get_client_options() | options,
    )


async def send_records(producer: Any, topic: str, records: Sequence[ProducerRecord]) -> None:
    """Send `records` in order within each partition, and wait for all acknowledgements."""
    partition_count, by_partition = len(await producer.partitions_for(topic)), defaultdict(list)
    for record in records:
        if (partition := record.partition) is None:
            partition = get_partition(record.key, partition_count)
        by_partition[partition].append(record)

    def build_batches(partition: int) -> list[Any]:
        batches = [producer.create_batch()]
        for key, value, _, headers in by_partition[partition]:
            # An empty batch accepts a record of any size, so this loop ends.
            while (
                batches[-1].append(key=key, value=value, timestamp=None, headers=[*headers]) is None
            ):
                batches.append(producer.create_batch())
        return batches

    async def send_batches(partition: int) -> None:
        for batch in await asyncio.to_thread(build_batches, partition):
            await (await producer.send_batch(batch, topic, partition=partition))

    await asyncio.gather(*map(send_batches, by_partition))


class TopicProducer:
    """Delivers records at least once and in order. Creates a missing topic."""

    def __init__(
        self,
        connection: ConnectionConfig,
        topic: str,
        compression: str | None = None,
        topic_config: TopicConfig | None = None,
    ) -> None:
        self.topic = topic
        self.connection = connection
        self._compression = compression
        self._topic_config = topic_config or TopicConfig()
        self._producer: Any = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """Connect without retrying. Raise `VenueError` or `InputError` with the cause."""
        try:
            await self.send_once([])
        except RETRIABLE_ERRORS as error:
            raise VenueError(self.connection.describe_error(error)) from None

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop_clients(producer.stop())

    async def send_once(self, records: Sequence[ProducerRecord]) -> int:
        """Send `records` and return the partition count. May raise any of `RETRIABLE_ERRORS`."""
        try:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                if not self._producer:
                    await ensure_topic(self.connection, self.topic, self._topic_config)
                    self._producer = create_producer(self.connection, self._compression)
                    await self._producer.start()
                await send_records(self._producer, self.topic, records)
                return len(await self._producer.partitions_for(self.topic))
        except RETRIABLE_ERRORS:
            await self.close()
            raise

    async def send(self, records: Sequence[ProducerRecord]) -> int:
        """Retry `send_once` until it succeeds."""
        retry_loop = RetryLoop(self.connection, f"retrying the write to {self.topic}")
        return await retry_loop.run(partial(self.send_once, records))
