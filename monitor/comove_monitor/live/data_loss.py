"""Create the `DataLoss` notice from a feed's lost and dropped data."""

import time

from comove_monitor.alerts.alert import DATA_LOSS, Alert, create_alert
from comove_streams.losses import LossLog
from comove_streams.times import MINUTE

MIN_NOTICE_INTERVAL = MINUTE


class DataLossNotices:
    """Combines a market's pending losses into at most one notice per `MIN_NOTICE_INTERVAL`."""

    def __init__(self, market_name: str) -> None:
        self._market_name = market_name
        self._created_at = 0

    def pop_notice(self, losses: LossLog, is_final: bool = False) -> Alert | None:
        """Return the notice that is due, if any. With `is_final`, ignore the interval."""
        now = time.time_ns()
        if not losses.pending or (now - self._created_at < MIN_NOTICE_INTERVAL and not is_final):
            return None
        self._created_at, pending = now, losses.pop_pending()
        labels = [
            f"{loss.count:,} {loss.reason}" if loss.count else loss.reason for loss in pending
        ]
        return create_alert(
            self._market_name,
            DATA_LOSS,
            "notice",
            since=now,
            time=now,
            title=f"Data lost: {', '.join(labels).replace('_', ' ')}",
            summary=" ".join(loss.message for loss in pending),
            evidence={"losses": {loss.reason: loss.count or None for loss in pending}},
            severity="warning",
        )
