"""Run the portfolio tracker alone on simulated prices."""

from comove_detectors.portfolio.positions import to_holdings
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.settings import DAY, DetectorSettings
from tests.support.markets import iter_blocks


def create_settings(block_length=DAY, **portfolio_settings):
    return DetectorSettings.for_block(
        block_length, portfolio=PortfolioSettings(**portfolio_settings)
    )


def create_tracker(holdings, block_length=DAY, **portfolio_settings):
    tracker = PortfolioTracker(create_settings(block_length, **portfolio_settings))
    tracker.set_holdings(to_holdings(holdings))
    return tracker


def load_tracker(prices, holdings, block_length=DAY, **portfolio_settings):
    """Return a tracker whose history has `prices`."""
    tracker = create_tracker(holdings, block_length, **portfolio_settings)
    for block in iter_blocks(prices, block_length=block_length):
        tracker.add_block(*block)
    return tracker


def build_report(prices, holdings, block_length=DAY, supermolecule=(), **portfolio_settings):
    tracker = load_tracker(prices, holdings, block_length, **portfolio_settings)
    return tracker.build_reports(lambda: supermolecule)[0]


def run_tracker(prices, holdings):
    """Return the reading and the transitions of each daily block."""
    tracker = create_tracker(holdings)
    return [tracker.update(*block, set) for block in iter_blocks(prices, block_length=DAY)]
