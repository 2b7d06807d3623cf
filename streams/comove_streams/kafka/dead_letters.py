"""Copy rejected records to a dead-letter topic."""

import logging
import time
from collections.abc import Sequence
from typing import Self

from comove_streams.errors import InputError
from comove_streams.kafka.codecs.decoder import RejectedRecord
from comove_streams.kafka.subscription import Subscription
from comove_streams.kafka.transport.client import RETRIABLE_ERRORS
from comove_streams.kafka.transport.producer import ProducerRecord, TopicProducer
from comove_streams.kafka.transport.topics import MIN_RETENTION, TopicConfig

log = logging.getLogger(__name__)

MAX_VALUE_BYTES = 2**19
MAX_KEY_BYTES = 1_024
COOLDOWN_SECONDS = 60


class DeadLetterProducer:
    """Writes to the subscription's dead-letter topic, if any. Errors are logged, never raised."""

    def __init__(self, subscription: Subscription) -> None:
        topic = subscription.dead_letter_topic
        self._source_topic = subscription.topic
        config = TopicConfig(retention=MIN_RETENTION)
        self._producer = (
            TopicProducer(subscription.connection, topic, None, config) if topic else None
        )
        self._disabled_until = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._producer:
            await self._producer.close()

    async def send_records(self, records: Sequence[RejectedRecord]) -> None:
        if not (self._producer and records) or time.monotonic() < self._disabled_until:
            return
        try:
            await self._producer.send_once(list(map(self._build_dead_letter, records)))
        except (*RETRIABLE_ERRORS, InputError) as error:
            self._disabled_until = time.monotonic() + COOLDOWN_SECONDS
            log.error(
                "Cannot write to %s; discarding dead letters for %d s: %s",
                *(self._producer.topic, COOLDOWN_SECONDS, str(error) or type(error).__name__),
            )

    def _build_dead_letter(self, record: RejectedRecord) -> ProducerRecord:
        key = f"{self._source_topic}/{record.partition}/{record.offset}".encode()
        headers = [
            ("reason", record.reason.encode()),
            ("detail", record.detail.encode()),
            ("key", (record.key or b"")[:MAX_KEY_BYTES]),
        ]
        return ProducerRecord(key, (record.value or b"")[:MAX_VALUE_BYTES], headers=headers)
