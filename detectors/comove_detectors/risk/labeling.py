"""Label each period once its horizon has elapsed, and count the outcomes."""

import math
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.risk.features import FeatureVector, RiskFeatures
from comove_detectors.risk.prior import PHASES, Phase
from comove_detectors.state import Stateful, state_field

MISSING_VECTOR = FeatureVector(math.nan, math.nan, math.nan)


class TrainingExample(NamedTuple):
    vector: FeatureVector
    has_crashed: bool


class PeriodLabeler(Stateful):
    """Buffer each period for one horizon, and then label it by whether a crash followed."""

    # One row per unlabeled period, as of its last block: log index, phase and the features.
    pending_rows: FloatArray = state_field(np.empty((0, 2 + len(MISSING_VECTOR))))
    # The number of labeled periods, indexed by phase and by label.
    label_counts: IndexArray = state_field(np.zeros((len(PHASES), 2), np.int64))

    def update(self, features: RiskFeatures) -> list[TrainingExample]:
        """Buffer a block. Return the examples whose horizon ended with the previous period."""
        definition, rows, examples = features.crash_definition, self.pending_rows, []
        horizon = definition.horizon_periods
        if not features.starts_period:
            rows = rows[:-1]
        while len(rows) > horizon:
            (log_index, phase_index, *vector), rows = rows[0].tolist(), rows[1:]
            has_crashed = log_index - float(rows[:horizon, 0].min()) >= definition.log_depth
            if not math.isnan(vector[0]):
                self.label_counts[int(phase_index), int(has_crashed)] += 1
                examples.append(TrainingExample(FeatureVector(*vector), has_crashed))
        inputs = features.vector or MISSING_VECTOR
        row = (features.log_index, PHASES.index(features.phase), *inputs)
        self.pending_rows = np.concatenate([rows, [row]])
        return examples

    def get_crash_rate(self, phase: Phase) -> float:
        """Return the share of the labeled periods of `phase` that a crash followed."""
        counts = self.label_counts[PHASES.index(phase)]
        return round(float(counts[1] / max(1, counts.sum())), 4)
