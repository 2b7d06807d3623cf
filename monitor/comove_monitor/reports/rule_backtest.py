"""The part of a backtest that `[[rules]]` adds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from comove_detectors.evaluation.labels import CrashLabels
from comove_detectors.rules.messages import describe_condition
from comove_monitor.config.rules import create_rules
from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.engine import Engine
from comove_monitor.output.rules import RuleRecorder
from comove_monitor.reports.model import ReportSection, ReportTable
from comove_streams.times import format_time

MAX_LISTED_FIRINGS = 30


@dataclass(frozen=True, slots=True)
class RuleFiring:
    """One episode. `followed` is whether a crash followed, or None if that block is not scored."""

    fired: str
    resolved: str | None
    value: float | None
    followed: bool | None


@dataclass(frozen=True, slots=True)
class RuleScore:
    """The record of one rule. The field names of both classes are keys of `backtest --json`."""

    name: str
    condition: str
    summary: str
    blocks_with_value: int
    time_in_alarm: float
    firings: list[RuleFiring]


class RuleBacktest:
    """Evaluate the rules of `config` that apply to `market` during a replay."""

    def __init__(self, config: Config, market: MarketConfig) -> None:
        self._config = config
        self._market = market

    def attach_engine(self, engine: Engine) -> None:
        """Set the rules on `engine`. Raise `InputError` if one is invalid."""
        engine.rules.set_rules(create_rules(self._config, self._market, engine.pipeline))
        self.recorder = RuleRecorder(engine.rules)

    def compute_scores(self, labels: CrashLabels) -> list[RuleScore]:
        recorder = self.recorder
        rules = [status.rule for status in recorder.rule_set.get_statuses()]
        outcomes = dict(zip(labels.ends.tolist(), labels.precedes_crash.tolist(), strict=False))
        return [
            RuleScore(
                rule.name,
                describe_condition(rule),
                summary,
                recorder.value_counts[rule.name],
                recorder.firing_block_counts[rule.name] / recorder.block_count,
                [
                    RuleFiring(
                        format_time(episode.fired_at),
                        None if episode.resolved_at is None else format_time(episode.resolved_at),
                        episode.value,
                        outcomes.get(episode.fired_at),
                    )
                    for episode in recorder.episodes[rule.name]
                ],
            )
            for rule, summary in zip(rules, recorder.describe_rules(), strict=True)
        ]


def build_rule_sections(scores: Sequence[RuleScore], base_rate: float) -> Iterator[ReportSection]:
    """Yield a section for each rule. `base_rate` is the share of blocks that a crash followed."""
    for index, score in enumerate(scores):
        caption = f"It fires when {score.condition}. {score.summary}"
        if outcomes := [each.followed for each in score.firings if each.followed is not None]:
            caption += (
                f" It was active in {score.time_in_alarm:.1%} of the blocks. A crash followed "
                f"{sum(outcomes)} of {len(outcomes)} scored firings, and {base_rate:.1%} of all "
                "scored blocks."
            )
        if len(score.firings) > MAX_LISTED_FIRINGS:
            caption += f" These are the last {MAX_LISTED_FIRINGS} firings; --json lists all."
        rows = [
            (
                firing.fired,
                firing.resolved or "still active",
                f"{firing.value:,.6g}",
                {True: "yes", False: "no", None: "not scored"}[firing.followed],
            )
            for firing in score.firings[-MAX_LISTED_FIRINGS:]
        ]
        columns = ("Fired", "Resolved", "Value", "Crash followed")
        table = ReportTable(columns, rows, is_preformatted=True) if rows else None
        yield ReportSection(
            f"rule_{index}", f"Rule {score.name}", caption, table, show_in_terminal=True
        )
