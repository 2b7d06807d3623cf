"""Load trades and bars from files, and print the reader's diagnostics."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from comove_monitor.config.factories import get_block_length
from comove_monitor.config.schema import MarketConfig
from comove_monitor.output.console import print_status
from comove_streams.types import Block, BlockHistory, TradeBatch
lazy from comove_streams.files import (
    ReadDiagnostics,
    ReadOptions,
    TableInput,
    read_history,
    read_open_prices,
    read_trades,
)


def load_file_history(inputs: Sequence[TableInput], market: MarketConfig) -> BlockHistory:
    """Aggregate files and data frames into blocks."""
    history = read_history(
        inputs,
        time.time_ns(),
        get_block_length(market),
        market.price_rule,
        market.calendar,
        create_read_options(market),
    )
    _print_diagnostics(history.warnings, history.drops)
    return history


def load_file_trades(paths: Sequence[Path], market: MarketConfig) -> Iterator[TradeBatch]:
    """Yield the trades in file order. A bar becomes a trade in its last nanosecond."""
    diagnostics = ReadDiagnostics()
    options = create_read_options(market)
    yield from read_trades(paths, diagnostics, get_block_length(market), market.calendar, options)
    _print_diagnostics(diagnostics.warnings, diagnostics.drop_counts)


def load_open_prices(
    paths: Sequence[Path], market: MarketConfig, block_length: int
) -> Iterator[Block] | None:
    """Return blocks priced at their first bar's open, or None if a file has no open prices."""
    options = create_read_options(market)
    return read_open_prices(paths, time.time_ns(), block_length, market.calendar, options)


def create_read_options(market: MarketConfig) -> ReadOptions:
    return ReadOptions(
        timezone=market.timezone,
        date_order=market.date_order,
        decimal_mark=market.decimal_mark,
        time_column=market.time_column,
        symbol_column=market.symbol_column,
        price_column=market.price_column,
        close_column=market.close_column,
        bar_stamp=market.bar_stamp,
        extended_hours=market.extended_hours,
        symbols=market.symbols,
        returns=market.returns,
    )


def _print_diagnostics(warnings: Sequence[str], drop_counts: Counter[str]) -> None:
    for warning in warnings:
        print_status(f"Note: {warning}")
    if drop_counts:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in drop_counts.most_common())
        print_status(f"Dropped {drop_counts.total():,} rows: {reasons}")
