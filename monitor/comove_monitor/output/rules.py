"""Serialize the status of a rule, and record when rules fire during a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from comove_detectors.rules.messages import describe_condition, format_value
from comove_detectors.rules.rule import Rule
from comove_detectors.rules.rule_set import RuleSet, RuleStatus
from comove_streams.times import format_time


def serialize_rule_status(status: RuleStatus) -> dict[str, Any]:
    """Return an entry of `rules` in /api/status, whose keys are part of the HTTP API."""
    rule, value = status.rule, status.value
    return {
        "name": rule.name,
        "condition": describe_condition(rule),
        "measure": rule.measure,
        "symbols": rule.symbols,
        "severity": rule.severity,
        "direction": rule.direction,
        "threshold": rule.threshold,
        "threshold_text": format_value(rule, rule.threshold),
        "value": value,
        "value_text": None if value is None else format_value(rule, value),
        "state": status.state,
        "since": status.since and format_time(status.since),
        "reason": status.reason,
    }


@dataclass(slots=True)
class RuleEpisode:
    """The block ends at which a rule's alert fired and resolved, and its value when it fired."""

    fired_at: int
    value: float | None
    resolved_at: int | None = None


class RuleRecorder:
    """Record the episodes of the rules in `rule_set`, and the blocks in which they had a value."""

    def __init__(self, rule_set: RuleSet) -> None:
        self.rule_set = rule_set
        self.block_count = 0
        self.value_counts: Counter[str] = Counter()
        self.firing_block_counts: Counter[str] = Counter()
        self.episodes: defaultdict[str, list[RuleEpisode]] = defaultdict(list)
        self._value_ranges: dict[str, tuple[float, float]] = {}

    def record_block(self, end: int) -> None:
        self.block_count += 1
        for status in self.rule_set.get_statuses():
            name, value, is_firing = status.rule.name, status.value, status.state == "firing"
            episodes = self.episodes[name]
            if value is not None:
                self.value_counts[name] += 1
                low, high = self._value_ranges.get(name, (value, value))
                self._value_ranges[name] = (min(low, value), max(high, value))
            self.firing_block_counts[name] += is_firing
            if is_firing and status.since == end:
                episodes.append(RuleEpisode(end, value))
            elif not is_firing and episodes and episodes[-1].resolved_at is None:
                episodes[-1].resolved_at = end

    def describe_rules(self) -> Iterator[str]:
        """Yield one sentence for each rule, which explains a rule that never fired."""
        for status in self.rule_set.get_statuses():
            rule = status.rule
            if self.value_counts[rule.name]:
                yield self._describe_rule(rule)
            else:
                yield f"The rule {rule.name} never had a value, because {status.reason}."

    def _describe_rule(self, rule: Rule) -> str:
        firing_count = len(self.episodes[rule.name])
        low, high = (format_value(rule, value) for value in self._value_ranges[rule.name])
        return (
            f"The rule {rule.name} fired {firing_count:,} time{'s' * (firing_count != 1)}. It had "
            f"a value in {self.value_counts[rule.name]:,} of {self.block_count:,} blocks, "
            f"from {low} to {high}."
        )
