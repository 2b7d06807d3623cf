"""Aggregate a large CSV file of trades into hourly blocks, with comove and with pandas.

Each program runs as its own process, so the times include startup. The blocks must be equal.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import numpy as np
lazy import polars as pl

from benchmarks.common import (
    COMOVE_COMMAND,
    PEERS_DIRECTORY,
    call_in_subprocess,
    compute_median_usage,
    create_parser,
    get_run_count,
    measure_comove,
    measure_process,
    print_table_header,
    print_table_row,
)
lazy from comove_streams.files import read_history

SYMBOL_COUNT = 200
CHUNK_ROW_COUNT = 1_000_000
QUICK_ROW_COUNT = 400_000
START_MILLISECONDS = 1_700_000_000_000
TRADE_INTERVAL_MILLISECONDS = 20
READ_SCRIPT = "import sys; from benchmarks.files import read_blocks; read_blocks(sys.argv[1])"


def write_trades(path: Path, row_count: int, timestamp_format: str) -> None:
    rng = np.random.default_rng(0)
    symbols = pl.Series([f"S{index:03}-USD" for index in range(SYMBOL_COUNT)])
    base_prices = rng.uniform(5, 500, SYMBOL_COUNT)
    with path.open("wb") as file:
        for offset in range(0, row_count, CHUNK_ROW_COUNT):
            chunk_size = min(CHUNK_ROW_COUNT, row_count - offset)
            symbol_indices = rng.integers(SYMBOL_COUNT, size=chunk_size)
            row_indices = offset + np.arange(chunk_size)
            times = pl.Series(START_MILLISECONDS + row_indices * TRADE_INTERVAL_MILLISECONDS)
            prices = base_prices[symbol_indices] * rng.lognormal(0, 0.01, chunk_size)
            trades = {
                "time": times.cast(pl.Datetime("ms")) if timestamp_format == "iso" else times,
                "symbol": symbols.gather(symbol_indices),
                "price": prices.round(2),
                "size": rng.exponential(1, chunk_size).round(4),
            }
            pl.DataFrame(trades).write_csv(
                file, include_header=offset == 0, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ"
            )


def read_blocks(path: str) -> None:
    """Read the file into blocks without running the detectors."""
    for _ in read_history([Path(path)], time.time_ns()).blocks:
        pass


def compare_programs(
    directory: Path, row_count: int, timestamp_format: str, run_count: int
) -> None:
    trades_path = directory / "trades.csv"
    comove_path, pandas_path = directory / "comove.csv", directory / "pandas.csv"
    # An untimed run fills numba's cache.
    call_in_subprocess(write_trades, trades_path, QUICK_ROW_COUNT, timestamp_format)
    measure_comove("replay", trades_path)
    call_in_subprocess(write_trades, trades_path, row_count, timestamp_format)
    pandas_script = PEERS_DIRECTORY / "pandas_blocks.py"
    commands = {
        "pandas": (sys.executable, pandas_script, trades_path, pandas_path, timestamp_format),
        "comove, reading only": (sys.executable, "-c", READ_SCRIPT, trades_path),
        "comove replay": (*COMOVE_COMMAND, "replay", trades_path, "--blocks", comove_path),
    }
    usages = {
        label: compute_median_usage(measure_process(*command) for _ in range(run_count))
        for label, command in commands.items()
    }
    if comove_path.read_text() != pandas_path.read_text():
        sys.exit(f"comove's blocks differ from pandas' with --timestamps {timestamp_format}")
    print(f"{row_count:,} trades, {trades_path.stat().st_size / 1e9:.2f} GB")
    print_table_header("Program", "Time and memory", "CPU", "Rows per second", "Speedup")
    for label, usage in usages.items():
        print_table_row(
            label,
            usage,
            f"{usage.cpu_seconds:.1f} s",
            f"{row_count / usage.wall_seconds:,.0f}",
            f"{usages['pandas'].wall_seconds / usage.wall_seconds:.1f}",
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000, help="trade count")
    parser.add_argument("--timestamps", choices=["unix", "iso"], default="unix")
    options = parser.parse_args()
    row_count = QUICK_ROW_COUNT if options.quick else options.rows
    with TemporaryDirectory() as directory:
        compare_programs(
            Path(directory), row_count, options.timestamps, get_run_count(options.quick)
        )


if __name__ == "__main__":
    main()
