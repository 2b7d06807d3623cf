"""The per-block statistics that the sequential tests read, maintained in O(symbols) per block."""

import math
from abc import ABC, abstractmethod

import numpy as np

from comove_detectors.algorithms.block_statistics import (
    ModeStatistics,
    compute_inverse_scales,
    compute_mode_statistics,
    compute_residuals,
    estimate_loadings,
)
from comove_detectors.algorithms.time_scales import TimeScales
from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.market import Market
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import Stateful, state_field, symbol_field

REFITS_PER_SPAN = 4
# A symbol with a longer run of missing returns, in spans and at least in blocks, is suspended.
MAX_GAP_SCALE, MIN_MAX_GAP = 0.07, 2
# If more of the used symbols are suspended, the recent rows are not comparable with the baseline.
MAX_SUSPENDED_SHARE = 0.05
# States come in near-opposite pairs, so directions with a smaller relative eigenvalue are noise.
MIN_EIGENVALUE_SHARE = 0.09


class RollingSeries(Stateful, ABC):
    """One row of statistics for each of the last `time_scales.history_length` blocks.

    A refit selects the symbols and recomputes every row. Recent and baseline rows therefore always
    use the same symbols and parameters, and a listing or delisting is not a change over time.
    """

    series: FloatArray = state_field(np.empty((0, 0)))
    inverse_scales: FloatArray = symbol_field(0.0)
    gap_lengths: IndexArray = symbol_field(0, np.int64)
    fitted_period: int | None = state_field(None)

    def __init__(self, settings: DetectorSettings) -> None:
        self.time_scales = TimeScales.from_settings(settings)
        refit_blocks = max(1, self.time_scales.span // REFITS_PER_SPAN)
        self._refit_interval = refit_blocks * settings.block_length
        self._max_gap = max(MIN_MAX_GAP, self.time_scales.get_length(MAX_GAP_SCALE))

    def append_block(self, market: Market) -> bool:
        """Append the latest block. Return False instead if a refit is due."""
        if _update_gaps(
            market.latest_returns, self.inverse_scales, self._max_gap, self.gap_lengths
        ):
            return False
        # Refits follow block time, so that the schedule does not depend on the start time.
        if market.end // self._refit_interval != self.fitted_period:
            return False
        self.series = np.concatenate(
            (self.series[1:], self._summarize_rows(market.latest_returns[None]))
        )
        return True

    def _refit_scales(self, market: Market, mask: BoolArray) -> FloatArray:
        """Select the symbols in `mask` that have enough history. Return the rows of returns."""
        self.fitted_period = market.end // self._refit_interval
        rows = market.long_window.get_rows(self.time_scales.history_length)
        self.inverse_scales = compute_inverse_scales(
            rows, mask, self.time_scales.span, self._max_gap
        )
        return rows

    @abstractmethod
    def _summarize_rows(self, rows: FloatArray) -> FloatArray:
        """Return the statistics of each row of returns."""


@compile_loop()
def _update_gaps(
    returns: FloatArray, inverse_scales: FloatArray, max_gap: int, gap_lengths: IndexArray
) -> bool:
    """Update `gap_lengths`. Return whether too many of the used symbols are suspended."""
    used_count = suspended_count = 0
    for i in range(len(returns)):
        gap_lengths[i] = (gap_lengths[i] + 1) * math.isnan(returns[i])
        used_count += inverse_scales[i] != 0
        suspended_count += (inverse_scales[i] != 0) & (gap_lengths[i] > max_gap)
    return suspended_count > MAX_SUSPENDED_SHARE * used_count


class ModeSeries(RollingSeries):
    """The `ModeStatistics` of the top eigenmode, whose unit vector is `loadings`."""

    loadings: FloatArray = symbol_field(0.0)

    def update(self, market: Market) -> None:
        if not self.append_block(market):
            rows = self._refit_scales(market, market.universe.mask)
            self.loadings = estimate_loadings(rows, self.inverse_scales)
            self.series = self._summarize_rows(rows)

    def compare_periods(self, length: int) -> list[ModeStatistics]:
        """Return the means of the last `length` blocks and of their baseline, or an empty list."""
        return list(
            map(ModeStatistics._make, self.time_scales.compare_periods(self.series, length))
        )

    def compute_contributions(self, market: Market, length: int) -> FloatArray:
        """Return each symbol's contribution to the mode's variance in the last `length` blocks."""
        values = np.nan_to_num(market.long_window.get_rows(length) * self.inverse_scales)
        contributions: FloatArray = np.nan_to_num(self.series[-length:, 0]) @ values * self.loadings
        return contributions

    def _summarize_rows(self, rows: FloatArray) -> FloatArray:
        return compute_mode_statistics(rows, self.inverse_scales, self.loadings)


class RotationSeries(RollingSeries):
    """Two columns: the residuals' energy in the subspace of the states, and their total energy.

    Attributes:
        basis: An orthonormal basis of that subspace, with one vector per row.
        dimension: The effective number of independent directions in the subspace.
    """

    basis: FloatArray = symbol_field(0.0)
    dimension: float = state_field(0.0)

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.basis = np.empty((0, 0))

    def refit(self, market: Market, patterns: FloatArray) -> None:
        """Recompute every row for the subspace that the rows of `patterns` span."""
        rows = self._refit_scales(market, market.universe.mask & patterns.any(axis=0))
        patterns = patterns * (self.inverse_scales > 0)
        eigenvalues, eigenvectors = np.linalg.eigh(patterns @ patterns.T)
        is_retained = eigenvalues > MIN_EIGENVALUE_SHARE * eigenvalues.max(initial=1e-12)
        self.basis = (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])).T @ patterns
        residuals = compute_residuals(rows, self.inverse_scales)
        self.series = self._compute_energies(residuals)
        coordinates = residuals[: self.time_scales.baseline_length] @ self.basis.T
        coordinates[np.isnan(coordinates)] = 0
        covariance = coordinates.T @ coordinates
        self.dimension = float(covariance.trace() ** 2 / max((covariance**2).sum(), 1e-24))

    def sum_residuals(self, market: Market, length: int) -> FloatArray:
        """Return each symbol's standardized return over the last `length` blocks, less the mean."""
        residuals = compute_residuals(market.long_window.get_rows(length), self.inverse_scales)
        totals: FloatArray = np.nansum(residuals, axis=0)
        return totals

    def _summarize_rows(self, rows: FloatArray) -> FloatArray:
        return self._compute_energies(compute_residuals(rows, self.inverse_scales))

    def _compute_energies(self, residuals: FloatArray) -> FloatArray:
        coordinates, energies = residuals @ self.basis.T, np.empty((len(residuals), 2))
        energies[:, 0] = np.vecdot(coordinates, coordinates)
        energies[:, 1] = np.vecdot(residuals, residuals)
        return energies
