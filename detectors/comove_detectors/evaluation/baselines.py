"""Simple and published crash signals, as baselines for the risk. Each uses only past blocks."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable

import numpy as np
import polars as pl

from comove_detectors.algorithms.turbulence import TurbulenceModel, compute_absorption_ratio
from comove_detectors.arrays import Float32Array, FloatArray, IndexArray
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE

LONG_WINDOW = 500
HALF_LIFE = 250
MIN_RANK_SAMPLES = 100
MAX_MISSING_SHARE = 0.03
MAX_UNCHANGED_SHARE = 0.3


def compute_baselines(
    returns: Float32Array, log_index: FloatArray, horizon: int
) -> dict[str, FloatArray]:
    """Return each baseline signal by name. A signal is NaN until it has enough history."""
    series = pl.Series(log_index)
    volatility = series.diff().rolling_std(horizon).to_numpy()
    drawdown = (series.rolling_max(horizon, min_samples=1) - series).to_numpy()
    rank_sum = compute_expanding_rank(volatility) + compute_expanding_rank(drawdown)
    return {
        "index volatility": volatility,
        "asset volatility": compute_asset_volatility(returns, horizon),
        "volatility+drawdown": rank_sum,
        "mean correlation": compute_mean_correlation(returns, horizon),
        "absorption shift": compute_absorption_shift(returns, horizon),
        "turbulence": compute_turbulence(returns, horizon),
    }


def compute_expanding_rank(signal: FloatArray) -> FloatArray:
    """Return each value's percentile rank among the values up to it. Ties get their mean rank."""
    ranks = np.full(len(signal), np.nan)
    history: list[float] = []
    for index in np.flatnonzero(~np.isnan(signal)).tolist():
        insort(history, value := float(signal[index]))
        if len(history) >= MIN_RANK_SAMPLES:
            mean_rank = (bisect_left(history, value) + bisect_right(history, value) + 1) / 2
            ranks[index] = mean_rank / len(history)
    return ranks


def compute_asset_volatility(returns: Float32Array, horizon: int) -> FloatArray:
    """Return the median of the symbols' standard deviations over five horizons."""
    frame = pl.from_numpy(returns, orient="row").fill_nan(None)
    deviations = frame.select(pl.all().rolling_std(5 * horizon, min_samples=horizon))
    medians = deviations.select(pl.concat_list(pl.all()).list.median())
    return medians.to_series().to_numpy().astype(float)


def compute_mean_correlation(returns: Float32Array, horizon: int) -> FloatArray:
    """Return the mean pairwise correlation over one horizon, or over at least 60 blocks."""

    def compute_statistic(window: Float32Array) -> float:
        symbol_count = int(window.shape[1])
        variance = float((window @ (1 / window.std(axis=0))).var())
        return (variance - symbol_count) / (symbol_count * (symbol_count - 1))

    return _apply_rolling(returns, max(60, horizon), horizon // 10, compute_statistic)


def compute_absorption_shift(returns: Float32Array, horizon: int) -> FloatArray:
    """Return the standardized difference of the absorption ratio's 15- and 250-block means."""
    values = _apply_rolling(returns, LONG_WINDOW, horizon // 4, compute_absorption_ratio)
    ratio = pl.Series(values, nan_to_null=True)
    shift = (ratio.rolling_mean(15) - ratio.rolling_mean(HALF_LIFE)) / ratio.rolling_std(HALF_LIFE)
    return shift.to_numpy()


def compute_turbulence(returns: Float32Array, horizon: int) -> FloatArray:
    """Return the mean over one horizon of each block's squared Mahalanobis distance per symbol."""
    distances, step = np.full(len(returns), np.nan), max(100, 2 * horizon)
    for start in range(LONG_WINDOW, len(returns), step):
        history = returns[start - LONG_WINDOW : start]
        if len(columns := _find_usable_columns(history)) >= MIN_UNIVERSE_SIZE:
            model = TurbulenceModel()
            model.fit_window(np.nan_to_num(history).astype(float), columns)
            distances[start : start + step] = model.compute_distances(returns[start : start + step])
    return pl.Series(distances, nan_to_null=True).rolling_mean(horizon).to_numpy()


def _find_usable_columns(window: Float32Array) -> IndexArray:
    missing_counts = np.count_nonzero(np.isnan(window), axis=0)
    unchanged_counts = missing_counts + np.count_nonzero(window == 0, axis=0)
    has_variance = np.fmax.reduce(window) > np.fmin.reduce(window)
    return np.flatnonzero(
        (missing_counts < MAX_MISSING_SHARE * len(window))
        & (unchanged_counts < MAX_UNCHANGED_SHARE * len(window))
        & has_variance
    )


def _apply_rolling(
    returns: Float32Array,
    length: int,
    step: int,
    compute_statistic: Callable[[Float32Array], float],
) -> FloatArray:
    """Compute a statistic of the last `length` blocks every `step` blocks, and forward-fill it."""
    values = np.full(len(returns), np.nan)
    for end in range(length, len(returns) + 1, max(1, step)):
        window = returns[end - length : end]
        if len(columns := _find_usable_columns(window)) >= MIN_UNIVERSE_SIZE:
            window = window[:, columns]
            values[end - 1] = compute_statistic(np.where(np.isnan(window), 0, window))
    return pl.Series(values, nan_to_null=True).forward_fill().to_numpy()
