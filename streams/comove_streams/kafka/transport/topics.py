"""Create output topics with the settings that their contents need, and check existing ones."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError
from comove_streams.kafka.transport.client import RETRIABLE_ERRORS, ConnectionConfig, stop_clients
from comove_streams.kafka.transport.fetcher import MissingTopicError, TopicFetcher
from comove_streams.times import DAY, MILLISECOND

log = logging.getLogger(__name__)

MAX_REPLICATION_FACTOR = 3
MIN_RETENTION = 30 * DAY
MAX_RETENTION = 4 * 365 * DAY
# A monitor has warmed up within 700 blocks.
RETAINED_BLOCK_COUNT = 720

# The expected retention varies with the holidays before the current date.
_RETENTION_TOLERANCE = 0.9
_PERMANENT_CREATION_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidTopicError,
    errors.InvalidPartitionsError,
)


@dataclass(frozen=True, slots=True)
class TopicConfig:
    """The settings of a new topic. `retention` is in nanoseconds; None is the broker's default."""

    partition_count: int = 1
    cleanup_policy: Literal["delete", "compact"] | None = None
    retention: int | None = None

    @classmethod
    def for_history(cls, grid: BlockGrid, now: int, partition_count: int = 1) -> Self:
        """Return the settings that retain enough blocks of `grid` for a new monitor's warm-up."""
        retention, count = MIN_RETENTION, RETAINED_BLOCK_COUNT
        while (
            retention < MAX_RETENTION and len(grid.list_ends(now - retention, now, count)) < count
        ):
            retention += math.ceil(retention / DAY / 20) * DAY
        return cls(partition_count, "delete", retention)

    def to_properties(self) -> dict[str, str]:
        properties = {
            "cleanup.policy": self.cleanup_policy,
            "retention.ms": self.retention and self.retention // MILLISECOND,
        }
        return {name: str(value) for name, value in properties.items() if value}

    def find_violations(self, properties: dict[str, str]) -> dict[str, str]:
        """Return the expected value of each of a topic's `properties` that loses records."""
        expected, violations = self.to_properties(), {}
        if self.cleanup_policy and properties.get("cleanup.policy") != self.cleanup_policy:
            violations["cleanup.policy"] = expected["cleanup.policy"]
        # A retention of -1 is unlimited.
        retention = int(properties.get("retention.ms") or -1) * MILLISECOND
        if 0 <= retention < _RETENTION_TOLERANCE * (self.retention or 0):
            violations["retention.ms"] = expected["retention.ms"]
        return violations


async def ensure_topic(connection: ConnectionConfig, topic: str, config: TopicConfig) -> None:
    """Create `topic`, or warn if its settings lose records. An existing topic is never altered.

    Raise `InputError` if the cluster does not permit the creation.
    """
    try:
        async with TopicFetcher(connection, topic):
            exists = True
    except MissingTopicError:
        exists = False
    if exists and not config.to_properties():
        return
    admin = AIOKafkaAdminClient(**connection.get_client_options())
    try:
        await admin.start()
        await (_check_topic if exists else _create_topic)(admin, topic, config)
    finally:
        await stop_clients(admin.close())


async def _create_topic(admin: Any, topic: str, config: TopicConfig) -> None:
    replica_count = min(len((await admin.describe_cluster())["brokers"]), MAX_REPLICATION_FACTOR)
    properties = config.to_properties()
    new_topic = NewTopic(topic, config.partition_count, replica_count, topic_configs=properties)
    ((_, error_code, *_),) = (await admin.create_topics([new_topic])).topic_errors
    settings = _format_properties({"partitions": str(config.partition_count)} | properties)
    if not error_code:
        log.info("Created the topic %s with %s", topic, settings)
    elif (error_type := errors.for_code(error_code)) is not errors.TopicAlreadyExistsError:
        if error_type not in _PERMANENT_CREATION_ERRORS:
            raise error_type()
        raise InputError(
            f"Kafka has no topic {topic!r} and rejects its creation with {settings} "
            f"({error_type.__name__}); create it yourself"
        )


async def _check_topic(admin: Any, topic: str, config: TopicConfig) -> None:
    # The check is advisory, and the user may lack the permission `DescribeConfigs`.
    with suppress(*RETRIABLE_ERRORS):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        (response,) = await admin.describe_configs([resource])
        ((error_code, *_, entries),) = response.resources
        properties = {name: value for name, value, *_ in entries}
        if not error_code and (violations := config.find_violations(properties)):
            log.warning(
                "The topic %s has %s, so Kafka deletes records that a new consumer needs. Run: "
                "kafka-configs.sh --bootstrap-server BROKER --alter --topic %s --add-config %s",
                topic,
                _format_properties({name: properties.get(name, "") for name in violations}),
                topic,
                _format_properties(violations),
            )


def _format_properties(properties: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in properties.items())
