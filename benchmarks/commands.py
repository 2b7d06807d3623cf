"""Time whole comove commands: startup, replay, backtest, export, a restart and an idle monitor.

Parts:
  real       `replay` and `backtest` of each FILE, alternating with --revision
  first      the first `replay` after an install, with an empty cache of kernels
  memory     `replay` of 5,000 symbols, once
  simulated  `replay` and `backtest` of simulated bars
  watch      `watch` and `export` against the simulated exchange
"""

import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

lazy import numpy as np
lazy import polars as pl
lazy import psutil

from benchmarks.common import (
    BYTES_PER_MEGABYTE,
    COMOVE_COMMAND,
    call_in_subprocess,
    compute_median_usage,
    create_parser,
    get_run_count,
    measure_comove,
    measure_process,
    print_table_header,
    print_table_row,
)
from benchmarks.revisions import export_revision
from benchmarks.simulation import MISSING_SHARES, create_symbols, simulate_prices
lazy from comove_streams.simulator.market import CALM_BLOCK_COUNT
lazy from comove_streams.times import HOUR
lazy from tests.support.processes import ComoveProcess
lazy from tests.support.servers import run_simulated_exchange

HOURS_PER_YEAR = 8_760
# The symbol count and the count of hourly blocks.
FILE_CASES = ((40, HOURS_PER_YEAR), (500, HOURS_PER_YEAR))
# Long enough to warm up, and to refit the states.
MEMORY_CASE = (5_000, 560)
WATCH_CASES = ((40, 2 * HOURS_PER_YEAR), (500, HOURS_PER_YEAR))
QUICK_CASES = ((12, 1_000),)
PARTS = ("real", "first", "memory", "simulated", "watch")
BACKFILL_TIMEOUT_SECONDS = 1_200


def write_bars(path: Path, symbol_count: int, block_count: int, missing_share: float) -> None:
    times = (450_000 + np.arange(block_count)).repeat(symbol_count) * HOUR
    closes = simulate_prices(block_count, symbol_count, missing_share).ravel()
    symbol_indices = np.tile(np.arange(symbol_count), block_count)
    symbols = pl.Series(create_symbols(symbol_count)).gather(symbol_indices)
    bars = pl.DataFrame({"time": times, "symbol": symbols, "close": closes})
    bars.drop_nans().with_columns(pl.col("time").cast(pl.Datetime("ns", "UTC"))).write_parquet(path)


def benchmark_real_files(
    directory: Path, paths: Sequence[Path], revision: str | None, run_count: int
) -> None:
    """Time both commands. The revisions alternate, so that a change of load affects both."""
    programs = [COMOVE_COMMAND, *([export_revision(revision)] if revision else [])]
    for program in programs:
        # An untimed run fills numba's cache.
        measure_process(*program, "backtest", directory / "small.parquet")
    print_table_header("Bars", "Command", "Now", *([revision, "Speedup"] if revision else []))
    commands = ("replay", "--readings", directory / "readings.csv"), ("backtest",)
    for path, command in product(paths, commands):
        runs = [
            [measure_process(*program, *command, path) for program in programs]
            for _ in range(run_count)
        ]
        usage, *others = map(compute_median_usage, zip(*runs, strict=True))
        speedups = [f"{other.wall_seconds / usage.wall_seconds:.2f}" for other in others]
        print_table_row(path.stem, command[0], usage, *others, *speedups)


def benchmark_first_replay(directory: Path, run_count: int) -> None:
    """Time a `replay` with an empty cache of kernels, and again with the filled cache."""
    runs = []
    for index in range(run_count):
        variable = f"NUMBA_CACHE_DIR={directory / f'cache-{index}'}"
        command = ("env", variable, *COMOVE_COMMAND, "replay", directory / "small.parquet")
        runs.append((measure_process(*command), measure_process(*command)))
    first, second = map(compute_median_usage, zip(*runs, strict=True))
    print_table_header("First replay", "Second replay", "Compiling")
    print_table_row(first, second, f"{first.wall_seconds - second.wall_seconds:.1f} s")


def benchmark_simulated_files(
    directory: Path,
    cases: Sequence[tuple[int, int, float]],
    commands: Sequence[str],
    run_count: int,
) -> None:
    """Time `commands` for each symbol count, block count and missing share in `cases`."""
    bars_path = directory / "bars.parquet"
    # An untimed run fills numba's cache.
    measure_comove(commands[-1], directory / "small.parquet")
    print_table_header("Bars", *commands)
    for symbol_count, block_count, missing_share in cases:
        call_in_subprocess(write_bars, bars_path, symbol_count, block_count, missing_share)
        print_table_row(
            f"{symbol_count:,} symbols, {block_count:,} blocks, {missing_share:.0%} missing",
            *(measure_comove(command, bars_path, run_count=run_count) for command in commands),
        )


def measure_idle_usage(process_id: int, idle_seconds: float) -> tuple[float, float]:
    """Return a process's share of one core over `idle_seconds`, and its resident megabytes."""
    process = psutil.Process(process_id)
    # Exclude the work that follows the backfill.
    time.sleep(5)
    cpu_share = process.cpu_percent(idle_seconds) / 100
    return cpu_share, process.memory_info().rss / BYTES_PER_MEGABYTE


def measure_restart(arguments: Sequence[object]) -> float:
    """Return the seconds from starting `watch` on an existing state until it is ready."""
    start_time = time.perf_counter()
    with ComoveProcess(*arguments) as monitor:
        monitor.wait_until_ready()
        elapsed_seconds = time.perf_counter() - start_time
        monitor.stop()
    return elapsed_seconds


def measure_watch(
    state_directory: Path, symbol_count: int, block_count: int, is_quick: bool
) -> list[str]:
    """Backfill a state from a real-time simulated exchange. Return memory, idle CPU and restart."""
    config_path = state_directory.with_suffix(".toml")
    config_path.write_text(
        f"[[markets]]\nrequests_per_second = 1e4\nhistory = '{block_count}h'\ntop = {symbol_count}"
    )
    start_block = block_count - CALM_BLOCK_COUNT + 0.1
    with run_simulated_exchange(1 / 3_600, symbol_count, start_block=start_block) as exchange:
        arguments = ("watch", *exchange.flags, "--state", state_directory, "--config", config_path)
        with ComoveProcess(*arguments) as monitor:
            monitor.wait_until(lambda: monitor.get("/readyz")[0] == 200, BACKFILL_TIMEOUT_SECONDS)
            cpu_share, megabytes = measure_idle_usage(monitor.process.pid, 1 if is_quick else 60)
        restart_seconds = median(measure_restart(arguments) for _ in range(get_run_count(is_quick)))
    return [f"{megabytes:.0f} MB", f"{cpu_share:.1%}", f"{restart_seconds:.1f} s"]


def benchmark_watch(directory: Path, cases: Sequence[tuple[int, int]], is_quick: bool) -> None:
    print_table_header(
        "Symbols", "Blocks", "Memory", "Idle CPU", "Restart", "Store per block", "export"
    )
    for symbol_count, block_count in cases:
        state_directory = directory / f"state-{symbol_count}"
        columns = call_in_subprocess(
            measure_watch, state_directory, symbol_count, block_count, is_quick
        )
        store_bytes = sum(path.stat().st_size for path in state_directory.iterdir())
        arguments = ("export", "--state", state_directory, "--blocks", directory / "blocks.csv")
        export = measure_comove(*arguments, run_count=get_run_count(is_quick))
        print_table_row(
            symbol_count,
            f"{block_count:,}",
            *columns,
            f"{store_bytes / block_count:,.0f} B",
            export,
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="real bars to replay and backtest too")
    parser.add_argument("--revision", help="a git revision to compare with on the real bars")
    parser.add_argument("--part", action="append", choices=PARTS, help="repeatable; default: all")
    parser.add_argument("--runs", type=int, help="the number of runs behind each median")
    options = parser.parse_args()
    run_count, parts = options.runs or get_run_count(options.quick), options.part or PARTS
    print(f"comove --help: {measure_comove('--help', run_count=run_count).wall_seconds:.2f} s")
    file_cases, watch_cases = (QUICK_CASES,) * 2 if options.quick else (FILE_CASES, WATCH_CASES)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        call_in_subprocess(write_bars, directory / "small.parquet", *QUICK_CASES[0], 0.0)
        if "real" in parts and options.files:
            benchmark_real_files(directory, options.files, options.revision, run_count)
        if "first" in parts:
            benchmark_first_replay(directory, run_count)
        if "memory" in parts and not options.quick:
            benchmark_simulated_files(
                directory, [(*MEMORY_CASE, max(MISSING_SHARES))], ["replay"], 1
            )
        if "simulated" in parts:
            cases = [(*case, share) for case, share in product(file_cases, MISSING_SHARES)]
            benchmark_simulated_files(directory, cases, ["replay", "backtest"], run_count)
        if "watch" in parts:
            benchmark_watch(directory, watch_cases, options.quick)


if __name__ == "__main__":
    main()
