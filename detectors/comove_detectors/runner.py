"""Run one detector: round its values, update its alert, and reset it after a failure."""

import math

import numpy as np

from comove_detectors.base import READING_DECIMALS, AlertMessage, Detector, DetectorResult, Reading
from comove_detectors.hysteresis import AlertTransition, HysteresisTrigger
from comove_detectors.market_data.market import Market
from comove_detectors.periods import format_length
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import Stateful, nested_field
from comove_detectors.text import format_block_time

# An alert resolves when its score falls below this fraction of the threshold.
RESOLVE_RATIO = 0.5

_EMPTY_RESULT = DetectorResult({}, None)


class DetectorRunner(Stateful):
    """A detector and the trigger of its alert."""

    detector: Detector = nested_field()
    trigger: HysteresisTrigger = nested_field()

    def __init__(self, detector_class: type[Detector], settings: DetectorSettings) -> None:
        self._settings = settings
        self.detector = detector_class(settings)
        threshold = self.detector.threshold
        self.trigger = HysteresisTrigger(
            detector_class.alert_name,
            threshold,
            RESOLVE_RATIO * threshold,
        )

    def update(self, market: Market) -> tuple[Reading, AlertTransition | None]:
        """Score the latest block. Return the detector's part of the reading and the transition."""
        result = self.detector.update(market) if market.is_measurable else _EMPTY_RESULT
        values = {name: _round_value(name, value) for name, value in result.values.items()}
        score_field = f"{self.detector.key}_score"
        score = _round_value(score_field, result.score) if market.is_warmed_up else None

        def explain_firing() -> AlertMessage:
            title, summary, evidence = result.explain()
            return AlertMessage(title, summary + self._describe_track_record(), values | evidence)

        transition = self.trigger.update(
            market.end, score, explain_firing, lambda: self._explain_resolution(market, score)
        )
        return values | {score_field: score}, transition

    def reset_detector(self, market: Market) -> AlertTransition | None:
        """Replace a detector that raised, as its state may be inconsistent. Resolve its alert."""
        self.detector = type(self.detector)(self._settings)
        self.detector.reindex_symbols(np.full(len(market.symbols), -1))
        return self.trigger.update(
            market.end, None, _EMPTY_RESULT.explain, lambda: self._explain_resolution(market, None)
        )

    def _describe_track_record(self) -> str:
        """Return a sentence with a leading space, or nothing if the detector has no record."""
        detector, settings = self.detector, self._settings
        if (precision := detector.precisions.get(settings.sensitivity)) is None:
            return ""
        defaults = DetectorSettings.for_block(settings.block_length)
        is_backtested = (
            detector.key not in settings.thresholds
            and settings.block_length in (HOUR, DAY)
            and settings.short_window == defaults.short_window
            and settings.long_window == defaults.long_window
        )
        scope = "" if is_backtested else " with default settings"
        return f" In backtests{scope}, about {precision:.0%} of these marked a real event."

    def _explain_resolution(self, market: Market, score: float | None) -> AlertMessage:
        outcome = "can no longer be measured" if score is None else "has faded"
        length = format_length(self.trigger.blocks_since_firing, self._settings)
        title = f"The {self.detector.event_name} {outcome} after {length}"
        date = f", as of {format_block_time(market.end, True)}" if self._settings.is_daily else ""
        return AlertMessage(title, f"{title}{date}.", {})


def _round_value(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if not math.isfinite(value):
        raise ArithmeticError(f"{name} must be finite, but the detector returned {value}")
    return round(value, READING_DECIMALS)
