"""The procedures of docs/operations.md, and the logging flags."""

import json
import logging
import re
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from comove_monitor.cli import app
from comove_monitor.output.logs import configure_logging
from comove_monitor.store.backup import create_backup
from comove_monitor.store.database import Database, StoreError
from comove_monitor.store.schema import FORMAT_VERSION
from tests.monitor.web.client import ControlledFeed, run_service
from tests.support.environment import ROOT
from tests.support.processes import ComoveProcess, run_comove
from tests.support.released import EXPECTED, FIXTURES, copy_store, parse_csv, read_csv
from tests.support.servers import run_simulated_exchange

MANUAL = (ROOT / "docs" / "operations.md").read_text()


@pytest.fixture(autouse=True)
def restore_logging(monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    yield
    configure_logging()


def invoke_command(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result


def dump_store(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


def get_documented_commands(heading):
    section = MANUAL.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    (script,) = re.findall(r"(?s)```sh\n(.*?)```", section)
    return [shlex.split(line, comments=True) for line in script.splitlines()]


@pytest.mark.integration
def test_documented_upgrade_and_rollback(tmp_path, monkeypatch):
    def run_steps(heading, run_watch):
        for program, *arguments in get_documented_commands(heading):
            if program == "mv":
                (tmp_path / arguments[0]).rename(tmp_path / arguments[1])
            elif arguments[0] == "watch":
                run_watch(arguments)
            else:
                assert program.endswith("/comove")
                invoke_command(*arguments)

    def run_new_version(arguments):
        # The test's own venue replaces that of the example.
        flags = (*exchange.flags, "--market", "venue", "--history", "8d")
        with ComoveProcess(*arguments, *flags) as monitor:
            monitor.wait_until(lambda: "recomputing" in monitor.stderr)
            monitor.wait_until(lambda: monitor.get_json("/api/status")[0]["reading"])
            assert monitor.stop() == 0

    def check_old_store(_):
        assert dump_store(state / "comove.sqlite") == dump_store(FIXTURES / "comove.sqlite")

    monkeypatch.chdir(tmp_path)
    state = copy_store(tmp_path / "state")
    with run_simulated_exchange(1) as exchange:
        urls = f'ws_url = "{exchange.ws_url}"\nrest_url = "{exchange.rest_url}"\n'
        (tmp_path / "comove.toml").write_text(f"[[markets]]\n{urls}")
        run_steps("Upgrade", run_new_version)
    assert dump_store(state / "comove.sqlite")[0] == FORMAT_VERSION
    expected_blocks = read_csv(EXPECTED / "venue.blocks.csv")
    export = invoke_command("export", "--state", state, "--market", "venue", "--blocks", "-")
    assert parse_csv(export.stdout)[: len(expected_blocks)] == expected_blocks
    run_steps("Rollback", check_old_store)


@pytest.mark.integration
def test_backup_of_a_running_monitor_restores_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (backup_command,) = get_documented_commands("Backup")
    move_command, restore_command, _ = get_documented_commands("Restore")
    feed = ControlledFeed()
    with run_service({"m": feed}, state=tmp_path / "state") as client:
        invoke_command(*backup_command[1:])
        assert client.get_samples("store_size_bytes")[()] >= 100 * 12 * 12
        feed.advance(5)
        expected = client.get_json("/api/readings")
    assert [path.name for path in (tmp_path / backup_command[-1]).iterdir()] == ["comove.sqlite"]
    (tmp_path / move_command[1]).rename(tmp_path / move_command[2])
    invoke_command(*restore_command[1:])
    feed = ControlledFeed(feed.next_index - 5, history_count=5)
    with run_service({"m": feed}, state=tmp_path / "state") as client:
        assert client.get_json("/api/readings") == expected


def test_backup_omits_an_open_transaction_and_overwrites_nothing(tmp_path):
    state = tmp_path / "state"
    with Database(state, write=True) as database:
        database.execute("INSERT INTO markets VALUES (1, 'committed')")
        with database.transaction():
            database.execute("INSERT INTO markets VALUES (2, 'open')")
            path = create_backup(state, tmp_path / "copy")
    content = path.read_bytes()
    for directory in state, path.parent:
        with pytest.raises(StoreError, match="is not empty, and was not changed"):
            create_backup(state, directory)
    with pytest.raises(StoreError, match="File exists"):
        create_backup(state, path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (content, 0o600)
    with Database(path.parent, write=False) as copy:
        assert copy.execute("SELECT name FROM markets") == [("committed",)]


def test_backup_of_a_corrupt_store_fails_and_leaves_no_file(tmp_path):
    state = copy_store(tmp_path / "state")
    with (state / "comove.sqlite").open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 8192)
    with pytest.raises(StoreError, match=r"corrupt|malformed"):
        create_backup(state, tmp_path / "copy")
    assert list((tmp_path / "copy").iterdir()) == []


@pytest.mark.parametrize(
    ("before", "after", "environment"),
    [
        (["--log-format", "json", "--log-level", "warning"], [], {"COMOVE_LOG_LEVEL": "error"}),
        (["--log-level", "error"], ["--log-format", "json", "--log-level", "WARNING"], {}),
        ([], [], {"COMOVE_LOG_FORMAT": "json", "COMOVE_LOG_LEVEL": "warning"}),
    ],
)
def test_logging_flags_apply_in_either_position(tmp_path, capsys, before, after, environment):
    arguments = ("backup", "--state", copy_store(tmp_path / "state"), tmp_path / "copy")
    result = invoke_command(*before, *arguments, *after, env=environment)
    assert json.loads(result.stderr)["message"].startswith("Copied")
    logger = logging.getLogger("comove_streams.test")
    logger.info("omitted")
    logger.warning("first\nsecond %s", "x" * 500, exc_info=ValueError("cause"))
    (record,) = map(json.loads, capsys.readouterr().err.splitlines())
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}\.\d{3}Z", record.pop("time"))
    assert record == {
        "level": "warning",
        "logger": "comove_streams.test",
        "message": "first\nsecond " + "x" * 500,
        "exception": "ValueError: cause",
    }


def test_input_error_is_a_json_record(tmp_path):
    result = run_comove("backup", "--state", tmp_path, tmp_path / "copy", "--log-format", "json")
    assert (result.returncode, json.loads(result.stderr)["level"]) == (2, "error")
