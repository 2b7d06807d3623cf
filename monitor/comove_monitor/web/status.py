"""Build the response of /api/status from memory, without waiting for the engine or the store."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.output.rejected_moves import serialize_rejected_move
from comove_monitor.output.rules import serialize_rule_status
from comove_monitor.web.headline import create_headline
from comove_monitor.web.health import (
    REJECTED_BY_VENUE_REASON,
    get_detector_health,
    get_lag_seconds,
)
from comove_streams.times import format_duration, format_time


def serialize_status(market: MarketRunner, workers: Sequence[DeliveryWorker]) -> dict[str, Any]:
    """Return the status of `market` as a JSON object, whose keys are part of the HTTP API."""
    status, settings, provisional = market.status, market.engine.settings, market.provisional
    crash = status.crash_definition
    total_report = next((report for report in status.portfolios if report.figures), None)
    tone, sentence = create_headline(market)
    return {
        "market": market.name,
        "simulated": market.engine.simulated,
        "tone": tone,
        "sentence": sentence,
        "age_seconds": get_lag_seconds(market),
        "time": status.last_block_end and format_time(status.last_block_end),
        "block": format_duration(settings.block_length),
        "windows": {"short": settings.short_window, "long": settings.long_window},
        "crash": crash and {"meaning": str(crash), "validated": crash.is_validated},
        "reading": status.reading,
        "state_labels": {str(state): label for state, label in status.state_labels.items()},
        "provisional": provisional
        and {"time": format_time(provisional.time), "reading": provisional.reading},
        "book_supermolecule_share": total_report and total_report.supermolecule_share,
        "portfolios": status.portfolios,
        "rules": list(map(serialize_rule_status, status.rules)),
        "firing": status.active_alerts,
        "feed": _serialize_feed(market),
        "detectors": get_detector_health(status),
        "routes": list(map(_serialize_route, workers)),
        "left_out": _group_excluded_symbols(market),
        "set_aside": list(map(serialize_rejected_move, reversed(status.rejected_moves))),
    }


def _serialize_feed(market: MarketRunner) -> dict[str, Any]:
    feed_status, partition_lag = market.feed.status, market.feed.status.partition_lag
    return {
        "ready": market.is_ready,
        "trades": feed_status.trade_count,
        "drops": dict(+feed_status.drops),
        "losses": [
            {"reason": loss.reason, "time": format_time(loss.time), "message": loss.message}
            for loss in feed_status.losses.latest.values()
        ],
        "reconnects": feed_status.reconnect_count,
        "blocks": dict(market.block_counts_by_origin),
        "kafka_lag_records": sum(partition_lag.values()) if partition_lag else None,
    }


def _serialize_route(worker: DeliveryWorker) -> dict[str, Any]:
    label = worker.route.label
    return {"route": label, "up": not worker.is_failing, "waiting": worker.pending_count}


def _group_excluded_symbols(market: MarketRunner) -> dict[str, list[str]]:
    """Group the symbols that the detectors excluded or the venue rejected by their reason."""
    reasons = {symbol: str(exclusion) for symbol, exclusion in market.status.exclusions.items()}
    for symbol, message in market.feed.status.rejected_symbols.items():
        reasons[symbol] = f"{REJECTED_BY_VENUE_REASON}: {message}"
    symbols_by_reason = defaultdict(list)
    for symbol, reason in reasons.items():
        symbols_by_reason[reason].append(symbol)
    return symbols_by_reason
