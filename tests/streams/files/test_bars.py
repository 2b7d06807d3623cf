"""Bar length inference, and the assignment of bars to blocks."""

import datetime as dt
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from comove_streams.errors import InputError
from comove_streams.files.formats import lines
from comove_streams.times import DAY, HOUR, MINUTE, SECOND

START = 1_615_420_800  # 2021-03-11T00:00:00Z, a Thursday


def build_bars(*times):
    """Return CSV bars of one symbol, with the closes 1, 2, 3 and so on."""
    return "time,symbol,close\n" + "".join(
        f"{time},A,{price}\n" for price, time in enumerate(times, 1)
    )


def test_bar_is_a_trade_in_its_last_nanosecond(load_history):
    hourly_bars = build_bars("2021-03-11T10:00:00Z", "2021-03-11T11:00:00Z")
    assert load_history(hourly_bars).blocks == {
        "2021-03-11T11:00:00Z": {"A": 1},
        "2021-03-11T12:00:00Z": {"A": 2},
    }
    for fraction, expected_price in [("999999998", 1), ("999999999", 9)]:
        trade = f"time,symbol,price\n2021-03-11T10:59:59.{fraction}Z,A,9\n"
        assert load_history(hourly_bars, trade).blocks["2021-03-11T11:00:00Z"] == {
            "A": expected_price
        }


@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize(
    "content",
    [
        build_bars("2021-03-12", "2021-03-15"),
        build_bars("20210312", "20210315"),
        build_bars("2021-03-12 00:00:00", "2021-03-15 00:00:00"),
        build_bars("2021-03-12", "2021-03-15").replace("close", "price"),
        pl.DataFrame(
            {"time": [dt.date(2021, 3, 12), dt.date(2021, 3, 15)], "symbol": "A", "close": [1, 2]}
        ),
    ],
    ids=["dates", "compact", "midnights", "price column", "parquet"],
)
def test_daily_bar_ends_at_next_midnight_utc(load_history, content, timezone):
    history = load_history(content, timezone=timezone)
    assert history.block_length == DAY
    assert history.blocks == {"2021-03-13T00:00:00Z": {"A": 1}, "2021-03-16T00:00:00Z": {"A": 2}}


def test_bar_across_block_boundary_is_assigned_by_its_end(load_history):
    history = load_history(build_bars("2021-03-12T10:30Z", "2021-03-12T11:30Z"))
    assert history.blocks == {"2021-03-12T12:00:00Z": {"A": 1}, "2021-03-12T13:00:00Z": {"A": 2}}
    assert "bars of 1h cross block boundaries" in history.warnings[0]


@pytest.mark.parametrize("order", [1, -1], ids=["ascending", "descending"])
@pytest.mark.parametrize("chunk_bytes", [150, 2**20])
def test_short_bar_ends_when_the_next_bar_of_its_symbol_starts(
    load_history, monkeypatch, order, chunk_bytes
):
    monkeypatch.setattr(lines, "FIRST_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)
    rows, expected = [], defaultdict(dict)
    for day in (11, 12, 15, 16):
        for hour in range(14, 21):
            # The first bar of A lasts half an hour. All bars of B start at :30 and last an hour.
            rows.append(f"2021-03-{day}T{hour}:{30 if hour == 14 else 0:02}Z,A,{day}.{hour}\n")
            rows.append(f"2021-03-{day}T{hour}:30Z,B,{day}.{hour}\n")
            expected[f"2021-03-{day}T{hour + 1}:00:00Z"]["A"] = float(f"{day}.{hour}")
            expected[f"2021-03-{day}T{hour + 2}:00:00Z"]["B"] = float(f"{day}.{hour}")
    assert load_history("time,symbol,close\n" + "".join(rows[::order])).blocks == expected


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", ["10:59:59.999", "11:59:59.999"]),
        ("time", ["10:59:59", "11:59:59"]),
        ("close_time", ["11:00", "12:00"]),
    ],
)
def test_timestamp_at_the_end_of_a_bar_is_recognized(load_history, name, times):
    bars = build_bars(*(f"2021-03-11T{time}Z" for time in times)).replace("time", name)
    assert load_history(bars).blocks == {
        "2021-03-11T11:00:00Z": {"A": 1},
        "2021-03-11T12:00:00Z": {"A": 2},
    }


def test_unfinished_bar_is_dropped(load_history):
    history = load_history(build_bars("2025-06-15T14:00:00Z", "2025-06-15T15:00:00Z"))
    assert history.blocks == {"2025-06-15T15:00:00Z": {"A": 1}}
    assert history.drops == {"future": 1}


@pytest.mark.parametrize(
    ("bar_length", "block_length"),
    [(SECOND, HOUR), (5 * MINUTE, HOUR), (4 * HOUR, 4 * HOUR), (DAY, DAY)],
)
def test_block_length_defaults_to_bar_length_with_one_hour_minimum(
    load_history, bar_length, block_length
):
    assert (
        load_history(
            build_bars(*(START + index * bar_length // SECOND for index in range(30)))
        ).block_length
        == block_length
    )


def test_every_prefix_of_weekday_bars_yields_daily_blocks(load_history):
    days = np.busday_offset("2021-04-01", range(26), holidays=["2021-04-02"])
    all_blocks = list(load_history(build_bars(*days)).blocks.items())
    for day_count in range(1, len(days)):
        history = load_history(build_bars(*days[:day_count]))
        assert (history.block_length, list(history.blocks.items())) == (DAY, all_blocks[:day_count])


def test_overnight_gaps_do_not_increase_bar_length(load_history):
    times = [START + 3_600 * (24 * day + hour) for day in range(30) for hour in (12, 16)]
    assert load_history(build_bars(*times[1:-1])).block_length == 4 * HOUR


def test_sparse_trading_does_not_increase_bar_length(load_history):
    gaps = [2, 3, 2, 7, 2, 4] * 5 + [1] * 60
    history = load_history(build_bars(*(START + 60 * np.cumsum(gaps))), block_length=MINUTE)
    assert history.blocks["2021-03-11T00:03:00Z"] == {"A": 1}


def test_files_may_have_different_bar_lengths(load_history):
    history = load_history(build_bars("2021-03-10"), build_bars(START, START + 3_600))
    assert history.blocks == {"2021-03-11T00:00:00Z": {"A": 1}, "2021-03-12T00:00:00Z": {"A": 2}}


def test_length_of_single_bar_defaults_to_block_length(load_history):
    assert load_history(build_bars(START + 3_600), block_length=HOUR).blocks == {
        "2021-03-11T02:00:00Z": {"A": 1}
    }


@pytest.mark.parametrize(
    ("times", "block_length", "message"),
    [
        ([START + 3_600], None, "no symbol has two bars.*--block"),
        (["2021-03-01", "2021-03-08", "2021-03-15"], None, "7d apart.*daily or shorter"),
        (["2021-03-01", "2021-03-02"], HOUR, "1d apart, longer than --block 1h"),
        (
            START + 3_600 * np.cumsum([24] * 30 + [1] * 200),
            None,
            "most bars are 1h apart but the first ones 1d",
        ),
        (
            START + 3_600 * np.cumsum([24] * 200 + [1] * 30),
            None,
            "most bars are 1d apart but the last ones 1h",
        ),
    ],
)
def test_invalid_bar_spacing_is_rejected(load_history, times, block_length, message):
    with pytest.raises(InputError, match=message):
        load_history(build_bars(*times), block_length=block_length)
