"""Run one live market: its feed on the event loop, and its engine on a dedicated thread."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from comove_detectors.base import Explanation
from comove_detectors.market_data.move_alerts import MoveAlerts
from comove_detectors.rules.rule import Rule
from comove_detectors.settings import DetectorSettings
from comove_monitor.alerts.alert import CONFIG_INVALID, FEED_STALE, HOLDINGS_INVALID, Alert
from comove_monitor.alerts.notifier import Notifier
from comove_monitor.alerts.outage_summary import MAX_ALERT_AGE_SECONDS
from comove_monitor.alerts.routes.base import Route
from comove_monitor.config.schema import MarketConfig
from comove_monitor.engine import Engine
from comove_monitor.live.data_loss import DataLossNotices
from comove_monitor.live.held_symbols import select_held_symbols
from comove_monitor.live.holdings_watcher import HoldingsWatcher
from comove_monitor.live.measurement import find_unmeasured_reason
from comove_monitor.live.older_history import OlderHistorySink
from comove_monitor.live.open_block import OpenBlockSampler
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.live.provisional import compute_provisional_reading
from comove_monitor.live.rule_state import apply_rules
from comove_monitor.live.status import MarketStatus, ProvisionalReading
from comove_monitor.output.rejected_moves import log_rejected_moves
from comove_monitor.store.compatibility import check_stored_config
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.schema import IDENTITY_KEY, RULES_KEY
from comove_streams.feed import Feed
from comove_streams.times import SECOND
from comove_streams.types import Block

CHECK_INTERVAL_SECONDS = 1.0
PROVISIONAL_INTERVAL_SECONDS = 30.0
# A provisional reading copies the pipeline, which uses too much memory above this size.
MAX_PROVISIONAL_SYMBOLS = 2_500


class MarketRunner:
    """Connect a feed to a persistent engine. It is the feed's `BlockSink`.

    `on_update` is called whenever the outbox may have new messages. `recompute_progress` is the
    completed and total block count of a replay in progress, and `error` is why `run` last failed.
    """

    def __init__(
        self, name: str, config: MarketConfig, settings: DetectorSettings, feed: Feed
    ) -> None:
        self.name = name
        self.config = config
        self.feed = feed
        self.on_update: Callable[[], None] = lambda: None
        self.send_notice: Callable[[Alert], None] = lambda _: None
        self._loss_notices = DataLossNotices(name)
        self.status = MarketStatus()
        self.provisional: ProvisionalReading | None = None
        self.recompute_progress: tuple[int, int] | None = None
        self.is_caught_up = False
        self.error: str | None = None
        # Why the last reload of the configuration failed.
        self.config_error: str | None = None
        self.rules: Sequence[Rule] = ()
        self.block_counts_by_origin: Counter[str] = Counter()
        self.processing_seconds = 0.0
        self.engine = Engine(name, settings, (), MoveAlerts(config.symbols, config.falling))
        self._holdings_watcher = (
            HoldingsWatcher(Path(config.holdings), self.engine.pipeline.portfolio)
            if config.holdings
            else None
        )
        self._executor = ThreadPoolExecutor(1, f"engine {name}")
        self._open_block_sampler = OpenBlockSampler()
        self._is_restored = False

    @property
    def is_ready(self) -> bool:
        feed_status = self.feed.status
        has_data = self.is_caught_up and feed_status.is_receiving and not feed_status.stale_reason
        return has_data and not self.status.unmeasured_reason

    @property
    def outage_reason(self) -> str | None:
        """Why no market data arrives, if the market has failed or its feed is stale."""
        return self.error or self.feed.status.stale_reason

    @property
    def last_end(self) -> int | None:
        return self.persistent_engine.last_stored_end

    def open_store(self, database: Database, routes: Sequence[Route]) -> None:
        """Open the market's store. Raise `InputError` if its blocks used other settings."""
        self.store = MarketStore(database, self.name)
        grid, price_rule = self.feed.grid, self.config.price_rule
        check_stored_config(
            self.store, {"block": grid.length, "price_rule": price_rule, "calendar": grid.calendar}
        )
        if self._holdings_watcher:
            self._holdings_watcher.restore_versions(self.store)
        notifier = Notifier(self.store, routes, lambda: self.feed.clock)
        self.persistent_engine = PersistentEngine(self.engine, self.store, notifier)
        self.engine.rules.restore(self.store.get_raw_metadata(RULES_KEY), self.last_end)

    async def run(self) -> None:
        """Run until the feed ends. After an error, it can be run again with a new `feed`."""
        self._request_symbols()
        self.feed.history_sink = OlderHistorySink(self.persistent_engine, self._apply_update)
        identity = await self.feed.fetch_identity(is_new=self.last_end is None)
        check_stored_config(self.store, identity)
        self.engine.simulated = self.store.get_metadata(IDENTITY_KEY)["simulated"]
        self.error = None
        if not self._is_restored:
            await self._apply_update(self.persistent_engine.restore_pipeline, self._set_progress)
            self._is_restored, self.recompute_progress = True, None
            await self._apply_update(apply_rules, self.persistent_engine, self.rules)
        async with asyncio.TaskGroup() as group:
            checks_task = group.create_task(self._run_periodic_checks())
            try:
                await self.feed.run(self)
            finally:
                self._send_loss_notice(is_final=True)
            checks_task.cancel()

    async def replace_settings(
        self, rules: Sequence[Rule], holdings_watcher: HoldingsWatcher | None
    ) -> None:
        """Use `rules` and the holdings of `holdings_watcher` from the next block."""
        self.rules, self._holdings_watcher = rules, holdings_watcher
        self._request_symbols()
        if holdings_watcher:
            await self.run_on_engine_thread(holdings_watcher.restore_versions, self.store)
        if self._is_restored:
            await self._apply_update(apply_rules, self.persistent_engine, rules)

    async def mark_failed(self, reason: str) -> None:
        """Record that `run` failed, and fire `FeedStale`."""
        self.error, self.is_caught_up = reason, False
        self.feed.status.is_receiving = False
        await self._update_stale_alert(reason)

    async def close(self) -> None:
        """Save a final snapshot, and stop the engine's thread."""
        self.persistent_engine.stop_event.set()
        await self.run_on_engine_thread(lambda: self.persistent_engine.save_snapshot_if_due(True))
        self._executor.shutdown()

    async def run_on_engine_thread[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function` on the engine's thread, after the calls that are already queued."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._executor, function, *arguments)

    async def get_metadata(self, key: str) -> bytes | None:
        return await self.run_on_engine_thread(self.store.get_raw_metadata, key)

    async def write_blocks(
        self, blocks: Sequence[Block], metadata: Mapping[str, bytes] | None = None
    ) -> None:
        # Once `metadata` is stored, a restart does not detect the same loss again.
        self._send_loss_notice()
        clock, grid, start_time = self.feed.clock, self.feed.grid, time.perf_counter()
        max_alert_age = clock.scale_duration(int(MAX_ALERT_AGE_SECONDS * SECOND))
        notify_after = clock.now() - max_alert_age - grid.lookahead
        await self._apply_update(
            self.persistent_engine.append_blocks, blocks, metadata or {}, notify_after
        )
        if not blocks:
            return
        self.provisional = None
        if self.is_caught_up:
            log_rejected_moves(self.name, self.status.rejected_moves, blocks[0].end)
        self.block_counts_by_origin.update(block.origin for block in blocks)
        self.processing_seconds = (time.perf_counter() - start_time) / len(blocks)
        # After a system suspend, the latest block can end before `notify_after` while its alerts
        # are still active.
        is_latest = grid.get_next_end(blocks[-1].end) > clock.now() - grid.lookahead
        if self.is_caught_up and is_latest and blocks[-1].end <= notify_after:
            await self.mark_caught_up()
        await self.run_on_engine_thread(self.persistent_engine.save_snapshot_if_due)

    async def mark_caught_up(self) -> None:
        await self._apply_update(self.persistent_engine.mark_caught_up, self.feed.clock.now())
        self.is_caught_up = True

    async def _apply_update(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function` on the engine's thread, then trigger delivery and refresh `status`."""
        await self.run_on_engine_thread(function, *arguments)
        self.on_update()
        self.status = await self.run_on_engine_thread(self._create_status)

    def _request_symbols(self) -> None:
        """Make the feed include the symbols of holdings, rules and pairs, even outside `top`."""
        names = [name for rule in self.rules for name in rule.symbols]
        names += [name for pair in self.config.pairs for name in pair]
        names += self._holdings_watcher.symbols if self._holdings_watcher else []
        if names or self.feed.select_held_symbols:
            self.feed.select_held_symbols = partial(select_held_symbols, names)

    def _create_status(self) -> MarketStatus:
        named_count = len(self.config.symbols)
        reason = find_unmeasured_reason(self.engine, self.feed.grid, self.last_end, named_count)
        return MarketStatus.from_engine(self.persistent_engine, reason)

    def _set_progress(self, completed: int, total: int) -> None:
        self.recompute_progress = (completed, total)

    def _send_loss_notice(self, is_final: bool = False) -> None:
        if notice := self._loss_notices.pop_notice(self.feed.status.losses, is_final):
            self.send_notice(notice)

    async def _run_periodic_checks(self) -> None:
        """Update the wall-clock alerts and the provisional reading between blocks."""
        last_provisional_time = 0.0
        while True:
            await asyncio.sleep(CHECK_INTERVAL_SECONDS)
            await self._reload_holdings()
            await self._update_config_alert()
            self._send_loss_notice()
            if self.is_caught_up and self.persistent_engine.outage_recorder.is_idle:
                await self.mark_caught_up()
            feed_status = self.feed.status
            if feed_status.stale_reason or feed_status.is_receiving:
                await self._update_stale_alert(feed_status.stale_reason)
            if not self.is_caught_up or (block := self.feed.peek_open_block()) is None:
                self.provisional = None
                continue
            await self._update_move_alerts(block)
            interval = PROVISIONAL_INTERVAL_SECONDS / self.feed.clock.speed
            if time.monotonic() - last_provisional_time > interval and (
                provisional := await self.run_on_engine_thread(self._compute_provisional, block)
            ):
                self.provisional, last_provisional_time = provisional, time.monotonic()

    async def _reload_holdings(self) -> None:
        """Apply an edit of the holdings file, or fire `HoldingsInvalid` if it is unusable."""
        if (watcher := self._holdings_watcher) is None:
            # An earlier run may have left the alert active.
            explanation: Explanation = ("No holdings file is configured any more.", {})
            await self._set_alert(HOLDINGS_INVALID, False, self.feed.clock.now(), explanation)
            return
        if await asyncio.to_thread(watcher.poll_file):
            await self._apply_update(watcher.apply_holdings, self.store)
            self._request_symbols()
        now = self.feed.clock.now()
        await self._set_alert(HOLDINGS_INVALID, bool(watcher.error), now, watcher.explain_error())
        if self.is_caught_up and self.status.portfolios:
            watcher.log_coverage(self.status.portfolios[0])

    async def _update_config_alert(self) -> None:
        reason, now = self.config_error, self.feed.clock.now()
        summary = (
            f"The reload failed, so the previous settings remain in use: {reason}"
            if reason
            else "The configuration is valid again, and in use."
        )
        await self._set_alert(CONFIG_INVALID, bool(reason), now, (summary, {"reason": reason}))

    async def _update_stale_alert(self, reason: str | None) -> None:
        summary = (
            f"No market data, so no warning can be given: {reason}."
            if reason
            else "Market data has resumed."
        )
        now = self.feed.clock.now()
        await self._set_alert(FEED_STALE, bool(reason), now, (summary, {"reason": reason}))

    async def _update_move_alerts(self, open_block: Block) -> None:
        expected_count = len(self.config.symbols) or self.config.top

        def process_sample() -> bool:
            clock = self.feed.clock
            block = self._open_block_sampler.add_sample(open_block, clock.speed)
            return self.persistent_engine.process_open_block(block, clock.now(), expected_count)

        if await self.run_on_engine_thread(process_sample):
            await self._apply_update(lambda: None)

    async def _set_alert(
        self, name: str, is_firing: bool, now: int, explanation: Explanation
    ) -> None:
        if is_firing != self.persistent_engine.is_firing(name):
            set_alert = self.persistent_engine.set_wall_clock_alert
            await self._apply_update(set_alert, name, is_firing, now, explanation)

    def _compute_provisional(self, block: Block) -> ProvisionalReading | None:
        pipeline, clock = self.engine.pipeline, self.feed.clock
        now = clock.now()
        is_next_block = self.last_end is not None and block.end > self.last_end
        # A block that is about to close must not wait for its own provisional reading.
        is_closing = clock.speed == 1 and now > block.end
        if (
            not is_next_block
            or is_closing
            or len(pipeline.market.symbols) > MAX_PROVISIONAL_SYMBOLS
            or 2 * len(block.symbols) < pipeline.market.universe_size
        ):
            return None
        reading = compute_provisional_reading(pipeline, block)
        return None if reading["skipped"] else ProvisionalReading(now, reading)
