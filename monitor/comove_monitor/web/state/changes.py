"""Compare the windows of two blocks. This runs in the worker process."""

import numpy as np

from comove_detectors.analysis.agreement import pearson
from comove_monitor.web.figures.request import WindowReturns
from comove_monitor.web.schema.responses import PairChange, PairChanges

PAIR_COUNT = 10


def find_pair_changes(current: WindowReturns, earlier: WindowReturns) -> PairChanges:
    """Return the pairs whose correlation rose most and fell most, among the common symbols."""
    symbols = sorted(set(current.symbols) & set(earlier.symbols))
    if len(symbols) < 2:
        return PairChanges([], [])
    rows, columns = np.triu_indices(len(symbols), 1)
    values, earlier_values = (
        pearson(window.select_returns(symbols))[rows, columns] for window in (current, earlier)
    )
    # An undefined correlation is 0.
    changes = (values - earlier_values) * ((values != 0) & (earlier_values != 0))

    def rank_pairs(sign: int) -> list[PairChange]:
        indices = np.flatnonzero(sign * changes > 0)
        return [
            PairChange(
                (symbols[rows[index]], symbols[columns[index]]),
                float(values[index]),
                float(earlier_values[index]),
            )
            for index in indices[np.argsort(-sign * changes[indices])[:PAIR_COUNT]]
        ]

    return PairChanges(rank_pairs(1), rank_pairs(-1))
