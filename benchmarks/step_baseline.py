"""The baseline of a whole step: both matrices from the window, and the rest of a reading.

It omits the universe, the alerts and the risk's model, which favors it.
"""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.engine_baseline import measure_periodic_work
from comove_detectors.algorithms.rolling_series import REFITS_PER_SPAN
from comove_detectors.algorithms.state_model import MAX_STATES
from comove_detectors.algorithms.turbulence import TurbulenceModel, compute_absorption_ratio
from comove_detectors.arrays import FloatArray
from comove_detectors.indicators import (
    MIN_ABSORPTION_INTERVAL,
    SYMBOLS_PER_INTERVAL_BLOCK,
    TURBULENCE_FITS_PER_WINDOW,
)

# The whole universe, its recent mode and the supermolecule each have a series.
MODE_SERIES_COUNT = 3
PERIOD_SHARES = (0.2, 0.4, 1.0)


def standardize_rows(rows: FloatArray, inverse_scales: FloatArray) -> FloatArray:
    values = rows * inverse_scales
    is_missing = np.isnan(values)
    values[is_missing] = 0.0
    amplitudes = np.abs(values).sum(axis=1) / np.maximum((~is_missing).sum(axis=1), 1)
    limits = 8 * np.maximum(amplitudes, 1)[:, None]
    return np.clip(values, -limits, limits, out=values)


def summarize_mode(values: FloatArray, loadings: FloatArray) -> FloatArray:
    """Return each row's mode return, residual variance, amplitude and sign agreement."""
    mode, rises, falls = values @ loadings, (values > 0).sum(axis=1), (values < 0).sum(axis=1)
    pair_counts = np.maximum((rises + falls) * (rises + falls - 1) / 2, 1)
    residuals = np.vecdot(values, values) - mode**2
    return np.array([mode, residuals, np.abs(values).sum(axis=1), 1 - rises * falls / pair_counts])


class StepBaseline:
    """The work of a step that does not involve the short window's matrices."""

    def __init__(self, long_window: FloatArray, span: int) -> None:
        size = long_window.shape[1]
        self._window, self._span = long_window, span
        self._turbulence = TurbulenceModel()
        self._fit_turbulence()
        self._fit_mode()
        # The cost of a projection does not depend on the patterns.
        self._patterns = np.eye(MAX_STATES, size)
        self._totals, self._weights = np.ones((2, 3, size))

    def measure_periodic_work(self) -> float:
        """Return the seconds of all refits and checks, amortized per block."""
        length, size = self._window.shape
        interval = max(MIN_ABSORPTION_INTERVAL, size // SYMBOLS_PER_INTERVAL_BLOCK)
        absorption_seconds = _measure_call(
            lambda: compute_absorption_ratio(np.nan_to_num(self._window))
        )
        # The rotation's series is refitted as well.
        mode_fits_per_block = (MODE_SERIES_COUNT + 1) * REFITS_PER_SPAN / self._span
        return (
            measure_periodic_work(self._window)
            + absorption_seconds / min(interval, self._span)
            + _measure_call(self._fit_turbulence) * TURBULENCE_FITS_PER_WINDOW / length
            + _measure_call(self._fit_mode) * mode_fits_per_block
        )

    def process_row(self, returns: FloatArray) -> list[object]:
        """Compute the outliers, the index, the volatility and the inputs of the scores."""
        has_return, sizes = ~np.isnan(returns), np.abs(returns)
        means = self._update_means(0, sizes)
        scales = np.maximum(means, np.median(means))
        is_accepted = sizes <= 12 * max(1, np.median((sizes / scales)[has_return])) * scales
        log_volatility = np.log(self._update_means(1, sizes))
        results: list[object] = [
            np.expm1(returns[is_accepted]).mean(),
            (log_volatility - self._update_means(2, log_volatility)).mean(),
            self._turbulence.compute_distances(returns),
        ]
        for _ in range(MODE_SERIES_COUNT):
            values = standardize_rows(returns[None], self._inverse_scales)
            self._series = np.hstack((self._series[:, 1:], summarize_mode(values, self._loadings)))
            results += self._compare_periods()
        coordinates = self._patterns @ (values[0] - values.mean())
        return [*results, coordinates.argmax(), coordinates @ coordinates, *self._compare_periods()]

    def _compare_periods(self) -> list[FloatArray]:
        lengths = [round(share * self._span) for share in PERIOD_SHARES]
        series, baseline_length = self._series, 3 * self._span
        return [
            series[:, -length:].sum(axis=1)
            / series[:, -length - baseline_length : -length].sum(axis=1)
            for length in lengths
        ]

    def _update_means(self, index: int, values: FloatArray) -> FloatArray:
        is_known = ~np.isnan(values)
        self._totals[index] = 0.99 * self._totals[index] + np.where(is_known, values, 0.0)
        self._weights[index] = 0.99 * self._weights[index] + is_known
        return self._totals[index] / self._weights[index]

    def _fit_turbulence(self) -> None:
        self._turbulence.fit_window(self._window, np.arange(self._window.shape[1]))

    def _fit_mode(self) -> None:
        rows = self._window[-4 * self._span :]
        self._inverse_scales = 1 / np.nanmean(np.abs(rows), axis=0)
        values = standardize_rows(rows, self._inverse_scales)
        loadings = values.T @ (values @ (values.T @ values.sum(axis=1)))
        self._loadings = loadings / np.linalg.norm(loadings)
        self._series = summarize_mode(values, self._loadings)


def _measure_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
