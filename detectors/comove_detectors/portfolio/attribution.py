"""Split a portfolio's variance by molecule and by principal component of its own holdings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from comove_detectors.algorithms.spectrum import marchenko_pastur_edge
from comove_detectors.analysis.components import LEADER_COUNT
from comove_detectors.arrays import FloatArray, IndexArray


@dataclass(frozen=True, slots=True)
class RiskShare:
    """The contribution of one molecule or component to the portfolio's variance.

    Attributes:
        number: The molecule or component, counted from 1. 0 is the residual.
        symbols: The holdings in the molecule, largest first, or the component's leaders.
        share: Fraction of the variance; negative for a hedge.
    """

    number: int
    symbols: tuple[str, ...]
    share: float


def list_holdings(
    symbols: Sequence[str], values: FloatArray, columns: IndexArray
) -> tuple[str, ...]:
    """Return the symbols at `columns` that have a position, largest first."""
    columns = columns[values[columns] != 0]
    return tuple(symbols[i] for i in columns[np.argsort(-np.abs(values[columns]), kind="stable")])


def sum_by_molecule(
    groups: Sequence[IndexArray], symbols: Sequence[str], values: FloatArray, shares: FloatArray
) -> list[RiskShare]:
    """Sum the holdings' `shares` of the variance over each molecule's columns, and the residual."""
    grouped_columns = [column for group in groups for column in group]
    ungrouped_columns = np.setdiff1d(np.arange(len(values)), grouped_columns)
    return [
        RiskShare(group_number, holdings, float(shares[columns].sum()))
        for group_number, columns in [*enumerate(groups, 1), (0, ungrouped_columns)]
        if (holdings := list_holdings(symbols, values, columns))
    ]


def split_by_component(
    covariance: FloatArray, sample_size: float, symbols: Sequence[str], values: FloatArray
) -> list[RiskShare]:
    """Return the shares of the first component, those above the noise edge, and the residual.

    `sample_size` is the effective number of rows used to estimate `covariance`.
    """
    deviations = np.sqrt(np.diag(covariance))
    divisors = np.where(deviations > 0, deviations, np.inf)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(divisors, divisors))
    variances = eigenvalues.clip(min=0) * ((values * deviations) @ eigenvectors) ** 2
    shares = variances / (variances.sum() or math.inf)
    is_significant = eigenvalues > marchenko_pastur_edge(len(values), math.ceil(sample_size))
    # The edge exceeds every eigenvalue of a few weakly correlated holdings.
    is_significant[-1] = True
    components = []
    for component_number, rank in enumerate(np.flatnonzero(is_significant)[::-1], 1):
        leaders = np.argsort(-np.abs(eigenvectors[:, rank]), kind="stable")[:LEADER_COUNT]
        components.append(
            RiskShare(component_number, tuple(symbols[i] for i in leaders), float(shares[rank]))
        )
    return [*components, RiskShare(0, (), float(shares[~is_significant].sum()))]
