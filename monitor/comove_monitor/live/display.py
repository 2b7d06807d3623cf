"""Print each market's backfill progress and latest reading to standard error."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.summary import summarize_market
from comove_monitor.output.console import (
    console,
    create_progress_bar,
    escape_control_characters,
    print_status,
)
from comove_streams.times import format_time

logger = logging.getLogger(__name__)

REFRESH_INTERVAL_SECONDS = 1.0
PROGRESS_LOG_INTERVAL_SECONDS = 15.0


class _LoadingProgress(NamedTuple):
    description: str
    completed: int
    total: int


class StatusDisplay:
    """Show progress while history loads, then one line per block, at most one per refresh."""

    def __init__(self, markets: Sequence[MarketRunner]) -> None:
        self._markets = markets
        self._progress_bar = create_progress_bar()
        self._task_ids = {
            market.name: self._progress_bar.add_task("", visible=False) for market in markets
        }
        self._printed_block_ends: dict[str, int] = {}
        self._last_log_time = 0.0

    async def run(self) -> None:
        """Refresh the display until cancelled."""
        try:
            while True:
                for market in self._markets:
                    if progress := _get_loading_progress(market):
                        self._show_progress(market, progress)
                    else:
                        self._hide_progress(market)
                        self._print_new_reading(market)
                await asyncio.sleep(REFRESH_INTERVAL_SECONDS)
        finally:
            self._stop_progress_bar()

    def _show_progress(self, market: MarketRunner, progress: _LoadingProgress) -> None:
        self._progress_bar.start()
        self._progress_bar.update(
            self._task_ids[market.name],
            description=escape_control_characters(progress.description),
            completed=progress.completed,
            total=progress.total,
            visible=True,
        )
        now = time.monotonic()
        if not console.is_terminal and now - self._last_log_time > PROGRESS_LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            logger.info("%s: %d of %d blocks", *progress)

    def _hide_progress(self, market: MarketRunner) -> None:
        self._progress_bar.update(self._task_ids[market.name], visible=False)
        if not any(task.visible for task in self._progress_bar.tasks):
            self._stop_progress_bar()

    def _stop_progress_bar(self) -> None:
        if self._progress_bar.live.is_started:
            self._progress_bar.stop()

    def _print_new_reading(self, market: MarketRunner) -> None:
        end = market.status.last_block_end
        if not market.is_caught_up or not end or self._printed_block_ends.get(market.name) == end:
            return
        self._printed_block_ends[market.name] = end
        suffix = " (simulated)" if market.engine.simulated and market.name != "simulated" else ""
        if logger.isEnabledFor(logging.INFO):
            print_status(f"{format_time(end)} [{market.name}{suffix}] {summarize_market(market)}")


def _get_loading_progress(market: MarketRunner) -> _LoadingProgress | None:
    if market.recompute_progress:
        return _LoadingProgress(f"Recomputing {market.name}", *market.recompute_progress)
    completed, total = market.feed.status.backfill_progress or (0, 0)
    if total > 1 and not market.error:
        return _LoadingProgress(f"Loading the history of {market.name}", completed, total)
    return None
