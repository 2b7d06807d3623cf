"""A portfolio's exposure to the structure that the analysis finds in one period."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.algorithms.linkage import compute_complete_linkage
from comove_detectors.analysis.agreement import SignAgreement
from comove_detectors.analysis.components import Spectrum, compute_spectrum
from comove_detectors.analysis.panel import DataError, Panel, standardize_returns, to_returns_panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.analysis.structure import Structure, find_structure
from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.portfolio.attribution import RiskShare, list_holdings, sum_by_molecule
from comove_detectors.portfolio.positions import SymbolMatcher, to_holdings
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD


@dataclass(frozen=True, slots=True, repr=False)
class Book(ShortRepr):
    """The exposure and risk of a portfolio.

    Attributes:
        gross: Sum of the absolute values of the holdings that match a symbol.
        supermolecule_share: The net value in the supermolecule, as an absolute share of the gross
            value of all holdings, including the `missing` ones.
        inside: The holdings in the supermolecule, largest first.
        volatility: Standard deviation of the portfolio's value over one block.
        by_molecule: Shares of the variance. They sum to 1 unless the variance is zero.
        by_component: The same by principal component.
        by_holding: The same by symbol, largest first.
        missing: The holdings that match no symbol, or several.
        coverage: `gross` as a share of the gross value of all holdings.
    """

    gross: float
    supermolecule_share: float
    inside: tuple[str, ...]
    volatility: float
    by_molecule: list[RiskShare]
    by_component: list[RiskShare]
    missing: tuple[str, ...]
    coverage: float
    by_holding: dict[str, float]


def assess_book(
    returns: Any,
    symbols: Sequence[str] | None,
    holdings: Mapping[str, float],
    members: BoolArray | None = None,
    recent: int | None = None,
) -> Book:
    """Assess a portfolio on one window of returns.

    For speed, components are selected by the Marchenko-Pastur edge, without shuffles.

    Args:
        holdings: Value by symbol, negative for a short position.
        members: Mask of the symbols that may join the supermolecule. Pass the live detectors' mask
            to reproduce theirs. By default, duplicates are excluded and follow their original.
        recent: Compute the supermolecule on only this many trailing blocks. Molecules always use
            the whole window, because they need several hundred blocks.
    """
    panel = to_returns_panel(returns, symbols)
    if not panel.values.size:
        raise DataError(
            f"returns must have at least one block and one symbol, got shape {panel.values.shape}"
        )
    spectrum = compute_spectrum(panel, np.random.default_rng(0), shuffle_count=0)
    return decompose_risk(panel, holdings, find_structure(panel), spectrum, members, recent)


def decompose_risk(
    panel: Panel,
    holdings: Mapping[str, float],
    structure: Structure,
    spectrum: Spectrum,
    members: BoolArray | None = None,
    recent: int | None = None,
) -> Book:
    """Assess `holdings` like `assess_book`, with a precomputed `structure` and `spectrum`.

    These may come from a cleaned copy of the first columns of `panel`. The other columns belong to
    no molecule or component.
    """
    values, missing = _align_holdings(panel, holdings)
    scores, deviations = standardize_returns(panel.values)
    exposures = values * deviations
    profits = scores @ exposures
    variance = float(profits @ profits) / len(scores)
    scale = 1 / variance if variance > 1e-12 * (exposures @ exposures) else 0.0
    # Euler allocation: the holdings' covariances with the portfolio sum to its variance.
    marginal_shares = (profits @ scores) / len(scores) * scale
    contributions = exposures * marginal_shares
    analysed = slice(len(spectrum.eigenvalues))
    by_component = [
        RiskShare(
            component_number,
            tuple(component.leaders),
            float(component.weights @ exposures[analysed])
            * float(component.weights @ marginal_shares[analysed]),
        )
        for component_number, component in enumerate(spectrum.components, 1)
    ]
    residual = variance * scale - sum(risk.share for risk in by_component)
    by_component.append(RiskShare(0, (), residual))
    supermolecule = _find_live_supermolecule(
        panel.values[-(recent or 0) :, analysed], structure, members
    )
    molecules = [molecule.columns for molecule in structure.outer_molecules]
    gross = float(np.abs(values).sum())
    total_gross = gross + sum(map(abs, missing.values())) or math.inf
    return Book(
        gross,
        supermolecule_share=abs(float(values[supermolecule].sum())) / total_gross,
        inside=list_holdings(panel.symbols, values, supermolecule),
        volatility=math.sqrt(variance),
        by_molecule=sum_by_molecule(molecules, panel.symbols, values, contributions),
        by_component=by_component,
        missing=tuple(missing),
        coverage=gross / total_gross,
        by_holding={
            panel.symbols[column]: float(contributions[column])
            for column in np.argsort(-contributions, kind="stable")
            if values[column]
        },
    )


def _find_live_supermolecule(
    returns: FloatArray, structure: Structure, members: BoolArray | None
) -> IndexArray:
    """Return the columns of the live detector's supermolecule, followed by their duplicates."""
    duplicate_groups = [atom.columns for atom in structure.atoms if atom.trivial]
    if members is None:
        # Otherwise a pair of duplicates would seed the cluster, regardless of the market.
        members = np.ones(returns.shape[1], np.bool_)
        members[[column for group in duplicate_groups for column in group[1:]]] = False
    order, levels = compute_complete_linkage(SignAgreement(returns).matrix, np.flatnonzero(members))
    columns = order[: np.count_nonzero(levels >= AGREEMENT_THRESHOLD)]
    duplicates = [
        group[~members[group]] for group in duplicate_groups if np.isin(group, columns).any()
    ]
    return np.concatenate([columns, *duplicates])


def _align_holdings(
    panel: Panel, holdings: Mapping[str, float]
) -> tuple[FloatArray, dict[str, float]]:
    """Return the value per column and the value of each unmatched symbol."""
    priced_columns = np.flatnonzero(~np.isnan(panel.values).all(axis=0)).tolist()
    columns = {panel.symbols[column]: column for column in priced_columns}
    matcher, values, missing = SymbolMatcher(columns), np.zeros(len(panel.symbols)), {}
    for position in to_holdings(holdings):
        if len(candidates := matcher.find_candidates(position.symbol)) == 1:
            values[columns[candidates[0]]] += position.value
        else:
            missing[position.symbol] = position.value
    return values, missing
