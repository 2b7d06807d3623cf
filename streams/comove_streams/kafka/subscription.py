"""The settings for reading a topic of trades."""

from dataclasses import dataclass

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.codecs.decoder import TradeDecoder
from comove_streams.kafka.transport.client import RETRIABLE_ERRORS, ConnectionConfig
from comove_streams.kafka.transport.fetcher import LATEST, MissingTopicError, TopicFetcher


@dataclass(frozen=True, slots=True)
class Subscription:
    """A topic, and how to decode and aggregate it. With `until_end`, reading stops at its end."""

    connection: ConnectionConfig
    topic: str
    block_config: BlockConfig
    decoder: TradeDecoder
    dead_letter_topic: str | None = None
    until_end: bool = False

    async def check_access(self) -> None:
        """Verify that the broker responds, the topic exists and the user may read it."""
        try:
            async with TopicFetcher(self.connection, self.topic) as fetcher:
                await fetcher.fetch_records(await fetcher.list_offsets([0], LATEST))
        except MissingTopicError as error:
            raise InputError(f"{error}; check --topic") from None
        except RETRIABLE_ERRORS as error:
            raise VenueError(self.connection.describe_error(error)) from None
