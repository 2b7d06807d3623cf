"""Collect what a feed lost or dropped, for the log, the page and the `DataLoss` notice."""

import logging
import time
from dataclasses import dataclass, field

from comove_streams.times import DAY

log = logging.getLogger(__name__)

# A reason is reported again when its count has grown by this factor, or after this interval.
REPEAT_FACTOR = 10
REPEAT_INTERVAL = DAY


@dataclass(frozen=True, slots=True)
class DataLoss:
    """The latest loss of one `reason`. `message` is a full sentence, and `time` is wall time."""

    reason: str
    message: str
    time: int
    count: int = 0


@dataclass(slots=True)
class LossLog:
    """`latest` stores each reason's last loss, and `pending` those that await a notification."""

    latest: dict[str, DataLoss] = field(default_factory=dict)
    pending: dict[str, DataLoss] = field(default_factory=dict)
    _reported: dict[str, DataLoss] = field(default_factory=dict)

    def record_gap(self, reason: str, message: str) -> None:
        """Report a single event, such as a gap that could not be backfilled."""
        self._report_loss(DataLoss(reason, message, time.time_ns()))

    def record_drops(self, reason: str, total_count: int, cause: str) -> None:
        """Record the number of drops since startup. Repeated reports are rate-limited."""
        if total_count <= (self.latest[reason].count if reason in self.latest else 0):
            return
        message = f"Dropped {total_count:,} as {reason} since startup. {cause}."
        loss = self.latest[reason] = DataLoss(reason, message, time.time_ns(), total_count)
        reported = self._reported.get(reason)
        if (
            reported is None
            or total_count >= REPEAT_FACTOR * reported.count
            or loss.time - reported.time >= REPEAT_INTERVAL
        ):
            self._report_loss(loss)
        elif reason in self.pending:
            self.pending[reason] = loss

    def pop_pending(self) -> list[DataLoss]:
        losses, self.pending = list(self.pending.values()), {}
        return losses

    def _report_loss(self, loss: DataLoss) -> None:
        self.latest[loss.reason] = self.pending[loss.reason] = self._reported[loss.reason] = loss
        log.warning("%s", loss.message)
