"""Run a topic feed in the test process."""

import asyncio

from comove_monitor.config.loading import get_single_market, load_config
from comove_monitor.lifecycle import unwrap_exception_group
from comove_monitor.sources.feeds import FeedFactory
from comove_streams.kafka.worker import ReduceWorker
from comove_streams.times import SECOND
from tests.support.feeds import MemorySink
from tests.support.polling import TIMEOUT_SECONDS


def create_topic_feed(address, topic, **flags):
    config = load_config({"kafka": address, "topic": topic} | flags)
    return FeedFactory().create_feed(get_single_market(config))


def read_to_end(address, topic, sink=None, **flags):
    """Return a sink with what `watch --until-end` would store, and the feed's `status`."""
    feed, sink = create_topic_feed(address, topic, until_end=True, **flags), sink or MemorySink()

    async def run_to_end():
        await feed.fetch_identity(is_new=sink.last_end is None)
        await asyncio.wait_for(feed.run(sink), TIMEOUT_SECONDS)

    with unwrap_exception_group():
        asyncio.run(run_to_end())
    sink.status = feed.status
    return sink


def reduce_to_end(address, topic, **flags):
    """Do what `reduce --until-end` would, and return the blocks topic."""
    subscription = create_topic_feed(address, topic, until_end=True, **flags).subscription
    blocks_topic = f"{topic}.blocks"
    worker = ReduceWorker(subscription, blocks_topic, f"comove.{blocks_topic}", 10 * SECOND)
    asyncio.run(asyncio.wait_for(worker.run(), TIMEOUT_SECONDS))
    return blocks_topic
