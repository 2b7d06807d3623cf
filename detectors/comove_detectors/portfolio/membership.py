"""The symbols that count as inside the supermolecule for a portfolio."""

import numpy as np

from comove_detectors.market_data.exclusion import ExclusionReason
from comove_detectors.market_data.market import Market
from comove_detectors.runner import DetectorRunner
from comove_detectors.supermolecule import SupermoleculeGrowth


def find_supermolecule(market: Market, runners: dict[str, DetectorRunner]) -> set[str]:
    """Return the live detector's members, and their twins, which the detector excludes."""
    runner = runners.get(SupermoleculeGrowth.key)
    if not (runner and isinstance(runner.detector, SupermoleculeGrowth)):
        return set()
    members = set(market.get_symbols(np.flatnonzero(runner.detector.member_mask)))
    return members | {
        symbol
        for symbol, exclusion in market.get_exclusions().items()
        if exclusion.reason is ExclusionReason.TWIN and exclusion.original in members
    }
