"""Convert a series of scores into alert transitions, with hysteresis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from comove_detectors.base import AlertMessage
from comove_detectors.state import Stateful, state_field

type TransitionStatus = Literal["firing", "resolved", "notice"]


@dataclass(frozen=True, slots=True)
class AlertTransition:
    """An alert that fired or resolved, or a stateless notice.

    Attributes:
        fired_at: The end of the block at which the alert fired.
        title: A short headline that contains the main figure.
        subject: The symbol or portfolio, for an alert that can be active for several at once.
        severity: Overrides the default severity of `name`.
    """

    name: str
    status: TransitionStatus
    fired_at: int
    summary: str
    evidence: dict[str, Any]
    title: str = ""
    subject: str = ""
    severity: Literal["info", "warning", "critical"] | None = None


class HysteresisTrigger(Stateful):
    """Fire when the score reaches `fire_threshold`; resolve when it is below `resolve_threshold`.

    A missing score also resolves the alert.
    """

    fired_at: int | None = state_field(None)
    blocks_since_firing: int = state_field(0)
    peak_score: float = state_field(0.0)

    def __init__(self, alert_name: str, fire_threshold: float, resolve_threshold: float) -> None:
        self._alert_name = alert_name
        self._fire_threshold = fire_threshold
        self._resolve_threshold = resolve_threshold

    @property
    def is_firing(self) -> bool:
        return self.fired_at is not None

    def update(
        self,
        end: int,
        score: float | None,
        explain_firing: Callable[[], AlertMessage],
        explain_resolution: Callable[[], AlertMessage],
    ) -> AlertTransition | None:
        """Process the score of the block that ends at `end`, and return the transition, if any."""
        status: TransitionStatus
        if self.fired_at is None:
            if score is None or score < self._fire_threshold:
                return None
            status, fired_at, (title, summary, evidence) = "firing", end, explain_firing()
            self.fired_at, self.blocks_since_firing, self.peak_score = end, 0, score
        else:
            self.blocks_since_firing += 1
            if score is not None and score >= self._resolve_threshold:
                self.peak_score = max(self.peak_score, score)
                return None
            status, fired_at, self.fired_at = "resolved", self.fired_at, None
            title, summary, evidence = explain_resolution()
            evidence = evidence | {"blocks": self.blocks_since_firing, "peak": self.peak_score}
        evidence = evidence | {"score": score, "threshold": self._fire_threshold}
        return AlertTransition(self._alert_name, status, fired_at, summary, evidence, title)
