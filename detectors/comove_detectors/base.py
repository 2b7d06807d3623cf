"""The base class of detectors, and the result that a detector returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from comove_detectors.market_data.market import Market
from comove_detectors.risk.prior import Sensitivity
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import Stateful

# The values of one block by field name. A value is None until it can be computed.
type Reading = dict[str, float | None]
# An alert's summary and evidence.
type Explanation = tuple[str, dict[str, Any]]

# Rounding removes the last bits, which depend on when the rolling sums were last recomputed.
READING_DECIMALS = 6


class AlertMessage(NamedTuple):
    """The text of an alert. `title` is a short headline that contains the main figure."""

    title: str
    summary: str
    evidence: dict[str, Any]


def _get_empty_explanation() -> AlertMessage:
    return AlertMessage("", "", {})


@dataclass(frozen=True, slots=True)
class DetectorResult:
    """A detector's output for one block.

    Attributes:
        values: The value of each of the detector's `reading_fields`.
        score: The number that is compared with the threshold, or None if history is insufficient.
        explain: Returns the alert's message. It is called only when the alert fires, and before
            the next block.
    """

    values: Reading
    score: float | None
    explain: Callable[[], AlertMessage] = _get_empty_explanation


class Detector(Stateful, ABC):
    """Score each block. The alert fires when the score reaches the threshold.

    A subclass sets the class attributes, implements `update`, and declares the state it retains
    between blocks with `state_field`, `symbol_field` or `nested_field`.

    Attributes:
        key: The detector's key in the `thresholds` setting. Its score is the field `{key}_score`.
        alert_name: The name of the alert.
        event_name: What the alert reports, as a noun phrase without an article.
        default_threshold: The threshold if the `thresholds` setting has no entry for `key`.
        threshold_factors: The multiplier of `default_threshold` for each sensitivity.
        precisions: The share of alerts that marked an event in backtests, for each sensitivity.
        reading_fields: The description of each additional field of the reading, by name.
        version: Increment it when the results or the declared fields change, so that stored
            readings are recomputed.
    """

    key: ClassVar[str]
    alert_name: ClassVar[str]
    event_name: ClassVar[str] = "event"
    default_threshold: ClassVar[float]
    threshold_factors: ClassVar[Mapping[Sensitivity, float]] = {
        "low": 1.4,
        "normal": 1.0,
        "high": 0.8,
    }
    precisions: ClassVar[Mapping[Sensitivity, float]] = {}
    reading_fields: ClassVar[Mapping[str, str]] = {}
    version: ClassVar[int] = 1

    def __init__(self, settings: DetectorSettings) -> None:
        self.settings = settings

    @property
    def threshold(self) -> float:
        factor = self.threshold_factors[self.settings.sensitivity]
        return self.settings.thresholds.get(self.key, round(factor * self.default_threshold, 2))

    @abstractmethod
    def update(self, market: Market) -> DetectorResult:
        """Score the latest block. Called once per row of returns while `market.is_measurable`."""
