"""The interface between the monitor and a live source of blocks (a venue or Kafka)."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from comove_streams.block_grid import BlockGrid
from comove_streams.losses import LossLog
from comove_streams.types import Block


@dataclass(slots=True)
class Clock:
    """Feed time, which equals `feed_origin` at wall time `wall_origin` and runs at `speed`.

    The defaults give wall time. Only a simulated exchange has a `speed` other than 1.
    """

    feed_origin: int = 0
    wall_origin: int = 0
    speed: float = 1.0
    simulated: bool = False

    def now(self) -> int:
        return self.feed_origin + self.scale_duration(time.time_ns() - self.wall_origin)

    def scale_duration(self, wall_nanoseconds: int) -> int:
        """Convert a wall-clock duration to feed time."""
        return wall_nanoseconds if self.speed == 1 else int(wall_nanoseconds * self.speed)


@dataclass(slots=True)
class FeedStatus:
    """The state of a feed, read by the metrics, the page and the probes."""

    is_receiving: bool = False
    # Why no data arrives. None while data arrives or the market is closed.
    stale_reason: str | None = None
    # Blocks of history loaded, and in total.
    backfill_progress: tuple[int, int] | None = None
    # The same for the older history, which loads while the market is live.
    older_history_progress: tuple[int, int] | None = None
    trade_count: int = 0
    # Dropped trades by reason.
    drops: Counter[str] = field(default_factory=Counter)
    reconnect_count: int = 0
    # The event time reached, in feed time.
    watermark: int | None = None
    # The venue's error message for each symbol that it rejected.
    rejected_symbols: dict[str, str] = field(default_factory=dict)
    losses: LossLog = field(default_factory=LossLog)
    # Unread Kafka records by partition.
    partition_lag: dict[int, int] = field(default_factory=dict)


class BlockSink(Protocol):
    """The consumer of a feed's blocks. Its methods never block the event loop."""

    @property
    def last_end(self) -> int | None:
        """The end of the last stored block."""

    async def get_metadata(self, key: str) -> bytes | None:
        """Return the value that `write_blocks` last stored under `key`."""

    async def write_blocks(
        self, blocks: Sequence[Block], metadata: Mapping[str, bytes] | None = None
    ) -> None:
        """Store closed blocks, in order, and `metadata` in one transaction."""

    async def mark_caught_up(self) -> None:
        """Signal that history is loaded: active alerts are sent now, later ones as they occur."""


class HistorySink(Protocol):
    """The consumer of blocks older than those that a `BlockSink` has stored."""

    async def get_first_end(self) -> int:
        """Return the end of the first stored block."""

    async def insert_blocks(self, blocks: Sequence[Block]) -> None:
        """Store the blocks that directly precede the stored ones, in one transaction."""

    async def recompute_results(self, metadata: Mapping[str, bytes]) -> None:
        """Recompute all results from the blocks, and store them and `metadata` atomically."""


class Feed(ABC):
    """A live source of closed blocks.

    The monitor may assign two attributes. With a `history_sink`, a venue's recent history is
    loaded first. `select_held_symbols` returns those of the given symbols that are holdings, which
    are watched in addition to the most traded. It is replaced whenever its result may change.
    """

    def __init__(self, grid: BlockGrid) -> None:
        self.grid = grid
        self.clock = Clock()
        self.status = FeedStatus()
        self.history_sink: HistorySink | None = None
        self.select_held_symbols: Callable[[Collection[str]], Iterable[str]] | None = None

    @abstractmethod
    async def fetch_identity(self, is_new: bool) -> dict[str, Any]:
        """Return `source` and `simulated`, which must match a stored market's. Call before `run`.

        If the source is unreachable, raise if the market `is_new`; otherwise omit unknown keys.
        """

    @abstractmethod
    async def run(self, sink: BlockSink) -> None:
        """Write blocks to `sink` until cancelled. Retry transient errors indefinitely."""

    @abstractmethod
    def peek_open_block(self) -> Block | None:
        """Return the current prices of the next block to close, or None unless the feed is live."""
