"""Record a pipeline's output over a history, for evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np

from comove_detectors.arrays import BoolArray, Float32Array, FloatArray, IndexArray
from comove_detectors.base import Reading
from comove_detectors.pipeline import Pipeline
from comove_detectors.risk.crash_alert import CrashAlert
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.prior import Prior, Sensitivity

# The baselines have no outlier rejection, so their log returns are clipped to this magnitude.
MAX_BASELINE_RETURN = 0.5


@dataclass(frozen=True, slots=True)
class RiskReplay:
    """The risk and the alert's status at each block, and the final state of the `CrashAlert`."""

    risk: FloatArray
    is_firing: BoolArray
    crash_alert: CrashAlert


class PipelineTrace:
    """A pipeline's output, with one entry for each block that updated the index."""

    def __init__(self) -> None:
        self.risk_features: list[RiskFeatures] = []
        self._readings: list[Reading] = []
        self._firing_alerts: list[list[str]] = []
        self._columns_by_symbol: dict[str, int] = {}
        self._last_symbols: Sequence[str] = ()
        self._last_columns: IndexArray = np.empty(0, np.int64)
        # The columns and log prices of every block, except skipped blocks with few prices.
        self._price_rows: list[tuple[IndexArray, Float32Array]] = []
        # For each entry of `risk_features`, its index in `_price_rows`.
        self._row_indices: list[int] = []

    @property
    def crash_definition(self) -> CrashDefinition:
        """The most frequent definition, as the estimate of a session's length can change."""
        return mode(features.crash_definition for features in self.risk_features)

    @property
    def symbols(self) -> list[str]:
        """The symbol of each column of `get_returns`."""
        return list(self._columns_by_symbol)

    @property
    def symbol_counts(self) -> IndexArray:
        """The number of prices in each block."""
        return np.array([len(self._price_rows[index][0]) for index in self._row_indices])

    def record_block(self, pipeline: Pipeline, symbols: Sequence[str], prices: FloatArray) -> None:
        """Record the block that `pipeline` has just processed."""
        if pipeline.risk_features is not None:
            self.risk_features.append(pipeline.risk_features)
            self._readings.append(pipeline.reading)
            self._firing_alerts.append(pipeline.firing_alerts)
            self._row_indices.append(len(self._price_rows))
        elif len(symbols) <= len(self._last_symbols) / 2:
            return
        if symbols != self._last_symbols:
            mapping = self._columns_by_symbol
            columns = [mapping.setdefault(symbol, len(mapping)) for symbol in symbols]
            self._last_symbols, self._last_columns = symbols, np.array(columns)
        self._price_rows.append((self._last_columns, np.log(prices).astype(np.float32)))

    def get_series(self, field_name: str) -> FloatArray:
        """Return one field of the readings, with NaN where it is missing."""
        return np.array([reading[field_name] for reading in self._readings], np.float64)

    def get_firing_mask(self, alert_name: str) -> BoolArray:
        """Return whether a detector's alert was active at each block."""
        return np.array([alert_name in names for names in self._firing_alerts])

    def get_returns(self) -> Float32Array:
        """Return the clipped returns of all symbols, without outlier rejection, for baselines."""
        shape = len(self._price_rows) + 1, len(self._columns_by_symbol)
        log_prices = np.full(shape, np.nan, np.float32)
        for row_index, (columns, values) in enumerate(self._price_rows, 1):
            log_prices[row_index, columns] = values
        returns: Float32Array = np.diff(log_prices, axis=0)[self._row_indices]
        return returns.clip(-MAX_BASELINE_RETURN, MAX_BASELINE_RETURN, out=returns)

    def replay_risk(self, prior: Prior, sensitivity: Sensitivity) -> RiskReplay:
        """Recompute the risk and its alert from the recorded features, without the detectors."""
        crash_alert = CrashAlert(prior, sensitivity)
        readings = [crash_alert.update(features)[0] for features in self.risk_features]
        risk = np.array([reading["risk"] for reading in readings], np.float64)
        is_firing = np.array([bool(reading["alert"]) for reading in readings])
        return RiskReplay(risk, is_firing, crash_alert)
