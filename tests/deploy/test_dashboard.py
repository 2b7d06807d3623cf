"""The Grafana dashboards' JSON, and their queries evaluated by promtool."""

import json
import re

import pytest

from deploy.grafana.make_dashboard import DASHBOARDS, render_dashboard
from tests.deploy.helpers import (
    DASHBOARD_DIRECTORY,
    DEPLOY_DIRECTORY,
    load_dashboard_queries,
    run_command,
)
from tests.support.environment import ROOT

QUERIES = load_dashboard_queries("m")
RISK_KEY = ("Crash risk", "risk")
TRADES_KEY = ("Trades", "trades")
ALERTS_KEY = ("Alerts firing", "Alerts firing")
MONITOR_KEY = ("Monitor", "Monitor")
BACKLOG_KEY = ("Kafka backlog", "records")
LAG_SERIES = {
    f"kafka_lag_records {replica} {partition}": 4 for replica in "ab" for partition in "01"
}


@pytest.mark.parametrize("uid", DASHBOARDS)
def test_committed_dashboard_matches_generator(uid):
    assert (DASHBOARD_DIRECTORY / f"{uid}.json").read_text() == render_dashboard(uid), (
        "run python -m deploy.grafana.make_dashboard"
    )


@pytest.mark.parametrize("uid", DASHBOARDS)
def test_dashboard_refers_to_data_source_only_by_variable(uid):
    uids = set(re.findall(r'"uid": "(.*)"', render_dashboard(uid)))
    assert uids == {uid, "${datasource}"}


def test_queries_and_rules_use_only_exported_metrics():
    golden_text = (ROOT / "tests" / "monitor" / "web" / "metrics.txt").read_text()
    paths = [*DASHBOARD_DIRECTORY.iterdir(), *DEPLOY_DIRECTORY.glob("prometheus/*rules.yml")]
    text = "".join(path.read_text() for path in paths)
    metric_names = re.findall(r"(?<!:)comove_(?!process_)\w+", text)
    assert {name for name in metric_names if f"# TYPE {name} " not in golden_text} == set()


@pytest.mark.parametrize(
    ("series", "query_key", "expected"),
    [
        ({"risk a": 0.9, "ready a": 0, "risk b": 0.1, "ready b": 1}, RISK_KEY, 0.1),
        ({"risk a": 0.01, "ready a": 0}, RISK_KEY, None),
        ({"trades_total a": "0+30", "trades_total b": "0+30"}, TRADES_KEY, 2),
        ({"alert_firing a": 1, "alert_firing b": 1, "ready a": 1}, ALERTS_KEY, 1),
        ({"alert_firing a": 0, "ready a": 1, "risk a": 0.01}, ALERTS_KEY, 0),
        ({"alert_firing a": 0, "ready a": 0, "risk a": 0.01}, ALERTS_KEY, None),
        ({"alert_firing a": 0, "ready a": 1}, ALERTS_KEY, None),
        ({"ready a": 0, "warm_up_blocks_left a": 0}, MONITOR_KEY, 0),
        ({"ready a": 1, "warm_up_blocks_left a": 9}, MONITOR_KEY, 1),
        ({"ready a": 1, "warm_up_blocks_left a": 0}, MONITOR_KEY, 2),
        (LAG_SERIES | {"ready a": 1}, BACKLOG_KEY, 8),
        ({"ready a": 1}, BACKLOG_KEY, 0),
        ({"ready a": 0}, BACKLOG_KEY, None),
    ],
)
def test_panel_merges_replicas_and_ignores_unready_ones(
    promtool, tmp_path, series, query_key, expected
):
    """A key of `series` is a metric name, a replica and an optional partition."""
    input_series = []
    for series_key, values in series.items():
        name, *label_values = series_key.split()
        label_pairs = zip(("instance", "partition"), label_values, strict=False)
        labels = "".join(f',{label}="{value}"' for label, value in label_pairs)
        selector = f'comove_{name}{{market="m"{labels}}}'
        input_series.append({"series": selector, "values": f"{values}x9"})
    query_test = {
        "expr": f"sum({QUERIES[query_key]})",
        "eval_time": "2m",
        "exp_samples": [] if expected is None else [{"labels": "{}", "value": expected}],
    }
    test_group = {"interval": "15s", "input_series": input_series, "promql_expr_test": [query_test]}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test_group]}))
    assert "SUCCESS" in run_command(promtool, "test", "rules", tmp_path / "test.yml")
