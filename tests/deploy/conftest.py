"""The fixture that runs a real Prometheus."""

import json
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from tests.support.environment import skip_or_fail
from tests.support.network import fetch_url, find_free_port
from tests.support.servers import run_server


@pytest.fixture
def prometheus(tmp_path):
    """Return a context manager that runs Prometheus on `tmp_path/data` and yields `query_api`."""
    executable = shutil.which("prometheus") or skip_or_fail("needs Prometheus")

    @contextmanager
    def run_prometheus(config):
        def query_api(path, **parameters):
            status, body = fetch_url(f"http://{address}/api/v1/{path}?{urlencode(parameters)}")
            assert status == 200, f"{parameters}: {body}"
            return json.loads(body)["data"]

        address = f"127.0.0.1:{find_free_port()}"
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = [
            executable,
            f"--config.file={tmp_path / 'prometheus.yml'}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            "--storage.tsdb.retention.time=3y",
            f"--web.listen-address={address}",
        ]
        with run_server(command, f"http://{address}/-/ready"):
            yield query_api

    return run_prometheus
