"""`comove.Monitor`: the streaming engine inside a user's program."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, get_args

import msgspec
import numpy as np

from comove_detectors.analysis.panel import DataError
from comove_detectors.base import Reading
from comove_detectors.market_data.labeled_matrix import (
    MatrixKind,
    WindowName,
    compute_labeled_matrix,
)
from comove_monitor.config.factories import create_trade_grid
from comove_monitor.embedding.frames import create_matrix_frame
from comove_monitor.embedding.settings import create_setup, run_as_library
from comove_monitor.embedding.trades import InputConverter
from comove_monitor.engine import BlockResult
from comove_streams.block_assembler import OPEN_TRADES_KEY, BlockAssembler
from comove_streams.times import (
    DAY,
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    SECOND,
    format_duration,
    format_time,
    parse_duration,
)
from comove_streams.types import Block
lazy from comove_monitor.embedding.state_directory import restore_engine
lazy from comove_monitor.live.persistent_engine import PersistentEngine
lazy from comove_monitor.store.database import Database

DEFAULT_MARKET_NAME = "monitor"


@dataclass(frozen=True, slots=True)
class BlockUpdate:
    """The result of one block.

    Attributes:
        time: The block's end.
        reading: The fields of `comove replay --readings`. A value is None during its warm-up.
        alerts: Each firing, resolution or notice, with the keys of `comove replay --alerts`.
        failures: The exception of each detector that raised one, by its key. It was reset.
    """

    time: datetime
    reading: Reading
    alerts: list[dict[str, Any]]
    failures: dict[str, Exception]


class Monitor:
    """Compute readings and alerts from trades or blocks. Use it from one thread at a time.

    Args:
        state: A state directory, which a later `Monitor` continues from. Call `close` to unlock it.
        settings: A market's settings, as in the configuration file.

    Attributes:
        notes: The assumptions that were made about the files that the settings name.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._persistent_engine: PersistentEngine | None = None
        self._is_closed = False
        with run_as_library() as self.notes, ExitStack() as stack:
            setup = create_setup(settings)
            market = setup.market
            self._grid = grid = create_trade_grid(market)
            self._is_block_length_set = market.block is not None
            self._engine = setup.create_engine(market.name or DEFAULT_MARKET_NAME, grid.length)
            self._converter = InputConverter(market)
            self._assembler = BlockAssembler(grid, parse_duration(market.grace, "grace"))
            if state is not None:
                database = stack.enter_context(Database(Path(state).expanduser(), write=True))
                persistent_engine = restore_engine(database, self._engine, setup, grid)
                open_trades = persistent_engine.store.get_raw_metadata(OPEN_TRADES_KEY)
                last_end = persistent_engine.last_stored_end
                self._assembler.restore_state(last_end, open_trades, time.time_ns())
                self._persistent_engine, self._is_block_length_set = (
                    persistent_engine,
                    bool(last_end or market.block),
                )
            self._exit_stack = stack.pop_all()
        self._builder = self._assembler.builder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        end = self._builder.last_closed_end
        drops = "".join(f", {count:,} {name}" for name, count in self.dropped_trades.items())
        return (
            f"<Monitor of {format_duration(self._grid.length)} blocks: "
            f"{'no block' if end == MIN_TIMESTAMP else format_time(end)}, "
            f"{self._engine.pipeline.market.universe_size} symbols{drops}>"
        )

    @property
    def last_end(self) -> datetime | None:
        """The end of the last closed block, including a stored one."""
        end = self._builder.last_closed_end
        return None if end == MIN_TIMESTAMP else _convert_timestamp(end)

    @property
    def warm_up_blocks_left(self) -> int:
        """The number of blocks still needed before the first risk."""
        return self._engine.pipeline.warm_up_blocks_left

    @property
    def dropped_trades(self) -> Counter[str]:
        """The number of trades that `push_trades` dropped, by reason."""
        return +self._builder.drops

    def push_block(
        self, end: Any, prices: Mapping[str, Any], open_prices: Mapping[str, Any] | None = None
    ) -> BlockUpdate:
        """Process the block that ends at `end`, from a mapping or a series of symbol to price.

        `open_prices` applies to the first intraday block of a session, and is otherwise ignored.
        """
        self._require_open()
        timestamp = self._converter.convert_time(end)
        self._validate_end(timestamp)
        if open_prices is not None and not self._grid.is_interval_start(timestamp):
            open_prices = None
        block = self._converter.convert_block(timestamp, prices, open_prices)
        if self._builder.last_closed_end > MIN_TIMESTAMP:
            self._is_block_length_set = True
        self._builder.last_closed_end = timestamp
        return self._process_blocks([block])[0]

    def push_trades(self, trades: Any) -> list[BlockUpdate]:
        """Add trades, and return the result of each block that they close.

        `trades` is a frame, a mapping of columns, or an iterable of dicts or tuples, with `symbol`,
        `time` or `timestamp`, `price`, and optionally `id`. One batch may be in any order.
        """
        self._require_open()
        batch = self._converter.convert_trades(trades)
        delays = np.maximum.accumulate(batch.times) - batch.times
        if delays.max(initial=0) > self._builder.close_delay - self._grid.lookahead:
            batch = batch.select_rows(np.argsort(batch.times, kind="stable"))
        with run_as_library():
            self._assembler.add_trades(batch, time.time_ns())
        return self._process_blocks(self._assembler.close_blocks())

    def close_blocks(self, until: Any = None) -> list[BlockUpdate]:
        """Close the open blocks that end at or before `until`, by default all of them."""
        self._require_open()
        timestamp = MAX_TIMESTAMP if until is None else self._converter.convert_time(until)
        return self._process_blocks(self._assembler.close_blocks(timestamp))

    def get_matrix(self, kind: MatrixKind = "pearson", window: WindowName = "short") -> Any:
        """Return a matrix of the symbols that the detectors use, as a labeled pandas frame."""
        for name, value, choices in ("kind", kind, MatrixKind), ("window", window, WindowName):
            if value not in get_args(choices):
                raise DataError(f"{name} must be {' or '.join(get_args(choices))}, not {value!r}")
        matrix = compute_labeled_matrix(self._engine.pipeline.market, kind, window)
        return create_matrix_frame(matrix.symbols, matrix.values)

    def get_exclusions(self) -> dict[str, str]:
        """Return the reason for each symbol that the detectors and the matrices omit."""
        exclusions = self._engine.pipeline.market.get_exclusions()
        return {symbol: str(exclusion) for symbol, exclusion in exclusions.items()}

    def close(self) -> None:
        """Save a snapshot and the trades of the open blocks, and unlock the state directory."""
        was_closed, self._is_closed = self._is_closed, True
        with run_as_library(), self._exit_stack:
            if self._persistent_engine and not was_closed:
                self._store_blocks(self._persistent_engine, [])
                self._persistent_engine.save_snapshot_if_due(force=True)

    def _require_open(self) -> None:
        if self._is_closed:
            raise DataError("the monitor is closed; create a new one")

    def _validate_end(self, end: int) -> None:
        grid, last_end = self._grid, self._builder.last_closed_end
        if end <= last_end:
            error_detail = f"is not after the last block's end, {format_time(last_end)}"
        elif (next_end := grid.get_next_end(end - 1)) != end:
            length = format_duration(grid.length)
            error_detail = (
                f"is not the end of a {length} block; the next is {format_time(next_end)}"
            )
        elif not self._is_block_length_set and last_end > MIN_TIMESTAMP and end - last_end >= DAY:
            error_detail = "is a day or more after the first block; set block to 1d, or to 1h"
        elif (open_ends := self._builder.open_ends) and open_ends[0] <= end:
            error_detail = "would skip the open block of push_trades; call close_blocks first"
        else:
            return
        raise DataError(f"end {format_time(end)} {error_detail}")

    def _process_blocks(self, blocks: Sequence[Block]) -> list[BlockUpdate]:
        if not (blocks and self._persistent_engine):
            return [_create_update(self._engine.process_block(block)) for block in blocks]
        try:
            with run_as_library():
                results = self._store_blocks(self._persistent_engine, blocks)
                self._persistent_engine.save_snapshot_if_due()
        except BaseException:
            # The engine may be ahead of the store, so later blocks must not be stored.
            self._is_closed = True
            self._exit_stack.close()
            raise
        return list(map(_create_update, results))

    def _store_blocks(self, engine: PersistentEngine, blocks: Sequence[Block]) -> list[BlockResult]:
        metadata = {OPEN_TRADES_KEY: self._assembler.serialize_open_trades()}
        return engine.append_blocks(blocks, metadata, notify_after=MAX_TIMESTAMP)


def _create_update(result: BlockResult) -> BlockUpdate:
    alerts = msgspec.json.decode(msgspec.json.encode(result.alerts)) if result.alerts else []
    end = _convert_timestamp(result.block.end)
    return BlockUpdate(end, dict(result.reading), alerts, dict(result.failures))


def _convert_timestamp(timestamp: int) -> datetime:
    return datetime.fromtimestamp(timestamp // SECOND, UTC)
