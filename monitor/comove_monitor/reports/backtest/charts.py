"""The figures of the backtest report."""

import numpy as np

from comove_detectors.evaluation.calibration import Calibration
from comove_detectors.evaluation.scorecard import Scorecard
from comove_monitor.reports.backtest.detection import create_detection_axis, create_detection_traces
from comove_monitor.reports.backtest.events import (
    DetectionOutcome,
    list_alert_intervals,
    list_crashes,
)
from comove_monitor.reports.backtest.runner import BacktestResult
from comove_monitor.reports.figures import (
    BLUE,
    GRAY,
    ORANGE,
    RED,
    TEXT_COLOR,
    Figure,
    create_axis,
    create_figure,
    create_line,
    create_percent_axis,
    create_scatter,
    escape_label,
)

MAX_TIMELINE_POINTS = 40_000

_CRASH_MARKERS: dict[DetectionOutcome, Figure] = {
    "warned of": {"symbol": "triangle-down", "size": 10, "color": BLUE},
    "warned of a later leg": {"symbol": "triangle-down-open", "size": 10, "color": BLUE},
    "missed": {"symbol": "x", "size": 10, "color": ORANGE},
}
_CRASH_SHADING = {
    "type": "rect",
    "yref": "paper",
    "y0": 0,
    "y1": 1,
    "layer": "below",
    "fillcolor": ORANGE,
    "opacity": 0.18,
    "line": {"width": 0},
}
_LINE_STYLES: dict[str, Figure] = {
    "risk": {"color": TEXT_COLOR, "width": 3},
    "detector": {"dash": "dot", "width": 1.5},
    "rival": {"width": 1.5},
    "user": {"width": 3},
}


def create_timeline_chart(result: BacktestResult) -> Figure:
    """Plot the index with its crashes, the alert intervals and the risk on one time axis."""
    log_index, crashes = result.labels.log_index, list_crashes(result)
    stride = 1 + len(log_index) // MAX_TIMELINE_POINTS
    times = [result.format_block_time(index) for index in range(0, len(log_index), stride)]
    index_values = 100 * np.exp(log_index - log_index[0])
    risk = [None if np.isnan(value) else value for value in result.risk[::stride].tolist()]
    traces = [
        create_line("Index", times, index_values[::stride], color=TEXT_COLOR, width=1),
        create_line("Risk", times[: len(risk)], risk, color=BLUE, width=1) | {"yaxis": "y2"},
        _create_alert_bars(result, "Alert, crash followed", RED, precedes_crash=True),
        _create_alert_bars(result, "False alert", GRAY, precedes_crash=False),
    ]
    peak_values = index_values[[episode.peak_index for episode in result.labels.find_episodes()]]
    for outcome, marker in _CRASH_MARKERS.items():
        indices = [index for index, crash in enumerate(crashes) if crash.outcome == outcome]
        traces.append(
            create_scatter(
                f"Crash, {outcome}",
                [crashes[index].peak_time for index in indices],
                peak_values[indices],
                "markers",
                marker=marker,
                hovertext=[f"fell {crashes[index].drawdown:.0%}" for index in indices],
            )
        )
    traces += create_detection_traces(result.detection, result.format_block_time, "y4")
    return create_figure(
        traces,
        create_axis("", anchor="y4"),
        create_axis("Index", type="log", minorloglabels="complete", domain=[0.47, 1]),
        height=680,
        meta={"min_width": 720},
        yaxis2=create_percent_axis("Risk", domain=[0.15, 0.37], rangemode="tozero", zeroline=False),
        yaxis3={"domain": [0.39, 0.45], "visible": False, "fixedrange": True},
        yaxis4=create_detection_axis(result.detection, [0, 0.12]),
        shapes=[
            _CRASH_SHADING | {"x0": crash.peak_time, "x1": crash.trough_time} for crash in crashes
        ],
    )


def _create_alert_bars(
    result: BacktestResult, name: str, color: str, precedes_crash: bool
) -> Figure:
    times = [
        time
        for alert in list_alert_intervals(result)
        if alert.precedes_crash == precedes_crash
        for time in (alert.first_time, alert.last_time, None)
    ]
    return create_scatter(
        name,
        times,
        [0] * len(times),
        "lines+markers",
        yaxis="y3",
        hoverinfo="x+name",
        line={"color": color, "width": 16},
        # An alert of one block has zero length, so only its marker is visible.
        marker={"symbol": "line-ns", "size": 11, "line": {"color": color, "width": 1}},
    )


def create_miss_rate_chart(scorecard: Scorecard) -> Figure:
    """Plot each signal's share of missed crashes against its time in alarm."""
    traces = [
        create_line(
            escape_label(name),
            [point.time_in_alarm for point in signal.curve],
            [point.missed for point in signal.curve],
            **_LINE_STYLES[signal.kind],
        )
        for name, signal in scorecard.signals.items()
    ]
    traces.append(
        create_scatter(
            "CrashPrecursor",
            [metrics.time_in_alarm for metrics in scorecard.sensitivities.values()],
            [1 - (metrics.warned or 0) for metrics in scorecard.sensitivities.values()],
            "markers+text",
            marker={"size": 11, "color": RED},
            text=list(scorecard.sensitivities),
            textposition="bottom left",
        )
    )
    return create_figure(
        traces,
        create_percent_axis("Time in alarm", zeroline=False),
        create_percent_axis("Crashes missed", zeroline=False),
        height=520,
    )


def create_reliability_chart(calibration: Calibration) -> Figure:
    """Plot the observed crash rate against the mean predicted risk of each band."""
    predicted = [band.mean_risk for band in calibration.bands]
    observed = [band.crash_rate for band in calibration.bands]
    diagonal = [0, max(*predicted, *observed)]
    traces = [
        create_line("Perfect", diagonal, diagonal, color=GRAY, dash="dash"),
        create_scatter("Risk", predicted, observed, "lines+markers", line={"color": BLUE}),
    ]
    return create_figure(
        traces,
        create_percent_axis("Mean risk", zeroline=False),
        create_percent_axis("Crash followed", zeroline=False),
        height=360,
    )
