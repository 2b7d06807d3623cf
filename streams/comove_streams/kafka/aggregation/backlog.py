"""Retain the trades of a backlog that is not in time order.

A watermark assumes nearly sorted input. A backlog that is sorted by symbol, or has recent trades
ahead of old ones, would lose most of its trades as late. So its blocks stay open until it is read,
and a sustained run of late trades switches its partition to the rule for files, which have no
lateness. Isolated late trades are still dropped, as they were by a monitor that read them live.
History that is written after startup is retained the same way, if its blocks are still open.
"""

import numpy as np
from numpy.typing import NDArray

from comove_streams.kafka.aggregation.watermarks import MAX_WRITE_SKEW
from comove_streams.kafka.codecs.decoder import DecodedBatch
from comove_streams.kafka.codecs.retraction import TradeRetraction

# A partition is unordered once a run has this many late trades. One late trade has the weight of
# `LATE_TRADE_WEIGHT` others, which end the run.
MIN_LATE_RUN = 100
LATE_TRADE_WEIGHT = 8
# To bound memory, an ordered backlog closes blocks after about this many prices in all partitions.
MAX_BUFFERED_PRICES = 1_000_000

type LateEvent = DecodedBatch | TradeRetraction


class BacklogOrder:
    """Decides which late trades of one partition to retain.

    `late_run` buffers the undecided late trades, and the retractions between them. `is_initial` is
    set until the records that were in the partition at startup are read. After that, an unordered
    run delays closing blocks for at most `timeout` nanoseconds, and is then ignored for as long.
    """

    def __init__(self, timeout: int) -> None:
        self.is_initial = True
        self.is_unordered = False
        self.late_run: list[LateEvent] = []
        self._score = 0
        self._price_count = 0
        self._timeout = timeout
        self._run_started_at = self._run_extended_at = self._disabled_until = 0

    def should_keep_blocks_open(self, new_price_count: int, partition_count: int) -> bool:
        """Count the prices of an update, and return whether its blocks must stay open."""
        self._price_count += new_price_count
        has_capacity = self._price_count * partition_count <= MAX_BUFFERED_PRICES
        return self.is_unordered or (self.is_initial and has_capacity)

    def is_enabled(self, now: int) -> bool:
        return now >= self._disabled_until

    def end_run_if_due(self, has_caught_up: bool, lag: int, now: int) -> int:
        """End the run if its backlog is read, and return the number of events that this drops."""
        if self.is_initial:
            self.is_initial = not has_caught_up
            return self.end_run() if has_caught_up else 0
        if self.is_unordered and now - self._run_started_at > self._timeout:
            self._disabled_until = now + self._timeout
            return self.end_run()
        return self.end_run() if not lag and now - self._run_extended_at > MAX_WRITE_SKEW else 0

    def end_run(self) -> int:
        """Restore lateness, and return the number of undecided events, which are dropped."""
        self.is_unordered, self._score = False, 0
        return self._discard_run()

    def classify_trades(
        self, batch: DecodedBatch, is_late: NDArray[np.bool_], now: int
    ) -> tuple[list[LateEvent], int]:
        """Return the late events to retain, and the number that are now known to be isolated."""
        dropped_count, start = 0, 0
        if not self.is_unordered:
            totals = self._score + np.where(is_late, LATE_TRADE_WEIGHT, -1).cumsum()
            # The running sum, restarted whenever it would become negative.
            scores = totals - np.minimum.accumulate(totals).clip(max=0)
            exceeds = scores >= MIN_LATE_RUN * LATE_TRADE_WEIGHT
            self.is_unordered = bool(exceeds.any())
            stop = int(exceeds.argmax()) if self.is_unordered else len(scores)
            if len(zeros := np.flatnonzero(scores[:stop] == 0)):
                start = int(zeros[-1]) + 1
                dropped_count = self._discard_run() + int(is_late[:start].sum())
            self._score, self._run_started_at = int(scores[-1]), now
        if len(rows := start + np.flatnonzero(is_late[start:])):
            self.late_run.append(batch.select_rows(rows))
            self._run_extended_at = now
        if not self.is_unordered:
            return [], dropped_count
        retained_events, self.late_run = self.late_run, []
        return retained_events, dropped_count

    def _discard_run(self) -> int:
        run, self.late_run = self.late_run, []
        return sum(len(event.trades) if isinstance(event, DecodedBatch) else 1 for event in run)
