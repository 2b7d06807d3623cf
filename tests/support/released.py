"""Access to tests/fixtures/released, whose README describes each file."""

import csv
import json
import shutil
from pathlib import Path

from tests.support.processes import run_comove

FIXTURES = Path(__file__).parents[1] / "fixtures" / "released"
EXPECTED = FIXTURES / "expected"


def copy_store(state_directory):
    """Copy the store: even a read-only connection creates WAL files in its directory."""
    state_directory.mkdir()
    shutil.copyfile(FIXTURES / "comove.sqlite", state_directory / "comove.sqlite")
    return state_directory


def run_comove_or_fail(*arguments, **options):
    result = run_comove(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def export_blocks(state_directory, market):
    flags = ("--state", state_directory, "--market", market, "--blocks", "-")
    return parse_csv(run_comove_or_fail("export", *flags).stdout)


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def read_csv(path):
    return parse_csv(path.read_text())


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
