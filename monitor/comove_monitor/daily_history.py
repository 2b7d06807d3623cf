"""Load the file of daily bars that the `daily_history` setting names."""

import time
from itertools import pairwise
from pathlib import Path

from comove_detectors.risk.crash_definition import MIN_HORIZON_BLOCKS
from comove_detectors.risk.daily_history import DailyHistory
from comove_monitor.config.schema import MarketConfig
from comove_monitor.output.console import print_status
from comove_streams.errors import InputError
from comove_streams.times import DAY, format_duration, parse_duration
lazy from comove_streams.files import ReadOptions, read_history

# A market with sessions closes at least once in this many consecutive daily blocks.
MAX_CONSECUTIVE_DAYS = 15


def load_daily_history(path: Path, market: MarketConfig, block_length: int) -> DailyHistory:
    """Read `path`. Raise `InputError` unless it can warm up a market of `block_length`."""
    if block_length >= DAY:
        raise InputError("daily_history needs intraday blocks; with daily blocks, replay the file")
    horizon = market.crash_horizon
    if horizon and parse_duration(horizon, "crash_horizon") < MIN_HORIZON_BLOCKS * DAY:
        raise InputError(
            f"daily_history needs a crash_horizon of {MIN_HORIZON_BLOCKS}d or more, not {horizon}"
        )
    options = ReadOptions(
        timezone=market.timezone, date_order=market.date_order, decimal_mark=market.decimal_mark
    )
    history = read_history([path], time.time_ns(), calendar=market.calendar, options=options)
    for warning in history.warnings:
        print_status(f"Note: {warning}")
    if history.block_length != DAY:
        length = format_duration(history.block_length)
        raise InputError(f"{path}: daily_history must have daily bars, but makes {length} blocks")
    blocks = [(block.end, block.symbols, block.prices) for block in history.blocks]
    ends = [end for end, _, _ in blocks[-MAX_CONSECUTIVE_DAYS:]]
    if len(ends) == MAX_CONSECUTIVE_DAYS and all(b - a < 1.5 * DAY for a, b in pairwise(ends)):
        raise InputError(
            f"{path}: daily_history is for markets with sessions, but this one trades every day"
        )
    return DailyHistory.from_blocks(blocks)
