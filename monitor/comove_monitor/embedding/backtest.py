"""`comove.backtest` and its result."""

import os
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from comove_monitor.config.schema import MarketConfig
from comove_monitor.embedding.display import ReportDisplay
from comove_monitor.embedding.frames import (
    FrameLibrary,
    convert_inputs,
    from_polars,
    parse_time_columns,
    select_library,
    to_polars,
)
from comove_monitor.embedding.settings import create_setup, run_as_library
from comove_monitor.reports.backtest.history import backtest_tables
from comove_monitor.reports.backtest.json_output import encode_backtest
from comove_monitor.reports.backtest.report import build_backtest_report
from comove_monitor.reports.backtest.runner import BacktestResult
from comove_monitor.reports.backtest.user_signals import (
    UserSignals,
    find_time_column,
    read_signal_file,
)
from comove_monitor.reports.model import Report
from comove_streams.errors import InputError
from comove_streams.files import TableInput

_SIGNAL_SCHEMA = pl.Schema(
    dict.fromkeys(("signal", "kind"), pl.String)
    | dict.fromkeys(("auc_calm", "p_calm", "auc_all", "risk_lead", "time_in_alarm"), pl.Float64)
    | dict.fromkeys(("tail_coverage", "warned", "warned_chance", "lift_calm"), pl.Float64)
    | dict.fromkeys(("firings_per_month", "false_per_month", "median_lead_blocks"), pl.Float64)
)
_CRASH_SCHEMA = pl.Schema(
    dict.fromkeys(("peak", "hit", "trough"), pl.String)
    | {"fall": pl.Float64, "lead_blocks": pl.Int64, "outcome": pl.String}
)
_ALERT_SCHEMA = pl.Schema({"first": pl.String, "last": pl.String, "followed": pl.Boolean})


class Backtest(ReportDisplay):
    """The result of `backtest`.

    Attributes:
        scores: The output of `comove backtest --json`, as a dict.
        signals: A frame with one row for the risk, each detector, each baseline and each signal.
        crashes: A frame with one row per crash.
        alerts: A frame with one row per interval of `CrashPrecursor`.
        notes: The assumptions about the input, and warnings on the reliability of the scores.
    """

    def __init__(self, result: BacktestResult, library: FrameLibrary, messages: list[str]) -> None:
        self._result = result
        self.scores: dict[str, Any] = msgspec.json.decode(encode_backtest(result))
        signal_rows = [
            {"signal": name} | score | score["alarm"]
            for name, score in self.scores["signals"].items()
        ]
        crashes = pl.DataFrame(self.scores["crashes"], _CRASH_SCHEMA)
        alerts = pl.DataFrame(self.scores["alerts"], _ALERT_SCHEMA)
        self.signals = from_polars(pl.DataFrame(signal_rows, _SIGNAL_SCHEMA), library)
        self.crashes = from_polars(parse_time_columns(crashes, "peak", "hit", "trough"), library)
        self.alerts = from_polars(parse_time_columns(alerts, "first", "last"), library)
        self.notes = [*messages, *result.warnings]

    def __repr__(self) -> str:
        scores = self.scores
        auc = scores["signals"]["risk"]["auc_calm"]
        headline = (
            f"<Backtest of {scores['blocks']:,} blocks of {scores['block']}: crashes "
            f"{len(scores['crashes'])}, the risk's AUC on calm blocks {auc and round(auc, 3)}>"
        )
        return "\n".join([headline, *self.notes])

    def _build_report(self) -> Report:
        return build_backtest_report(self._result)


def backtest(
    data: Any, *, signal: Any = None, library: FrameLibrary | None = None, **settings: Any
) -> Backtest:
    """Score the crash warnings on history, as `comove backtest` does.

    Args:
        data: A path, a long or wide pandas or polars frame, or a list of them.
        signal: Your own signals, where higher means riskier: the name of a column of the frame
            `data`, or a series, frame or file with times.
        library: That of the results. The default is that of `data`, and pandas for a path.
        settings: A market's settings, as in the configuration file.
    """
    with run_as_library() as messages:
        inputs, setup, signals = convert_inputs(data), create_setup(settings), None
        library = select_library(data, library)
        if signal is not None:
            inputs[0], frame = _split_signal(inputs[0], signal, setup.market)
            signals = UserSignals.from_frame(frame, setup.market)
        return Backtest(backtest_tables(inputs, setup, signals), library, messages)


def _split_signal(
    prices: TableInput, signal: Any, market: MarketConfig
) -> tuple[TableInput, pl.DataFrame]:
    """Return `prices` without the signal's column, if it has it, and the frame of the signal."""
    if not isinstance(signal, str | os.PathLike):
        return prices, to_polars(signal)
    if isinstance(signal, str) and isinstance(prices, pl.DataFrame) and signal in prices.columns:
        time_name = find_time_column(prices, market)
        frame = prices.select(time_name, signal).drop_nulls().unique(maintain_order=True)
        if frame[time_name].is_duplicated().any():
            raise InputError(f"the signal {signal} has several values at one time; it needs one")
        return prices.drop(signal), frame
    if not Path(signal).exists():
        raise InputError(f"signal {signal!r} is neither a file nor a column of a data frame")
    return prices, read_signal_file(Path(signal))
