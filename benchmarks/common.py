"""Command-line options and timing functions that the benchmarks share."""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

ROOT = Path(__file__).resolve().parents[1]
PEERS_DIRECTORY = ROOT / "benchmarks" / "peers"
COMOVE_COMMAND = (sys.executable, "-m", "comove")
BYTES_PER_MEGABYTE = 2**20
# ru_maxrss is in bytes on macOS and in kilobytes on Linux.
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1_024


@dataclass(frozen=True)
class ResourceUsage:
    """The wall time, CPU time and peak resident memory of a process."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.wall_seconds:.2f} s, {self.peak_megabytes:,.0f} MB"


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Create a parser with the `--quick` option, which every benchmark has."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--quick", action="store_true", help="smoke test on tiny inputs; ignore its timings"
    )
    return parser


def add_peer_option(parser: argparse.ArgumentParser) -> None:
    """Add `--peer-python`, the interpreter that runs the scripts in `PEERS_DIRECTORY`."""
    parser.add_argument(
        "--peer-python",
        default=os.environ.get("BENCHMARK_PEER_PYTHON"),
        help="interpreter that has benchmarks/peers/requirements.txt installed; without one, "
        "those peers are skipped (default: $BENCHMARK_PEER_PYTHON)",
    )


def get_run_count(is_quick: bool) -> int:
    """Return the number of runs per median, for comove and its peers alike."""
    return 1 if is_quick else 3


def restart_with_one_blas_thread() -> None:
    """Restart this process unless it has a BLAS thread count, which is read on import."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def measure_process(*command: object) -> ResourceUsage:
    """Run `command` to completion and return its resource usage. Exit if it fails."""
    arguments = list(map(str, command))
    with TemporaryFile() as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=stderr_file)
        _, wait_status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode:
            stderr_file.seek(0)
            sys.exit(
                f"{shlex.join(arguments)} exited with status {process.returncode}:\n"
                f"{stderr_file.read().decode()[-3_000:]}"
            )
    peak_megabytes = usage.ru_maxrss * MAXRSS_UNIT_BYTES / BYTES_PER_MEGABYTE
    return ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, peak_megabytes)


def compute_median_usage(usages: Iterable[ResourceUsage]) -> ResourceUsage:
    """Return the median of each field of `usages`."""
    rows = [(usage.wall_seconds, usage.cpu_seconds, usage.peak_megabytes) for usage in usages]
    return ResourceUsage(*map(median, zip(*rows, strict=True)))


def measure_comove(*arguments: object, run_count: int = 1) -> ResourceUsage:
    """Return the median resource usage of `run_count` runs of a comove command."""
    return compute_median_usage(
        measure_process(*COMOVE_COMMAND, *arguments) for _ in range(run_count)
    )


def measure_function(function: Callable[[], object], run_count: int) -> float:
    """Return the median seconds of `run_count` calls, after an untimed call that compiles."""
    function()
    return median(timeit.repeat(function, number=1, repeat=run_count))


def call_in_subprocess[*Arguments, Result](
    function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call `function` in a new process.

    Use this to generate large inputs. A child process inherits its parent's peak memory, so the
    process that calls `measure_process` must stay small.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def print_table_header(*column_names: str) -> None:
    """Start a Markdown table."""
    print()
    print_table_row(*column_names)
    print("|---" * len(column_names) + "|")


def print_table_row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)
