"""Summarize a market's current status in one line, for the terminal, notices and probes."""

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.output.formatting import format_reading


def summarize_market(market: MarketRunner) -> str:
    """Return the reading and the active alerts, or the reason why there is no current reading."""
    status = market.status
    if reason := market.outage_reason:
        return f"no data: {reason}"
    if status.last_block_end is None or not market.is_caught_up:
        return "loading history"
    active_names = ", ".join(alert.key for alert in status.active_alerts) or "nothing"
    if reason := status.unmeasured_reason:
        return f"no reading, as {reason}; {active_names} firing"
    reading = format_reading(status.reading, status.warm_up_blocks_left, status.state_labels)
    summary = f"{reading}; {active_names} firing"
    if progress := market.feed.status.older_history_progress:
        summary += f"; older history is loading ({progress[0]:,} of {progress[1]:,} blocks)"
    return summary
