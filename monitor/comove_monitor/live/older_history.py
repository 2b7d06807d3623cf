"""Store history that precedes a live market's blocks, and recompute its results from all blocks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import islice

from comove_detectors.base import Reading
from comove_detectors.state import serialize_state
from comove_monitor.alerts.alert import WALL_CLOCK_ALERT_NAMES, Alert
from comove_monitor.engine import Engine
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.live.rule_state import load_rule_history
from comove_monitor.store.market_store import PAGE_SIZE
from comove_monitor.store.schema import SNAPSHOT_END_KEY, SNAPSHOT_KEY
from comove_streams.times import MIN_TIMESTAMP, format_time
from comove_streams.types import Block

logger = logging.getLogger(__name__)


class OlderHistorySink:
    """The `HistorySink` of a market. `apply_update` calls a function on the engine's thread."""

    def __init__(
        self, persistent_engine: PersistentEngine, apply_update: Callable[..., Awaitable[None]]
    ) -> None:
        self._persistent_engine = persistent_engine
        self._store = persistent_engine.store
        self._apply_update = apply_update

    async def get_first_end(self) -> int:
        return (await asyncio.to_thread(next, self._store.iter_blocks())).end

    async def insert_blocks(self, blocks: Sequence[Block]) -> None:
        await self._apply_update(self._store_blocks, blocks)

    async def recompute_results(self, metadata: Mapping[str, bytes]) -> None:
        """Recompute on another thread, while the live engine continues to process new blocks."""
        recomputation = Recomputation(self._persistent_engine)
        while await asyncio.to_thread(recomputation.process_page):
            pass
        await self._apply_update(recomputation.replace_results, metadata)
        logger.info("%s: the readings now use the whole history", self._store.market_name)

    def _store_blocks(self, blocks: Sequence[Block]) -> None:
        with self._store.database.transaction():
            for block in blocks:
                self._store.add_block(block)


class Recomputation:
    """A second engine that replays the stored blocks. It writes nothing until it is complete."""

    def __init__(self, persistent_engine: PersistentEngine) -> None:
        self._persistent_engine = persistent_engine
        self._store = persistent_engine.store
        live_engine = persistent_engine.engine
        self._engine = Engine(live_engine.market_name, live_engine.settings)
        self._engine.simulated = live_engine.simulated
        self._readings: list[tuple[int, Reading]] = []
        self._alerts: list[Alert] = []
        self._last_end = MIN_TIMESTAMP

    def process_page(self) -> bool:
        """Process the next stored blocks, and return whether there were any."""
        blocks = list(islice(self._store.iter_blocks(self._last_end), PAGE_SIZE))
        # Every edit of the holdings that affects these blocks preceded their storage.
        live_pipeline = self._persistent_engine.engine.pipeline
        self._engine.pipeline.portfolio.copy_holdings(live_pipeline.portfolio)
        for block in blocks:
            result = self._engine.process_block(block)
            self._readings.append((block.end, result.reading))
            self._alerts += [a for a in result.alerts if a.name not in WALL_CLOCK_ALERT_NAMES]
            self._last_end = block.end
        return bool(blocks)

    def replace_results(self, metadata: Mapping[str, bytes]) -> None:
        """Replace the live results by the recomputed. Call it on the live engine's thread."""
        while self.process_page():
            pass
        store, notifier = self._store, self._persistent_engine.notifier
        snapshot = serialize_state(self._engine.pipeline)
        with store.database.transaction():
            store.delete_derived_data()
            for end, reading in self._readings:
                store.add_reading(end, reading)
            store.add_alerts(self._alerts)
            results = {SNAPSHOT_KEY: snapshot, SNAPSHOT_END_KEY: self._last_end}
            for key, value in {**metadata, **results}.items():
                store.set_metadata(key, value)
            notifier.reconcile_alerts(store.get_latest_alerts(), format_time(self._last_end))
        self._persistent_engine.restore_pipeline(lambda *_: None)
        load_rule_history(self._persistent_engine)
