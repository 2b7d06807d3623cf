"""The streaming monitor and the methods of the three papers, from Python. See docs/python.md.

>>> import numpy as np
>>> import comove
>>> returns = np.random.default_rng(0).normal(size=(500, 20))
>>> returns[:, 1:3] += 2 * returns[:, :1]
>>> [sorted(atom.symbols) for atom in comove.find_structure(returns).atoms]
[['0', '1', '2']]
"""

import logging

# Lazy, so that `python -m comove` sets the BLAS thread count before NumPy loads.
from comove_monitor import __version__
lazy from comove_detectors.algorithms.spectrum import (
    marchenko_pastur_density,
    marchenko_pastur_edge,
)
lazy from comove_detectors.analysis.agreement import (
    History,
    partial_clustering,
    pearson,
    sign_counts,
)
lazy from comove_detectors.analysis.atoms import Atom
lazy from comove_detectors.analysis.components import Component, Spectrum, find_spectrum
lazy from comove_detectors.analysis.dynamics import Dynamics, follow_states
lazy from comove_detectors.analysis.full_analysis import Analysis
lazy from comove_detectors.analysis.molecules import Molecule, Supermolecule
lazy from comove_detectors.analysis.panel import DataError
lazy from comove_detectors.analysis.preprocessing import log_returns
lazy from comove_detectors.analysis.sectors import Sector, Sectors, find_sectors
lazy from comove_detectors.analysis.states import State, States, find_states
lazy from comove_detectors.analysis.structure import Structure, find_structure
lazy from comove_detectors.base import AlertMessage, Detector, DetectorResult
lazy from comove_detectors.market_data.market import Market
lazy from comove_detectors.market_data.matrices import RollingMatrices
lazy from comove_detectors.portfolio.book import Book, assess_book
lazy from comove_detectors.state import state_field, symbol_field
lazy from comove_monitor.embedding.analysis import analyze, compute_matrix
lazy from comove_monitor.embedding.backtest import Backtest, backtest
lazy from comove_monitor.embedding.detectors import check_detector
lazy from comove_monitor.embedding.monitor import BlockUpdate, Monitor
lazy from comove_monitor.embedding.replay import Replay, replay

# Without a handler, Python prints a library's warnings. The results report them instead.
for _name in ("comove_monitor", "comove_streams"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

__all__ = [
    "AlertMessage",
    "Analysis",
    "Atom",
    "Backtest",
    "BlockUpdate",
    "Book",
    "Component",
    "DataError",
    "Detector",
    "DetectorResult",
    "Dynamics",
    "History",
    "Market",
    "Molecule",
    "Monitor",
    "Replay",
    "RollingMatrices",
    "Sector",
    "Sectors",
    "Spectrum",
    "State",
    "States",
    "Structure",
    "Supermolecule",
    "__version__",
    "analyze",
    "assess_book",
    "backtest",
    "check_detector",
    "compute_matrix",
    "find_sectors",
    "find_spectrum",
    "find_states",
    "find_structure",
    "follow_states",
    "log_returns",
    "marchenko_pastur_density",
    "marchenko_pastur_edge",
    "partial_clustering",
    "pearson",
    "replay",
    "sign_counts",
    "state_field",
    "symbol_field",
]
