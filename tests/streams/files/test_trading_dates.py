"""A daily bar belongs to its trading date, for any timestamp convention."""

import pandas as pd
import polars as pl
import pytest

from comove_streams.files.formats import lines
from comove_streams.times import DAY, HOUR

# The period includes the daylight saving transitions of America, Europe and Australia.
WEEKDAYS = pd.bdate_range("2021-03-03", "2021-04-14")
ALL_DAYS = pd.date_range("2021-03-03", "2021-04-14")


def build_times(dates, zone, time_of_day="00:00:00"):
    return (dates + pd.Timedelta(time_of_day)).tz_localize(zone)


def build_bars(times, column="close", symbol="A"):
    return pd.DataFrame({"time": times, "symbol": symbol, column: range(100, 100 + len(times))})


def build_expected_blocks(dates, *symbols):
    return {
        f"{date + pd.Timedelta(days=1):%Y-%m-%d}T00:00:00Z": dict.fromkeys(symbols or "A", price)
        for price, date in enumerate(dates, 100)
    }


@pytest.mark.parametrize("encoding", ["offset", "utc", "parquet"])
@pytest.mark.parametrize(
    ("zone", "time_of_day"),
    [
        ("America/New_York", "00:00:00"),
        ("America/New_York", "09:30:00"),
        ("America/New_York", "16:00:00"),
        ("America/New_York", "23:59:59.999"),
        # Futures and currencies open on the previous evening.
        ("America/New_York", "-07:00:00"),
        ("Europe/London", "00:00:00"),
        ("Europe/Madrid", "00:00:00"),
        ("Asia/Kolkata", "00:00:00"),
        ("Asia/Tokyo", "00:00:00"),
        ("Asia/Tokyo", "23:59:59"),
        ("Australia/Sydney", "10:00:00"),
        ("Pacific/Auckland", "00:00:00"),
    ],
)
def test_weekday_bar_belongs_to_its_trading_date(load_history, zone, time_of_day, encoding):
    times = build_times(WEEKDAYS, zone, time_of_day)
    bars = build_bars(times.tz_convert("UTC") if encoding == "utc" else times)
    content = pl.from_pandas(bars) if encoding == "parquet" else bars.to_csv(index=False)
    assert load_history(content).blocks == build_expected_blocks(WEEKDAYS)


@pytest.mark.parametrize(
    "times",
    [
        build_times(ALL_DAYS, "UTC").tz_convert("America/New_York"),
        build_times(ALL_DAYS, "UTC").tz_convert("Australia/Sydney"),
        build_times(ALL_DAYS, "Asia/Hong_Kong").tz_convert("UTC"),
        build_times(ALL_DAYS, "America/New_York"),
        build_times(ALL_DAYS, "UTC", "23:59:59.999"),
    ],
)
def test_bar_of_a_market_that_never_closes_belongs_to_its_date(load_history, times):
    assert load_history(build_bars(times).to_csv()).blocks == build_expected_blocks(ALL_DAYS)


def test_markets_in_one_file_are_aligned_with_a_warning(load_history):
    bars = pd.concat(
        build_bars(build_times(WEEKDAYS, zone, time_of_day).tz_convert("UTC"), symbol=symbol)
        for symbol, zone, time_of_day in [
            ("A", "Asia/Tokyo", "00:00:00"),
            ("B", "America/New_York", "09:30:00"),
        ]
    )
    history = load_history(bars.to_csv())
    assert history.blocks == build_expected_blocks(WEEKDAYS, "A", "B")
    assert "stamped 15:00 are assigned to the next date" in history.warnings[0]
    assert "daily correlations between them are understated" in history.warnings[1]


def test_first_chunk_without_a_weekend_uses_the_weekdays_of_the_next(load_history, monkeypatch):
    monkeypatch.setattr(lines, "FIRST_CHUNK_BYTES", 40)
    bars = build_bars(build_times(WEEKDAYS, "Asia/Tokyo").tz_convert("UTC"))
    assert load_history(bars.to_csv()).blocks == build_expected_blocks(WEEKDAYS)


def test_single_market_produces_no_warning(load_history):
    bars = build_bars(build_times(WEEKDAYS, "America/New_York"))
    assert load_history(bars.to_csv()).warnings == []


def test_bar_stamp_close_preserves_the_date_of_an_afternoon_timestamp(load_history):
    bars = build_bars(build_times(ALL_DAYS, "UTC", "16:00:00")).to_csv()
    assert "see --bar-stamp" in load_history(bars).warnings[0]
    assert load_history(bars, bar_stamp="close").blocks == build_expected_blocks(ALL_DAYS)


def test_blocks_are_read_back_with_their_labels(load_history):
    blocks = build_bars(build_times(WEEKDAYS, "UTC", "24:00:00"), "price").to_csv()
    assert load_history(blocks, bar_stamp="close").blocks == build_expected_blocks(WEEKDAYS)


@pytest.mark.parametrize(
    ("dates", "zone", "time_of_day"),
    [
        (ALL_DAYS, "UTC", "24:00:00"),
        (ALL_DAYS, "UTC", "24:02:11"),
        (ALL_DAYS, "UTC", "16:00:00"),
        (WEEKDAYS, "UTC", "00:00:00"),
        (WEEKDAYS, "America/New_York", "00:00:00"),
    ],
)
def test_daily_snapshots_are_daily_closes(load_history, dates, zone, time_of_day):
    prices = build_bars(build_times(dates, zone, time_of_day), "price").to_csv()
    history = load_history(prices)
    assert (history.block_length, history.blocks) == (DAY, build_expected_blocks(dates))
    assert load_history(prices, block_length=HOUR).block_count == len(dates)


def test_calendar_aligns_utc_timestamps_to_the_session_close(load_history):
    times = build_times(pd.bdate_range("2021-03-03", periods=2), "Asia/Tokyo").tz_convert("UTC")
    assert load_history(build_bars(times).to_csv(), calendar="XTKS").blocks == {
        "2021-03-03T06:00:00Z": {"A": 100},
        "2021-03-04T06:00:00Z": {"A": 101},
    }


def test_zero_date_in_a_later_history_is_dropped(load_history):
    history = load_history(build_bars(WEEKDAYS).to_csv(index=False) + "1970-01-01,A,5\n")
    assert (history.blocks, history.drops) == (build_expected_blocks(WEEKDAYS), {"stamped_1970": 1})
