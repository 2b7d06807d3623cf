"""`comove export --openmetrics`, loaded into a real Prometheus."""

import time
from datetime import datetime

import pytest

from comove_streams.times import HOUR
from tests.deploy.helpers import load_dashboard_queries, run_command
from tests.monitor.web import client
from tests.support.processes import run_comove

pytestmark = pytest.mark.integration

# Both the quote and the backslash need escaping in a label value.
MARKET_NAME = 'a "b" \\'


def create_state(directory, monkeypatch, first_index, block_count, hours_ago):
    """Store simulated blocks that end `hours_ago`. Return their readings and alerts."""
    last_end_hour = time.time_ns() // HOUR - hours_ago
    monkeypatch.setattr(client, "START_TIME", (last_end_hour - first_index - block_count) * HOUR)
    monkeypatch.delenv("COMOVE_TOKEN", raising=False)
    feed = client.ControlledFeed(first_index, block_count, simulated=True)
    with client.run_service({MARKET_NAME: feed}, state=directory) as service:
        return service.get_json("/api/readings"), service.get_json("/api/alerts")


def get_unix_time(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def test_dashboard_queries_return_exported_history(tmp_path, monkeypatch, promtool, prometheus):
    state_directory, export_path = tmp_path / "state", tmp_path / "history"
    readings, alerts = create_state(state_directory, monkeypatch, -150, 300, hours_ago=24)
    result = run_comove("export", "--state", state_directory, "--openmetrics", export_path)
    assert (result.returncode, result.stdout) == (0, "")
    arguments = ("tsdb", "create-blocks-from", "--max-block-duration=1458h", "openmetrics")
    run_command(promtool, *arguments, export_path, tmp_path / "data")
    queries = load_dashboard_queries(MARKET_NAME.replace("\\", "\\\\").replace('"', '\\"'))
    start_time, end_time = get_unix_time(readings[0]), get_unix_time(readings[-1])

    def query_hourly_series(query_key, offset_seconds=0):
        time_range = {"start": start_time + offset_seconds, "end": end_time, "step": 3_600}
        return query_api("query_range", query=queries[query_key], **time_range)["result"]

    with prometheus({}) as query_api:
        assert query_api("label/market/values") == [MARKET_NAME]
        assert query_hourly_series(("Market $market", "Market $market"))[0]["values"][0][1] == "1"
        for offset_seconds in 0, 299, 3_599:
            (series,) = query_hourly_series(("Crash risk", "risk"), offset_seconds)
            expected = [
                (get_unix_time(reading) + offset_seconds, pytest.approx(reading["risk"]))
                for reading in (readings[:-1] if offset_seconds else readings)
                if reading["risk"] is not None
            ]
            assert [(timestamp, float(value)) for timestamp, value in series["values"]] == expected
        annotations = query_hourly_series(("Critical alerts", "{{name}}"))
    values_by_name = {series["metric"]["name"]: series["values"] for series in annotations}
    assert values_by_name.keys() == {"CrashPrecursor", "MarketFalling"}
    for name, values in values_by_name.items():
        # An alert that is still active is annotated up to the last reading.
        times = [int(get_unix_time(alert)) for alert in alerts if alert["name"] == name]
        intervals = zip(times[::2], [*times[1::2], int(end_time) + 1], strict=False)
        expected_times = [hour for start, stop in intervals for hour in range(start, stop, 3_600)]
        assert [timestamp for timestamp, _ in values] == expected_times


def test_export_excludes_last_three_hours(tmp_path, monkeypatch):
    create_state(tmp_path, monkeypatch, -50, 20, hours_ago=-5)
    lines = run_comove("export", "--state", tmp_path, "--openmetrics", "-").stdout.splitlines()
    newest_time = max(int(line.split()[-1]) for line in lines if not line.startswith("#"))
    assert 3 <= (time.time() - newest_time) / 3_600 < 4.2
    assert lines[-1] == "# EOF"


def test_export_fails_if_every_reading_is_too_recent(tmp_path, monkeypatch):
    create_state(tmp_path, monkeypatch, -50, 2, hours_ago=0)
    result = run_comove("export", "--state", tmp_path, "--openmetrics", tmp_path / "history")
    assert result.returncode == 2
    assert "no reading older than 3 hours" in result.stderr
    assert not (tmp_path / "history").exists()
