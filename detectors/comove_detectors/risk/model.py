"""An online logistic regression of crash outcomes, initialized from the prior."""

from typing import Any

from msgspec.structs import asdict
from river.optim import SGD
from river.optim.losses import Log
from river.utils.math import dot, sigmoid

from comove_detectors.risk.features import FeatureVector
from comove_detectors.risk.prior import Prior
from comove_detectors.state import Stateful, state_field

# Per horizon of examples, because adjacent periods share their outcome. Crashes are rare, so a
# higher rate overfits the most recent one.
LEARNING_RATE = 0.005
# The weight of the prior's base rate, in horizons of the market's own outcomes.
PRIOR_HORIZONS = 25

_LOSS = Log()


class OnlineLogisticModel(Stateful):
    """Predict the probability of a crash, and track the base rate of crashes."""

    weights: dict[Any, float] = state_field()
    base_rate: float = state_field()
    horizon_count: float = state_field(float(PRIOR_HORIZONS))

    def __init__(self, prior: Prior) -> None:
        self._optimizer = SGD(LEARNING_RATE)
        self.weights = asdict(prior.weights)
        self.base_rate = prior.base_rate

    def predict_probability(self, vector: FeatureVector) -> float:
        return float(sigmoid(dot(self.weights, _build_inputs(vector))))

    def train_on_example(self, vector: FeatureVector, has_crashed: bool, horizon: int) -> None:
        """Apply one gradient step with the weight `1 / horizon`, and update the base rate."""
        inputs = _build_inputs(vector)
        slope = _LOSS.gradient(has_crashed, dot(self.weights, inputs)) / horizon
        self._optimizer.step(self.weights, {name: slope * value for name, value in inputs.items()})
        self.horizon_count += 1 / horizon
        self.base_rate += (has_crashed - self.base_rate) / (self.horizon_count * horizon)


def _build_inputs(vector: FeatureVector) -> dict[Any, float]:
    return {"intercept": 1.0, **vector._asdict()}
