"""Time the engine per block, against NumPy and SciPy recomputing the same reading.

Both use one BLAS thread, as the `comove` command does.
"""

import time
from collections.abc import Iterator
from itertools import islice
from statistics import fmean, median

import numpy as np

from benchmarks.common import (
    create_parser,
    get_run_count,
    print_table_header,
    print_table_row,
    restart_with_one_blas_thread,
)
from benchmarks.engine_baseline import MATRIX_FIELDS, compute_shares
from benchmarks.simulation import MISSING_SHARES, create_symbols, simulate_prices
from benchmarks.step_baseline import StepBaseline
from comove_detectors.arrays import FloatArray
from comove_detectors.settings import DetectorSettings
from comove_monitor.engine import Engine
from comove_streams.times import HOUR
from comove_streams.types import Block

SETTINGS = DetectorSettings.for_block(HOUR)
# The symbol count, and the block count of a run. Every run is long enough to include a refit.
CASES = ((40, 1_200), (500, 480), (2_000, 120))
QUICK_CASES = ((40, 30),)
# The baseline recomputes this many readings at the end of each run.
BASELINE_BLOCK_COUNT = 12


def iter_blocks(prices: FloatArray) -> Iterator[Block]:
    symbols = np.array(create_symbols(prices.shape[1]), object)
    for index, row in enumerate(prices):
        has_price = ~np.isnan(row)
        yield Block((500_000 + index) * HOUR, tuple(symbols[has_price].tolist()), row[has_price])


def measure_run(engine: Engine, blocks: list[Block]) -> tuple[list[float], float]:
    """Return the engine's seconds for each of `blocks`, and the baseline's seconds per block."""
    market = engine.pipeline.market
    engine_seconds, inputs = [], []
    for index, block in enumerate(blocks):
        start_time = time.perf_counter()
        reading = engine.process_block(block).reading
        engine_seconds.append(time.perf_counter() - start_time)
        if index >= len(blocks) - BASELINE_BLOCK_COUNT:
            inputs.append((market.short_window.get_rows(), market.universe.mask, reading))
    long_window = market.long_window.get_rows()[:, market.universe.mask]
    baseline = StepBaseline(np.ascontiguousarray(long_window), SETTINGS.short_window)
    eigenvector, baseline_seconds = np.ones(len(market.symbols)), []
    for rows, mask, reading in inputs:
        window, row = np.ascontiguousarray(rows[:, mask]), rows[-1, market.universe.mask]
        start_time = time.perf_counter()
        values, eigenvector[mask] = compute_shares(window, eigenvector[mask])
        baseline.process_row(row)
        baseline_seconds.append(time.perf_counter() - start_time)
        np.testing.assert_allclose(values, [reading[name] for name in MATRIX_FIELDS], atol=1e-6)
    # The median excludes the first block, where ARPACK has no warm start.
    return engine_seconds, median(baseline_seconds) + baseline.measure_periodic_work()


def compare_with_baseline(
    symbol_count: int, block_count: int, missing_share: float, run_count: int
) -> list[str]:
    """Return the mean, slowest and baseline milliseconds, as medians over runs, and the speedup."""
    # The last blocks of the warm-up load the kernels of the scores.
    warm_up_count = SETTINGS.warm_up_blocks + 5
    total_count = warm_up_count + run_count * block_count
    blocks = iter_blocks(simulate_prices(total_count, symbol_count, missing_share))
    engine = Engine("bench", SETTINGS)
    for block in islice(blocks, warm_up_count):
        engine.process_block(block)
    runs = [measure_run(engine, list(islice(blocks, block_count))) for _ in range(run_count)]
    mean_seconds = median(fmean(seconds) for seconds, _ in runs)
    max_seconds = median(max(seconds) for seconds, _ in runs)
    columns = [f"{1e3 * mean_seconds:.3g}", f"{1e3 * max_seconds:.3g}"]
    baseline_seconds = median(seconds for _, seconds in runs)
    return [*columns, f"{1e3 * baseline_seconds:.3g}", f"{baseline_seconds / mean_seconds:.1f}"]


def main() -> None:
    options = create_parser(__doc__).parse_args()
    restart_with_one_blas_thread()
    run_count = get_run_count(options.quick)
    print("Engine, ms per block")
    print_table_header("Symbols", "Missing", "Mean", "Slowest", "NumPy and SciPy", "Speedup")
    for symbol_count, block_count in QUICK_CASES if options.quick else CASES:
        for missing_share in MISSING_SHARES:
            columns = compare_with_baseline(symbol_count, block_count, missing_share, run_count)
            print_table_row(f"{symbol_count:,}", f"{missing_share:.0%}", *columns)


if __name__ == "__main__":
    main()
