"""The opening prices of sessions."""

import pandas as pd
import polars as pl
import pytest

from comove_streams.files import read_history
from comove_streams.times import MAX_TIMESTAMP, format_time

FIRST_END, SECOND_END = "2021-03-15T14:00:00Z", "2021-03-16T14:00:00Z"


def build_rows(frequency, start="13:30"):
    """Return two sessions, whose prices are 100, 101, 102... and 200, 201, 202..."""
    times = [
        pd.date_range(f"2021-03-{day} {start}", f"2021-03-{day} 19:59", freq=frequency, tz="UTC")
        for day in (15, 16)
    ]
    prices = [base + index for base in (100.0, 200.0) for index in range(len(times[0]))]
    return pl.DataFrame({"time": times[0].append(times[1]), "symbol": "A", "close": prices})


def read_opens(table, calendar):
    blocks = read_history([table], MAX_TIMESTAMP, calendar=calendar).blocks
    return {
        format_time(block.end): block.open_prices.tolist()
        for block in blocks
        if block.open_prices is not None
    }


@pytest.mark.parametrize("calendar", ["XNYS", None])
@pytest.mark.parametrize(
    ("rows", "factor"),
    [
        (build_rows("10min").rename({"close": "price"}), 1),
        (build_rows("10min").reverse(), 1),
        (build_rows("10min").with_columns(open=pl.col("close") * 0.75), 0.75),
        (build_rows("1h", "13:00").with_columns(open="close", adj_close=pl.col("close") / 2), 0.5),
    ],
    ids=["trades", "closes", "opens", "adjusted opens"],
)
def test_first_block_of_a_session_has_open_prices(rows, factor, calendar):
    expected = {FIRST_END: [100 * factor]} if calendar else {}
    assert read_opens(rows, calendar) == expected | {SECOND_END: [200 * factor]}


def test_close_of_a_block_length_bar_is_not_used_as_open():
    assert read_opens(build_rows("1h", "13:00"), "XNYS") == {}


def test_yfinance_opens_are_matched_by_ticker(write_file):
    header = "Price,Close,Close,Open,Open\nTicker,A,B,B,A\nDatetime,,,,\n"
    path = write_file(header + "2021-03-15T13:30Z,1,2,4,3\n2021-03-15T13:45Z,1,2,6,5\n")
    assert read_opens(path, "XNYS") == {FIRST_END: [3, 4]}
