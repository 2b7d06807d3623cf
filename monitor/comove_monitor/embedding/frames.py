"""Convert between the user's pandas or polars frames and the engine's inputs and results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
lazy import pandas as pd

from comove_detectors.base import Reading
from comove_monitor.alerts.alert import Alert
from comove_streams.errors import InputError
from comove_streams.files import TableInput
from comove_streams.types import Block

type FrameLibrary = Literal["pandas", "polars"]

_TIME_DTYPE = pl.Datetime("ns", "UTC")


def convert_inputs(data: Any) -> list[TableInput]:
    """Convert a path, a frame, or a list of them."""
    items = data if isinstance(data, list | tuple) else [data]
    if not items:
        raise InputError("data is an empty list; pass a path or a data frame")
    return [
        Path(item) if isinstance(item, str | os.PathLike) else to_polars(item) for item in items
    ]


def select_library(data: Any, library: FrameLibrary | None) -> FrameLibrary:
    """Return `library` if it is set, else the library of `data`, which is pandas for a path."""
    if library not in (None, "pandas", "polars"):
        raise InputError(f"library must be pandas or polars, not {library!r}")
    first = data[0] if isinstance(data, list | tuple) and data else data
    return library or ("polars" if isinstance(first, pl.DataFrame | pl.LazyFrame) else "pandas")


def to_polars(frame: Any) -> pl.DataFrame:
    """Convert a frame. A pandas index becomes columns, unless it only numbers the rows."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(
            f"expected a path, or a pandas or polars frame, not {type(frame).__name__}"
        )
    frame = pd.DataFrame(frame)
    frame = frame.set_axis(frame.columns.map(str).to_flat_index(), axis="columns")
    index = frame.index
    if isinstance(index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    has_labels = index.name is not None or not pd.api.types.is_integer_dtype(index)
    is_repeated = index.nlevels == 1 and index.name in frame.columns
    try:
        return pl.from_pandas(frame, include_index=has_labels and not is_repeated)
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"cannot read the pandas frame: {error}") from None


def from_polars(frame: pl.DataFrame, library: FrameLibrary) -> Any:
    return frame if library == "polars" else frame.to_pandas()


def create_readings_frame(
    ends: Sequence[int], readings: Sequence[Reading], fields: Sequence[str]
) -> pl.DataFrame:
    columns = [pl.Series("time", ends, pl.Int64).cast(_TIME_DTYPE)]
    for name in fields:
        values = [reading.get(name) for reading in readings]
        is_integer = set(map(type, values)) - {type(None)} == {int}
        columns.append(pl.Series(name, values, pl.Int64 if is_integer else pl.Float64))
    return pl.DataFrame(columns)


def create_blocks_frame(blocks: Sequence[Block]) -> pl.DataFrame:
    ends = np.repeat([block.end for block in blocks], [len(block.symbols) for block in blocks])
    return pl.DataFrame(
        [
            pl.Series("time", ends, pl.Int64).cast(_TIME_DTYPE),
            pl.Series(
                "symbol", [symbol for block in blocks for symbol in block.symbols], pl.String
            ),
            pl.Series("price", np.concatenate([block.prices for block in blocks])),
        ]
    )


def create_alerts_frame(alerts: Sequence[Alert], library: FrameLibrary) -> Any:
    """Return one row per alert. `evidence` is a dict in pandas, and JSON text in polars."""
    columns = {name: [getattr(each, name) for each in alerts] for name in Alert.__struct_fields__}
    columns["evidence"] = [msgspec.json.encode(alert.evidence).decode() for alert in alerts]
    frame = parse_time_columns(
        pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), "time", "since"
    )
    if library == "polars":
        return frame
    return frame.to_pandas().assign(evidence=list(map(msgspec.json.decode, columns["evidence"])))


def parse_time_columns(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Parse the columns `names`, which contain RFC 3339 text."""
    return frame.with_columns(pl.col(*names).str.to_datetime("%+", time_unit="ns", time_zone="UTC"))


def create_matrix_frame(symbols: Sequence[str], values: Any) -> Any:
    """Return a pandas frame, since polars has no row labels."""
    return pd.DataFrame(values, index=list(symbols), columns=list(symbols))
