"""Read a user's own signals, and align them with the blocks without look-ahead."""

from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from comove_detectors.arrays import FloatArray, IndexArray
from comove_monitor.config.factories import load_timezone
from comove_monitor.config.schema import MarketConfig
from comove_streams.errors import InputError
from comove_streams.kafka.codecs.arrow import ArrowTable
from comove_streams.kafka.codecs.coercion import CLOCK_CHANGE_TIME, coerce_times
from comove_streams.times import DAY

MAX_SIGNALS = 20
_TIME_NAMES = ("time", "timestamp", "date", "datetime")


@dataclass(frozen=True, slots=True)
class UserSignals:
    """Signals by name, with one value for each of the sorted `times`. Higher means riskier.

    A row is treated like a bar: it is known one row interval after its timestamp or, if
    `is_stamped_at_close`, at its timestamp. `dates` has the local date of each row as midnight
    UTC, if the timestamps have no time of day.
    """

    times: IndexArray
    dates: IndexArray | None
    columns: dict[str, FloatArray]
    is_stamped_at_close: bool

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, market: MarketConfig) -> Self:
        """Use every column but the time column as a signal. A repeated time's last row counts."""
        time_name = find_time_column(frame, market)
        values = frame.drop(time_name)
        if not 1 <= values.width <= MAX_SIGNALS or frame[time_name].n_unique() < 2:
            raise InputError(
                f"the signal needs a time column, 1 to {MAX_SIGNALS} columns of numbers and at "
                f"least 2 times, but has {frame.width} columns and {frame.height} rows"
            )
        for name, dtype in values.schema.items():
            if not (dtype.is_numeric() or dtype == pl.Boolean):
                raise InputError(f"the signal column {name} must hold numbers, not {dtype}")
        times, dates = _convert_times(frame[time_name], market)
        order = np.argsort(times, kind="stable")
        rows = order[np.append(np.diff(times[order]) > 0, True)]
        columns = {column.name: column.cast(pl.Float64).to_numpy()[rows] for column in values}
        dates = None if dates is None else dates[rows]
        return cls(times[rows], dates, columns, market.bar_stamp == "close")

    def align_values(self, ends: IndexArray, block_length: int) -> dict[str, FloatArray]:
        """Return each signal's latest known value at each of the block `ends`, or NaN."""
        times = self.times
        if self.dates is not None and block_length == DAY:
            # A calendar ends a daily block at the close, before the midnight after its date.
            times, ends = self.dates, -(-ends // DAY) * DAY
        interval = int(np.quantile(np.diff(times), 0.5, method="lower"))
        known_times = times if self.is_stamped_at_close else times + interval
        rows = np.searchsorted(known_times, ends, "right") - 1
        is_covered = (rows >= 0) & (ends < known_times[-1] + max(interval, block_length))
        if not is_covered.any():
            raise InputError("the signal has no value in the period of the prices")
        return {
            name: np.where(is_covered & np.isfinite(values[rows]), values[rows], np.nan)
            for name, values in self.columns.items()
        }


def read_signal_file(path: Path) -> pl.DataFrame:
    try:
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False)
        return pl.read_csv(path, try_parse_dates=False, infer_schema_length=None, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot read the signal as CSV or Parquet: {cause}") from None


def find_time_column(frame: pl.DataFrame, market: MarketConfig) -> str:
    """Return the configured column, or the first with a temporal type, or with a known name."""
    names = [name for name in frame.columns if name == market.time_column]
    names += [name for name, dtype in frame.schema.items() if dtype in (pl.Date, pl.Datetime)]
    names += [name for name in frame.columns if name.lower() in _TIME_NAMES]
    if not names:
        raise InputError(f"the signal needs a column of times, named {' or '.join(_TIME_NAMES)}")
    return names[0]


def _convert_times(column: pl.Series, market: MarketConfig) -> tuple[IndexArray, IndexArray | None]:
    """Return the timestamps, and the local dates if no timestamp has a time of day."""
    dates = None
    if column.dtype == pl.String:
        column = column.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1}T00:00")
        if column.str.contains(r"^.{10}[T ]00:00(:00(\.0+)?)?([-+Z].*)?$").all():
            dates = column.str.head(10).str.to_date(strict=False)
    elif column.dtype in (pl.Date, pl.Datetime):
        column = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        if (column.dt.time().to_physical() == 0).all():
            dates = column.dt.date()
    timezone = load_timezone(market.timezone) or UTC
    table = ArrowTable([0], [column.to_frame("time").to_arrow()], timezone)
    times = coerce_times(table.get_column("time"), timezone)
    if len(invalid_rows := np.flatnonzero((times <= CLOCK_CHANGE_TIME) | (times == 0))):
        row = int(invalid_rows[0])
        raise InputError(
            f"row {row + 1:,} of the signal has the time {column[row]!r}; "
            "write an ISO 8601 date or time, or an epoch"
        )
    if dates is None:
        return times, None if (times % DAY).any() else times
    return times, dates.to_physical().to_numpy().astype(np.int64) * DAY
