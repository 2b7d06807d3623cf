"""The demo with a real Prometheus and a real Alertmanager, configured from deploy/."""

import json
import re
import shutil
import time
from functools import partial
from itertools import chain

from deploy.grafana.make_dashboard import DASHBOARDS
from tests.deploy.helpers import DEPLOY_DIRECTORY, load_dashboard_queries, load_yaml
from tests.support.environment import skip_or_fail
from tests.support.network import WebhookReceiver, find_free_port
from tests.support.polling import wait_until
from tests.support.processes import ComoveProcess
from tests.support.servers import run_server

TOKEN = "for-this-test"
DOWN_ALERT_QUERY = 'ALERTS{alertname="ComoveDown"}'
FIRING_NOTIFICATION = ("urgent", "firing", "Simulated.")
RESOLVED_NOTIFICATION = ("urgent", "resolved", "Simulated.")
RULE_CONFIG = """
[[rules]]
name = "PairCorrelated"
measure = "correlation"
symbols = ["CHIP1", "BANK1"]
above = 0.99
"""


def run_deployed_alertmanager(directory, address, receiver_url):
    """Run Alertmanager with the routes in deploy/, short intervals and a webhook per receiver."""
    executable = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    config = load_yaml("alertmanager/alertmanager.yml")
    for route in config["route"], *config["route"]["routes"]:
        route |= {"group_wait": "1s", "group_interval": "1s"}
    for receiver_config in config["receivers"]:
        receiver_config["webhook_configs"] = [{"url": receiver_url}]
    (directory / "alertmanager.yml").write_text(json.dumps(config))
    command = [
        executable or skip_or_fail("needs Alertmanager"),
        f"--config.file={directory / 'alertmanager.yml'}",
        f"--storage.path={directory / 'silences'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    return run_server(command, f"http://{address}/-/ready")


def create_prometheus_config(directory, monitor_address, alertmanager_address):
    """Scrape the demo as two replicas, and label the alerts from rules with via="rules"."""
    config = load_yaml("prometheus/prometheus.yml")
    config["global"] = {
        "scrape_interval": "250ms",
        "evaluation_interval": "500ms",
        "external_labels": {"via": "rules"},
    }
    file_names = [*config["rule_files"], "market-rules.yml"]
    config["rule_files"] = [str(DEPLOY_DIRECTORY / "prometheus" / name) for name in file_names]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager_address]}]
    (directory / "token").write_text(TOKEN)
    config["scrape_configs"][0] |= {
        "authorization": {"credentials_file": str(directory / "token")},
        "static_configs": [
            {"targets": [monitor_address], "labels": {"instance": name}} for name in "ab"
        ],
    }
    return config


def get_crash_notifications(receiver, via):
    """Return (receiver, status, first word of the summary) for each notified CrashPrecursor."""
    return [
        (message["receiver"], alert["status"], alert["annotations"]["summary"].split()[0])
        for message in receiver.accepted
        for alert in message["alerts"]
        if (alert["labels"]["alertname"], alert["labels"].get("via")) == ("CrashPrecursor", via)
    ]


def query_series(query_api, query, start_time):
    response = query_api("query_range", query=query, start=start_time, end=time.time(), step=0.25)
    return response["result"]


def test_alerts_reach_receiver_and_every_dashboard_query_has_data(tmp_path, prometheus):
    monitor_address, alertmanager_address = (f"127.0.0.1:{find_free_port()}" for _ in range(2))
    # Compose leaves a trailing space when .env does not set COMOVE_NOTIFY.
    environment = {
        "COMOVE_TOKEN": TOKEN,
        "COMOVE_NOTIFY": f"alertmanager://{alertmanager_address} ",
    }
    (tmp_path / "holdings.csv").write_text("symbol,value\nCHIP1-USD,100\nBANK1-USD,50\n")
    flags = ("--listen", monitor_address, "--holdings", tmp_path / "holdings.csv")
    (tmp_path / "comove.toml").write_text(RULE_CONFIG)
    flags += ("--rules", tmp_path / "comove.toml")
    config = create_prometheus_config(tmp_path, monitor_address, alertmanager_address)

    with (
        WebhookReceiver() as receiver,
        run_deployed_alertmanager(tmp_path, alertmanager_address, receiver.url),
        prometheus(config) as query_api,
    ):
        wait_until(lambda: query_api("targets")["activeTargets"])
        wait_until(lambda: query_api("query", query="up")["result"])
        start_time = time.time()
        with ComoveProcess("demo", *flags, environment=environment) as demo:
            for via in None, "rules":
                demo.wait_until(
                    lambda via=via: RESOLVED_NOTIFICATION in get_crash_notifications(receiver, via)
                )
                notifications = list(dict.fromkeys(get_crash_notifications(receiver, via)))
                assert notifications == [FIRING_NOTIFICATION, RESOLVED_NOTIFICATION]

            queries = [load_dashboard_queries("simulated", uid).items() for uid in DASHBOARDS]
            for (title, legend), query in chain.from_iterable(queries):
                results = demo.wait_until(partial(query_series, query_api, query, start_time), 60)
                labels = re.findall(r"\{\{(\w+)\}\}", legend)
                legends = {tuple(series["metric"][label] for label in labels) for series in results}
                assert len(legends) == len(results), f"{title} has a series for each replica"
            selector = {"match[]": "comove_simulated"}
            assert query_api("label/market/values", **selector) == ["simulated"]
            rules = [rule for group in query_api("rules")["groups"] for rule in group["rules"]]
            assert {rule["health"] for rule in rules} == {"ok"}
            assert not query_api("query", query=DOWN_ALERT_QUERY)["result"]

        wait_until(lambda: query_api("query", query=DOWN_ALERT_QUERY)["result"])
