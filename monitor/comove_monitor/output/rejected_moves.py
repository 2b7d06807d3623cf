"""List the moves that were rejected as outliers, as CSV, as JSON values and in the log."""

import csv
import logging
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from comove_detectors.market_data.outliers import RejectedMove
from comove_detectors.market_data.tracker import ReturnTracker
from comove_detectors.settings import DetectorSettings
from comove_monitor.output.files import escape_formula, open_output
from comove_streams.times import format_time
from comove_streams.types import Block

logger = logging.getLogger(__name__)

REJECTED_MOVE_FIELDS = ("time", "symbol", "size", "reason", "split_factor")


def serialize_rejected_move(move: RejectedMove) -> dict[str, Any]:
    """Return the documented fields, which are the CSV's columns and the API's keys."""
    return {
        "time": format_time(move.time),
        "symbol": move.symbol,
        "size": float(f"{move.size:.8g}"),
        "reason": move.reason.value,
        "split_factor": move.split_factor and float(f"{move.split_factor:.6g}"),
    }


class RejectedMoveWriter(ExitStack):
    """Write one CSV row for each move. Without a `path`, nothing is written."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._writer = None
        if path:
            file = self.enter_context(open_output(path))
            self._writer = csv.DictWriter(file, REJECTED_MOVE_FIELDS, lineterminator="\n")
            self._writer.writeheader()

    def write_moves(self, moves: Iterable[RejectedMove]) -> None:
        if self._writer:
            self._writer.writerows(
                serialize_rejected_move(move) | {"symbol": escape_formula(move.symbol)}
                for move in moves
            )


def export_rejected_moves(path: Path, blocks: Iterable[Block], block_length: int) -> None:
    """Recompute and write the rejected moves, which depend on no setting but `block_length`."""
    tracker = ReturnTracker(DetectorSettings.for_block(block_length))
    with RejectedMoveWriter(path) as writer:
        for block in blocks:
            tracker.process_block(block.end, block.symbols, block.prices, block.open_prices)
            writer.write_moves(tracker.decided_moves)
        writer.write_moves(tracker.get_pending_moves())


def log_rejected_moves(market_name: str, moves: Iterable[RejectedMove], since: int) -> None:
    """Log the `moves` of the blocks that end at or after `since`."""
    for move in moves:
        if move.time >= since:
            logger.info(
                "%s: %s moved %+.1f%% at %s, which is excluded from the matrices as an outlier",
                market_name,
                move.symbol,
                100 * move.size,
                format_time(move.time),
            )
