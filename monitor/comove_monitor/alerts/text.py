"""Format alerts for delivery: the time of a late alert, and one message for several alerts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from comove_detectors.text import format_block_time, format_names
from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.severity import sort_by_urgency
from comove_streams.times import datetime_to_timestamp

SIMULATED_PREFIX = "Simulated. "
# An older alert states the time of its figures. Some feeds are always delayed by 15 minutes.
LATE_AFTER_SECONDS = 1_200.0
# In a merged message, further alerts have only their headline.
MAX_MERGED_SUMMARIES = 4
MAX_LISTED_NAMES = 8


def parse_alert_time(time: str) -> int:
    """Convert an alert's `time` or `since` to nanoseconds."""
    return datetime_to_timestamp(datetime.fromisoformat(time))


def format_alert_time(alert: Alert) -> str:
    return alert.trading_date or format_block_time(parse_alert_time(alert.time), is_daily=False)


def format_alert_names(alerts: Iterable[Alert]) -> str:
    """List the names of `alerts`, most urgent first, with the count of each repeated one."""
    counts = Counter(map(_format_name, sort_by_urgency(alerts)))
    names = [f"{name} ({count} times)" if count > 1 else name for name, count in counts.items()]
    return format_names(names, MAX_LISTED_NAMES)


def mark_late(alert: Alert) -> Alert:
    """Return a copy whose text states the time of its figures. This is idempotent."""
    if alert.evidence.get("late"):
        return alert
    time = format_alert_time(alert)
    prefix = SIMULATED_PREFIX if alert.summary.startswith(SIMULATED_PREFIX) else ""
    return replace(
        alert,
        title=alert.title and f"{alert.title} (as of {time})",
        summary=f"{prefix}As of {time}: {alert.summary.removeprefix(prefix)}",
        evidence=alert.evidence | {"late": True},
    )


def format_message_title(alerts: Sequence[Alert]) -> str:
    """Return the market, the trading date if there is one, and the most urgent headline."""
    first, *others = sort_by_urgency(alerts)
    source = f"{first.market} {first.trading_date}".rstrip()
    return f"{source}: {_format_headline(first)}" + (f" (+{len(others)} more)" if others else "")


def format_message_paragraphs(alerts: Sequence[Alert]) -> list[str]:
    """Return one paragraph per alert, most urgent first, without the sentences they share."""
    paragraphs: list[str] = []
    seen_sentences: set[str] = set()
    for alert in sort_by_urgency(alerts):
        if len(paragraphs) >= MAX_MERGED_SUMMARIES:
            paragraphs.append(_format_headline(alert))
            continue
        first_sentence, *sentences = re.split(r"(?<=\.) (?=[A-Z])", alert.summary)
        new_sentences = [sentence for sentence in sentences if sentence not in seen_sentences]
        seen_sentences.update(sentences)
        paragraphs.append(" ".join([first_sentence, *new_sentences, f"({_format_status(alert)})"]))
    return paragraphs


def _format_headline(alert: Alert) -> str:
    if not alert.title:
        return _format_status(alert)
    return f"Resolved: {alert.title}" if alert.status == "resolved" else alert.title


def _format_status(alert: Alert) -> str:
    return f"{_format_name(alert)} {alert.status}".removesuffix(" notice")


def _format_name(alert: Alert) -> str:
    return f"{alert.name} {alert.subject}" if alert.subject else alert.name
