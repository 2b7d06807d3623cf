"""Synchronize one market's engine with its store across restarts and crashes."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from time import monotonic

from comove_detectors.base import Explanation, Reading
from comove_detectors.fingerprint import compute_fingerprint
from comove_detectors.market_data.move_alerts import MOVE_ALERT_NAMES
from comove_detectors.pipeline import Pipeline
from comove_detectors.state import restore_state, serialize_state
from comove_monitor.alerts.alert import WALL_CLOCK_ALERT_NAMES, Alert, AlertStatus
from comove_monitor.alerts.catalog import get_parent_name
from comove_monitor.alerts.notifier import Notifier, create_resolution
from comove_monitor.alerts.routes.base import Route
from comove_monitor.engine import BlockResult, Engine
from comove_monitor.live.outage_recorder import OutageRecorder
from comove_monitor.store.market_store import PAGE_SIZE, MarketStore
from comove_monitor.store.schema import (
    FINGERPRINT_KEY,
    HAS_BEEN_LIVE_KEY,
    MOVE_ALERTS_KEY,
    RULES_KEY,
    SNAPSHOT_END_KEY,
    SNAPSHOT_KEY,
)
from comove_streams.times import MIN_TIMESTAMP, format_time
from comove_streams.types import Block

logger = logging.getLogger(__name__)

# A snapshot is due when both intervals have passed. A restart replays the blocks after it.
SNAPSHOT_INTERVAL_BLOCKS = 48
SNAPSHOT_INTERVAL_SECONDS = 5.0
RECENT_READING_COUNT = 400


class PersistentEngine:
    """Process blocks, and store each with its reading, alerts and messages in one transaction.

    Call its methods on the market's engine thread. Setting `stop_event` interrupts
    `restore_pipeline`. `latest_alerts` contains the last firing or resolution by `Alert.key`.
    """

    def __init__(self, engine: Engine, store: MarketStore, notifier: Notifier) -> None:
        self.engine = engine
        self.store = store
        self.notifier = notifier
        self.stop_event = threading.Event()
        self.last_stored_end = store.get_last_block_end()
        self.recent_readings: deque[tuple[int, Reading]] = deque(maxlen=RECENT_READING_COUNT)
        self.latest_alerts = store.get_latest_alerts()
        self.outage_recorder = OutageRecorder(store)
        self._has_been_live = bool(store.get_metadata(HAS_BEEN_LIVE_KEY))
        self._last_processed_end = MIN_TIMESTAMP
        self._blocks_since_snapshot = 0
        self._last_snapshot_time = 0.0

    def restore_pipeline(self, on_progress: Callable[[int, int], None]) -> None:
        """Load the snapshot and replay the stored blocks after it. An interruption loses nothing.

        `on_progress` receives the number of blocks replayed and their total.
        """
        self._invalidate_outdated_results()
        self._load_snapshot()
        self._replay_stored_blocks(on_progress)
        self.recent_readings.clear()
        self.recent_readings.extend(self.store.get_last_readings(RECENT_READING_COUNT))
        if not self.stop_event.is_set():
            self._restore_move_alerts()
        self.latest_alerts = self.store.get_latest_alerts()

    def append_blocks(
        self, blocks: Sequence[Block], metadata: Mapping[str, bytes], notify_after: int
    ) -> list[BlockResult]:
        """Process and store the new `blocks`, and store `metadata`, atomically.

        Once the market has been live, the alerts of a block that ends after `notify_after` are
        enqueued, and those of an earlier block are recorded for an `OutageSummary`.
        """
        last_end = MIN_TIMESTAMP if self.last_stored_end is None else self.last_stored_end
        results = [self._process_block(block) for block in blocks if block.end > last_end]
        with self.store.database.transaction():
            for result in results:
                end = result.block.end
                self.store.add_block(result.block)
                self._store_result(result)
                if self._has_been_live and end > notify_after:
                    self._notify_alerts(result.alerts, end)
                    self.notifier.reconcile_alerts(self.latest_alerts, format_time(end))
                else:
                    self._update_latest_alerts(result.alerts)
                    if self._has_been_live:
                        start = end if last_end == MIN_TIMESTAMP else last_end
                        self.outage_recorder.record_block(start, result.alerts)
            if results:
                self._save_move_alerts()
                self.store.set_metadata(RULES_KEY, self.engine.rules.serialize())
            for key, value in metadata.items():
                self.store.set_metadata(key, value)
        if results:
            self.last_stored_end = results[-1].block.end
        return results

    def process_open_block(self, block: Block, now: int, expected_symbol_count: int | None) -> bool:
        """Store and enqueue the alerts that the open `block` causes. Return whether it has any."""
        if alerts := self.engine.process_open_block(block, now, expected_symbol_count):
            with self.store.database.transaction():
                self.store.add_alerts(alerts)
                self._notify_alerts(alerts, now)
                self._save_move_alerts()
        return bool(alerts)

    def mark_caught_up(self, now: int) -> None:
        """Enqueue the alerts that changed during the backfill, and notify of all later ones."""
        with self.store.database.transaction():
            self._report_backfill(now)
            if not self._has_been_live:
                self.notifier.notify_alerts(self._find_latest_escalations())
            self.store.set_metadata(HAS_BEEN_LIVE_KEY, True)
        self._has_been_live = True

    def set_routes(self, routes: Sequence[Route]) -> None:
        with self.store.database.transaction():
            self.notifier.set_routes(routes)

    def is_firing(self, key: str) -> bool:
        return key in self.latest_alerts and self.latest_alerts[key].status == "firing"

    def publish_alerts(self, alerts: Sequence[Alert]) -> None:
        """Store and enqueue `alerts`, which do not depend on prices."""
        with self.store.database.transaction():
            self.store.add_alerts(alerts)
            self.notifier.notify_alerts(alerts)
            self._update_latest_alerts(alerts)

    def set_wall_clock_alert(
        self, name: str, is_firing: bool, now: int, explanation: Explanation
    ) -> None:
        """Fire or resolve one of `WALL_CLOCK_ALERT_NAMES`, unless it is in that state already."""
        if is_firing == self.is_firing(name):
            return
        status: AlertStatus = "firing" if is_firing else "resolved"
        alert = self.engine.create_alert(name, status, explanation, since=now, time=now)
        if not is_firing:
            alert = alert.link_to_firing(self.latest_alerts[name])
        self.publish_alerts([alert])

    def save_snapshot_if_due(self, force: bool = False) -> None:
        """Save the pipeline. This is separate from `append_blocks` so that it delays no alert."""
        is_due = (
            self._blocks_since_snapshot >= SNAPSHOT_INTERVAL_BLOCKS
            and monotonic() - self._last_snapshot_time > SNAPSHOT_INTERVAL_SECONDS
        )
        if not (is_due or (force and self._blocks_since_snapshot)):
            return
        # After a failed write, the pipeline includes blocks that the store does not have.
        if self._last_processed_end > (self.last_stored_end or MIN_TIMESTAMP):
            return
        with self.store.database.transaction():
            self.store.set_metadata(SNAPSHOT_KEY, serialize_state(self.engine.pipeline))
            self.store.set_metadata(SNAPSHOT_END_KEY, self._last_processed_end)
        self._blocks_since_snapshot, self._last_snapshot_time = 0, monotonic()

    def _notify_alerts(self, alerts: Sequence[Alert], time: int) -> None:
        """Enqueue the current `alerts`, after those of the outage that they end, if any."""
        if self.outage_recorder.is_pending:
            self._report_backfill(time)
        self.notifier.notify_alerts(alerts)
        self._update_latest_alerts(alerts)

    def _report_backfill(self, now: int) -> None:
        """Enqueue the pending outage's summary, and the alerts that changed unnotified."""
        alerts = self.outage_recorder.end_outage(now, self.engine.pipeline.crash_definition.depth)
        if any(alert.status != "notice" for alert in alerts):
            self.notifier.notify_alerts(alerts)
            alerts = []
        self.notifier.reconcile_alerts(self.latest_alerts, format_time(now), alerts)

    def _find_latest_escalations(self) -> list[Alert]:
        """Return each active alert's last escalation, without which its figures are too low."""
        return [
            escalation
            for firing in self.notifier.active_alerts.values()
            for escalation in [
                alert
                for alert in self.store.get_alerts_since(firing.time)
                if alert.status == "notice" and alert.severity != "info"
                if (get_parent_name(alert.name), alert.subject) == (firing.name, firing.subject)
            ][-1:]
        ]

    def _update_latest_alerts(self, alerts: Sequence[Alert]) -> None:
        # The event loop reads the dictionary, so it is replaced and never mutated.
        if transitions := {alert.key: alert for alert in alerts if alert.status != "notice"}:
            self.latest_alerts = self.latest_alerts | transitions

    def _save_move_alerts(self) -> None:
        self.store.set_metadata(MOVE_ALERTS_KEY, self.engine.move_alerts.serialize())

    def _restore_move_alerts(self) -> None:
        """Load their state, and resolve the firings from format 1, which had no such state."""
        self.engine.move_alerts.restore(self.store.get_raw_metadata(MOVE_ALERTS_KEY))
        time = format_time(self.last_stored_end or 0)
        summary = "The upgrade of comove ended this alert. It fires again if the fall continues."
        resolutions = [
            create_resolution(alert, max(time, alert.time), summary)
            for alert in self.store.get_latest_alerts().values()
            if alert.name in MOVE_ALERT_NAMES
            and alert.status == "firing"
            and (alert.name, alert.subject) not in self.engine.move_alerts.active_keys
        ]
        with self.store.database.transaction():
            self.store.add_alerts(resolutions)
            self._save_move_alerts()

    def _invalidate_outdated_results(self) -> None:
        store, fingerprint = self.store, compute_fingerprint(self.engine.settings)
        if store.get_metadata(FINGERPRINT_KEY) == fingerprint:
            return
        if self.last_stored_end is not None:
            logger.info("%s: the settings or detectors changed; recomputing", store.market_name)
        with store.database.transaction():
            store.delete_derived_data()
            store.set_metadata(SNAPSHOT_END_KEY, None)
            store.set_metadata(FINGERPRINT_KEY, fingerprint)

    def _load_snapshot(self) -> None:
        if (snapshot_end := self.store.get_metadata(SNAPSHOT_END_KEY)) is None:
            return
        try:
            restore_state(self.store.get_raw_metadata(SNAPSHOT_KEY) or b"", self.engine.pipeline)
            self._last_processed_end = snapshot_end
        # The snapshot is only a cache, so no failure to decode it may prevent a start.
        except Exception as error:
            name = self.store.market_name
            logger.warning("%s: cannot load the snapshot (%r); replaying all blocks", name, error)
            restore_state(serialize_state(Pipeline(self.engine.settings)), self.engine.pipeline)
            self._last_processed_end = MIN_TIMESTAMP

    def _replay_stored_blocks(self, on_progress: Callable[[int, int], None]) -> None:
        store = self.store
        last_reading_end = max(
            (end for end, _ in store.get_last_readings(1)), default=MIN_TIMESTAMP
        )
        completed, total = 0, store.count_blocks(self._last_processed_end)
        for page in batched(store.iter_blocks(self._last_processed_end), PAGE_SIZE, strict=False):
            if self.stop_event.is_set():
                return
            results = list(map(self._process_block, page))
            with store.database.transaction():
                for result in results:
                    if result.block.end > last_reading_end:
                        alerts = [a for a in result.alerts if a.name not in WALL_CLOCK_ALERT_NAMES]
                        self._store_result(replace(result, alerts=alerts))
            completed += len(page)
            on_progress(completed, total)

    def _process_block(self, block: Block) -> BlockResult:
        self._last_processed_end = block.end
        self._blocks_since_snapshot += 1
        return self.engine.process_block(block)

    def _store_result(self, result: BlockResult) -> None:
        self.store.add_reading(result.block.end, result.reading)
        self.store.add_alerts(result.alerts)
        self.recent_readings.append((result.block.end, result.reading))
