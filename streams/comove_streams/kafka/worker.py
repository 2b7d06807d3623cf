"""The `reduce` worker: a member of a consumer group that reduces trades to updates."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from aiokafka import TopicPartition

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.aggregation.messages import GAP_CAUSE, PartitionUpdate, encode_update
from comove_streams.kafka.aggregation.partition_reducer import PartitionCheckpoint, PartitionReducer
from comove_streams.kafka.codecs.decoder import RejectedRecord
from comove_streams.kafka.dead_letters import DeadLetterProducer
from comove_streams.kafka.loss_reporter import report_drops
from comove_streams.kafka.subscription import Subscription
from comove_streams.kafka.transport.client import stop_clients
from comove_streams.kafka.transport.fetcher import TopicFetcher
from comove_streams.kafka.transport.group import GroupMember
from comove_streams.kafka.transport.producer import (
    SEND_TIMEOUT_SECONDS,
    ProducerRecord,
    create_producer,
    send_records,
)
from comove_streams.kafka.transport.records import FetchResult
from comove_streams.kafka.transport.retry import RetryLoop
from comove_streams.kafka.transport.topics import TopicConfig, ensure_topic
from comove_streams.losses import LossLog
from comove_streams.times import MILLISECOND, MIN_TIMESTAMP, SECOND

log = logging.getLogger(__name__)

STARTUP_TIMEOUT_SECONDS = 30.0
MAX_UPDATE_INTERVAL = 5 * SECOND
MIN_UPDATE_INTERVAL = SECOND // 2


class _PartitionTask:
    """An assigned partition, with the only transactional producer that may commit for it."""

    reducer: PartitionReducer

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.committed_at = 0
        self.committed_phase = (MIN_TIMESTAMP, False)


class ReduceWorker:
    """Writes the updates of its assigned partitions to `blocks_topic`, exactly once.

    `session_timeout` is how long the group waits for an unresponsive member, in nanoseconds.
    """

    def __init__(
        self, subscription: Subscription, blocks_topic: str, group: str, session_timeout: int
    ) -> None:
        self._subscription = subscription
        self._blocks_topic = blocks_topic
        self._group = group
        self._session_timeout_ms = session_timeout // MILLISECOND
        self._rebalance_timeout_seconds = SEND_TIMEOUT_SECONDS + 2 * session_timeout / SECOND
        self._dead_letters = DeadLetterProducer(subscription)
        self._retry_loop = RetryLoop(subscription.connection, "rejoining the group")
        self._tasks: dict[int, _PartitionTask] = {}
        self._has_parsed = False
        self._drops: Counter[str] = Counter()
        self._losses = LossLog()

    async def run(self) -> None:
        await self._wait_for_broker()
        async with self._dead_letters:
            await self._retry_loop.run(self._run_session)

    async def _wait_for_broker(self) -> None:
        """Retry for a limited time: with no state, an outage resembles a wrong address."""
        subscription = self._subscription
        deadline = time.monotonic() + (0 if subscription.until_end else STARTUP_TIMEOUT_SECONDS)

        def check_deadline(reason: str) -> None:
            if time.monotonic() > deadline:
                raise VenueError(reason)

        max_delay = STARTUP_TIMEOUT_SECONDS / 10
        retry_loop = RetryLoop(subscription.connection, "retrying", check_deadline, max_delay)
        await retry_loop.run(subscription.check_access)

    async def _run_session(self) -> None:
        """Join the group and reduce. After an error, uncommitted work is discarded and redone."""
        connection, topic = self._subscription.connection, self._subscription.topic
        async with TopicFetcher(connection, topic) as fetcher:
            topic_config = TopicConfig.for_history(
                self._subscription.block_config.grid, time.time_ns()
            )
            await ensure_topic(connection, self._blocks_topic, topic_config)
            member = GroupMember(connection, topic, self._group, self._session_timeout_ms)
            try:
                async with asyncio.timeout(self._rebalance_timeout_seconds):
                    await member.start()
                while not await self._poll_topic(member, fetcher):
                    self._retry_loop.reset_backoff()
            finally:
                tasks, self._tasks = self._tasks.values(), {}
                await stop_clients(member.stop(), *(task.producer.stop() for task in tasks))

    async def _poll_topic(self, member: GroupMember, fetcher: TopicFetcher) -> bool:
        """Fetch, reduce and commit once. Return True at the end of an `until_end` run."""
        async with asyncio.timeout(self._rebalance_timeout_seconds):
            await self._apply_assignment(await member.poll_assignment(), fetcher)
        # The group can assign a new partition before the fetcher's metadata lists it.
        tasks = [
            task for partition, task in self._tasks.items() if partition < fetcher.partition_count
        ]
        positions = {task.reducer.partition: task.reducer.position for task in tasks}
        markers = {task.reducer.partition: task.reducer.last_record for task in tasks}
        fetches = await fetcher.fetch_records(positions, markers)
        rejected_records = await asyncio.to_thread(self._process_fetches, fetches)
        await self._dead_letters.send_records(rejected_records)
        self._has_parsed |= any(task.reducer.has_parsed for task in tasks)
        is_done = self._subscription.until_end and all(
            task.reducer.idleness.has_caught_up for task in self._tasks.values()
        )
        due_tasks = [task for task in tasks if is_done or self._is_update_due(task)]
        async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
            await asyncio.gather(
                *(self._commit_update(task, fetcher.partition_count) for task in due_tasks)
            )
        if is_done and not self._has_parsed:
            self._explain_missing_trades(fetcher)
        return is_done

    def _explain_missing_trades(self, fetcher: TopicFetcher) -> None:
        """Raise `InputError` if records were read, but the settings made none of them a trade."""
        reducers = [task.reducer for task in self._tasks.values()]
        for reducer in reducers:
            if reducer.parse_error:
                raise InputError(f"no record of {fetcher.topic} is a trade: {reducer.parse_error}")
        # The selected symbols may all be in the partitions of other workers.
        for reducer in reducers if len(reducers) == fetcher.partition_count else ():
            if cause := reducer.get_idle_cause(time.time_ns()):
                raise InputError(f"no trades on {fetcher.topic}: {cause}")

    async def _apply_assignment(self, assigned: set[int], fetcher: TopicFetcher) -> None:
        if assigned != self._tasks.keys():
            revoked = [self._tasks.pop(partition) for partition in self._tasks.keys() - assigned]
            await stop_clients(*(task.producer.stop() for task in revoked))
            added = assigned - self._tasks.keys()
            await asyncio.gather(*(self._start_task(partition, fetcher) for partition in added))
            log.info("Reducing partitions %s of %s", sorted(assigned), fetcher.topic)

    async def _start_task(self, partition: int, fetcher: TopicFetcher) -> None:
        subscription, topic = self._subscription, fetcher.topic
        producer = create_producer(
            subscription.connection, "zstd", transactional_id=f"{self._group}.{topic}.{partition}"
        )
        task = self._tasks[partition] = _PartitionTask(producer)
        # Starting fences the previous owner and ends its transaction, so its commit is then final.
        await producer.start()
        checkpoint = None
        if (metadata := await fetcher.fetch_commit_metadata(self._group, partition)) is not None:
            try:
                checkpoint = msgspec.json.decode(metadata, type=PartitionCheckpoint)
            except msgspec.DecodeError:
                raise InputError(
                    f"the group {self._group} has offsets that comove did not commit; "
                    "choose another --group"
                ) from None
        task.reducer = PartitionReducer(
            topic, partition, subscription.block_config, subscription.decoder, checkpoint
        )

    def _process_fetches(self, fetches: Sequence[FetchResult]) -> list[RejectedRecord]:
        return [
            record
            for fetch in fetches
            for record in self._tasks[fetch.partition].reducer.process_fetch(fetch, time.time_ns())
        ]

    def _get_phase(self, reducer: PartitionReducer) -> tuple[int, bool]:
        """Return a value that changes when the partition completes a block or first catches up."""
        config, next_end = self._subscription.block_config, MIN_TIMESTAMP
        if reducer.watermark > MIN_TIMESTAMP:
            next_end = config.grid.get_next_end(reducer.watermark - config.close_delay)
        return next_end, reducer.idleness.has_caught_up

    def _is_update_due(self, task: _PartitionTask) -> bool:
        if self._get_phase(task.reducer) != task.committed_phase:
            interval = MIN_UPDATE_INTERVAL
        else:
            interval = min(MAX_UPDATE_INTERVAL, self._subscription.block_config.stale_after // 4)
        return time.time_ns() - task.committed_at > interval

    async def _commit_update(self, task: _PartitionTask, partition_count: int) -> None:
        """Write the partition's update and its offset in one transaction."""
        reducer, producer = task.reducer, task.producer
        task.committed_at, task.committed_phase = time.time_ns(), self._get_phase(reducer)
        # While nothing parses, the settings may be wrong. The records will then be read again, so
        # the offset must not advance and the drops must not count.
        has_parsed = self._has_parsed
        update = await asyncio.to_thread(
            reducer.pop_update, partition_count, task.committed_at, has_parsed
        )
        values = await asyncio.to_thread(list, encode_update(update))
        await producer.begin_transaction()
        # All updates go to partition 0, so that every monitor reads them in the same order.
        key = str(reducer.partition).encode()
        records = [ProducerRecord(key, value, partition=0) for value in values]
        await send_records(producer, self._blocks_topic, records)
        if has_parsed and (checkpoint := reducer.create_checkpoint()):
            topic_partition = TopicPartition(self._subscription.topic, reducer.partition)
            offset = (checkpoint.position, msgspec.json.encode(checkpoint).decode())
            await producer.send_offsets_to_transaction({topic_partition: offset}, self._group)
        await producer.commit_transaction()
        self._log_losses(update)

    def _log_losses(self, update: PartitionUpdate) -> None:
        if message := update.causes.get(GAP_CAUSE):
            self._losses.record_gap(GAP_CAUSE, message)
        self._drops.update(update.drops)
        report_drops(self._losses, update.topic, self._drops, update.causes)
