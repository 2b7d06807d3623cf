"""Rebuild a market's past state from its stored blocks. This runs in the worker process.

Outlier limits and the universe depend on all earlier blocks, so only a replay from the first block
reproduces the live state. Checkpoints in memory limit each later replay to a few blocks.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from comove_detectors.market_data.market import Market
from comove_detectors.portfolio.membership import find_supermolecule
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.runner import DetectorRunner
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import (
    Stateful,
    nested_field,
    restore_state,
    serialize_state,
    state_field,
)
from comove_detectors.supermolecule import SupermoleculeGrowth
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_streams.times import MIN_TIMESTAMP
from comove_streams.types import Block

INITIAL_CHECKPOINT_INTERVAL = 64
MAX_CHECKPOINT_BYTES = 128 * 2**20
# A long replay returns at the first checkpoint after this time, so that other calls can run.
TIME_SLICE_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class ReplaySource:
    """The location of a market's stored blocks. Changing any field invalidates the checkpoints."""

    state_directory: Path
    market_name: str
    settings: DetectorSettings
    first_end: int


class ReplayResult[T](NamedTuple):
    """The query's `value`, which is None if the replay has not yet reached the requested block."""

    value: T | None
    block_count: int
    log_index: float


class ReplayedState(Stateful):
    """The parts of a `Pipeline` that queries read. It omits the cost of the detectors."""

    market: Market = nested_field()
    portfolio: PortfolioTracker = nested_field()
    end: int = state_field(MIN_TIMESTAMP)
    block_count: int = state_field(0)

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self.market = Market(settings)
        self.portfolio = PortfolioTracker(settings)

    def add_block(self, block: Block) -> None:
        self.market.update(block.end, block.symbols, block.prices, block.open_prices)
        if self.portfolio.is_enabled:
            self.portfolio.add_block(block.end, block.symbols, block.prices)
        self.end, self.block_count = block.end, self.block_count + 1

    def build_portfolio_reports(self, holdings_source: PortfolioTracker) -> list[PortfolioReport]:
        """Assess the version of the holdings that was in effect until the next block."""
        # Membership depends only on the current window, so a new detector equals the live one.
        runner = DetectorRunner(SupermoleculeGrowth, self._settings)
        runner.reset_detector(self.market)
        runner.update(self.market)
        members = find_supermolecule(self.market, {SupermoleculeGrowth.key: runner})
        self.portfolio.copy_holdings(holdings_source)
        return self.portfolio.build_reports(lambda: members)


class MarketReplay:
    """A `state` that can be moved to any stored block of `source`."""

    def __init__(self, source: ReplaySource) -> None:
        self.source = source
        self.state = ReplayedState(source.settings)
        self._interval = INITIAL_CHECKPOINT_INTERVAL
        # The block end and the snapshot, by the number of blocks replayed.
        self._checkpoints: dict[int, tuple[int, bytes]] = {}

    def seek_block(self, end: int) -> bool:
        """Move `state` toward the block that ends at `end`, and return whether it was reached."""
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        self._restore_nearest_checkpoint(end)
        if self.state.end == end:
            return True
        with Database(self.source.state_directory, write=False) as database:
            for block in MarketStore(database, self.source.market_name).iter_blocks(self.state.end):
                if block.end > end:
                    break
                self.state.add_block(block)
                if self._save_checkpoint_if_due() and time.monotonic() > deadline:
                    return block.end == end
        return True

    def _restore_nearest_checkpoint(self, end: int) -> None:
        checkpoint_end, snapshot = max(
            (checkpoint for checkpoint in self._checkpoints.values() if checkpoint[0] <= end),
            default=(MIN_TIMESTAMP, b""),
        )
        if not checkpoint_end <= self.state.end <= end:
            self.state = ReplayedState(self.source.settings)
            if snapshot:
                restore_state(snapshot, self.state)

    def _save_checkpoint_if_due(self) -> bool:
        """Return whether the current block has a checkpoint afterwards."""
        block_count = self.state.block_count
        if block_count % self._interval:
            return False
        checkpoints = self._checkpoints
        checkpoints[block_count] = self.state.end, serialize_state(self.state)
        while sum(len(snapshot) for _, snapshot in checkpoints.values()) > MAX_CHECKPOINT_BYTES:
            self._interval *= 2
            for count in [count for count in checkpoints if count % self._interval]:
                del checkpoints[count]
        return block_count in checkpoints


_replays_by_market: dict[str, MarketReplay] = {}


def run_query[T](
    source: ReplaySource, end: int, query: Callable[..., T], *arguments: Any
) -> ReplayResult[T]:
    """Replay for one time slice, and call `query(state, *arguments)` if `end` was reached."""
    replay = _replays_by_market.get(source.market_name)
    if replay is None or replay.source != source:
        replay = _replays_by_market[source.market_name] = MarketReplay(source)
    value = query(replay.state, *arguments) if replay.seek_block(end) else None
    return ReplayResult(value, replay.state.block_count, replay.state.market.log_index)
