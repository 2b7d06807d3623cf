"""Load files and frames of trades and bars as one sequence of trade batches or of blocks."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import MARKET_CLOSED, PriceRule
from comove_streams.calendars import SessionGrid, create_grid
from comove_streams.files.aggregation import FileAggregator, describe_drops
from comove_streams.files.alignment import AlignedRows, BarAligner
from comove_streams.files.consistency import (
    AssumedSymbolRegistry,
    check_calendar,
    find_case_collisions,
)
from comove_streams.files.diagnostics import ReadDiagnostics
from comove_streams.files.errors import FileError, attribute_errors_to
from comove_streams.files.inspection import InspectedFile, TableInput, inspect_inputs
from comove_streams.files.options import ReadOptions
from comove_streams.files.reader import FileReader, ParsedRows
from comove_streams.files.returns import compound_growth_factors
from comove_streams.files.sources import is_pipe
from comove_streams.times import DAY, HOUR, MAX_TIMESTAMP, MIN_TIMESTAMP, format_duration
from comove_streams.types import Block, BlockHistory, TradeBatch

# Daily timestamps this far apart suggest markets that close at different times.
MIN_ASYNCHRONOUS_OFFSET = 3 * HOUR


def read_history(
    inputs: Sequence[TableInput],
    now: int,
    block_length: int | None = None,
    price_rule: PriceRule = "last",
    calendar: str | None = None,
    options: ReadOptions | None = None,
) -> BlockHistory:
    """Read all paths and frames into blocks. Raise `InputError` if any cannot be used.

    Rows with a timestamp after `now` are dropped. `block_length` defaults to the longest bar
    length, and to at least an hour.
    """
    diagnostics, options = ReadDiagnostics(), options or ReadOptions()
    with _Loader(inputs, options, diagnostics, block_length, price_rule, calendar) as loader:
        aggregator = FileAggregator(loader.grid, now, diagnostics)
        batches = loader.iter_checked_batches(aggregator, include_trades=True)
        drop_counts = aggregator.builder.drops
        if options.returns:
            indexes = compound_growth_factors(batches)
            # The first aggregator has checked the rows, and has counted the drops.
            aggregator = FileAggregator(loader.grid, now, diagnostics)
            aggregator.builder.add_trades(indexes, now, allow_1970=not drop_counts["stamped_1970"])
        else:
            deque(batches, maxlen=0)
    drop_counts = diagnostics.drop_counts + drop_counts
    if not (block_count := len(aggregator.builder.open_ends)):
        raise FileError(f"no row is usable {describe_drops(drop_counts)}", loader.files[0].path)
    return BlockHistory(
        loader.grid.length,
        block_count,
        aggregator.close_blocks(),
        drop_counts,
        diagnostics.warnings,
    )


def read_trades(
    inputs: Sequence[TableInput],
    diagnostics: ReadDiagnostics,
    block_length: int | None = None,
    calendar: str | None = None,
    options: ReadOptions | None = None,
) -> Iterator[TradeBatch]:
    """Yield the parsed rows in file order, including those that `TradeValidator` would drop.

    A bar becomes a trade in its last nanosecond. Returns become prices, in time order.
    """
    options = options or ReadOptions()
    with _Loader(inputs, options, diagnostics, block_length, "last", calendar) as loader:
        aggregator = FileAggregator(loader.grid, MAX_TIMESTAMP, diagnostics)
        batches = loader.iter_checked_batches(aggregator, include_trades=False)
        yield from [compound_growth_factors(batches)] if options.returns else batches


def read_open_prices(
    paths: Sequence[Path], now: int, block_length: int, calendar: str | None, options: ReadOptions
) -> Iterator[Block] | None:
    """Return blocks priced at the open of their first bar, adjusted like its close.

    Return None if a file has no opens, or is a pipe and therefore cannot be read again.
    """
    if not paths or any(map(is_pipe, paths)):
        return None
    with _Loader(paths, options, ReadDiagnostics(), block_length, "last", calendar) as loader:
        builder = BlockBuilder(loader.grid)
        for file in loader.files:
            for bars, open_prices in loader.iter_batches(file):
                if open_prices is None:
                    return None
                # Set one time for all bars of a block. The highest id then has priority, so the ids
                # decrease with the original time.
                block_ends = loader.grid.get_block_ends(bars.times)
                times = np.where(block_ends == MARKET_CLOSED, bars.times, block_ends - 1)
                opens = replace(
                    bars, times=times, prices=open_prices, ids=MAX_TIMESTAMP - bars.times
                )
                builder.add_trades(opens, now + block_length, allow_1970=file.bar_length == DAY)
    return builder.close_all_blocks()


class _Loader(ExitStack):
    """Inspect the inputs, and then read them in full: align bars and collect diagnostics.

    The files are readable until the context exits.
    """

    def __init__(
        self,
        inputs: Sequence[TableInput],
        options: ReadOptions,
        diagnostics: ReadDiagnostics,
        block_length: int | None,
        price_rule: PriceRule,
        calendar: str | None,
    ) -> None:
        super().__init__()
        with ExitStack() as exit_stack:
            self.files = inspect_inputs(inputs, options, block_length, diagnostics, exit_stack)
            block_length = block_length or max(HOUR, *(file.bar_length for file in self.files))
            self.grid = create_grid(block_length, price_rule, calendar)
            self.push(exit_stack.pop_all())
        self._options = options
        self._diagnostics = diagnostics
        self._assumed_symbols = AssumedSymbolRegistry()
        self._date_offsets: set[int] = set()

    def iter_checked_batches(
        self, aggregator: FileAggregator, include_trades: bool
    ) -> Iterator[TradeBatch]:
        """Yield all batches. Add bars to `aggregator`, and trades too if `include_trades`."""
        for file in self.files:
            with attribute_errors_to(file.path):
                if file.bar_length or include_trades:
                    yield from aggregator.add_file(file, self.iter_batches(file))
                else:
                    yield from (rows.trades for rows in self.iter_batches(file))
        spread = max(self._date_offsets, default=0) - min(self._date_offsets, default=0)
        if spread >= MIN_ASYNCHRONOUS_OFFSET:
            self._diagnostics.add_warning(
                None,
                f"daily bars of one date are stamped up to {format_duration(spread)} apart; if "
                "their markets close hours apart, daily correlations between them are understated",
            )

    def iter_batches(self, file: InspectedFile) -> Iterator[AlignedRows]:
        with attribute_errors_to(file.path):
            reader, batches = file.start_read(self._options)
            batches = self._check_batches(file, reader, batches)
            if file.bar_length:
                aligner = BarAligner(self.grid, reader, file.spacing, file.bar_length)
                yield from aligner.align_batches(batches)
                self._date_offsets |= aligner.date_offsets
            else:
                yield from (AlignedRows(rows.trades) for rows in batches)
        self._diagnostics.drop_counts += reader.drop_counts
        for warning in reader.warnings:
            self._diagnostics.add_warning(file.path, warning)

    def _check_batches(
        self, file: InspectedFile, reader: FileReader, batches: Iterator[ParsedRows]
    ) -> Iterator[ParsedRows]:
        """Yield `batches` unchanged, and add the resulting warnings to `reader`."""
        symbols: set[str] = set()
        min_time, max_time = MAX_TIMESTAMP, MIN_TIMESTAMP
        for rows in batches:
            if isinstance(self.grid, SessionGrid):
                check_calendar(self.grid, rows.trades.times, reader.assumed_utc)
            symbols.update(rows.trades.symbols)
            if file.schema.symbol_origin:
                min_time = min(min_time, int(rows.trades.times.min()))
                max_time = max(max_time, int(rows.trades.times.max()))
            yield rows
        self._assumed_symbols.register_file(file.path, file.schema, min_time, max_time)
        if reader.assumed_utc:
            reader.warnings.append("times have no zone; read as UTC (see --timezone)")
        if collisions := find_case_collisions(symbols):
            reader.warnings.append(
                f"symbols that differ only in case are not merged: {', '.join(collisions[:6])}"
            )
