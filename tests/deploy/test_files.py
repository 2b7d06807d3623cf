"""Checks of the deployment files that need no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from typer.main import get_command

from comove_monitor.alerts.alert import ALERT_NAMES
from comove_monitor.cli import app
from comove_monitor.web.assets import STATIC_DIRECTORY
from tests.deploy.helpers import DEPLOY_DIRECTORY, load_yaml, run_command
from tests.support.environment import ROOT, skip_or_fail

DOCKERFILE = (DEPLOY_DIRECTORY / "Dockerfile").read_text()
SYSTEMD_UNIT = (DEPLOY_DIRECTORY / "systemd" / "comove.service").read_text()
KUBERNETES_SERVICE, STATEFUL_SET = yaml.safe_load_all(
    (DEPLOY_DIRECTORY / "kubernetes" / "comove.yaml").read_text()
)
POD_SPEC = STATEFUL_SET["spec"]["template"]["spec"]
COMPOSE_SERVICES = load_yaml("compose.yaml")["services"]


def load_alert_names(file_name):
    """Return the alert names in a rule file, with None for its recording rules."""
    (group,) = load_yaml(f"prometheus/{file_name}")["groups"]
    return {rule.get("alert") for rule in group["rules"]}


def collect_command_lines():
    """Return the comove command lines in the deployment files, with defaults substituted."""
    lines = [
        COMPOSE_SERVICES["monitor"]["command"],
        COMPOSE_SERVICES["feed"]["command"],
        *re.findall(r"COMOVE_COMMAND=(.*)", (DEPLOY_DIRECTORY / ".env.example").read_text()),
        *re.findall(r"ExecStart=\S+ (.*)", SYSTEMD_UNIT),
        " ".join(json.loads(re.findall(r"(?m)^CMD (.*)", DOCKERFILE)[0])),
        " ".join(POD_SPEC["containers"][0]["args"]),
    ]
    return sorted({re.sub(r"\$\{\w+:-(.*?)\}", r"\1", line) for line in lines})


def test_rules_pass_promtool_tests(promtool):
    path = DEPLOY_DIRECTORY / "prometheus" / "rules.test.yml"
    assert "SUCCESS" in run_command(promtool, "test", "rules", path)


def test_each_health_rule_has_a_firing_test():
    tested_names = {
        rule_test["alertname"]
        for group in load_yaml("prometheus/rules.test.yml")["tests"]
        for rule_test in group["alert_rule_test"]
        if "exp_alerts" in rule_test
    }
    assert load_alert_names("rules.yml") <= tested_names


def test_each_market_alert_has_a_rule():
    assert load_alert_names("market-rules.yml") == {None, "UserAlert", *ALERT_NAMES}
    text = (DEPLOY_DIRECTORY / "prometheus" / "market-rules.yml").read_text()
    excluded_names = "|".join(re.findall(r'name!~"(.*)"', text)).split("|")
    assert sorted(excluded_names) == sorted(ALERT_NAMES)


@pytest.mark.parametrize("file_name", ["prometheus.yml", "scrape.yml"])
def test_prometheus_config_is_valid(promtool, file_name):
    path = DEPLOY_DIRECTORY / "prometheus" / file_name
    assert "SUCCESS" in run_command(promtool, "check", "config", "--syntax-only", path)


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "urgent"), ("warning", "notable")])
def test_alertmanager_routes_by_severity(severity, receiver):
    amtool = shutil.which("amtool") or skip_or_fail("needs amtool, which comes with Alertmanager")
    config_flag = f"--config.file={DEPLOY_DIRECTORY / 'alertmanager' / 'alertmanager.yml'}"
    output = run_command(amtool, "config", "routes", "test", config_flag, f"severity={severity}")
    assert output.strip() == receiver


def test_compose_file_is_valid_and_requires_both_secrets():
    executable = shutil.which("docker-compose") or skip_or_fail("needs docker-compose on the PATH")
    command = [
        executable,
        *("-f", DEPLOY_DIRECTORY / "compose.yaml", "--env-file", DEPLOY_DIRECTORY / ".env.example"),
        *("--profile", "kafka", "config", "--format", "json"),
    ]
    secrets = {"COMOVE_TOKEN": "a", "GRAFANA_PASSWORD": "b"}
    environment = {"PATH": os.defpath} | secrets
    services = json.loads(run_command(*command, env=environment))["services"]
    assert services["monitor"]["command"] == ["watch", "coinbase", "--listen", "0.0.0.0:9808"]
    for name in secrets:
        result = subprocess.run(command, env=environment | {name: ""}, capture_output=True)
        assert result.returncode != 0
        assert name.encode() in result.stderr


def test_compose_publishes_ports_only_on_loopback():
    ports = [port for service in COMPOSE_SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_compose_bind_mounts_exist():
    sources = [
        volume.split(":")[0]
        for service in COMPOSE_SERVICES.values()
        for volume in service.get("volumes", [])
        if volume.startswith(".")
    ]
    assert {(DEPLOY_DIRECTORY / source).is_dir() for source in sources} == {True}


@pytest.mark.parametrize("command_line", collect_command_lines())
def test_cli_parses_each_deployed_command(command_line):
    name, *arguments = command_line.split()
    assert get_command(app).commands[name].make_context(name, arguments).args == []


def test_pod_spec_is_consistent_with_dockerfile():
    (container,) = POD_SPEC["containers"]
    user_id = POD_SPEC["securityContext"]["runAsUser"]
    assert f"\nUSER {user_id}:{POD_SPEC['securityContext']['fsGroup']}\n" in DOCKERFILE
    assert user_id != 0
    (claim,) = STATEFUL_SET["spec"]["volumeClaimTemplates"]
    mount_paths = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for variable in "COMOVE_STATE", "NUMBA_CACHE_DIR":
        assert f"{variable}={mount_paths[claim['metadata']['name']]}" in DOCKERFILE
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
    pod_labels = STATEFUL_SET["spec"]["template"]["metadata"]["labels"]
    assert KUBERNETES_SERVICE["spec"]["selector"] == pod_labels


def test_wheel_built_from_docker_context_contains_static_files(tmp_path):
    for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name, ignore=lambda *_: ["__pycache__"])
        elif name != "requirements.txt":
            shutil.copy(ROOT / name, tmp_path)
    run_command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=tmp_path)
    expected = {f"comove_monitor/web/static/{path.name}" for path in STATIC_DIRECTORY.iterdir()}
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())


def test_kafka_monitor_command_has_a_seed():
    lines = [line for line in collect_command_lines() if line.startswith("watch --kafka")]
    assert lines
    assert all("--seed" in line for line in lines)
