"""Detect a market that receives trades while its detectors measure nothing."""

from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_monitor.engine import Engine
from comove_streams.block_grid import BlockGrid


def find_unmeasured_reason(
    engine: Engine, grid: BlockGrid, last_end: int | None, named_symbol_count: int
) -> str | None:
    """Return why the last reading does not describe the market, or None if it does.

    The first warm-up is not such a reason, nor is a list of named symbols that is too short for
    any reading. Call this on the engine's thread.
    """
    market = engine.pipeline.market
    if last_end is None or not market.is_window_full or 0 < named_symbol_count < MIN_UNIVERSE_SIZE:
        return None
    if not market.is_measurable:
        return f"fewer than {MIN_UNIVERSE_SIZE} of the current symbols have enough recent returns"
    if named_symbol_count:
        watched_count = sum(map(engine.move_alerts.is_watched, market.get_universe_symbols()))
        if watched_count < MIN_UNIVERSE_SIZE:
            return "the list of symbols has changed, and the new ones have too few returns"
    # One skipped block is normal after a session break or a gap.
    if grid.get_next_end(market.end) < last_end:
        return "too few prices changed in the last blocks"
    return None
