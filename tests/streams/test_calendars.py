"""Test `SessionGrid` against the trading minutes of exchange_calendars."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from comove_streams.block_grid import MARKET_CLOSED
from comove_streams.calendars import create_grid
from comove_streams.errors import InputError
from comove_streams.times import DAY, HOUR, MAX_TIMESTAMP, MIN_TIMESTAMP, MINUTE

NEW_YORK = "America/New_York"


def parse_local_time(text, zone=NEW_YORK):
    return pd.Timestamp(text, tz=zone).value


def format_local_ends(grid, day):
    """Format the block ends of `day` in the exchange's local time."""
    start = parse_local_time(day, grid.timezone)
    ends = grid.list_ends(start, start + DAY, 1_000)
    return " ".join(pd.Timestamp(end, tz=grid.timezone).strftime("%H:%M") for end in ends)


@pytest.mark.parametrize("name", ["XNYS", "XHKG", "XTKS", "XBOM", "XASX", "XLON"])
@pytest.mark.parametrize("length", [5 * MINUTE, HOUR, 4 * HOUR])
@pytest.mark.slow
def test_every_minute_of_a_year_maps_to_the_correct_block(name, length):
    calendar = exchange_calendars.get_calendar(name, start="2018-01-01", end="2018-12-31")
    minutes = pd.DataFrame({"time": calendar.minutes_nanos})
    local_times = calendar.minutes.tz_convert(calendar.tz).tz_localize(None)
    interval_ids = (minutes.time.diff() != MINUTE).cumsum()
    blocks = minutes.groupby([interval_ids, local_times.floor(pd.Timedelta(length))]).time
    starts, ends = blocks.transform("min"), blocks.transform("max") + MINUTE

    grid = create_grid(length, calendar=name)
    all_minutes = np.arange(minutes.time.min() - HOUR, minutes.time.max() + HOUR, MINUTE)
    expected = ends.set_axis(minutes.time).reindex(all_minutes, fill_value=MARKET_CLOSED)
    np.testing.assert_array_equal(grid.get_block_ends(all_minutes), expected)
    np.testing.assert_array_equal(grid.get_block_ends(all_minutes + MINUTE - 1), expected)
    assert (
        grid.list_ends(int(all_minutes[0]), int(all_minutes[-1]), 900)
        == ends.unique()[:900].tolist()
    )
    assert [grid.get_start(end) for end in ends[::211]] == starts[::211].tolist()
    assert [grid.is_open(time) for time in all_minutes[::997]] == (
        expected[::997] != MARKET_CLOSED
    ).tolist()


@pytest.mark.parametrize(
    ("name", "rule", "day", "ends"),
    [
        ("XNYS", "last", "2018-03-09", "10:00 11:00 12:00 13:00 14:00 15:00 16:00"),
        ("nyse", "nearest", "2018-03-12", "10:00 11:00 12:00 13:00 14:00 15:00 16:00"),
        ("XNYS", "rmt", "2018-03-12", "10:00 11:00 12:00 13:00 14:00 15:00"),
        ("XNYS", "last", "2018-11-23", "10:00 11:00 12:00 13:00"),
        ("XNYS", "rmt", "2018-11-23", "10:00 11:00 12:00"),
        ("XNYS", "last", "2018-03-30", ""),
        ("XTKS", "last", "2018-03-12", "10:00 11:00 11:30 13:00 14:00 15:00"),
        ("XTKS", "rmt", "2018-03-12", "10:00 11:00 13:00 14:00"),
        ("XHKG", "last", "2018-12-24", "10:00 11:00 12:00"),
        ("XBOM", "last", "2018-03-12", "10:00 11:00 12:00 13:00 14:00 15:00 15:30"),
    ],
)
def test_block_ends_follow_the_session(name, rule, day, ends):
    assert format_local_ends(create_grid(HOUR, rule, name), day) == ends


@pytest.mark.parametrize("name", ["XNYS", "XTKS", "XBOM"])
@pytest.mark.parametrize("rule", ["nearest", "rmt"])
def test_trade_prices_the_closest_end_within_half_a_block(name, rule):
    grid = create_grid(HOUR, rule, name)
    times = np.arange(parse_local_time("2018-03-08"), parse_local_time("2018-03-14"), 5 * MINUTE)
    ends = grid.list_ends(int(times[0]) - DAY, int(times[-1]) + DAY, 1_000)
    expected = []
    for time in times.tolist():
        candidates = [end for end in ends if end - HOUR // 2 <= time < end + HOUR // 2]
        closest = min(candidates, key=lambda end: (abs(end - time), -end), default=MARKET_CLOSED)
        expected.append(closest if grid.is_open(time) else MARKET_CLOSED)
    assert grid.get_block_ends(times).tolist() == expected


@pytest.mark.parametrize("name", ["XNYS", "XHKG", "CMES", "24/7"])
def test_daily_block_is_one_session(name):
    calendar = exchange_calendars.get_calendar(name, start="2018-01-01", end="2018-12-31")
    opens, closes = calendar.opens_nanos, calendar.closes_nanos
    grid = create_grid(DAY, "nearest", name)
    assert grid.list_ends(int(opens[0]), int(closes[-1]), 400) == closes.tolist()
    assert (
        grid.get_block_ends(opens).tolist()
        == grid.get_block_ends(closes - 1).tolist()
        == closes.tolist()
    )
    assert [grid.get_start(close) for close in closes.tolist()] == opens.tolist()
    assert grid.get_bar_ends(calendar.sessions_nanos, DAY).tolist() == closes.tolist()


def test_is_open_is_independent_of_block_boundaries():
    assert create_grid(HOUR, "rmt", "XNYS").is_open(parse_local_time("2018-03-12 15:45"))
    assert not create_grid(DAY, "last", "XHKG").is_open(
        parse_local_time("2018-03-12 12:30", "Asia/Hong_Kong")
    )


def test_daily_bar_ends_at_the_close_of_its_date_or_has_no_session():
    dates = np.array([parse_local_time(f"2018-03-{day}", "UTC") for day in (11, 12)])
    ends = create_grid(DAY, calendar="XASX").get_bar_ends(dates, DAY)
    close = parse_local_time("2018-03-12 16:00", "Australia/Sydney")
    assert ends.tolist() == [MIN_TIMESTAMP, close]


def test_bar_end_is_truncated_at_the_close():
    starts = np.array(
        [parse_local_time(f"2018-03-12 {time}") for time in ("09:00", "15:30", "16:00")]
    )
    ends = create_grid(HOUR, calendar="XNYS").get_bar_ends(starts, HOUR)
    assert ends.tolist() == [
        parse_local_time(f"2018-03-12 {time}") for time in ("10:00", "16:00", "17:00")
    ]


@pytest.mark.parametrize("rule", ["last", "nearest", "rmt"])
def test_outlier_timestamps_are_market_closed_and_do_not_affect_valid_ones(rule):
    grid = create_grid(HOUR, rule, "XTKS")
    outliers = [MIN_TIMESTAMP, -1, 0, 5 * HOUR, parse_local_time("2100-03-01 21:00"), MAX_TIMESTAMP]
    assert grid.get_block_ends(np.array(outliers)).tolist() == [MARKET_CLOSED] * len(outliers)
    assert grid.get_block_ends(np.array([], np.int64)).tolist() == []
    valid_time = parse_local_time("2018-03-12 09:45", "Asia/Tokyo")
    assert grid.get_block_ends(np.array([*outliers, valid_time]))[-1] == valid_time + 15 * MINUTE


def test_schedule_is_extended_across_decades():
    grid = create_grid(HOUR, calendar="XNYS")
    assert grid.get_next_end(parse_local_time("2019-12-31 16:00")) == parse_local_time(
        "2020-01-02 10:00"
    )
    assert grid.get_next_end(parse_local_time("2001-09-10 16:00")) == parse_local_time(
        "2001-09-17 10:00"
    )


def test_errors_suggest_a_fix():
    with pytest.raises(InputError, match="did you mean XNYS"):
        create_grid(HOUR, calendar="XNYSE")
    with pytest.raises(InputError, match="add --calendar"):
        create_grid(HOUR, "rmt")
    with pytest.raises(InputError, match="upgrade exchange_calendars"):
        create_grid(HOUR, calendar="XSHG").get_next_end(parse_local_time("2055-01-01"))
