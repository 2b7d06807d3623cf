"""The detectors' part of the backtest: its table, its JSON and its rows in the timeline."""

from collections.abc import Callable
from typing import Any

from comove_detectors.evaluation.detection import (
    RATE_SPANS,
    DetectionMetrics,
    DetectionScorecard,
    DetectorScore,
)
from comove_detectors.evaluation.structure_events import MIN_SECTOR_SIZE
from comove_monitor.reports.figures import ORANGE, TEXT_COLOR, Figure, create_scatter
from comove_monitor.reports.model import ReportSection, ReportTable
from comove_monitor.reports.table_formatting import format_number

# Formats the end of a block, where index 0 is the first scored block.
type TimeFormatter = Callable[[int], str]

_COLUMNS = ("Signal", "Events", "Alerts", "Rate", "Recall", "Chance", "Delay", "Precision")


def build_detection_section(scorecard: DetectionScorecard) -> ReportSection:
    rows, has_unlabeled_events = [], False
    for name, score in scorecard.detectors.items():
        event_count = None if score.event_indices is None else len(score.event_indices)
        has_unlabeled_events |= event_count is None
        rows.append((name, format_number(event_count, ","), *_format_metrics(score.metrics)))
        if event_count:
            rows += [
                (f"· {baseline}", "", *_format_metrics(metrics))
                for baseline, metrics in score.baselines.items()
            ]
    caption = (
        "Events are labeled with hindsight: surges of the common variance, surges of sign "
        "agreement, and sector rotations. Baselines are listed under each detector. Rate is the "
        f"alerts in {RATE_SPANS * scorecard.span:,} blocks. Recall is the share of events with a "
        "timely alert; Chance is the same when shifted in time. Delay is the median, in blocks. "
        "Precision is the share of alerts near an event."
    )
    if has_unlabeled_events:
        caption += (
            f" Rotations need --sectors, with two sectors of {MIN_SECTOR_SIZE} symbols or more."
        )
    return ReportSection(
        "detectors",
        "The detectors",
        caption,
        ReportTable(_COLUMNS, rows, is_preformatted=True),
        show_in_terminal=True,
    )


def _format_metrics(metrics: DetectionMetrics) -> list[str]:
    return [
        f"{metrics.alert_count:,}",
        f"{metrics.alert_rate:.1f}",
        format_number(metrics.recall, ".0%"),
        format_number(metrics.chance, ".0%"),
        format_number(metrics.median_delay, "zg"),
        format_number(metrics.precision, ".0%"),
    ]


def serialize_detection(
    scorecard: DetectionScorecard, format_time: TimeFormatter
) -> dict[str, dict[str, Any]]:
    """Return the value of the key `detectors`, whose keys are a public interface."""
    return {
        name: {
            "span_blocks": scorecard.span,
            "timely_blocks": score.timely_delays,
            **_serialize_metrics(score.metrics),
            "baselines": {key: _serialize_metrics(each) for key, each in score.baselines.items()},
            "events": _format_event_times(score, format_time),
            "alerts": [
                {"first": format_time(start), "last": format_time(stop - 1)}
                for start, stop in score.alert_runs.tolist()
            ],
        }
        for name, score in scorecard.detectors.items()
    }


def _serialize_metrics(metrics: DetectionMetrics) -> dict[str, Any]:
    return {
        "firings": metrics.alert_count,
        "alert_rate": metrics.alert_rate,
        "recall": metrics.recall,
        "chance": metrics.chance,
        "median_delay_blocks": metrics.median_delay,
        "precision": metrics.precision,
    }


def _format_event_times(score: DetectorScore, format_time: TimeFormatter) -> list[str] | None:
    if score.event_indices is None:
        return None
    return list(map(format_time, score.event_indices.tolist()))


def create_detection_traces(
    scorecard: DetectionScorecard, format_time: TimeFormatter, axis: str
) -> list[Figure]:
    """Plot each detector's alerts and events in one row of the category axis `axis`."""
    alert_points: list[tuple[str | None, str]] = []
    event_points: list[tuple[str, str]] = []
    for name, score in scorecard.detectors.items():
        for start, stop in score.alert_runs.tolist():
            alert_points += [
                (format_time(start), name),
                (format_time(stop - 1), name),
                (None, name),
            ]
        event_points += [(time, name) for time in _format_event_times(score, format_time) or ()]
    return [
        create_scatter(
            "Detector alert",
            [time for time, _ in alert_points],
            [name for _, name in alert_points],
            "lines+markers",
            yaxis=axis,
            line={"color": ORANGE, "width": 14},
            # An alert of one block has zero length, so only its marker is visible.
            marker={"symbol": "line-ns", "size": 10, "line": {"color": ORANGE, "width": 1}},
        ),
        create_scatter(
            "Labeled event",
            [time for time, _ in event_points],
            [name for _, name in event_points],
            "markers",
            yaxis=axis,
            marker={"color": TEXT_COLOR, "size": 4},
        ),
    ]


def create_detection_axis(scorecard: DetectionScorecard, domain: list[float]) -> Figure:
    """Return the category axis of `create_detection_traces`, which covers `domain`."""
    return {
        "domain": domain,
        "type": "category",
        "categoryarray": list(scorecard.detectors),
        "range": [len(scorecard.detectors) - 0.5, -0.5],
        "tickfont": {"size": 11},
        "automargin": True,
        "fixedrange": True,
    }
