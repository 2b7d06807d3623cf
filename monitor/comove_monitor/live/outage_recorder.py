"""Record the blocks that are processed too late to notify of, for one `OutageSummary`."""

import logging
import time
from collections.abc import Sequence

from msgspec import Struct, convert

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.outage_summary import Outage, create_outage_summary
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.schema import OUTAGE_KEY

logger = logging.getLogger(__name__)

# A feed that persistently lags the clock never ends its outage with a current block.
IDLE_TIMEOUT_SECONDS = 30.0


class _PendingOutage(Struct):
    """The field names are stored. `start` is the end of the last block before the outage."""

    start: int
    block_count: int = 0
    alerts: list[Alert] = []


class OutageRecorder:
    """Persist the outage in the store, for crash recovery. Call it inside a transaction."""

    def __init__(self, store: MarketStore) -> None:
        self._store = store
        self._outage: _PendingOutage | None = convert(
            store.get_metadata(OUTAGE_KEY), _PendingOutage | None
        )
        self._last_record_time = time.monotonic()

    @property
    def is_pending(self) -> bool:
        return self._outage is not None

    @property
    def is_idle(self) -> bool:
        """Whether an outage is pending, and was not extended within `IDLE_TIMEOUT_SECONDS`."""
        return self.is_pending and time.monotonic() - self._last_record_time > IDLE_TIMEOUT_SECONDS

    def record_block(self, previous_end: int, alerts: Sequence[Alert]) -> None:
        """Add the late block that follows `previous_end`, with its `alerts`."""
        outage = self._outage = self._outage or _PendingOutage(previous_end)
        outage.block_count += 1
        outage.alerts += alerts
        self._last_record_time = time.monotonic()
        # The stored count only has to distinguish one block from several.
        if alerts or outage.block_count <= 2:
            self._store.set_metadata(OUTAGE_KEY, outage)

    def end_outage(self, now: int, critical_fall: float) -> list[Alert]:
        """Return the alerts to send for the pending outage, if there is one.

        No episode fits into a single block, so its alerts are returned instead of a summary.
        """
        if (pending := self._outage) is None:
            return []
        self._outage = None
        self._store.set_metadata(OUTAGE_KEY, None)
        if pending.block_count == 1:
            return pending.alerts
        outage = Outage(
            "comove did not watch this market",
            start=pending.start,
            end=now,
            index_start=pending.start,
            alerts=pending.alerts,
            critical_fall=critical_fall,
        )
        summary = create_outage_summary(self._store, outage)
        self._store.add_alerts([summary])
        logger.warning("%s: %s", self._store.market_name, summary.summary)
        return [summary]
