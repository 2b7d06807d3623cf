"""Fetch a topic's bytes, with no consumer group and no decoding.

`AIOKafkaConsumer` unpacks records on the event loop, does not report an unresponsive broker, and
creates a misspelled topic. This module therefore sends its own requests through aiokafka's client.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple, Self

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.transport.client import ConnectionConfig, stop_clients
from comove_streams.kafka.transport.records import FetchedRecords, FetchResult, RecordMarker

FETCH_MAX_BYTES = 4 * 2**20
MIN_PARTITION_FETCH_BYTES = 2**20
# With these two, a live topic is fetched a few times per second, not once per trade.
FETCH_MAX_WAIT_MS = 200
FETCH_MIN_BYTES = 2**18
STALL_TIMEOUT_SECONDS = 30.0
# During a longer interval between fetches, the topic may have been recreated without an error.
REVERIFY_AFTER_SECONDS = 5.0
EARLIEST, LATEST = -2, -1

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_CONSUMER_REPLICA_ID = -1


class MissingTopicError(VenueError):
    """The topic does not exist. A starting broker reports this too, so it may be transient."""


class _FetchPosition(NamedTuple):
    """`updated_at` is the monotonic time at which the partition last advanced or was caught up."""

    offset: int
    updated_at: float


class TopicFetcher:
    """A connection that reads one topic. Replace it after any of `RETRIABLE_ERRORS`."""

    def __init__(self, connection: ConnectionConfig, topic: str) -> None:
        self.topic = topic
        self._connection = connection
        self._leaders: dict[int, int] = {}
        self._has_backlog = True
        self._positions: dict[int, _FetchPosition] = {}
        self._verified_partitions: set[int] = set()
        self._fetched_at = 0.0

    async def __aenter__(self) -> Self:
        self._client = await self._connection.connect()
        try:
            await self._refresh_metadata()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop_clients(self._client.close())

    @property
    def partition_count(self) -> int:
        return len(self._leaders)

    async def fetch_records(
        self,
        positions: Mapping[int, int | None],
        markers: Mapping[int, RecordMarker | None] = frozendict(),
    ) -> list[FetchResult]:
        """Fetch once from each partition's position. None means the earliest offset.

        `markers` contains the last record read from each partition. They are verified whenever
        fetching starts or resumes, because an offset can also be valid in a recreated topic.
        """
        if time.time() - self._fetched_at > REVERIFY_AFTER_SECONDS:
            self._verified_partitions.clear()
        if resets := [
            await self._reset_partition(partition, is_recreated=True)
            for partition in sorted(positions.keys() - self._verified_partitions)
            if (marker := markers.get(partition)) and await self._is_replaced(partition, marker)
        ]:
            return resets
        self._verified_partitions.update(positions)
        offsets = {
            partition: offset for partition, offset in positions.items() if offset is not None
        }
        offsets |= await self.list_offsets(positions.keys() - offsets, EARLIEST)
        self._check_progress(offsets)
        # A broker fills its response in request order, so the longest-waiting partition is first.
        partitions = sorted(offsets, key=lambda partition: self._positions[partition].updated_at)
        fetches = await self._query_leaders(partitions, partial(self._fetch_from_leader, offsets))
        self._has_backlog = sum(len(fetch.data) for fetch in fetches) >= FETCH_MIN_BYTES
        if not fetches:
            await asyncio.sleep(FETCH_MAX_WAIT_MS / 1_000)
        # Refresh last, so that every partition older than a returned record is known.
        await self._refresh_metadata()
        self._fetched_at = time.time()
        return fetches

    async def fetch_batch(self, partition: int, offset: int) -> FetchedRecords:
        """Return the committed records from `offset` to the end of its batch, if it is in range."""

        async def query_leader(node_id: int, _: list[int]) -> list[Any]:
            # The first batch of a response is returned whole, whatever the size limit.
            return await self._send_fetch(node_id, [(partition, offset, 1)], max_wait_ms=0)

        ((_, error_code, end, _, _, aborted, *_, data),) = await self._query_leaders(
            [partition], query_leader
        )
        if error_code != errors.OffsetOutOfRangeError.errno:
            self._check_error_code(error_code)
        fetch = FetchResult(partition, offset, end, time.time_ns(), data or b"", aborted or ())
        return await asyncio.to_thread(FetchedRecords, fetch)

    async def list_offsets(self, partitions: Iterable[int], timestamp: int) -> dict[int, int]:
        """Return each partition's offset at `timestamp`, which is `EARLIEST` or `LATEST`."""

        async def query_leader(node_id: int, node_partitions: list[int]) -> list[tuple[int, int]]:
            topics = [(self.topic, [(partition, timestamp) for partition in node_partitions])]
            request = OffsetRequest(_CONSUMER_REPLICA_ID, _READ_UNCOMMITTED, topics)
            ((_, rows),) = (await self._client.send(node_id, request)).topics
            for _, error_code, *_ in rows:
                self._check_error_code(error_code)
            return [(partition, offset) for partition, _, _, offset, *_ in rows]

        return dict(await self._query_leaders(partitions, query_leader))

    async def fetch_commit_metadata(self, group: str, partition: int) -> str | None:
        """Return the metadata of a group's committed offset, or None if there is no commit.

        `AIOKafkaConsumer.committed` returns only the offset.
        """
        node_id = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
        request = OffsetFetchRequest(group, [(self.topic, [partition])])
        response = await self._client.send(node_id, request)
        self._check_error_code(response.error_code)
        ((_, ((_, offset, metadata, error_code),)),) = response.topics
        self._check_error_code(error_code)
        return None if offset < 0 else metadata or ""

    async def _refresh_metadata(self) -> None:
        brokers = self._connection.brokers
        request = MetadataRequest([self.topic], allow_auto_topic_creation=False)
        response = await self._client.send(self._client.get_random_node(), request)
        if not response.brokers:
            raise VenueError(f"Kafka at {brokers} is still starting")
        ((error_code, _, _, partitions),) = response.topics
        if error_code == errors.UnknownTopicOrPartitionError.errno:
            raise MissingTopicError(f"Kafka at {brokers} has no topic {self.topic!r}")
        self._check_error_code(error_code)
        self._client.cluster.update_metadata(response)
        self._leaders = {partition: leader for _, partition, leader, *_ in partitions}

    async def _query_leaders[T](
        self, partitions: Iterable[int], query: Callable[[int, list[int]], Awaitable[list[T]]]
    ) -> list[T]:
        by_leader = defaultdict(list)
        for partition in partitions:
            if (leader := self._leaders.get(partition, -1)) < 0:
                raise VenueError(f"partition {partition} of {self.topic} has no leader")
            by_leader[leader].append(partition)
        responses = await asyncio.gather(*starmap(query, by_leader.items()))
        return [item for response in responses for item in response]

    async def _fetch_from_leader(
        self, offsets: Mapping[int, int], node_id: int, partitions: list[int]
    ) -> list[FetchResult]:
        max_bytes = max(MIN_PARTITION_FETCH_BYTES, FETCH_MAX_BYTES // len(offsets))
        entries = [(partition, offsets[partition], max_bytes) for partition in partitions]
        max_wait_ms = 0 if self._has_backlog else FETCH_MAX_WAIT_MS
        requested_at, fetches = time.time_ns(), []
        rows = await self._send_fetch(node_id, entries, max_wait_ms)
        for partition, error_code, end, last_stable_offset, _, aborted, *_, data in rows:
            offset = offsets[partition]
            if error_code == errors.OffsetOutOfRangeError.errno:
                reset = await self._reset_partition(partition, is_recreated=False)
                if not reset.offset <= offset <= reset.end_offset:
                    fetches.append(replace(reset, is_recreated=offset > reset.end_offset))
            elif not error_code or not errors.for_code(error_code).retriable:
                self._check_error_code(error_code)
                fetches.append(
                    FetchResult(partition, offset, end, requested_at, data or b"", aborted or ())
                )
                if offset >= last_stable_offset:
                    self._positions[partition] = _FetchPosition(offset, time.monotonic())
        return fetches

    async def _send_fetch(
        self, node_id: int, entries: list[tuple[int, int, int]], max_wait_ms: int
    ) -> list[Any]:
        """Request (partition, offset, max bytes) `entries`, and return each partition's row."""
        request = FetchRequest(
            max_wait_ms, FETCH_MIN_BYTES, FETCH_MAX_BYTES, _READ_COMMITTED, [(self.topic, entries)]
        )
        response = await self._client.send(node_id, request)
        return [row for _, rows in response.topics for row in rows]

    async def _is_replaced(self, partition: int, marker: RecordMarker) -> bool:
        records = await self.fetch_batch(partition, marker.offset)
        return await asyncio.to_thread(records.contradicts, marker)

    async def _reset_partition(self, partition: int, is_recreated: bool) -> FetchResult:
        requested_at = time.time_ns()
        start = (await self.list_offsets([partition], EARLIEST))[partition]
        end = (await self.list_offsets([partition], LATEST))[partition]
        return FetchResult(
            partition, start, end, requested_at, is_reset=True, is_recreated=is_recreated
        )

    def _check_progress(self, offsets: Mapping[int, int]) -> None:
        """Raise `VenueError` if a partition with unread records has stopped advancing."""
        now, previous_positions = time.monotonic(), self._positions
        self._positions = {}
        for partition, offset in offsets.items():
            position = previous_positions.get(partition)
            if position is None or position.offset != offset:
                position = _FetchPosition(offset, now)
            if now - position.updated_at > STALL_TIMEOUT_SECONDS:
                raise VenueError(
                    f"partition {partition} of {self.topic} is stalled at offset {offset}"
                )
            self._positions[partition] = position

    def _check_error_code(self, error_code: int) -> None:
        if error_code == errors.TopicAuthorizationFailedError.errno:
            raise InputError(f"Kafka denies this user access to the topic {self.topic!r}")
        if error_code:
            raise errors.for_code(error_code)()
