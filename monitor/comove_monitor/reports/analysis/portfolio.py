"""Assessment of the holdings for `analyze`: at the end of the period, and over the period."""

from collections.abc import Iterable, Iterator

import numpy as np

from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.panel import Panel
from comove_detectors.analysis.preprocessing import PreprocessedReturns, PricePanel
from comove_detectors.portfolio.book import Book, decompose_risk
from comove_detectors.portfolio.history import MAX_RETURN
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.text import format_names
from comove_streams.errors import InputError
from comove_streams.types import Block


def record_blocks(blocks: Iterable[Block], tracker: PortfolioTracker, stop: int) -> Iterator[Block]:
    """Yield `blocks`, and add to `tracker` those that end by `stop`, also before the period."""
    for block in blocks:
        if block.end <= stop:
            tracker.add_block(block.end, block.symbols, block.prices)
        yield block


def get_position_values(tracker: PortfolioTracker) -> dict[str, float]:
    """Return each position's value. Raise `InputError` if none of them matches a symbol."""
    valuation = tracker.compute_valuations()[""]
    if not valuation.matched_values:
        holdings = [f"{name} ({reason})" for name, reason in valuation.uncovered.items()]
        raise InputError(
            f"no holding matches a symbol: {format_names(holdings)}. "
            f"The data has {format_names(tracker.history.symbols)}"
        )
    return valuation.matched_values | valuation.unmatched_values


def assess_period(
    values: dict[str, float], prices: PricePanel, returns: PreprocessedReturns, analysis: Analysis
) -> Book:
    """Split the period's variance. Symbols and moves that the analysis excludes still count."""
    columns = {symbol: column for column, symbol in enumerate(prices.symbols)}
    symbols = tuple(dict.fromkeys([*analysis.panel.symbols, *filter(columns.__contains__, values)]))
    closes = prices.closes[:, [columns[symbol] for symbol in symbols]]
    row_numbers = np.arange(len(closes))[:, None]
    last_priced_rows = np.maximum.accumulate(np.where(np.isnan(closes), 0, row_numbers), axis=0)
    rows = np.searchsorted(prices.ends, returns.ends)
    previous_rows = [max(0, rows[0] - 1), *rows[:-1]]
    previous_closes = np.take_along_axis(closes, last_priced_rows[previous_rows], axis=0)
    simple_returns = np.minimum(closes[rows] / previous_closes - 1, MAX_RETURN)
    panel = Panel(simple_returns, symbols)
    return decompose_risk(panel, values, analysis.structure, analysis.spectrum)
