"""Execution of a backtest: replay a history through the engine, and score its output."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.evaluation.detection import DetectionScorecard, evaluate_detectors
from comove_detectors.evaluation.labels import BROAD_MARKET_SIZE, CrashLabels, compute_labels
from comove_detectors.evaluation.scorecard import (
    MAX_MISSING_SHARE,
    RISK_SIGNAL,
    Scorecard,
    compute_scorecard,
)
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_detectors.portfolio.backtest import PortfolioScore
from comove_detectors.risk.crash_definition import MIN_HORIZON_BLOCKS
from comove_detectors.risk.messages import NOT_VALIDATED_MESSAGE
from comove_detectors.settings import DetectorSettings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.engine import Engine
from comove_monitor.output.console import print_status, track_progress
from comove_monitor.reports.backtest.user_signals import UserSignals
from comove_monitor.reports.portfolio_backtest import PortfolioBacktest
from comove_monitor.reports.rule_backtest import RuleBacktest, RuleScore
from comove_monitor.sources.files import load_file_history
from comove_streams.errors import InputError
from comove_streams.times import format_duration, format_time
from comove_streams.types import BlockHistory

MIN_RELIABLE_CRASH_COUNT = 10


@dataclass(frozen=True, slots=True)
class BacktestResult:
    """The scores of one history.

    Attributes:
        risk: The risk at each scored block.
        is_firing: Whether `CrashPrecursor` was firing at each scored block.
        warnings: Sentences on the reliability of the scores.
    """

    market_name: str
    settings: DetectorSettings
    labels: CrashLabels
    scorecard: Scorecard
    detection: DetectionScorecard
    risk: FloatArray
    is_firing: BoolArray
    warnings: list[str]
    portfolios: list[PortfolioScore]
    rules: list[RuleScore]

    def format_block_time(self, index: int) -> str:
        """Return the end timestamp of a block, where `index` 0 is the first scored block."""
        return format_time(int(self.labels.ends[index]))


def trace_history(
    market_name: str,
    history: BlockHistory,
    settings: DetectorSettings,
    portfolio: PortfolioBacktest | None = None,
    rules: RuleBacktest | None = None,
) -> PipelineTrace:
    """Replay `history` through the engine, and record the pipeline's output at each block."""
    engine = Engine(market_name, settings, portfolio.holdings if portfolio else ())
    trace = PipelineTrace()
    if rules:
        rules.attach_engine(engine)
    for block in track_progress(history.blocks, history.block_count, f"Replaying {market_name}"):
        result = engine.process_block(block)
        trace.record_block(engine.pipeline, block.symbols, block.prices)
        if portfolio:
            portfolio.record_block(engine.pipeline, result.reading)
        if rules:
            rules.recorder.record_block(block.end)
    for sentence in engine.describe_failures():
        print_status(sentence)
    return trace


def trace_panels(paths: Sequence[Path]) -> dict[str, PipelineTrace]:
    """Trace each file as one market with default settings, keyed by the file's stem."""
    traces = {}
    for path in sorted(paths):
        history = load_file_history([path], MarketConfig())
        settings = DetectorSettings.for_block(history.block_length)
        traces[path.stem] = trace_history(path.stem, history, settings)
    return traces


def run_backtest(
    market_name: str,
    history: BlockHistory,
    settings: DetectorSettings,
    source_warnings: Sequence[str] = (),
    file_stems: Sequence[str] = (),
    portfolio: PortfolioBacktest | None = None,
    rules: RuleBacktest | None = None,
    signals: UserSignals | None = None,
) -> BacktestResult:
    """Score the risk, the detectors and the baselines on `history`.

    Args:
        source_warnings: Lowercase phrases on the data source, to include in the result's warnings.
        file_stems: Names of the input files, to warn if the prior was fitted on one of them.
        portfolio: Also scores the value at risk of its holdings.
        rules: Also records when the user's rules would have fired.
        signals: Are scored like the baselines.
    """
    horizon = settings.crash_horizon
    if horizon is not None and horizon < MIN_HORIZON_BLOCKS * settings.block_length:
        raise InputError(
            f"--crash-horizon must be at least {MIN_HORIZON_BLOCKS} blocks of "
            f"{format_duration(settings.block_length)}, but is {format_duration(horizon)}"
        )
    trace = trace_history(market_name, history, settings, portfolio, rules)
    if not trace.risk_features:
        raise InputError(_describe_insufficient_data(trace, settings))
    labels = compute_labels(trace)
    risk = trace.get_series(RISK_SIGNAL)[labels.scored_slice]
    if np.isnan(risk).all():
        raise InputError(_describe_insufficient_data(trace, settings))
    is_firing = trace.get_series("alert")[labels.scored_slice] > 0
    warnings = [f"{phrase[0].upper()}{phrase[1:]}." for phrase in source_warnings]
    warnings += _collect_warnings(trace, labels, risk)
    if in_sample := [stem for stem in file_stems if stem in settings.effective_prior.panels]:
        warnings.append(
            f"The prior was fitted on {', '.join(in_sample)}, so the risk's scores are in-sample."
        )
    ends = np.array([features.end for features in trace.risk_features])
    user_signals = signals.align_values(ends, settings.block_length) if signals else {}
    for name, values in user_signals.items():
        if (share := np.isnan(values[labels.scored_slice]).mean()) > MAX_MISSING_SHARE:
            warnings.append(f"The signal {name} lacks {share:.0%} of the blocks, so it has no AUC.")
    scorecard = compute_scorecard(trace, labels, settings, user_signals)
    detection = evaluate_detectors(trace, labels, settings, scorecard.absorption_shift)
    portfolios = portfolio.compute_scores() if portfolio else []
    return BacktestResult(
        market_name,
        settings,
        labels,
        scorecard,
        detection,
        risk,
        is_firing,
        warnings,
        portfolios,
        rules.compute_scores(labels) if rules else [],
    )


def _describe_insufficient_data(trace: PipelineTrace, settings: DetectorSettings) -> str:
    features = trace.risk_features
    if features and (symbol_count := trace.symbol_counts.max()) < MIN_UNIVERSE_SIZE:
        return f"a backtest needs {MIN_UNIVERSE_SIZE} symbols or more, not {symbol_count}"
    horizon = f"{features[-1].crash_definition.horizon:,} more" if features else "more"
    return (
        f"nothing to score in {len(features):,} blocks of "
        f"{format_duration(settings.block_length)}: a backtest needs {MIN_UNIVERSE_SIZE} symbols "
        f"that move, up to {settings.warm_up_blocks:,} blocks to warm up and {horizon} for the "
        "crash horizon"
    )


def _collect_warnings(trace: PipelineTrace, labels: CrashLabels, risk: FloatArray) -> list[str]:
    warnings = [] if labels.crash_definition.is_validated else [NOT_VALIDATED_MESSAGE]
    if not (crash_count := len(labels.find_episodes())):
        warnings.append(
            "No crash was scored, so no skill can be measured; try a lower --crash-depth."
        )
    elif crash_count < MIN_RELIABLE_CRASH_COUNT:
        warnings.append(
            f"With fewer than {MIN_RELIABLE_CRASH_COUNT} crashes, every figure is largely noise."
        )
    if labels.start_index:
        start_time = format_time(trace.risk_features[labels.start_index].end)
        warnings.append(
            f"The history counts from {start_time}, when it first had {BROAD_MARKET_SIZE} symbols."
        )
    if missing_count := int(np.isnan(risk).sum()):
        warnings.append(f"{missing_count:,} scored blocks have no risk, and rank lowest.")
    return warnings
