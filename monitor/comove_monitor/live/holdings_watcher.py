"""Apply edits of the holdings file to a running market, and store each version of it."""

import logging
from pathlib import Path

import msgspec

from comove_detectors.base import Explanation
from comove_detectors.portfolio.messages import describe_coverage
from comove_detectors.portfolio.positions import Holdings
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_monitor.store.market_store import MarketStore
from comove_streams.errors import InputError
lazy from comove_monitor.holdings import read_holdings

logger = logging.getLogger(__name__)

# The metadata that lists, for each version, the end of the last block before it. The first entry
# is null: that version also applies to the backfill. Each version has a key of its own.
VERSION_TIMES_KEY = "holdings_versions"


class HoldingsWatcher:
    """Poll the file at `path`. Raise `InputError` at once if it is unusable.

    If `holdings` are given, they are the initial content, and the file is not read.

    Attributes:
        holdings: The last valid content.
        error: Why the current content is unusable, if it is.
    """

    def __init__(self, path: Path, tracker: PortfolioTracker, holdings: Holdings = ()) -> None:
        self._path = path
        self._tracker = tracker
        self._read_signature = self._polled_signature = self._get_signature()
        self._logged_coverage: dict[str, str] = {}
        self.holdings = holdings or read_holdings(path)
        self.error: str | None = None

    @property
    def symbols(self) -> list[str]:
        """The held symbols, exactly as written in the file."""
        return sorted({position.symbol for position in self.holdings})

    def restore_versions(self, store: MarketStore) -> None:
        """Load the stored versions into the tracker, so that recomputed readings use them."""
        stored: Holdings = ()
        for after in store.get_metadata(VERSION_TIMES_KEY) or []:
            stored = msgspec.convert(store.get_metadata(_get_version_key(after)), Holdings)
            self._tracker.set_holdings(stored, after)
        if stored != self.holdings:
            self.apply_holdings(store)

    def poll_file(self) -> bool:
        """Read the file if it was edited, and return whether `holdings` changed.

        An edit is read once the file is the same at two polls, so that a partial write is ignored.
        """
        previous_signature, self._polled_signature = self._polled_signature, self._get_signature()
        if not previous_signature == self._polled_signature != self._read_signature:
            return False
        self._read_signature = self._polled_signature
        try:
            holdings = read_holdings(self._path)
        except InputError as error:
            self.error = str(error)
            logger.error("The previous holdings remain in use: %s", error)
            return False
        has_changed, self.holdings, self.error = holdings != self.holdings, holdings, None
        return has_changed

    def apply_holdings(self, store: MarketStore) -> None:
        """Store `holdings`, and use them from the next block. Call it on the engine's thread."""
        times = store.get_metadata(VERSION_TIMES_KEY) or []
        after = store.get_last_block_end() if times else None
        with store.database.transaction():
            store.set_metadata(_get_version_key(after), self.holdings)
            store.set_metadata(VERSION_TIMES_KEY, times if after in times else [*times, after])
        self._tracker.set_holdings(self.holdings, after)
        logger.info(
            "%s: using %d positions from %s", store.market_name, len(self.holdings), self._path
        )

    def explain_error(self) -> Explanation:
        summary = (
            f"The holdings file cannot be used, so the last valid holdings remain: {self.error}."
            if self.error
            else "The holdings file is valid again, and in use."
        )
        return summary, {"reason": self.error}

    def log_coverage(self, report: PortfolioReport) -> None:
        """Log the holdings that the figures omit, whenever they change."""
        if report.uncovered and report.uncovered != self._logged_coverage:
            logger.warning("%s", describe_coverage(report))
        self._logged_coverage = report.uncovered

    def _get_signature(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _get_version_key(after: int | None) -> str:
    return "holdings" if after is None else f"holdings/{after}"
