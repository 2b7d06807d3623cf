"""Test that files (Polars) and Kafka records (NumPy, datetime) follow the same time rules."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from comove_streams.time_conversion import (
    convert_local_column,
    convert_local_datetime,
    infer_epoch_unit_column,
    infer_epoch_units,
)
from comove_streams.times import MICROSECOND, MILLISECOND, SECOND, datetime_to_timestamp


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (-1_700_000_000, None),
        (0, SECOND),
        (1, None),
        (10**8 - 1, None),
        (10**8, SECOND),
        (10**11 - 1, SECOND),
        (10**11, MILLISECOND),
        (10**14 - 1, MILLISECOND),
        (10**14, MICROSECOND),
        (10**17 - 1, MICROSECOND),
        (10**17, 1),
    ],
)
def test_epoch_unit_is_inferred_from_magnitude(count, expected):
    assert infer_epoch_units(np.array([count])).tolist() == [expected or 0]
    assert pl.select(infer_epoch_unit_column(pl.lit(count, pl.Int64))).item() == expected


@pytest.mark.parametrize(
    ("local_text", "utc_text"),
    [
        ("2024-03-10 01:59:59", "2024-03-10 06:59:59Z"),
        ("2024-03-10 02:00:00", None),
        ("2024-03-10 03:00:00", "2024-03-10 07:00:00Z"),
        ("2024-11-03 00:59:59", "2024-11-03 04:59:59Z"),
        ("2024-11-03 01:00:00", None),
        ("2024-11-03 01:59:59", None),
        ("2024-11-03 02:00:00", "2024-11-03 07:00:00Z"),
    ],
)
def test_ambiguous_and_nonexistent_local_times_are_invalid(local_text, utc_text):
    zone, local_time = "America/New_York", datetime.fromisoformat(local_text)
    expected = utc_text and datetime_to_timestamp(datetime.fromisoformat(utc_text))
    assert convert_local_datetime(local_time, ZoneInfo(zone)) == expected
    column = pl.lit(local_time).dt.epoch("ns")
    assert pl.select(convert_local_column(column, zone)).item() == expected
