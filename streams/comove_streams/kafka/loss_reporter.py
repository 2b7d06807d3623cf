"""Explain a topic's dropped trades and gaps to the user."""

from collections.abc import Mapping

from comove_streams.kafka.aggregation.messages import GAP_CAUSE
from comove_streams.kafka.aggregation.processor import TopicProcessor
from comove_streams.losses import LossLog
from comove_streams.symbol_columns import MAX_SYMBOLS

MAX_LISTED_SYMBOLS = 12

# Other reasons have a cause from the reducer or, like `duplicate` and `filtered`, lose nothing.
_DROP_CAUSES = frozendict(
    late=(
        "trades arrived after their block's grace, or after it had closed. Write each partition "
        "in time order, or raise grace. To include unordered history, read the topic again with "
        "another --state"
    ),
    future="trade times are over a minute ahead of the clock or of their record's timestamp",
    bad_price="prices are not positive numbers",
    stamped_1970="trade times are in 1970; check the time field and its unit",
    too_many_symbols=f"the open blocks have {MAX_SYMBOLS:,} symbols; select fewer with --symbols",
)


def report_drops(
    losses: LossLog, topic: str, drops: Mapping[str, int], causes: Mapping[str, str]
) -> None:
    """Record the total `drops` of each reason that is a loss. `causes` come from updates."""
    for reason, count in drops.items():
        if cause := causes.get(reason) or _DROP_CAUSES.get(reason):
            losses.record_drops(reason, count, f"In {topic}, {cause}")


class TopicLossReporter:
    """Passes what a processor lost, dropped or never received to a `LossLog`."""

    def __init__(self, topic: str, processor: TopicProcessor, losses: LossLog) -> None:
        self._topic = topic
        self._processor = processor
        self._losses = losses
        self._reported_partitions: set[int] = set()
        self._has_checked_symbols = False

    def report_losses(self) -> None:
        processor = self._processor
        messages, processor.gap_messages = processor.gap_messages, []
        for message in messages:
            self._losses.record_gap(GAP_CAUSE, message)
        # While nothing parses, the feed is stale with that cause, and the topic will be reread.
        if processor.has_parsed:
            topic = processor.source_topic or self._topic
            report_drops(self._losses, topic, processor.merger.drops, processor.drop_causes)
            if processor.source_topic and not processor.has_update_backlog:
                self._report_unparsed_partitions(topic)

    def report_missing_symbols(self) -> None:
        """Report, once, the requested symbols that have had no trade although others have."""
        if self._has_checked_symbols or not self._processor.has_selected_trades:
            return
        self._has_checked_symbols = True
        if missing := sorted(self._processor.find_missing_symbols()):
            self._losses.record_gap(
                "missing_symbols",
                f"{len(missing):,} of the requested symbols are not watched, because {self._topic} "
                f"has had no trade for them: {', '.join(missing[:MAX_LISTED_SYMBOLS])}.",
            )

    def _report_unparsed_partitions(self, topic: str) -> None:
        """A worker reports no drops until one of its records parses."""
        for partition, error in self._processor.parse_errors.items():
            if partition not in self._reported_partitions:
                self._reported_partitions.add(partition)
                message = f"No record in partition {partition} of {topic} is a trade: {error}."
                self._losses.record_gap("unparsed", message)
