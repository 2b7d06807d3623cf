"""Measure the freshness of a market's reading, in wall-clock seconds even on a simulated clock."""

from comove_detectors.registry import DETECTORS
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.status import MarketStatus
from comove_streams.feed import Clock
from comove_streams.times import SECOND

# A value of the metric label `reason`, in addition to those of `ExclusionReason`.
REJECTED_BY_VENUE_REASON = "refused by the venue"


def get_lag_seconds(market: MarketRunner) -> float | None:
    """Return the age of the feed's watermark, or None if it has none yet."""
    watermark = market.feed.status.watermark
    return None if watermark is None else _get_elapsed_seconds(market.feed.clock, watermark)


def get_overdue_seconds(market: MarketRunner) -> float | None:
    """Return how long the next block has been due. No block is due while the market is closed."""
    grid, last_end = market.feed.grid, market.status.last_block_end
    if last_end is None:
        return None
    return _get_elapsed_seconds(market.feed.clock, grid.get_next_end(last_end) + grid.lookahead)


def get_detector_health(status: MarketStatus) -> dict[str, bool]:
    """Return, by detector key, whether the detector scored the last block."""
    # The fields of a named portfolio end with its name, after a dot.
    return dict.fromkeys((detector.key for detector in DETECTORS), False) | {
        name.removesuffix("_score"): value is not None
        for name, value in status.reading.items()
        if name.endswith("_score") and "." not in name
    }


def _get_elapsed_seconds(clock: Clock, timestamp: int) -> float:
    return max(0, clock.now() - timestamp) / clock.scale_duration(SECOND)
