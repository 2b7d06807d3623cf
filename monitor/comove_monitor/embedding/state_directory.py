"""Open a state directory for `Monitor`, in the format and by the steps of `comove watch`."""

from pathlib import Path

from comove_monitor.alerts.notifier import Notifier
from comove_monitor.engine import Engine
from comove_monitor.live.holdings_watcher import HoldingsWatcher
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.live.rule_state import apply_rules
from comove_monitor.market_setup import MarketSetup
from comove_monitor.store.compatibility import check_stored_config
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.schema import IDENTITY_KEY, RULES_KEY
from comove_streams.block_grid import BlockGrid


def restore_engine(
    database: Database, engine: Engine, setup: MarketSetup, grid: BlockGrid
) -> PersistentEngine:
    """Restore the new `engine` from the stored blocks, recomputing them if the settings changed."""
    store, market = MarketStore(database, engine.market_name), setup.market
    check_stored_config(
        store, {"block": grid.length, "price_rule": market.price_rule, "calendar": grid.calendar}
    )
    engine.simulated = store.get_metadata(IDENTITY_KEY)["simulated"]
    if market.holdings:
        tracker = engine.pipeline.portfolio
        HoldingsWatcher(Path(market.holdings), tracker, setup.holdings).restore_versions(store)
    persistent_engine = PersistentEngine(engine, store, Notifier(store, []))
    rules = [status.rule for status in engine.rules.get_statuses()]
    engine.rules.restore(store.get_raw_metadata(RULES_KEY), persistent_engine.last_stored_end)
    persistent_engine.restore_pipeline(lambda completed, total: None)
    apply_rules(persistent_engine, rules)
    return persistent_engine
