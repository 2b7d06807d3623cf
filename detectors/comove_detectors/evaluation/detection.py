"""Score how promptly the detectors, and simple baselines, fire at the labeled events."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from comove_detectors.algorithms.time_scales import TimeScales
from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.eigenvalue import EigenvalueJump
from comove_detectors.evaluation.alert_metrics import find_runs
from comove_detectors.evaluation.labels import CrashLabels
from comove_detectors.evaluation.null_distribution import get_shift_offsets
from comove_detectors.evaluation.structure_events import (
    CrossSection,
    compute_trailing_mean,
    divide_by_trailing_mean,
    label_agreement_surges,
    label_rotations,
    label_variance_surges,
)
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.settings import DetectorSettings
from comove_detectors.state_transition import MarketStateTransition
from comove_detectors.supermolecule import SupermoleculeGrowth

# A baseline fires above this quantile of its recent maxima, about as often as a detector does.
BASELINE_QUANTILE = 0.93
# In spans: the history of that quantile, its minimum, and the unit of `alert_rate`.
QUANTILE_SPANS, MIN_QUANTILE_SPANS, RATE_SPANS = 100, 10, 100

# The earliest and the latest delay of a timely alert, in blocks after the event.
type DelayRange = tuple[int, int]


@dataclass(frozen=True, slots=True)
class DetectionMetrics:
    """The performance of one signal's alerts. A metric is None if it has no sample.

    Attributes:
        alert_rate: The number of alerts in `RATE_SPANS` spans.
        recall: The share of events with a timely alert.
        chance: The mean recall of the same alerts, shifted circularly in time.
        precision: The share of alerts from half a span before an event to one span after it.
        median_delay: In blocks, from an event to its first alert that is timely or at most one
            span late. Negative if the alert came first.
    """

    alert_count: int
    alert_rate: float
    recall: float | None = None
    chance: float | None = None
    precision: float | None = None
    median_delay: float | None = None


@dataclass(frozen=True, slots=True)
class DetectorScore:
    """The evaluation of one detector. Indices count from the first scored block.

    Attributes:
        event_indices: None if the events cannot be labeled.
        alert_runs: The start and stop index of each of the detector's alerts.
    """

    event_indices: IndexArray | None
    timely_delays: DelayRange
    alert_runs: IndexArray
    metrics: DetectionMetrics
    baselines: dict[str, DetectionMetrics]


@dataclass(frozen=True, slots=True)
class DetectionScorecard:
    """The score of each detector by alert name. `span` is in blocks."""

    span: int
    detectors: dict[str, DetectorScore]


def evaluate_detectors(
    trace: PipelineTrace,
    labels: CrashLabels,
    settings: DetectorSettings,
    absorption_shift: FloatArray,
) -> DetectionScorecard:
    """Score the blocks from the first scored one to the end of `trace`."""
    span, start = TimeScales.from_settings(settings).span, labels.start_index
    sectors = [settings.sectors.get(symbol.casefold()) for symbol in trace.symbols]
    section = CrossSection.from_returns(trace.get_returns()[start:], span, sectors)
    signals = {"absorption shift": absorption_shift[start:]} | compute_shock_baselines(section)
    unscored_count, block_count = labels.scored_slice.start - start, len(labels.ends)

    def select_scored(indices: IndexArray) -> IndexArray:
        scored_indices: IndexArray = indices[indices >= unscored_count] - unscored_count
        return scored_indices

    baseline_alerts = {
        name: select_scored(find_baseline_alerts(signal, span)) for name, signal in signals.items()
    }
    scores = {}
    for name, (events, timely_delays) in label_events(section).items():
        events = None if events is None else select_scored(events)
        runs = find_runs(trace.get_firing_mask(name)) - labels.scored_slice.start
        runs = runs[runs[:, 0] >= 0]
        metrics = {
            signal: compute_detection_metrics(alerts, events, timely_delays, span, block_count)
            for signal, alerts in ({name: runs[:, 0]} | baseline_alerts).items()
        }
        scores[name] = DetectorScore(events, timely_delays, runs, metrics.pop(name), metrics)
    return DetectionScorecard(span, scores)


def label_events(section: CrossSection) -> dict[str, tuple[IndexArray | None, DelayRange]]:
    """Return each detector's events, and the delays that count as timely."""
    half_span = section.span // 2
    return {
        EigenvalueJump.alert_name: (label_variance_surges(section), (-half_span, half_span // 2)),
        SupermoleculeGrowth.alert_name: (label_agreement_surges(section), (-half_span, half_span)),
        MarketStateTransition.alert_name: (label_rotations(section), (-2, 1)),
    }


def compute_shock_baselines(section: CrossSection) -> dict[str, FloatArray]:
    """Return one simple signal for each event type. Each uses only past blocks."""
    span, agreement = section.span, section.agreement
    return {
        "index shock": divide_by_trailing_mean(np.abs(section.index_return), 2 * span),
        "agreement crossover": np.subtract(
            compute_trailing_mean(agreement, span / 5), compute_trailing_mean(agreement, 2 * span)
        ),
        "dispersion shock": divide_by_trailing_mean(np.sqrt(section.variance), 3 * span),
    }


def find_baseline_alerts(signal: FloatArray, span: int) -> IndexArray:
    """Return the blocks at which `signal` fires, at most one in half a span."""
    half_span = max(1, span // 2)
    maxima = pl.Series(signal, nan_to_null=True).rolling_max(half_span)
    thresholds = maxima.rolling_quantile(
        BASELINE_QUANTILE, "linear", QUANTILE_SPANS * span, min_samples=MIN_QUANTILE_SPANS * span
    )
    alerts: list[int] = []
    for index in np.flatnonzero(signal > thresholds.shift().to_numpy()).tolist():
        if not alerts or index > alerts[-1] + half_span:
            alerts.append(index)
    return np.array(alerts, np.int64)


def compute_detection_metrics(
    alerts: IndexArray,
    events: IndexArray | None,
    timely_delays: DelayRange,
    span: int,
    block_count: int,
) -> DetectionMetrics:
    """Match the sorted indices of `alerts` and `events` within `block_count` blocks."""
    alert_rate = RATE_SPANS * span * len(alerts) / block_count
    if events is None:
        return DetectionMetrics(len(alerts), alert_rate)
    is_true_positive = np.isfinite(_find_delays(events, alerts, (-span, span // 2)))
    precision = float(is_true_positive.mean()) if len(alerts) else None
    if not len(events):
        return DetectionMetrics(len(alerts), alert_rate, precision=precision)

    def compute_recall(offset: int) -> float:
        shifted_alerts = np.sort((alerts + offset) % block_count)
        return float(np.isfinite(_find_delays(shifted_alerts, events, timely_delays)).mean())

    delays = _find_delays(alerts, events, (timely_delays[0], span))
    return DetectionMetrics(
        len(alerts),
        alert_rate,
        recall=compute_recall(0),
        chance=float(
            np.mean([compute_recall(offset) for offset in get_shift_offsets(block_count)])
        ),
        precision=precision,
        median_delay=float(np.median(delays[delays <= span])) if delays.min() <= span else None,
    )


def _find_delays(candidates: IndexArray, origins: IndexArray, bounds: DelayRange) -> FloatArray:
    """Return the delay from each origin to its first candidate within `bounds`, or infinity."""
    first_indices = candidates.searchsorted(origins + bounds[0])
    delays = np.append(candidates, np.inf)[first_indices] - origins
    return np.where(delays <= bounds[1], delays, np.inf)
