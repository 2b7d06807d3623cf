"""Load the files in deploy/, and run the tools that check them."""

import json
import subprocess

import yaml

from tests.support.environment import ROOT

DEPLOY_DIRECTORY = ROOT / "deploy"
DASHBOARD_DIRECTORY = DEPLOY_DIRECTORY / "grafana" / "dashboards"


def load_yaml(relative_path):
    return yaml.safe_load((DEPLOY_DIRECTORY / relative_path).read_text())


def load_dashboard_queries(market_name, uid="comove"):
    """Return the dashboard's queries by (title, legend), with Grafana's variables substituted."""
    dashboard = json.loads((DASHBOARD_DIRECTORY / f"{uid}.json").read_text())
    queries = {
        (annotation["name"], "{{name}}"): annotation["expr"]
        for annotation in dashboard["annotations"]["list"]
    }
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            queries[panel["title"], target["legendFormat"]] = target["expr"]
    variables = {"$market": market_name, "$__rate_interval": "1m", "$__interval": "15s"}
    for name, value in variables.items():
        queries = {key: query.replace(name, value) for key, query in queries.items()}
    return queries


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
