"""Run another git revision of comove, with the libraries of this environment."""

import io
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from benchmarks.common import ROOT

# In the environment, so that numba's cache of a revision persists across runs.
REVISIONS_DIRECTORY = Path(sys.prefix, "revisions")


def export_revision(revision: str) -> tuple[str, ...]:
    """Extract `revision` unless it already is, and return the command that runs its `comove`."""
    commit = _run_git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    directory = REVISIONS_DIRECTORY / commit
    if not directory.exists():
        with tarfile.open(fileobj=io.BytesIO(_run_git("archive", commit))) as archive:
            archive.extractall(directory.with_suffix(".partial"), filter="data")
        directory.with_suffix(".partial").rename(directory)
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["comove"].split(":")
    # A revision's packages are at its top level, or one level below.
    paths = [
        str(directory),
        *(str(directory / name) for name in ("detectors", "monitor", "streams")),
    ]
    paths = paths[:1] if (directory / module.partition(".")[0]).is_dir() else paths
    script = f"import sys; sys.path[:0] = {paths!r}; from {module} import {function}; {function}()"
    return sys.executable, "-P", "-c", script


def _run_git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
