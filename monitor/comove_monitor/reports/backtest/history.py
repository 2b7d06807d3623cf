"""Backtest one market's history with its settings, for the command and for `comove.backtest`."""

from collections.abc import Sequence
from pathlib import Path

from comove_monitor.config.factories import create_detector_settings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.market_setup import MarketSetup
from comove_monitor.reports.backtest.runner import BacktestResult, run_backtest
from comove_monitor.reports.backtest.user_signals import UserSignals
from comove_monitor.reports.portfolio_backtest import PortfolioBacktest
from comove_monitor.reports.rule_backtest import RuleBacktest
from comove_monitor.sources.files import load_file_history
from comove_streams.files import TableInput
from comove_streams.types import BlockHistory


def backtest_tables(
    inputs: Sequence[TableInput], setup: MarketSetup, signals: UserSignals | None
) -> BacktestResult:
    """Backtest files and data frames. The loader prints its own warnings."""
    history = load_file_history(inputs, setup.market)
    stems = [each.stem for each in inputs if isinstance(each, Path)]
    name = setup.market.name or next(iter(stems), "frame")
    return backtest_history(name, history, setup, setup.market, signals, file_stems=stems)


def backtest_history(
    name: str,
    history: BlockHistory,
    setup: MarketSetup,
    market: MarketConfig,
    signals: UserSignals | None,
    warnings: Sequence[str] = (),
    file_stems: Sequence[str] = (),
) -> BacktestResult:
    """`market` is `setup.market` with what the source of `history` adds, such as its calendar."""
    settings = create_detector_settings(market, history.block_length, setup.detector_classes)
    portfolio = PortfolioBacktest(setup.holdings, market.fee) if market.holdings else None
    rules = RuleBacktest(setup.config, setup.market)
    return run_backtest(name, history, settings, warnings, file_stems, portfolio, rules, signals)
