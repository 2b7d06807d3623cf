"""Infer epoch units and convert local times, by the same rules for files and Kafka records.

Each rule has a NumPy or scalar form for Kafka and a Polars form for files.
"""

from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from comove_streams.times import MICROSECOND, MILLISECOND, SECOND, datetime_to_timestamp

# Minimum count -> nanoseconds per unit. After 1973 the ranges of these units do not overlap.
EPOCH_UNITS = frozendict({10**17: 1, 10**14: MICROSECOND, 10**11: MILLISECOND, 10**8: SECOND})

_MIN_COUNTS = np.array(sorted(EPOCH_UNITS), np.int64)
_UNITS_BY_RANGE = np.array([0, *(EPOCH_UNITS[count] for count in sorted(EPOCH_UNITS))], np.int64)


def infer_epoch_units(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Return the nanoseconds per unit of each epoch count, or 0 if no unit fits.

    A count of 0 is a common placeholder. It gets a unit, so that it is reported as `stamped_1970`.
    """
    units = _UNITS_BY_RANGE[np.searchsorted(_MIN_COUNTS, counts, side="right")]
    return np.where(counts == 0, SECOND, units)


def infer_epoch_unit_column(counts: pl.Expr) -> pl.Expr:
    """Apply `infer_epoch_units` to a Polars column, with null where no unit fits."""
    units = [pl.when(counts >= min_count).then(unit) for min_count, unit in EPOCH_UNITS.items()]
    return pl.coalesce(*units, pl.when(counts == 0).then(SECOND)).cast(pl.Int64)


def convert_local_datetime(value: datetime, zone: tzinfo) -> int | None:
    """Convert a naive datetime in `zone` to a timestamp.

    Return None for a local time that is ambiguous or nonexistent because the UTC offset changed.
    A guess could assign the trade to the wrong block.
    """
    local = value.replace(tzinfo=zone, fold=0)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        return None
    return datetime_to_timestamp(local)


def convert_local_column(timestamps: pl.Expr, zone: str) -> pl.Expr:
    """Apply `convert_local_datetime` to a Polars column of naive nanoseconds (None is null)."""
    local = timestamps.cast(pl.Datetime("ns"))
    return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").to_physical()
