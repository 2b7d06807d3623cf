"""Long runs on a fast clock, with injected faults. COMOVE_ENDURANCE_BLOCKS=8760 runs for a year."""

import os
import random
import resource

import numpy as np
import pandas as pd
import psutil
import pytest

from comove_detectors.settings import DetectorSettings
from comove_monitor.alerts.notifier import Notifier
from comove_monitor.engine import Engine
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.store.database import DATABASE_FILE_NAME, Database
from comove_monitor.store.market_store import MarketStore
from comove_streams.times import HOUR, SECOND
from tests.support.feeds import get_expected_prices, get_prices
from tests.support.processes import ComoveProcess, run_comove
from tests.support.servers import run_simulated_exchange

pytestmark = pytest.mark.integration

BLOCK_COUNT = int(os.environ.get("COMOVE_ENDURANCE_BLOCKS", "1200"))
SYMBOL_COUNT = 30
# The size documented in docs/watch.md, plus a third for SQLite's partly filled pages.
MAX_BYTES_PER_BLOCK = (12 * SYMBOL_COUNT + 500) * 4 / 3


def start_watch(exchange, state_directory):
    flags = ("--state", state_directory, "--top", SYMBOL_COUNT, "--history", "40d")
    return ComoveProcess("watch", *exchange.flags, *flags)


def run_with_faults(exchange, monitor, block_count, rng):
    """Inject a fault about every 50 blocks. Return samples of RSS in MiB and open file count."""
    monitor.wait_until_ready()
    process, samples = psutil.Process(monitor.process.pid), []
    end_time = exchange.clock.now() + block_count * HOUR
    while exchange.clock.now() < end_time:
        fault = rng.choice(["delisting", "disconnect", "clock jump"])
        if fault == "delisting":
            exchange.faults.delisted_symbols = set(rng.sample(exchange.market.symbols, 2))
        elif fault == "disconnect":
            exchange.call(exchange.disconnect())
        else:
            exchange.clock.feed_origin += rng.randrange(1, 20) * HOUR
        target = (exchange.clock.now() + 50 * HOUR) / SECOND
        monitor.wait_until(
            lambda target=target: monitor.get_metric("last_block_timestamp_seconds") > target
        )
        samples.append((process.memory_info().rss / 2**20, process.num_fds()))
    assert "Traceback" not in monitor.stderr
    return samples


def test_resource_use_stays_bounded_and_stored_data_is_correct(tmp_path):
    rng, block_counts, file_sizes = random.Random(0), [], []
    with run_simulated_exchange(25, SYMBOL_COUNT + 4) as exchange:
        for fraction in 0.1, 0.1, 0.8:
            with start_watch(exchange, tmp_path) as monitor:
                samples = run_with_faults(exchange, monitor, int(fraction * BLOCK_COUNT), rng)
                assert monitor.stop() == 0
            with Database(tmp_path, write=False) as database:
                block_counts.append(MarketStore(database, "coinbase").count_blocks())
            file_sizes.append(database.path.stat().st_size)
        with Database(tmp_path, write=True) as database:
            store = MarketStore(database, "coinbase")
            engine = Engine("coinbase", DetectorSettings.for_block(HOUR))
            PersistentEngine(engine, store, Notifier(store, [])).restore_pipeline(lambda *_: None)
            blocks = list(store.iter_blocks())
            readings = [reading for _, reading in store.iter_readings()]
        for block in blocks:
            assert len(block.symbols) >= SYMBOL_COUNT - 6
            assert get_prices(block).items() <= get_expected_prices(exchange, block.end).items()
    assert np.unique(np.diff([block.end for block in blocks])).tolist() == [HOUR]
    (early_memory, early_fd_count), (late_memory, late_fd_count) = (
        np.median(half, axis=0) for half in np.array_split(samples[1:], 2)
    )
    bytes_per_block = (file_sizes[-1] - file_sizes[0]) / (block_counts[-1] - block_counts[0])
    print(f"MiB: {early_memory:.0f} then {late_memory:.0f}")
    print(
        f"Open files: {early_fd_count} then {late_fd_count}; bytes per block: {bytes_per_block:.0f}"
    )
    assert late_memory < early_memory + 15
    assert late_fd_count <= early_fd_count + 8
    assert bytes_per_block < MAX_BYTES_PER_BLOCK
    new_engine = Engine("coinbase", engine.settings)
    assert [new_engine.process_block(block).reading for block in blocks] == readings
    market = new_engine.pipeline.market
    for window in market.short_window, market.long_window:
        expected = pd.DataFrame(window.get_rows()).corr(min_periods=window.min_overlap).fillna(0)
        np.testing.assert_allclose(window.get_upper_pearson(), np.triu(expected, 1), atol=1e-9)


def test_full_disk_is_reported_and_the_store_is_usable_afterwards(tmp_path):
    with run_simulated_exchange(20) as exchange:
        with start_watch(exchange, tmp_path) as monitor:
            monitor.wait_until_ready()
            readings = monitor.get_json("/api/readings?limit=9999")
            # A file size limit simulates a full disk for this process.
            resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
            assert monitor.process.wait(120) == 2
            assert "full" in monitor.stderr.splitlines()[-1]
            assert "Traceback" not in monitor.stderr
        with start_watch(exchange, tmp_path) as monitor:
            monitor.wait_until_ready()
            assert monitor.get_json("/api/readings?limit=9999")[: len(readings)] == readings


def test_store_with_corrupt_pages_is_reported_and_not_modified(tmp_path):
    with run_simulated_exchange(5) as exchange:
        with start_watch(exchange, tmp_path) as monitor:
            monitor.wait_until_ready()
            monitor.stop()
        path = tmp_path / DATABASE_FILE_NAME
        valid_bytes = path.read_bytes()
        third = len(valid_bytes) // 3
        corrupt_bytes = valid_bytes[:third] + b"\xff" * third + valid_bytes[2 * third :]
        path.write_bytes(corrupt_bytes)
        for command in ("watch", *exchange.flags, "--listen", "127.0.0.1:0"), ("export",):
            result = run_comove(*command, "--state", tmp_path)
            assert (result.returncode, "corrupt" in result.stderr) == (2, True), result.stderr
    assert path.read_bytes() == corrupt_bytes
