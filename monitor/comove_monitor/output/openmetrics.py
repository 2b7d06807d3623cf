"""Export a stored market as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_monitor.alerts.alert import ALERT_NAMES, Alert
from comove_monitor.output.files import open_output
from comove_monitor.output.writers import find_plugin_fields
from comove_monitor.store.market_store import MarketStore
from comove_monitor.web.metric_definitions import MARKET_METRICS, METRIC_PREFIX, READING_METRICS
from comove_streams.errors import InputError
from comove_streams.times import HOUR, MINUTE, SECOND, datetime_to_timestamp

# Prometheus looks back five minutes for a sample, so each reading is repeated until the next.
SAMPLE_INTERVAL_SECONDS = 5 * MINUTE // SECOND
# Prometheus drops scraped samples, of any job, if an imported block overlaps its head block.
MIN_SAMPLE_AGE = 3 * HOUR


def write_openmetrics(store: MarketStore, path: Path) -> None:
    """Write the readings older than `MIN_SAMPLE_AGE`, or raise `InputError` if there are none."""
    cutoff = time.time_ns() - MIN_SAMPLE_AGE
    names = [*READING_METRICS, *find_plugin_fields(store.get_last_readings(1))]
    dtype = np.dtype([("end", np.int64), ("values", np.float64, len(names))])
    rows = (
        (end // SECOND, [reading.get(name) for name in names])
        for end, reading in store.iter_readings()
        if end <= cutoff
    )
    readings = np.fromiter(rows, dtype)
    if not len(readings):
        raise InputError(
            f"{store.market_name} has no reading older than {MIN_SAMPLE_AGE // HOUR} hours, and "
            "newer ones are not safe to load into Prometheus"
        )
    with open_output(path) as file:
        file.writelines(_format_metrics(store, names, readings["end"], readings["values"]))


def _format_metrics(
    store: MarketStore, names: list[str], ends: IndexArray, values: FloatArray
) -> Iterator[str]:
    times = np.union1d(ends, np.arange(ends[0], ends[-1], SAMPLE_INTERVAL_SECONDS))
    reading_indices = np.searchsorted(ends, times, "right") - 1
    escaped_name = store.market_name.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    market_label = f'market="{escaped_name}"'
    for column, name in enumerate(names):
        yield from _format_family(name, times, {market_label: values[reading_indices, column]})
    alerts = store.get_alerts()
    # The user's rules and detectors add names.
    fired_names = sorted({alert.name for alert in alerts if alert.status == "firing"})
    firing_series = {
        f'{market_label},name="{name}"': _compute_firing_series(alerts, name, times)
        for name in dict.fromkeys((*ALERT_NAMES, *fired_names))
    }
    yield from _format_family("alert_firing", times, firing_series)
    is_simulated = (store.get_metadata("identity") or {}).get("simulated", False)
    simulated_series = {market_label: np.full(len(times), float(is_simulated))}
    yield from _format_family("simulated", times, simulated_series)
    yield "# EOF\n"


def _compute_firing_series(alerts: list[Alert], name: str, times: IndexArray) -> FloatArray:
    transitions = [alert for alert in alerts if alert.name == name]
    transition_times = [
        datetime_to_timestamp(datetime.fromisoformat(alert.time)) // SECOND for alert in transitions
    ]
    # The series is 1 while the alert fires for any subject.
    active_subjects: set[str] = set()
    states = np.zeros(len(transitions) + 1)
    for index, alert in enumerate(transitions, 1):
        if alert.status == "firing":
            active_subjects.add(alert.subject)
        else:
            active_subjects.discard(alert.subject)
        states[index] = bool(active_subjects)
    return states[np.searchsorted(transition_times, times, "right")]


def _format_family(name: str, times: IndexArray, series: dict[str, FloatArray]) -> Iterator[str]:
    """Format one gauge. `series` maps a label set to its values, with NaN for no sample."""
    metric = METRIC_PREFIX + name
    if definition := MARKET_METRICS.get(name):
        yield f"# HELP {metric} {definition.description}\n"
    yield f"# TYPE {metric} gauge\n"
    for labels, values in series.items():
        has_value = ~np.isnan(values)
        samples = zip(values[has_value].tolist(), times[has_value].tolist(), strict=True)
        for value, timestamp in samples:
            yield f"{metric}{{{labels}}} {value} {timestamp}\n"
