"""Collect the metrics that describe the process, and have neither a market nor a route."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric

from comove_monitor import __version__
from comove_monitor.web.metric_definitions import METRIC_PREFIX


def collect_service_metrics(database_path: Path) -> Iterator[Metric]:
    build_info = GaugeMetricFamily(
        f"{METRIC_PREFIX}build_info", "Always 1; the label is comove's version", labels=["version"]
    )
    build_info.add_metric([__version__], 1)
    yield build_info
    byte_count = 0
    for suffix in "", "-wal":
        with suppress(FileNotFoundError):
            byte_count += Path(f"{database_path}{suffix}").stat().st_size
    description = "Size of the store's file and of its write-ahead log"
    yield GaugeMetricFamily(f"{METRIC_PREFIX}store_size_bytes", description, byte_count)
