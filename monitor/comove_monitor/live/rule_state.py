"""Change the rules of a stored market, and rebuild their values from the store."""

import logging
from collections.abc import Sequence

from comove_detectors.rules.measures import Observation
from comove_detectors.rules.rule import Rule
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.store.schema import RULES_KEY

logger = logging.getLogger(__name__)


def apply_rules(persistent_engine: PersistentEngine, rules: Sequence[Rule]) -> None:
    """Use `rules` from the next block. Call it on the engine's thread, after the restore."""
    engine, store = persistent_engine.engine, persistent_engine.store
    end = persistent_engine.last_stored_end or 0
    resolutions = [engine.convert_transition(each, end) for each in engine.rules.set_rules(rules)]
    load_rule_history(persistent_engine)
    # A crash between these two transactions repeats the resolutions, which are then ignored.
    persistent_engine.publish_alerts(resolutions)
    store.set_metadata(RULES_KEY, engine.rules.serialize())
    for status in engine.rules.get_statuses():
        if status.state == "no_value":
            message = "%s: the rule %s has no value, because %s"
            logger.warning(message, store.market_name, status.rule.name, status.reason)


def load_rule_history(persistent_engine: PersistentEngine) -> None:
    """Rebuild the rules' values, which is necessary whenever the stored readings have changed."""
    rules, store = persistent_engine.engine.rules, persistent_engine.store
    if readings := dict(store.get_last_readings(rules.history_block_count)):
        rules.load_history(
            Observation(block.end, block.symbols, block.prices, readings.get(block.end, {}))
            for block in store.iter_blocks(min(readings) - 1)
        )
