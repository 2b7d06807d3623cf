"""Evaluate one market's rules on every closed block.

Rules can be edited at any time, and their alerts record what the user was sent. Their state is
therefore stored separately from the pipeline's, and their alerts are never recomputed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from comove_detectors.hysteresis import AlertTransition
from comove_detectors.pipeline import Pipeline
from comove_detectors.rules.measures import WARMING_UP, MeasureReader, Observation
from comove_detectors.rules.rule import Measurement, Rule
from comove_detectors.rules.series import RuleSeries, Sample
from comove_detectors.rules.trigger import RuleState, RuleTrigger


@dataclass(frozen=True, slots=True)
class RuleStatus:
    """A rule at the latest block. `since` is when it began to be pending or firing."""

    rule: Rule
    state: RuleState
    value: float | None
    reason: str | None
    since: int | None


@dataclass(slots=True)
class _Evaluation:
    trigger: RuleTrigger
    series: RuleSeries
    measurement: Measurement = WARMING_UP


class RuleSet:
    """The rules of the market that `pipeline` processes.

    Attributes:
        last_end: Blocks that end no later than this are ignored, as in a recomputation.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.last_end: int | None = None
        self._pipeline = pipeline
        self._reader = MeasureReader(pipeline)
        self._evaluations: dict[Rule, _Evaluation] = {}

    @property
    def history_block_count(self) -> int:
        """The number of recent blocks that `load_history` needs."""
        return max((each.series.block_count for each in self._evaluations.values()), default=0)

    def set_rules(self, rules: Sequence[Rule]) -> list[AlertTransition]:
        """Use `rules` from the next block, and resolve the alerts of changed and removed rules."""
        previous, names = self._evaluations, {rule.name for rule in rules}
        self._evaluations = {
            rule: previous.get(rule) or self._create_evaluation(RuleTrigger(rule)) for rule in rules
        }
        return [
            transition
            for rule, evaluation in previous.items()
            if rule not in self._evaluations
            for transition in evaluation.trigger.resolve_alerts(
                "was changed" if rule.name in names else "was removed"
            )
        ]

    def update(self, observation: Observation) -> list[AlertTransition]:
        """Evaluate the rules on the block that the pipeline has just processed."""
        if self.last_end is not None and observation.end <= self.last_end:
            return []
        self.last_end, pipeline, transitions = observation.end, self._pipeline, []
        for rule, evaluation in self._evaluations.items():
            self._update_value(evaluation, observation)
            for transition in evaluation.trigger.update(
                observation.end,
                evaluation.measurement,
                pipeline.settings,
                pipeline.market.is_window_full,
            ):
                transitions.append(self._append_split_warning(rule, transition))
        return transitions

    def load_history(self, observations: Iterable[Observation]) -> None:
        """Rebuild the values from the recent blocks, without changing any alert.

        `observations` must end with the pipeline's latest block.
        """
        rebuilt = [each for rule, each in self._evaluations.items() if not rule.needs_pipeline]
        for evaluation in rebuilt:
            evaluation.series = RuleSeries(evaluation.trigger.rule, self._pipeline.settings)
        observation = None
        for observation in observations:
            for evaluation in rebuilt:
                self._update_value(evaluation, observation)
        for rule, evaluation in self._evaluations.items():
            if observation and rule.needs_pipeline:
                samples = evaluation.series.samples
                if samples and samples[-1][0] == observation.end:
                    samples.pop()
                self._update_value(evaluation, observation)

    def get_statuses(self) -> list[RuleStatus]:
        return [
            RuleStatus(
                rule,
                each.trigger.get_state(each.measurement),
                each.measurement.value,
                each.measurement.reason,
                each.trigger.fired_at or each.trigger.breached_at,
            )
            for rule, each in self._evaluations.items()
        ]

    def serialize(self) -> bytes:
        """Return the state that `load_history` cannot rebuild."""
        return msgspec.json.encode(
            [
                (each.trigger, list(each.series.samples) if rule.needs_pipeline else [])
                for rule, each in self._evaluations.items()
            ]
        )

    def restore(self, serialized: bytes | None, last_end: int | None) -> None:
        """Load the rules and the state that `serialize` returned after the block `last_end`."""
        states = msgspec.json.decode(
            serialized or b"[]", type=list[tuple[RuleTrigger, list[Sample]]]
        )
        self.last_end = last_end
        self._evaluations = {
            trigger.rule: self._create_evaluation(trigger, samples) for trigger, samples in states
        }

    def _create_evaluation(
        self, trigger: RuleTrigger, samples: Iterable[Sample] = ()
    ) -> _Evaluation:
        return _Evaluation(trigger, RuleSeries(trigger.rule, self._pipeline.settings, samples))

    def _update_value(self, evaluation: _Evaluation, observation: Observation) -> None:
        level = self._reader.read_level(evaluation.trigger.rule, observation)
        evaluation.measurement = evaluation.series.update(observation.end, level)

    def _append_split_warning(self, rule: Rule, transition: AlertTransition) -> AlertTransition:
        """Warn if a return may be a split, which only the symbol's next price can confirm."""
        if not (rule.is_return and transition.name == rule.name and transition.status == "firing"):
            return transition
        symbols, end = self._reader.find_symbols(rule.symbols[0]), transition.fired_at
        if not any(
            move.split_factor and move.symbol in symbols and move.time > end - max(1, rule.period)
            for move in self._pipeline.market.get_rejected_moves()
        ):
            return transition
        return replace(transition, summary=f"{transition.summary} The move resembles a split.")
