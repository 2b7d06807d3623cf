"""Validate a user's detector on every block, to isolate its failures from the other detectors."""

import json
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from comove_detectors.base import AlertMessage, Detector, DetectorResult, Reading
from comove_detectors.market_data.market import Market


def create_guarded_class(detector_class: type[Detector]) -> type[Detector]:
    """Return a subclass whose results and state contain only values that can be stored."""

    class GuardedDetector(detector_class):  # type: ignore[valid-type, misc]
        def update(self, market: Market) -> DetectorResult:
            result = _validate_result(self, super().update(market))
            # A state that cannot be saved must fail here, where a failure is isolated.
            self.get_state()
            return result

        def get_state(self) -> dict[str, Any]:
            state = super().get_state()
            return {name: _convert_state_value(name, value) for name, value in state.items()}

    GuardedDetector.__name__ = GuardedDetector.__qualname__ = detector_class.__name__
    return GuardedDetector


def _validate_result(detector: Detector, result: object) -> DetectorResult:
    if not isinstance(result, DetectorResult):
        raise TypeError(f"update must return a DetectorResult, not {type(result).__name__}")
    if undeclared_names := sorted(result.values.keys() - detector.reading_fields.keys()):
        raise ValueError(f"update returned {undeclared_names}, which reading_fields lacks")
    values: Reading = {name: _convert_number(value) for name, value in result.values.items()}
    score = _convert_number(result.score)
    return DetectorResult(values, score, lambda: _create_message(detector, result.explain, score))


def _create_message(
    detector: Detector, explain: Callable[[], AlertMessage], score: float | None
) -> AlertMessage:
    title, summary, evidence = explain()
    title = str(title or f"{detector.alert_name} scored {score:.3g}")
    summary = str(summary or f"{title}, against a threshold of {detector.threshold:g}.")
    evidence = json.loads(json.dumps(dict(evidence), default=_convert_numpy, allow_nan=False))
    return AlertMessage(title, summary, evidence)


def _convert_number(value: Any) -> float | None:
    if value is None:
        return None
    return int(value) if isinstance(value, Integral) else float(value)


def _convert_state_value(name: str, value: Any) -> Any:
    try:
        if not isinstance(value, np.ndarray):
            return json.loads(json.dumps(value, default=_convert_numpy))
        if not value.dtype.hasobject:
            return value
    except TypeError, ValueError:
        pass
    raise TypeError(f"the state field {name} must hold a numeric array or a JSON value")


def _convert_numpy(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON value")
