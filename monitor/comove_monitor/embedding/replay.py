"""`comove.replay` and its result."""

from datetime import date
from functools import cached_property
from typing import Any

from comove_detectors.registry import READING_FIELDS
from comove_monitor.embedding.display import ReportDisplay
from comove_monitor.embedding.frames import (
    FrameLibrary,
    convert_inputs,
    create_alerts_frame,
    create_blocks_frame,
    create_readings_frame,
    from_polars,
    select_library,
)
from comove_monitor.embedding.settings import create_setup, run_as_library
from comove_monitor.replay import ReplayRun
from comove_monitor.reports.analysis.prices import parse_time_range
from comove_monitor.reports.model import Report
from comove_monitor.reports.replay import ReplayLog, build_replay_report
from comove_streams.types import Block


class Replay(ReportDisplay):
    """The result of `replay`, as data frames.

    Attributes:
        readings: One row per block, with the columns of `comove replay --readings`.
        alerts: One row per firing, resolution or notice.
        notes: The command's status messages: assumptions, dropped rows and exclusions.
    """

    def __init__(self, run: ReplayRun, library: FrameLibrary, messages: list[str]) -> None:
        self._market_name, self._library = run.engine.market_name, library
        self._log = log = ReplayLog(run.engine.settings)
        self._blocks: list[Block] = []
        for result in run.iter_results():
            log.add_result(result)
            self._blocks.append(result.block)
        fields = [*READING_FIELDS, *run.setup.list_extra_fields()]
        self.readings = from_polars(create_readings_frame(log.ends, log.readings, fields), library)
        self.alerts = create_alerts_frame(log.alerts, library)
        self.notes = [*messages, *run.iter_notes()]

    @cached_property
    def blocks(self) -> Any:
        """Every price of every block, in the columns `time`, `symbol` and `price`."""
        return from_polars(create_blocks_frame(self._blocks), self._library)

    def __repr__(self) -> str:
        return "\n".join([f"<Replay of {self._log.describe_totals()}>", *self.notes])

    def _build_report(self) -> Report:
        return build_replay_report(self._market_name, self._log, self.notes)


def replay(
    data: Any,
    *,
    start: str | date | None = None,
    stop: str | date | None = None,
    library: FrameLibrary | None = None,
    **settings: Any,
) -> Replay:
    """Run prices through the engine, as `comove replay` does.

    Args:
        data: A path, a long or wide pandas or polars frame, or a list of them.
        start: The first date or time of the results. Earlier blocks still warm up the engine.
        stop: Their last date or time, inclusive.
        library: That of the results. The default is that of `data`, and pandas for a path.
        settings: A market's settings, as in the configuration file.
    """
    with run_as_library() as messages:
        time_range = parse_time_range(str(start or ""), str(stop or ""))
        run = ReplayRun(convert_inputs(data), create_setup(settings), time_range)
        return Replay(run, select_library(data, library), messages)
