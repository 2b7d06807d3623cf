"""Time what a portfolio adds to a block, to an alert and to the live status."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import median

from benchmarks.common import create_parser, print_table_header, print_table_row
from benchmarks.engine import iter_blocks
from benchmarks.simulation import create_symbols, simulate_prices
from comove_detectors.portfolio.positions import to_holdings
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.settings import HOUR, DetectorSettings

# The symbol count and the holding count.
CASES = ((2_000, 100), (2_000, 1_000))
QUICK_CASES = ((30, 10),)
TIMED_BLOCK_COUNT = 15


def measure_steps(symbol_count: int, holding_count: int) -> list[float]:
    """Return the median CPU seconds of each step, with a full hourly history."""
    tracker = PortfolioTracker(DetectorSettings.for_block(HOUR, portfolio=PortfolioSettings()))
    held_symbols = create_symbols(symbol_count)[:: symbol_count // holding_count]
    tracker.set_holdings(to_holdings(dict.fromkeys(held_symbols, 1.0)))
    capacity = tracker.history.capacity
    blocks = iter_blocks(simulate_prices(capacity + TIMED_BLOCK_COUNT, symbol_count, 0.0))
    for block in islice(blocks, capacity):
        tracker.add_block(block.end, block.symbols, block.prices)
    seconds: dict[int, list[float]] = defaultdict(list)
    for block in blocks:
        steps: list[Callable[[], object]] = [
            partial(tracker.update, block.end, block.symbols, block.prices, set),
            partial(tracker.explain_exposure, 0.15, set),
            partial(tracker.build_reports, set),
        ]
        for index, step in enumerate(steps):
            start_time = time.process_time()
            step()
            seconds[index].append(time.process_time() - start_time)
    return list(map(median, seconds.values()))


def main() -> None:
    options = create_parser(__doc__).parse_args()
    print("Portfolio, ms")
    print_table_header("Symbols", "Holdings", "Block", "Alert", "Full report")
    for counts in QUICK_CASES if options.quick else CASES:
        milliseconds = (f"{1e3 * seconds:.3g}" for seconds in measure_steps(*counts))
        print_table_row(*(f"{count:,}" for count in counts), *milliseconds)


if __name__ == "__main__":
    main()
