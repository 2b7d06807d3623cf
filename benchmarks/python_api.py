"""Time `comove.Monitor` in CPU time: `push_block` against the engine's step, and `push_trades`."""

import time
from statistics import median

import numpy as np
import polars as pl

import comove
from benchmarks.common import create_parser, get_run_count, print_table_header, print_table_row
from benchmarks.engine import SETTINGS, iter_blocks
from benchmarks.simulation import MISSING_SHARES, create_symbols, simulate_prices
from comove_monitor.engine import Engine
from comove_streams.times import HOUR

# The symbol count, and the number of timed blocks.
BLOCK_CASES = ((30, 600), (500, 150))
TRADE_SYMBOL_COUNT, TRADES_PER_BLOCK, BATCH_SIZE = 100, 1_000_000, 100_000


def measure_blocks(symbol_count: int, block_count: int, missing_share: float) -> list[float]:
    """Return the seconds per block of the engine and of `push_block`, which alternate."""
    engine, monitor, totals = Engine("bench", SETTINGS), comove.Monitor(), [0.0, 0.0]
    prices = simulate_prices(SETTINGS.warm_up_blocks + block_count, symbol_count, missing_share)
    for index, block in enumerate(iter_blocks(prices)):
        calls = [
            (0, engine.process_block, (block,)),
            (1, monitor.push_block, (block.end, block.to_dict())),
        ]
        # The second call finds warmer caches, so the order alternates too.
        for position, function, arguments in calls if index % 2 else reversed(calls):
            start_time = time.process_time()
            function(*arguments)
            if index >= SETTINGS.warm_up_blocks:
                totals[position] += time.process_time() - start_time
    return [total / block_count for total in totals]


def create_trade_batches(trade_count: int) -> dict[str, list[object]]:
    """Return the same simulated trades in batches of each input type."""
    rng = np.random.default_rng(0)
    times = 480_000 * HOUR + np.arange(trade_count) * (HOUR // TRADES_PER_BLOCK)
    symbols = pl.Series(create_symbols(TRADE_SYMBOL_COUNT))
    frame = pl.DataFrame(
        {
            "symbol": symbols.gather(rng.integers(len(symbols), size=trade_count)),
            "time": pl.Series(times).cast(pl.Datetime("ns", "UTC")),
            "price": 100 + rng.random(trade_count),
        }
    )
    frames = list(frame.iter_slices(BATCH_SIZE))
    epoch_frames = [each.with_columns(pl.col("time").dt.epoch("ms")) for each in frames]
    return {
        "polars": list(frames),
        "pandas": [each.to_pandas() for each in frames],
        "pandas, epoch milliseconds": [each.to_pandas() for each in epoch_frames],
        "NumPy columns": [{column.name: column.to_numpy() for column in each} for each in frames],
        "List of dicts": [each.to_dicts() for each in epoch_frames[:2]],
    }


def measure_trades(batches: list[object]) -> float:
    """Return the trades per second, after one batch that loads the kernels."""
    monitor = comove.Monitor()
    monitor.push_trades(batches[0])
    start_time = time.process_time()
    for batch in batches[1:]:
        monitor.push_trades(batch)
    seconds = time.process_time() - start_time
    if monitor.dropped_trades:
        raise RuntimeError(f"trades were dropped: {monitor.dropped_trades}")
    return BATCH_SIZE * (len(batches) - 1) / seconds


def main() -> None:
    is_quick = create_parser(__doc__).parse_args().quick
    print("Monitor.push_block, CPU ms per block")
    print_table_header("Symbols", "Missing", "Engine", "push_block", "Ratio")
    for symbol_count, block_count in ((30, 30),) if is_quick else BLOCK_CASES:
        for missing_share in MISSING_SHARES:
            engine, monitor = measure_blocks(symbol_count, block_count, missing_share)
            columns = f"{1e3 * engine:.3g}", f"{1e3 * monitor:.3g}", f"{monitor / engine:.2f}"
            print_table_row(symbol_count, f"{missing_share:.0%}", *columns)
    print(f"\nMonitor.push_trades, in batches of {BATCH_SIZE:,}")
    print_table_header("Input", "Million trades per CPU second")
    for name, batches in create_trade_batches((2 if is_quick else 30) * BATCH_SIZE).items():
        rate = median(measure_trades(batches) for _ in range(get_run_count(is_quick)))
        print_table_row(name, f"{rate / 1e6:.1f}")


if __name__ == "__main__":
    main()
