"""Membership in a consumer group, for partition assignment only."""

from collections.abc import Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener

from comove_streams.kafka.transport.client import REQUEST_TIMEOUT_SECONDS, ConnectionConfig


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer whose partitions stay paused, because `TopicFetcher` does the fetching."""

    def __init__(
        self, connection: ConnectionConfig, topic: str, group: str, session_timeout_ms: int
    ) -> None:
        request_timeout_ms = session_timeout_ms + REQUEST_TIMEOUT_SECONDS * 1_000
        self._consumer = AIOKafkaConsumer(
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=min(session_timeout_ms // 4, 1_000),
            metadata_max_age_ms=2_000,
            **connection.get_client_options() | {"request_timeout_ms": request_timeout_ms},
        )
        self._consumer.subscribe([topic], listener=self)

    async def start(self) -> None:
        await self._consumer.start()

    async def stop(self) -> None:
        await self._consumer.stop()

    async def poll_assignment(self) -> set[int]:
        """Return the assigned partitions, after any rebalance in progress.

        Polling also raises the group's errors and resets the consumer's poll timeout.
        """
        await self._consumer.getmany()
        return {assigned.partition for assigned in self._consumer.assignment()}

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        """Do nothing: the next owner resumes from the last commit."""

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._consumer.pause(*assigned)
