"""The report of a replay: the readings over time, and the alerts."""

from collections import Counter
from collections.abc import Sequence

from comove_detectors.base import Reading
from comove_detectors.registry import get_detector_classes
from comove_detectors.settings import DetectorSettings
from comove_monitor.alerts.alert import Alert
from comove_monitor.engine import BlockResult
from comove_monitor.reports.figures import (
    Figure,
    create_axis,
    create_figure,
    create_line,
    create_percent_axis,
    create_scatter,
    escape_label,
)
from comove_monitor.reports.model import Report, ReportSection, ReportTable
from comove_streams.times import format_duration, format_time

MAX_PLOTTED_BLOCKS = 10_000
_SHARE_FIELDS = (
    *("supermolecule_share", "top_eigenvalue_share"),
    *("mean_correlation", "mean_agreement", "absorption_ratio"),
)


class ReplayLog:
    """The alerts of a replay, and its readings: all if `retains_readings`, else the last."""

    def __init__(self, settings: DetectorSettings, retains_readings: bool = True) -> None:
        self.settings = settings
        self.ends: list[int] = []
        self.readings: list[Reading] = []
        self.alerts: list[Alert] = []
        self.block_count = 0
        self._retains_readings = retains_readings

    def add_result(self, result: BlockResult) -> None:
        if not self._retains_readings:
            self.ends, self.readings = [], []
        self.block_count += 1
        self.ends.append(result.block.end)
        self.readings.append(result.reading)
        self.alerts += result.alerts

    def describe_totals(self) -> str:
        counts = Counter(alert.name for alert in self.alerts if alert.status == "firing")
        firings = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no alert"
        blocks = f"{self.block_count:,} block{'s' * (self.block_count > 1)}"
        return f"{blocks} of {format_duration(self.settings.block_length)}: {firings}"


def build_replay_report(market_name: str, log: ReplayLog, notes: Sequence[str]) -> Report:
    period = f"From {format_time(log.ends[0])} to {format_time(log.ends[-1])}"
    score_fields = [f"{detector.key}_score" for detector in get_detector_classes(log.settings)]
    charts = [
        ("risk", "Crash risk", ("risk", "base_rate"), create_percent_axis("Probability")),
        ("structure", "Co-movement", _SHARE_FIELDS, create_percent_axis("Share")),
        ("scores", "The detectors' scores", score_fields, create_axis("Score")),
        ("turbulence", "Turbulence", ("turbulence",), create_axis("Distance per symbol")),
    ]
    if "portfolio_var" in log.readings[-1]:
        fields = ("portfolio_var", "portfolio_expected_shortfall")
        charts.append(("portfolio", "Portfolio risk", fields, create_axis("Loss")))
    sections = [
        ReportSection(
            "timeline",
            "The index and the alerts",
            "Each marker is an alert that fired. Drag to zoom.",
            figure=_create_timeline(log),
        ),
        *(
            ReportSection(
                name,
                title,
                "Each line is a field of the readings, and is absent during its warm-up.",
                figure=create_figure(_create_lines(log, fields), create_axis(""), y_axis),
            )
            for name, title, fields, y_axis in charts
        ),
        _build_alerts_section(log.alerts),
    ]
    title = "Replay" if market_name == "replay" else f"Replay of {market_name}"
    return Report(title, [f"{period}, {log.describe_totals()}.", *notes], sections)


def _create_lines(log: ReplayLog, fields: Sequence[str]) -> list[Figure]:
    stride = 1 + len(log.ends) // MAX_PLOTTED_BLOCKS
    times, readings = list(map(format_time, log.ends[::stride])), log.readings[::stride]
    return [
        create_line(name, times, [reading.get(name) for reading in readings], width=1.5)
        for name in fields
    ]


def _create_timeline(log: ReplayLog) -> Figure:
    index_by_time = {
        format_time(end): reading["index"]
        for end, reading in zip(log.ends, log.readings, strict=True)
    }
    firings: dict[str, list[Alert]] = {}
    for alert in log.alerts:
        if alert.status == "firing":
            firings.setdefault(alert.name, []).append(alert)
    markers = [
        create_scatter(
            escape_label(name),
            [alert.time for alert in alerts],
            [index_by_time.get(alert.time) for alert in alerts],
            "markers",
            marker={"size": 9},
            hovertext=[escape_label(alert.title) for alert in alerts],
        )
        for name, alerts in firings.items()
    ]
    y_axis = create_axis("Index", type="log", minorloglabels="complete")
    return create_figure([*_create_lines(log, ["index"]), *markers], create_axis(""), y_axis)


def _build_alerts_section(alerts: Sequence[Alert]) -> ReportSection:
    rows = [
        (alert.trading_date or alert.time, alert.name, alert.status, alert.summary)
        for alert in alerts
    ]
    table = ReportTable(("time", "name", "status", "summary"), rows)
    return ReportSection("alerts", "Alerts", "Every firing, resolution and notice.", table)
