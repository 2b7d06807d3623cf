"""Run the `comove` command as users do."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from tests.support.network import fetch_url
from tests.support.polling import TIMEOUT_SECONDS, wait_until


def _build_launch_options(arguments, environment):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("COMOVE_")
    }
    return {
        "args": [sys.executable, "-m", "comove", *map(str, arguments)],
        "env": inherited | (environment or {}),
    }


def run_comove(*arguments, environment=None, **options):
    """Run a command to completion and capture its output."""
    launch = _build_launch_options(arguments, environment)
    return subprocess.run(**launch, capture_output=True, text=True, timeout=300, **options)


class ComoveProcess:
    """Run `watch` or `demo` in the background, on a free port unless `--listen` is given."""

    def __init__(self, *arguments, environment=None, serves=True):
        self._directory = TemporaryDirectory()
        self._stdout_path, self._stderr_path = (
            Path(self._directory.name, name) for name in ("out", "err")
        )
        listen = () if "--listen" in arguments or not serves else ("--listen", "127.0.0.1:0")
        with self._stdout_path.open("w") as out, self._stderr_path.open("w") as err:
            launch = _build_launch_options((*arguments, *listen), environment)
            self.process = subprocess.Popen(**launch, stdout=out, stderr=err)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.process.kill()
        self.process.wait()
        if error_type:
            print(self.stdout[-3000:], self.stderr[-6000:])
        self._directory.cleanup()

    @property
    def stdout(self):
        return self._stdout_path.read_text()

    @property
    def stderr(self):
        return self._stderr_path.read_text()

    def wait_until(self, condition, timeout=TIMEOUT_SECONDS):
        def check_condition():
            has_exited = self.process.poll() is not None
            value = condition()
            assert value or not has_exited, f"comove exited with status {self.process.returncode}"
            return value

        return wait_until(check_condition, timeout)

    @property
    def url(self):
        return self.wait_until(lambda: re.search(r"page is at (http://\S+)/", self.stderr))[1]

    def get(self, path, headers=None):
        return fetch_url(self.url + path, headers)

    def get_json(self, path):
        return json.loads(self.get(path)[1])

    def get_metric(self, metric, /, **labels):
        """Return the value of the first sample with this name and these labels, or None."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        for sample in (sample for family in families for sample in family.samples):
            if sample.name == f"comove_{metric}" and labels.items() <= sample.labels.items():
                return sample.value
        return None

    def wait_until_ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200)

    def stop(self):
        self.process.terminate()
        return self.process.wait(TIMEOUT_SECONDS)
