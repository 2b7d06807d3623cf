"""Paths, and the policy for missing servers and data."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"
PACKAGE_DIRECTORIES = [
    ROOT / "comove",
    *(ROOT / name / f"comove_{name}" for name in ("detectors", "monitor", "streams")),
]


def skip_or_fail(reason):
    """Skip the test, or fail it if `CI` is set."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
