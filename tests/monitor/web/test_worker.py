"""The lifecycle of the worker process that renders figures and replays blocks."""

import asyncio
import multiprocessing
import os
from contextlib import closing, suppress

import psutil
import pytest

from comove_monitor.web import worker as worker_module
from comove_monitor.web.errors import UnavailableError
from comove_monitor.web.worker import WorkerProcess
from tests.support.polling import wait_until
from tests.support.processes import ComoveProcess
from tests.support.servers import run_simulated_exchange

pytestmark = pytest.mark.integration


@pytest.fixture
def worker():
    with closing(WorkerProcess()) as worker:
        yield worker
    wait_until(lambda: not multiprocessing.active_children())


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_failed_worker_is_replaced_and_an_idle_worker_exits(worker, monkeypatch, caplog):
    async def call_after_exit():
        first_process_id = await worker.call_function(os.getpid)
        with pytest.raises(UnavailableError):
            await worker.call_function(os._exit, 1)
        monkeypatch.setattr(worker_module, "IDLE_TIMEOUT_SECONDS", 0.1)
        assert await worker.call_function(os.getpid) not in (first_process_id, os.getpid())
        await asyncio.to_thread(wait_until, lambda: not multiprocessing.active_children())

    asyncio.run(call_after_exit())
    assert "BrokenProcessPool" in caplog.text


def test_call_timeout_raises_and_stops_the_worker(worker, monkeypatch, caplog):
    monkeypatch.setattr(worker_module, "CALL_TIMEOUT_SECONDS", 0.001)
    with pytest.raises(UnavailableError):
        asyncio.run(worker.call_function(os.getpid))
    wait_until(lambda: not multiprocessing.active_children())
    assert "TimeoutError" in caplog.text


def test_worker_ignores_modules_in_the_working_directory_and_exits_with_its_parent(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    with (
        run_simulated_exchange(1 / 3_600) as exchange,
        ComoveProcess("watch", *exchange.flags, "--state", "state", "--history", "30d") as monitor,
    ):
        monitor.wait_until_ready()
        (tmp_path / "signal.py").write_text("raise SystemExit('imported the wrong signal module')")
        assert monitor.get("/api/figure")[0] == 200
        children = psutil.Process(monitor.process.pid).children(recursive=True)
        assert children
        monitor.process.kill()
        wait_until(lambda: not any(map(is_running, children)))
