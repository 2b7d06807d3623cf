"""Time `comove analyze`, and the analyses that the live monitor runs, on simulated bars."""

from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import numpy as np
lazy import polars as pl

from benchmarks.common import (
    call_in_subprocess,
    create_parser,
    get_run_count,
    measure_comove,
    measure_function,
    print_table_header,
    print_table_row,
)
from benchmarks.simulation import create_symbols, simulate_prices, simulate_returns
lazy from comove_detectors.analysis.clusters import (
    build_dendrogram,
    compute_row_correlations,
    remove_market_mode,
)
lazy from comove_detectors.analysis.structure import find_structure
lazy from comove_detectors.arrays import FloatArray
lazy from comove_detectors.portfolio.book import assess_book
lazy from comove_monitor.reports.analysis.diagram import create_molecule_diagram

# The symbol count and the block count.
CASES = ((500, 1_512), (2_000, 2_358))
QUICK_CASE = (50, 200)
CLUSTERING_CASE = (300, 2_357)
LIVE_WINDOW_LENGTH = 480
# Real returns are clustered up to this date, for symbols with less than this share missing.
CLUSTERING_END_DATE = date(1999, 5, 1)
MAX_MISSING_SHARE = 0.05


def write_daily_bars(path: Path, symbol_count: int, block_count: int) -> None:
    closes = simulate_prices(block_count + 1, symbol_count)
    dates = np.datetime64("2000-01-01") + np.arange(block_count + 1)
    bars = pl.DataFrame(closes, create_symbols(symbol_count)).with_columns(time=dates)
    bars.unpivot(index="time", variable_name="symbol", value_name="close").write_parquet(path)


def measure_analyze(symbol_count: int, block_count: int, run_count: int) -> str:
    """Return the time and memory of a process that reads bars and writes every output."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "bars.parquet")
        call_in_subprocess(write_daily_bars, path, symbol_count, block_count)
        outputs = ("--json", "--html", Path(directory, "report.html"), "--out", directory)
        return str(measure_comove("analyze", path, *outputs, run_count=run_count))


def benchmark_live_analyses(symbol_count: int, run_count: int) -> None:
    returns = simulate_returns(LIVE_WINDOW_LENGTH, symbol_count)
    symbols = create_symbols(symbol_count)
    holdings = dict.fromkeys(symbols[::7], 1.0)
    jobs = {
        "Portfolio assessment": lambda: assess_book(returns, symbols, holdings),
        "Molecule diagram": lambda: create_molecule_diagram(find_structure(returns, symbols)),
    }
    for label, job in jobs.items():
        seconds = measure_function(job, run_count)
        print_table_row(label, f"{symbol_count:,}", LIVE_WINDOW_LENGTH, f"{seconds:.2f} s")


def load_daily_returns(path: Path) -> FloatArray:
    bars = pl.read_parquet(path).filter(pl.col("time").dt.date() < CLUSTERING_END_DATE)
    closes = bars.pivot("symbol", index="time", values="close").sort("time").drop("time")
    returns = np.diff(np.log(closes.to_numpy().astype(float)), axis=0)
    return returns[:, np.isnan(returns).mean(axis=0) < MAX_MISSING_SHARE]


def benchmark_clustering(returns: FloatArray, run_count: int) -> None:
    cluster_blocks = partial(
        build_dendrogram, compute_row_correlations(remove_market_mode(returns))
    )
    seconds = measure_function(cluster_blocks, run_count)
    likelihood = cluster_blocks().cut_at_maximum()[1].sum()
    block_count, symbol_count = returns.shape
    print_table_row(
        "Likelihood clustering",
        f"{symbol_count:,}",
        f"{block_count:,}",
        f"{seconds:.2f} s, log-likelihood {likelihood:.1f}",
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, help="Parquet file of real daily bars to cluster"
    )
    options = parser.parse_args()
    run_count = get_run_count(options.quick)
    cases = [QUICK_CASE] if options.quick else CASES
    # An untimed run fills numba's cache.
    measure_analyze(*QUICK_CASE, run_count=1)
    print("Analysis")
    print_table_header("Work", "Symbols", "Blocks", "Result")
    for symbol_count, block_count in cases:
        usage = measure_analyze(symbol_count, block_count, run_count)
        print_table_row("analyze", f"{symbol_count:,}", f"{block_count:,}", usage)
    for symbol_count, _ in cases:
        benchmark_live_analyses(symbol_count, run_count)
    if options.file:
        benchmark_clustering(load_daily_returns(options.file), run_count)
    else:
        symbol_count, block_count = QUICK_CASE if options.quick else CLUSTERING_CASE
        benchmark_clustering(simulate_returns(block_count, symbol_count), run_count)


if __name__ == "__main__":
    main()
