"""`comove.analyze`, whose result a notebook displays, and labeled matrices of a table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, get_args

import numpy as np

from comove_detectors.analysis import full_analysis
from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.panel import DataError, check_size_limits, to_returns_panel
from comove_detectors.analysis.preprocessing import PreprocessedReturns
from comove_detectors.market_data.labeled_matrix import MatrixKind, compute_window_matrix
from comove_detectors.market_data.matrices import MAX_WINDOW_LENGTH, RollingMatrices
from comove_monitor.embedding.display import ReportDisplay
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_streams.times import DAY
lazy from comove_monitor.embedding.frames import create_matrix_frame
lazy from comove_monitor.reports.analysis.report import build_analysis_report, describe_findings
lazy from comove_monitor.reports.model import Report


@dataclass(frozen=True, slots=True)
class _UntimedResult(AnalysisResult):
    """The result for a table without timestamps, whose blocks are labeled by their row index."""

    def format_block_time(self, row: int) -> str:
        return str(self.returns.ends[row])


@dataclass(frozen=True, slots=True, repr=False)
class DisplayedAnalysis(Analysis, ReportDisplay):
    """An `Analysis` with an HTML report."""

    def __repr__(self) -> str:
        return f"<Analysis of {self._describe_shape()}. {describe_findings(self)}>"

    def _describe_shape(self) -> str:
        block_count, symbol_count = self.panel.values.shape
        return f"{symbol_count:,} symbols over {block_count:,} blocks"

    def _build_report(self) -> Report:
        returns = PreprocessedReturns(np.arange(len(self.panel.values)), self.panel, {}, 0)
        result = _UntimedResult(self, returns, DAY, defaultdict(lambda: None), {}, [])
        summary = [f"{self._describe_shape()}, numbered from 0.", describe_findings(self)]
        return replace(build_analysis_report(result), summary=summary)


def _add_report[**Arguments](
    function: Callable[Arguments, Analysis],
) -> Callable[Arguments, DisplayedAnalysis]:
    @wraps(function)
    def analyze_with_report(*args: Arguments.args, **kwargs: Arguments.kwargs) -> DisplayedAnalysis:
        analysis = function(*args, **kwargs)
        return DisplayedAnalysis(*(getattr(analysis, field.name) for field in fields(analysis)))

    # Pickle finds a function by its module and name.
    analyze_with_report.__module__ = __name__
    return analyze_with_report


analyze = _add_report(full_analysis.analyze)


def compute_matrix(
    returns: Any, kind: MatrixKind = "pearson", symbols: Sequence[str] | None = None
) -> Any:
    """Return the matrix that `Monitor.get_matrix` would for these log returns, with labels."""
    if kind not in get_args(MatrixKind):
        raise DataError(f"kind must be {' or '.join(get_args(MatrixKind))}, not {kind!r}")
    panel = to_returns_panel(returns, symbols)
    block_count, symbol_count = panel.values.shape
    check_size_limits(block_count, symbol_count)
    if not 2 <= block_count <= MAX_WINDOW_LENGTH:
        raise DataError(f"returns needs 2 to {MAX_WINDOW_LENGTH:,} rows, but has {block_count:,}")
    matrices = RollingMatrices(0, block_count)
    matrices.load_rows(panel.values)
    values = compute_window_matrix(matrices, kind, np.arange(symbol_count))
    return create_matrix_frame(panel.symbols, values)
