"""The parameters and the result of one run of `analyze`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.preprocessing import Paper, PreprocessedReturns
from comove_detectors.portfolio.report import PortfolioReport
from comove_streams.times import DAY, format_time


@dataclass(frozen=True, slots=True)
class AnalysisRequest:
    """The command's arguments. If `files` is empty, blocks are read from `state_directory`.

    `start` and `stop` are the unparsed values of `--from` and `--to`.
    """

    files: Sequence[Path]
    state_directory: Path
    start: str | None = None
    stop: str | None = None
    symbols: Sequence[str] = ()
    paper: Paper | None = None
    tick: Literal["block", "before"] | None = None
    sectors_path: Path | None = None
    period_count: int | None = None
    seed: int = 0


@dataclass(frozen=True, slots=True)
class AnalysisResult:
    """An analysis with the context needed to present it.

    Attributes:
        block_length: In nanoseconds.
        settings: The effective settings, under their JSON keys.
        sector_labels: The sector of each symbol in the `--sectors` file.
        portfolios: All holdings, then each named portfolio, at the end of the period.
    """

    analysis: Analysis
    returns: PreprocessedReturns
    block_length: int
    settings: Mapping[str, Any]
    sector_labels: Mapping[str, str]
    warnings: Sequence[str]
    portfolios: Sequence[PortfolioReport] = ()

    def format_block_time(self, row: int) -> str:
        """Return the date of a daily block, or the end timestamp of a shorter one."""
        end = int(self.returns.ends[row])
        return format_time(end - 1)[:10] if self.block_length == DAY else format_time(end)

    def format_block_times(self) -> list[str]:
        return [self.format_block_time(row) for row in range(len(self.returns.ends))]
