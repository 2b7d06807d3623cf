"""Run files or data frames through the engine, for `comove replay` and `comove.replay`."""

from collections.abc import Iterator, Sequence

from comove_detectors.portfolio.messages import explain_exposure
from comove_detectors.text import format_names
from comove_monitor.engine import BlockResult
from comove_monitor.market_setup import MarketSetup
from comove_monitor.output.console import track_progress
from comove_monitor.output.rules import RuleRecorder
from comove_monitor.reports.analysis.prices import TimeRange
from comove_monitor.sources.files import load_file_history
from comove_streams.errors import InputError
from comove_streams.files import TableInput
from comove_streams.symbols import SymbolFilter
from comove_streams.times import format_time

MAX_LISTED_SYMBOLS = 12


class ReplayRun:
    """One pass over `inputs`. The blocks before `time_range` only warm up the engine."""

    def __init__(
        self, inputs: Sequence[TableInput], setup: MarketSetup, time_range: TimeRange
    ) -> None:
        self._history = load_file_history(inputs, setup.market)
        self.engine = setup.create_engine(setup.market.name or "replay", self._history.block_length)
        self.setup = setup
        self._time_range = time_range
        self._symbol_filter = SymbolFilter(setup.market.symbols)
        self._seen_symbols: set[str] = set()
        self._rule_recorder = RuleRecorder(self.engine.rules)

    def iter_results(self) -> Iterator[BlockResult]:
        """Yield the result of each block in the time range. Raise `InputError` if there is none."""
        history, time_range, has_result = self._history, self._time_range, False
        for block in track_progress(history.blocks, history.block_count, "Replaying"):
            if block.end > time_range.stop:
                break
            result = self.engine.process_block(block)
            if self._symbol_filter:
                self._seen_symbols.update(block.symbols)
            if block.end > time_range.start:
                has_result = True
                self._rule_recorder.record_block(block.end)
                yield result
        if not has_result:
            raise InputError(
                f"the period contains no block; the nearest one ends at {format_time(block.end)}"
            )

    def iter_notes(self) -> Iterator[str]:
        """Yield the diagnostics that the readings omit, as of the last block."""
        pipeline = self.engine.pipeline
        yield from self.engine.describe_failures()
        yield from self._rule_recorder.describe_rules()
        symbols_by_reason: dict[str, list[str]] = {}
        for symbol, exclusion in pipeline.market.get_exclusions().items():
            symbols_by_reason.setdefault(str(exclusion), []).append(symbol)
        for reason, symbols in symbols_by_reason.items():
            yield f"Excluded ({reason}): {format_names(symbols, MAX_LISTED_SYMBOLS)}"
        if outlier_symbols := list(pipeline.market.get_outlier_times()):
            names = format_names(outlier_symbols, MAX_LISTED_SYMBOLS)
            yield f"Extreme moves, which --rejected lists, are not in the matrices: {names}"
        if missing_symbols := self._symbol_filter.find_missing(self._seen_symbols):
            yield f"Not found in the files: {format_names(missing_symbols, MAX_LISTED_SYMBOLS)}"
        for report in self.engine.build_portfolio_reports():
            yield explain_exposure(report, pipeline.crash_definition.depth)[0]
