"""Compare the blocks of real files with pandas, which shares no code with the reader."""

import numpy as np
import pandas as pd
import pytest

from comove_streams.files import ReadOptions, read_history
from comove_streams.times import DAY, HOUR, MAX_TIMESTAMP, MINUTE

NOW = MAX_TIMESTAMP // 2
TRADES_FILE = "trades/us_trades_2013.parquet"
CRYPTO_BARS_FILE = "bars/crypto_hourly_2017_2021.parquet"
DAILY_BARS_FILE = "bars/us_daily_2006_2007.parquet"
MINUTE_BARS_FILE = "bars/us_minute_2018.parquet"


def to_nanoseconds(times):
    return times.dt.as_unit("ns").astype("int64")


def to_frame(history):
    blocks = list(history.blocks)
    assert len(blocks) == history.block_count
    return pd.DataFrame(
        {
            "end": np.repeat(
                [block.end for block in blocks], [len(block.prices) for block in blocks]
            ),
            "symbol": [symbol for block in blocks for symbol in block.symbols],
            "price": np.concatenate([block.prices for block in blocks]),
        }
    )


def compute_last_prices(rows, block_length):
    rows = rows[rows.price > 0].sort_values("time", kind="stable")
    rows["end"] = rows.time - rows.time % block_length + block_length
    return rows.groupby(["end", "symbol"], as_index=False).price.last()


def compute_nearest_prices(rows, block_length):
    rows = rows.drop_duplicates(["symbol", "time"], keep="last")
    rows = rows.assign(end=(rows.time + block_length // 2) // block_length * block_length)
    rows = rows.assign(distance=(rows.time - rows.end).abs()).sort_values(["distance", "time"])
    return rows.groupby(["end", "symbol"], as_index=False).price.first()


def assert_frames_equal(actual, expected):
    assert len(expected) > 0
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.fixture(scope="module")
def trades(data_directory):
    rows = pd.read_parquet(data_directory / TRADES_FILE)
    return rows.assign(time=to_nanoseconds(rows.time))


@pytest.mark.parametrize("block_length", [MINUTE, HOUR])
@pytest.mark.parametrize(
    ("price_rule", "compute_expected"),
    [("last", compute_last_prices), ("nearest", compute_nearest_prices)],
)
def test_trades_match_pandas(data_directory, trades, block_length, price_rule, compute_expected):
    history = read_history([data_directory / TRADES_FILE], NOW, block_length, price_rule)
    assert_frames_equal(to_frame(history), compute_expected(trades, block_length))
    assert (history.drops, history.warnings) == ({}, [])


@pytest.mark.parametrize(
    ("name", "bar_length", "requested_length", "block_length"),
    [
        (CRYPTO_BARS_FILE, HOUR, None, HOUR),
        (CRYPTO_BARS_FILE, HOUR, DAY, DAY),
        (DAILY_BARS_FILE, DAY, None, DAY),
        ("bars/crypto_hourly_2021_2023.parquet", HOUR, None, HOUR),
        ("bars/us_daily_1990_2014.parquet", DAY, None, DAY),
        ("bars/europe_daily_2000_2015.parquet", DAY, None, DAY),
        ("bars/hongkong_daily_2000_2015.parquet", DAY, None, DAY),
        ("bars/us_industries_daily_1926_1989.parquet", DAY, None, DAY),
        (MINUTE_BARS_FILE, MINUTE, None, HOUR),
        (MINUTE_BARS_FILE, MINUTE, 5 * MINUTE, 5 * MINUTE),
    ],
)
def test_bars_match_pandas(data_directory, name, bar_length, requested_length, block_length):
    rows = pd.read_parquet(data_directory / name).rename(columns={"close": "price"})
    rows = rows.assign(time=to_nanoseconds(rows.time), price=rows.price.astype(float))
    assert (rows.time % bar_length).any() == (name == CRYPTO_BARS_FILE)
    rows = rows.sort_values("time", kind="stable")
    next_starts = rows.groupby("symbol").time.shift(-1, fill_value=MAX_TIMESTAMP)
    rows["time"] = np.minimum(rows.time + bar_length, next_starts) - 1
    history = read_history([data_directory / name], NOW, requested_length)
    assert history.block_length == block_length
    assert_frames_equal(to_frame(history), compute_last_prices(rows, block_length))


def test_vendor_files_match_pandas(data_directory):
    kraken_path, tardis_path = (
        data_directory / "trades/BCHEUR.csv",
        data_directory / "trades/tardis_bitmex_trades_XBTUSD.csv",
    )
    rows = pd.read_csv(kraken_path, names=["time", "price", "size"]).assign(symbol="BCHEUR")
    rows["time"] *= 10**9
    assert_frames_equal(to_frame(read_history([kraken_path], NOW)), compute_last_prices(rows, HOUR))
    rows = pd.read_csv(tardis_path).eval("time = timestamp * 1000")
    assert_frames_equal(to_frame(read_history([tardis_path], NOW)), compute_last_prices(rows, HOUR))


@pytest.mark.parametrize("price_rule", ["last", "rmt"])
def test_session_blocks_match_pandas_across_holiday_and_dst_transition(data_directory, price_rule):
    rows = pd.read_parquet(data_directory / MINUTE_BARS_FILE).rename(columns={"close": "price"})
    local_times = rows.time.dt.tz_convert("America/New_York")
    start_hour, end_hour = (9.5, 16) if price_rule == "last" else (9.5, 15.5)
    rows = rows[
        (local_times.dt.hour + local_times.dt.minute / 60).between(
            start_hour, end_hour, inclusive="left"
        )
    ]
    holidays = pd.to_datetime(["2018-02-19", "2018-03-30"], utc=True)
    rows = rows[~rows.time.dt.floor("D").isin(holidays)]
    rows["time"] = to_nanoseconds(rows.time) + MINUTE - 1
    actual = to_frame(
        read_history([data_directory / MINUTE_BARS_FILE], NOW, None, price_rule, "XNYS")
    )
    assert_frames_equal(
        actual,
        (compute_last_prices if price_rule == "last" else compute_nearest_prices)(rows, HOUR),
    )
    ends = pd.to_datetime(actual.end.unique())
    for day, hour in {"2018-03-09": 15, "2018-03-12": 14}.items():
        hours = ends[ends.floor("D") == day].hour.tolist()
        assert hours == list(range(hour, hour + (7 if price_rule == "last" else 6)))


def test_local_ticks_match_pandas_and_1970_rows_are_counted(data_directory):
    path = data_directory / "trades/india_ticks_2021.csv.gz"
    rows = pd.read_csv(path, parse_dates=["time"])
    rows = rows[rows.time.dt.year > 1970]
    rows["time"] = to_nanoseconds(rows.time.dt.tz_localize("Asia/Kolkata"))
    history = read_history([path], NOW, MINUTE, options=ReadOptions("Asia/Kolkata"))
    assert_frames_equal(to_frame(history), compute_last_prices(rows, MINUTE))
    assert history.drops == {"stamped_1970": 54_071}


@pytest.mark.parametrize(
    ("name", "until", "cutoffs"),
    [
        (TRADES_FILE, "2013-10-07 15:00", ["2013-10-07 09:00", "2013-10-07 13:47:11"]),
        # The second cutoff falls among bars that are not aligned to the hour.
        (CRYPTO_BARS_FILE, "2018-06-01", ["2017-08-17 07:00", "2018-02-10 03:00", "2018-03-01"]),
        (DAILY_BARS_FILE, "2006-04-01", ["2006-01-04", "2006-01-09", "2006-01-18"]),
        (
            MINUTE_BARS_FILE,
            "2018-02-23",
            ["2018-02-16 15:00", "2018-02-20 14:31", "2018-02-21 17:20"],
        ),
    ],
)
def test_truncation_changes_neither_earlier_blocks_nor_block_length(
    data_directory, tmp_path, name, until, cutoffs
):
    def read_truncated(time):
        path = tmp_path / "truncated.parquet"
        pd.read_parquet(data_directory / name, filters=[("time", "<", time)]).to_parquet(path)
        history = read_history([path], NOW)
        return history.block_length, to_frame(history)

    block_length, all_blocks = read_truncated(pd.Timestamp(until, tz="UTC"))
    for cutoff in pd.to_datetime(cutoffs, format="ISO8601", utc=True):
        truncated_length, truncated_blocks = read_truncated(cutoff)
        assert truncated_length == block_length
        assert_frames_equal(
            truncated_blocks[truncated_blocks.end <= cutoff.value],
            all_blocks[all_blocks.end <= cutoff.value],
        )


@pytest.mark.parametrize("name", [DAILY_BARS_FILE, TRADES_FILE])
def test_row_order_is_irrelevant(data_directory, tmp_path, name):
    # Row order breaks ties, so remove them.
    rows = pd.read_parquet(data_directory / name).head(500_000).drop_duplicates(["symbol", "time"])
    rows.to_parquet(tmp_path / "sorted")
    rows.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled")
    expected, actual = (read_history([tmp_path / file], NOW) for file in ("sorted", "shuffled"))
    assert actual.block_length == expected.block_length
    assert_frames_equal(to_frame(actual), to_frame(expected))
