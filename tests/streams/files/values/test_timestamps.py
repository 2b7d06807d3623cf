"""Timestamp formats, epoch units, time zones and date order."""

import polars as pl
import pytest

from comove_streams.errors import InputError
from comove_streams.files import ReadDiagnostics, ReadOptions, read_trades
from comove_streams.times import MILLISECOND, SECOND

TIMESTAMP = 1_615_822_200 * SECOND  # 2021-03-15T15:30:00Z


def build_trades(*times):
    return "time,symbol,price\n" + "".join(
        f'"{time}",A,{price}\n' for price, time in enumerate(times, 1)
    )


@pytest.fixture
def read_timestamps(write_file):
    def read_timestamps(content, timezone=None, date_order=None):
        batches = read_trades(
            [write_file(content)], ReadDiagnostics(), options=ReadOptions(timezone, date_order)
        )
        return [time for batch in batches for time in batch.times.tolist()]

    return read_timestamps


@pytest.mark.parametrize(
    "text",
    [
        "2021-03-15T15:30:00Z",
        "2021-03-15T15:30:00",
        "2021-03-15 15:30",
        "2021-03-15 15:30:00 UTC",
        "2021-03-15 11:30:00-04:00",
        "2021-03-15 21:00:00 +0530",
        "2021-03-15 17:30:00+02",
        " 2021/03/15 15:30:00 ",
        "2021.03.15 15:30",
        "20210315 15:30:00",
        "20210315T153000Z",
        "202103151530",
        "15/03/2021 15:30",
        "15.03.2021 15:30:00,000",
        "3/15/2021 3:30 PM",
        "15 Mar 2021 15:30",
        "15-MAR-21 15:30",
        "Mar 15 21 15:30",
        "March 15, 2021 3:30:00 pm",
        "Mon, 15 Mar 2021 15:30:00 GMT",
        "20210315  11:30:00 US/Eastern",
        "2021-03-15 11:30:00 America/New_York",
        "2021-03-16 00:30:00 Japan",
        "2021-03-15 11:30 EDT",
        "3/15/2021 11:30 AM ET",
        "2021-03-15 16:30:00 CET",
        "2021-03-15T16:30:00+01:00[Europe/Paris]",
        "Mon Mar 15 2021 16:30:00 GMT+0100 (Central European Standard Time)",
        "1615822200",
        "1615822200.0",
        "1615822200000",
        "1615822200000000",
        "1615822200000000000",
    ],
)
def test_all_text_formats_parse_to_the_same_timestamp(read_timestamps, text):
    assert read_timestamps(build_trades(text)) == [TIMESTAMP]


def test_fractional_seconds_are_preserved(read_timestamps):
    times = build_trades("2021-03-15T15:30:00.000000001Z", "15/03/2021 15:30:00.25")
    assert read_timestamps(times) == [TIMESTAMP + 1, TIMESTAMP + 250 * MILLISECOND]
    assert read_timestamps(build_trades(TIMESTAMP + 1, "1615822200.25")) == [
        TIMESTAMP + 1,
        TIMESTAMP + 250 * MILLISECOND,
    ]


def test_12_am_is_midnight_and_12_pm_is_noon(read_timestamps):
    actual = read_timestamps(build_trades("3/15/2021 12:30 AM", "3/15/2021 12:30 PM"))
    assert actual == [TIMESTAMP - 15 * 3_600 * SECOND, TIMESTAMP - 3 * 3_600 * SECOND]


@pytest.mark.parametrize(
    "time",
    [
        pl.Series([TIMESTAMP // MILLISECOND]),
        pl.Series([TIMESTAMP // SECOND], dtype=pl.Int32),
        pl.Series([TIMESTAMP / SECOND]),
        pl.Series([TIMESTAMP]).cast(pl.Datetime("ns")),
        pl.Series([TIMESTAMP // MILLISECOND]).cast(pl.Datetime("ms", "Asia/Tokyo")),
        pl.Series(["2021-03-15T15:30:00Z"]),
    ],
    ids=lambda time: str(time.dtype),
)
def test_all_parquet_dtypes_parse_to_the_same_timestamp(read_timestamps, time):
    assert read_timestamps(pl.DataFrame({"time": time, "symbol": "A", "price": 1.0})) == [TIMESTAMP]


@pytest.mark.parametrize("column", ["price", "close"])
def test_milliseconds_and_microseconds_can_be_mixed(load_history, column):
    header = f"time,symbol,{column}\n"
    millisecond_rows = "1735682400000,A,1\n1735686000000,A,2\n"
    microsecond_rows = "1735689600000000,A,3\n1735693200000000,A,4\n"
    expected = {
        "2024-12-31T23:00:00Z": {"A": 1},
        "2025-01-01T00:00:00Z": {"A": 2},
        "2025-01-01T01:00:00Z": {"A": 3},
        "2025-01-01T02:00:00Z": {"A": 4},
    }
    assert load_history(header + millisecond_rows + microsecond_rows).blocks == expected
    assert load_history(header + microsecond_rows, header + millisecond_rows).blocks == expected
    assert (
        load_history(pl.read_csv((header + millisecond_rows + microsecond_rows).encode())).blocks
        == expected
    )


def test_timezone_applies_only_to_naive_times(read_timestamps):
    times = build_trades("2021-03-15 11:30:00", "2021-03-15T15:30:00Z", "2021-03-12 10:30:00")
    assert read_timestamps(times, "America/New_York") == [
        TIMESTAMP,
        TIMESTAMP,
        TIMESTAMP - 3 * 86_400 * SECOND,
    ]


def test_timezone_resolves_an_ambiguous_abbreviation(read_timestamps):
    assert read_timestamps(build_trades("2021-03-15 21:00 IST"), "Asia/Kolkata") == [TIMESTAMP]


def test_header_states_the_zone(read_timestamps):
    trades = build_trades("2021-03-15 16:30").replace("time", "Time (CET)")
    assert read_timestamps(trades) == [TIMESTAMP]


def test_hour_without_minutes_is_read_with_am_or_pm(read_timestamps):
    assert read_timestamps(build_trades("2021-03-15 03-PM")) == [TIMESTAMP - 1_800 * SECOND]


def test_assuming_utc_produces_a_warning(load_history):
    assert (
        "read as UTC (see --timezone)" in load_history(build_trades("2021-03-15 15:30")).warnings[0]
    )
    assert load_history(build_trades("2021-03-15 15:30"), timezone="UTC").warnings == []


def test_nonexistent_and_ambiguous_local_times_are_dropped(load_history):
    times = build_trades("2021-03-14 02:30", "2021-11-07 01:30", "2021-11-07 02:30")
    history = load_history(times, timezone="America/New_York")
    assert history.blocks == {"2021-11-07T08:00:00Z": {"A": 3}}
    assert history.drops == {"clock_change": 2}


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo", "America/New_York"])
def test_zero_timestamp_is_dropped_in_any_timezone(load_history, timezone):
    history = load_history(
        build_trades("1970-01-01 00:00:00", "2021-03-15T15:30:00Z"), timezone=timezone
    )
    assert history.blocks == {"2021-03-15T16:00:00Z": {"A": 2}}
    assert history.drops == {"stamped_1970": 1}


def test_date_order_comes_from_flag_or_any_unambiguous_row(read_timestamps):
    third_of_april, fourth_of_march = read_timestamps(
        build_trades("2021-04-03 15:30", "2021-03-04 15:30")
    )
    assert read_timestamps(build_trades("03/04/2021 15:30"), date_order="dmy") == [third_of_april]
    assert read_timestamps(build_trades("03/04/2021 15:30"), date_order="mdy") == [fourth_of_march]
    assert read_timestamps(build_trades("03/04/2021 15:30", "03/15/2021 15:30")) == [
        fourth_of_march,
        TIMESTAMP,
    ]


def test_date_in_footer_does_not_require_date_order(load_history):
    history = load_history(build_trades(TIMESTAMP, TIMESTAMP) + "Exported 01/02/2024\n")
    assert history.blocks == {"2021-03-15T16:00:00Z": {"A": 2}}
    assert history.drops == {"unreadable_time": 1}


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["03/04/2021"], {}, "'03/04/2021' on line 2 is ambiguous.*--date-order dmy"),
        (["21/03/04"], {}, "is ambiguous.*--date-order"),
        (["15/03/2021"], {"date_order": "mdy"}, "contradicts --date-order mdy; use dmy"),
        (["15/03/2021", "03/16/2021"], {}, "line 2 has the day first but .* line 3 the month"),
        (["2021-03-15"], {"timezone": "Mars"}, "--timezone 'Mars' is not a known zone"),
        (["44270.5"], {}, "line 2 has an unreadable time, '44270.5'; write times like"),
        (["1.61582E+12"], {}, "unreadable time"),
        (["2021-02-30 10:00"], {}, "unreadable time"),
        (["2021-03-15 10:00 IST"], {}, "unreadable time.*pass --timezone"),
        (["2021-03-15 10:00 Mars/Olympus"], {}, "unreadable time"),
        (["9999-12-31 00:00:00"], {}, "unreadable time"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(load_history, times, options, message):
    with pytest.raises(InputError, match=message):
        load_history(build_trades(*times), **options)
