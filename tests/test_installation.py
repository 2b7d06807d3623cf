"""The wheel, installed outside the checkout."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.environment import PACKAGE_DIRECTORIES, ROOT
from tests.support.processes import run_comove


@pytest.fixture
def site_directory(tmp_path):
    """Build the wheel, and return the directory into which it is extracted."""
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    return tmp_path / "site"


def list_files(directory):
    return {
        path.relative_to(directory.parent)
        for path in directory.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_wheel_contains_exactly_the_typed_packages(site_directory):
    installed = {path.name for path in site_directory.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"comove", "comove_detectors", "comove_monitor", "comove_streams"}
    for directory in PACKAGE_DIRECTORIES:
        assert list_files(site_directory / directory.name) == list_files(directory)
        assert (site_directory / directory.name / "py.typed").is_file()


@pytest.mark.slow
def test_replay_runs_with_no_writable_cache_and_beside_colliding_modules(site_directory, tmp_path):
    # A file in place of a directory also stops root, who ignores permissions.
    for package in list(site_directory.glob("**/__init__.py")):
        package.with_name("__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    working_directory = tmp_path / "project"
    (working_directory / "streams").mkdir(parents=True)
    for name in "detectors.py", "monitor.py", "streams/__init__.py":
        (working_directory / name).write_text("raise RuntimeError('a user module was imported')")
    (working_directory / "trades.csv").write_text(
        "time,symbol,price\n2024-01-01T00:10:00Z,A,1.5\n2024-01-01T01:10:00Z,A,2.5\n"
    )
    environment = {
        "PYTHONPATH": str(site_directory),
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / "cache"),
        "NUMBA_CACHE_DIR": "",
    }
    result = run_comove(
        "replay", "trades.csv", "--blocks", "-", environment=environment, cwd=working_directory
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[1:] == [
        "2024-01-01T01:00:00Z,A,1.5",
        "2024-01-01T02:00:00Z,A,2.5",
    ]


def test_make_names_the_required_version_to_an_older_interpreter(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 12, 0)")
    variables = [f"PYTHON=env PYTHONPATH={tmp_path} {sys.executable}", f"VENV={tmp_path / 'venv'}"]
    result = subprocess.run(["make", "demo", *variables], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode != 0
    assert "comove needs Python 3.15 or later" in result.stderr
    assert not (tmp_path / "venv").exists()
