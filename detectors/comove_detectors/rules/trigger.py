"""The state machine of one rule: its alert, and `RuleInactive` while it has no value."""

from typing import Literal

import msgspec

from comove_detectors.hysteresis import AlertTransition, TransitionStatus
from comove_detectors.rules.messages import describe_value, format_period, format_value
from comove_detectors.rules.rule import RULE_INACTIVE, Measurement, Rule
from comove_detectors.rules.series import get_time_tolerance
from comove_detectors.settings import DetectorSettings

type RuleState = Literal["ok", "pending", "firing", "warming", "no_value"]

# Without `resolve_at`, an alert resolves after this many consecutive blocks within the threshold.
RESOLVE_BLOCKS = 3
# `RuleInactive` fires after this many consecutive blocks without a value.
INTRADAY_MISSING_BLOCKS, DAILY_MISSING_BLOCKS = 12, 3


class RuleTrigger(msgspec.Struct):
    """The stored state of `rule`. New fields need defaults.

    Attributes:
        breached_at: The end of the first of the consecutive blocks that met the condition.
        inactive_at: The end of the block at which `RuleInactive` fired, while it is active.
        clear_count: The number of consecutive blocks that count toward the resolution.
        missing_count: The number of consecutive blocks without a value.
    """

    rule: Rule
    breached_at: int | None = None
    fired_at: int | None = None
    inactive_at: int | None = None
    clear_count: int = 0
    missing_count: int = 0
    has_had_value: bool = False

    def get_state(self, measurement: Measurement) -> RuleState:
        if self.fired_at is not None:
            return "firing"
        if measurement.value is None:
            return "warming" if measurement.is_warming_up else "no_value"
        return "pending" if self.rule.is_beyond(measurement.value, self.rule.threshold) else "ok"

    def update(
        self, end: int, measurement: Measurement, settings: DetectorSettings, is_window_full: bool
    ) -> list[AlertTransition]:
        """Process the value of the block that ends at `end`."""
        if measurement.value is None:
            limit = DAILY_MISSING_BLOCKS if settings.is_daily else INTRADAY_MISSING_BLOCKS
            self.missing_count += 1
            # Before the window is full, a symbol may not have had its first trade.
            is_due = self.missing_count >= limit or (is_window_full and not self.has_had_value)
            return self._deactivate_rule(end, measurement) if is_due else []
        self.missing_count, self.has_had_value = 0, True
        transitions = self._resolve_inactive_alert("has a value again")
        if transition := self._compare_value(end, measurement.value, settings):
            transitions.append(transition)
        return transitions

    def resolve_alerts(self, cause: str) -> list[AlertTransition]:
        """Resolve the active alerts. `cause` completes the sentence "The rule NAME ..."."""
        return self._resolve_rule_alert(cause) + self._resolve_inactive_alert(cause)

    def _compare_value(
        self, end: int, value: float, settings: DetectorSettings
    ) -> AlertTransition | None:
        rule = self.rule
        if self.fired_at is not None:
            level = rule.threshold if rule.resolve_at is None else rule.resolve_at
            self.clear_count = 0 if rule.is_beyond(value, level) else self.clear_count + 1
            if self.clear_count < (RESOLVE_BLOCKS if rule.resolve_at is None else 1):
                return None
            fired_at, self.fired_at, self.breached_at = self.fired_at, None, None
            return self._create_transition("resolved", fired_at, value)
        if not rule.is_beyond(value, rule.threshold):
            self.breached_at = None
            return None
        if self.breached_at is None:
            self.breached_at = end
        if end - self.breached_at < rule.duration - get_time_tolerance(settings):
            return None
        self.fired_at, self.clear_count = end, 0
        return self._create_transition("firing", end, value)

    def _deactivate_rule(self, end: int, measurement: Measurement) -> list[AlertTransition]:
        rule, reason, self.breached_at = self.rule, measurement.reason, None
        transitions = self._resolve_rule_alert(f"has no value, because {reason}")
        if self.inactive_at is not None or (measurement.is_warming_up and not transitions):
            return transitions
        self.inactive_at, title = end, f"The rule {rule.name} has no value"
        summary = f"The rule {rule.name} cannot fire, because {reason}."
        evidence = {"rule": rule.name, "reason": reason}
        return [
            *transitions,
            AlertTransition(RULE_INACTIVE, "firing", end, summary, evidence, title, rule.name),
        ]

    def _resolve_rule_alert(self, cause: str) -> list[AlertTransition]:
        fired_at, self.fired_at = self.fired_at, None
        return [] if fired_at is None else [self._create_resolution(fired_at, cause, False)]

    def _resolve_inactive_alert(self, cause: str) -> list[AlertTransition]:
        inactive_at, self.inactive_at = self.inactive_at, None
        return [] if inactive_at is None else [self._create_resolution(inactive_at, cause, True)]

    def _create_resolution(self, fired_at: int, cause: str, is_inactive: bool) -> AlertTransition:
        rule = self.rule
        return AlertTransition(
            RULE_INACTIVE if is_inactive else rule.name,
            "resolved",
            fired_at,
            f"The rule {rule.name} {cause}.",
            {"rule": rule.name},
            subject=rule.name if is_inactive else "",
            severity=None if is_inactive else rule.severity,
        )

    def _create_transition(
        self, status: TransitionStatus, fired_at: int, value: float
    ) -> AlertTransition:
        rule = self.rule
        statement = f"{describe_value(rule)} is {format_value(rule, value)}"
        comparison = f"{rule.direction} {format_value(rule, rule.threshold)}"
        if status == "resolved":
            comparison = f"no longer {comparison}"
        elif rule.duration:
            comparison = f"and has been {comparison} for {format_period(rule.duration)}"
        # The name of a field retains its letter case.
        sentence = f"T{statement[1:]}" if statement.startswith("the ") else statement
        summary = f"{sentence}, {comparison}."
        evidence = {
            "rule": rule.name,
            "measure": rule.measure,
            "symbols": list(rule.symbols),
            "value": value,
            "direction": rule.direction,
            "threshold": rule.threshold,
        }
        title = f"{rule.name}: {statement}"
        return AlertTransition(
            rule.name, status, fired_at, summary, evidence, title, severity=rule.severity
        )
