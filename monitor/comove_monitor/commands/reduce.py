"""`comove reduce`: aggregate a trades topic into a blocks topic."""

from comove_monitor.commands import kafka_options, options
from comove_monitor.commands.options import Flags, add_flags
from comove_streams.errors import InputError
lazy from comove_monitor.commands.jobs import run_cancellable_job
lazy from comove_monitor.config.loading import get_single_market, load_config
lazy from comove_monitor.signals import ignore_hangup
lazy from comove_monitor.sources.kafka import (
    create_subscription,
    require_kafka_config,
    validate_distinct_topics,
)
lazy from comove_streams.kafka.transport.allocator import tune_allocator
lazy from comove_streams.kafka.worker import ReduceWorker
lazy from comove_streams.times import MINUTE, SECOND, parse_duration


@add_flags(
    kafka_options.CLUSTER,
    kafka_options.REDUCE,
    kafka_options.CONSUMER,
    options.BLOCKS,
    options.CONFIG,
)
def run_reduce(flags: Flags) -> None:
    """Reduce a Kafka topic of trades to one of blocks. Run as many workers as the load needs."""
    ignore_hangup("reduce")
    market = get_single_market(load_config(flags))
    kafka, topic = require_kafka_config(market)
    blocks_topic = kafka.blocks_topic or f"{topic}.blocks"
    validate_distinct_topics(kafka, [("--blocks-topic", blocks_topic)])
    session_timeout = parse_duration(kafka.session_timeout, "session_timeout")
    if not SECOND <= session_timeout <= 30 * MINUTE:
        raise InputError(f"session_timeout must be from 1s to 30m, not {kafka.session_timeout!r}")
    group = kafka.group or f"comove.{blocks_topic}"
    tune_allocator()
    worker = ReduceWorker(create_subscription(market), blocks_topic, group, session_timeout)
    run_cancellable_job(worker.run())
