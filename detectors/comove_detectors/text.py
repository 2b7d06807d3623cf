"""Format names and counts for alert summaries."""

from collections.abc import Sequence
from datetime import UTC, datetime

MAX_SUMMARY_NAMES = 5
MAX_EVIDENCE_NAMES = 50


def format_names(names: Sequence[str], limit: int = MAX_SUMMARY_NAMES) -> str:
    """Join the first `limit` names with commas, and append the number of omitted names."""
    omitted_count = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def format_block_time(end: int, is_daily: bool) -> str:
    """Format a daily block as its trading date, and an intraday block as its end in UTC."""
    seconds = end // 10**9
    if is_daily:
        # Without a calendar, a daily block ends at the midnight after its trading date.
        return f"{datetime.fromtimestamp(seconds - 1, UTC):%Y-%m-%d}"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
