"""Vendor file layouts, with synthetic values."""

import io
import zipfile

import pandas as pd
import pytest

from comove_streams.files import ReadOptions, read_open_prices
from comove_streams.times import DAY, HOUR, MAX_TIMESTAMP

START = 1_615_802_400  # 2021-03-15T10:00:00Z
HOUR_END, DAY_END = "2021-03-15T11:00:00Z", "2021-03-16T00:00:00Z"
KLINE_HEADER = "open_time,open,high,low,close,volume,close_time,quote_volume,count,a,b,ignore\n"
DATABENTO_HEADER = (
    "ts_recv,ts_event,rtype,publisher_id,instrument_id,action,side,depth,price,size,flags"
)
STOOQ_HEADER = "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\n"


def build_kline(second, close, units_per_second=1_000, volume=9):
    open_time, close_time = second * units_per_second, (second + 3_600) * units_per_second - 1
    return f"{open_time},1,8,1,{close},{volume},{close_time},9,9,9,9,0\n"


# Each case is (file name, content, symbol), and yields one block with the price 2.5.
INTRADAY_FILES = {
    "binance trades": (
        "AUSDT-trades-2021-03.csv",
        f"8,2.5,1,2.5,{START}000,True,True\n7,3,1,3,{START}000,False,True\n",
        "AUSDT",
    ),
    "binance trades with long ids": (
        "AUSDT-trades-2021-03-15.csv",
        f"1234567890,2.5,1,2.5,{START}000000,True,True\n",
        "AUSDT",
    ),
    "binance futures trades": (
        "AUSD_PERP-trades-2021-03.csv",
        f"id,price,qty,quote_qty,time,is_buyer_maker\n8,2.5,1,2.5,{START}000,true\n",
        "AUSD_PERP",
    ),
    "binance aggTrades": (
        "1000AUSDT-aggTrades-2021-03.csv",
        f"8,2.5,1,1234567890,1234567891,{START}000,True,True\n9,0,0,-1,-1,{START}001,True,True\n",
        "1000AUSDT",
    ),
    "binance futures aggTrades": ("A-aggTrades-2021-03.csv", f"8,2.5,1,5,6,{START}000,true\n", "A"),
    "binance aggTrades with header": (
        "A-aggTrades-2021-03.csv",
        "agg_trade_id,price,quantity,first_trade_id,last_trade_id,transact_time,is_buyer_maker\n"
        f"8,2.5,1,5,6,{START}000,true\n",
        "A",
    ),
    "binance klines": (
        "A-1h-2021-03.csv",
        build_kline(START, 2.5) + build_kline(START + 3_600, 2.5, volume=0),
        "A",
    ),
    "binance klines with header": ("A-1h-2021-03.csv", KLINE_HEADER + build_kline(START, 2.5), "A"),
    "kraken trades": ("XBTUSD.csv", f"{START},3,0.1\n{START}.5,2.5,0.1\n", "XBTUSD"),
    "kraken trades with sides": ("XBTUSD.csv", f"{START}.5,2.5,0.1,b,l,,77\n", "XBTUSD"),
    "kraken bars": ("XBTUSD_60.csv", f"{START},1,8,1,2.5,9,3\n", "XBTUSD"),
    "tardis": (
        "day.csv",
        "exchange,symbol,timestamp,local_timestamp,id,side,price,amount\n"
        f"x,A,{START}000002,{START + 9_999}000000,,buy,2.5,1\n"
        f"x,A,{START}000001,{START}000000,,buy,3,1\n",
        "A",
    ),
    "databento integers": (
        "x.trades.csv",
        f"{DATABENTO_HEADER},symbol\n1,{START}000000000,0,1,7,T,B,0,2500000000,1,0,A\n"
        f"1,{START}000000001,0,1,7,T,B,0,{2**63 - 1},1,0,A\n"
        f"1,{START}000000002,1,1,7,A,B,0,9,1,0,A\n",
        "A",
    ),
    "databento decimals": (
        "x.trades.csv",
        f"{DATABENTO_HEADER}\n,2021-03-15T10:00:00.000000001Z,0,1,7,T,B,0,2.500000000,1,0\n",
        "7",
    ),
    "databento bars": (
        "x.ohlcv-1h.csv",
        "ts_event,rtype,publisher_id,instrument_id,open,high,low,close,volume,symbol\n"
        f"{START}000000000,34,1,7,1000000000,8000000000,1000000000,2500000000,9,A\n",
        "A",
    ),
    "stooq hours": ("a.us.txt", STOOQ_HEADER + "A.US,60,20210315,120000,1,8,1,2.5,9,0\n", "A.US"),
    "stooq minutes": ("a.us.txt", STOOQ_HEADER + "A.US,5,20210315,110000,1,8,1,2.5,9,0\n", "A.US"),
    "date and time": (
        "a_us_h.csv",
        "Date,Time,Open,Close\n2021-03-15,10:00:00,1,3\n2021-03-15,10:30:00,1,2.5\n",
        "A.US",
    ),
    "alpaca json": (
        "x.jsonl",
        '{"S":"A","t":"2021-03-15T10:00:00Z","o":1,"h":8,"l":1,"c":3,"v":9}\n'
        '{"S":"A","t":"2021-03-15T10:01:00Z","o":1,"h":8,"l":1,"c":2.5,"v":9}\n',
        "A",
    ),
    "massive": (
        "2021-03-15.csv",
        "ticker,conditions,correction,exchange,id,price,sip_timestamp,size,tape\n"
        f'A,"14,41",0,1,9,2.5,{START}000000000,100,1\nA,"14,37",0,1,10,3,{START}000000001,5,1\n',
        "A",
    ),
}
DAILY_FILES = {
    "yahoo": (
        "0005.HK (1).csv",
        "Date,Open,High,Low,Close,Adj Close,Volume\n2021-03-12,null,null,null,null,null,null\n"
        "2021-03-15,1,8,1,5,2.5,0\n",
        "0005.HK",
    ),
    "stooq days": ("a.us.txt", STOOQ_HEADER + "A.US,D,20210315,000000,1,8,1,2.5,9,0\n", "A.US"),
    "stooq polish": ("NA.csv", "Data,Otwarcie,Najwyzszy,Zamkniecie\n2021-03-15,1,8,2.5\n", "NA"),
    "nasdaq": ("A.csv", "Date,Close/Last,Volume,Open\n03/15/2021,$2.50,9,$1.00\n", "A"),
}


@pytest.mark.parametrize("vendor", INTRADAY_FILES | DAILY_FILES)
def test_vendor_file_is_read_without_options(load_history, write_file, vendor):
    name, content, symbol = (INTRADAY_FILES | DAILY_FILES)[vendor]
    end = DAY_END if vendor in DAILY_FILES else HOUR_END
    assert load_history(write_file(content, name)).blocks == {end: {symbol: 2.5}}


def test_binance_archives_with_different_epoch_units_are_merged(load_history, write_file, tmp_path):
    midnight = 1_735_689_600
    for month, row in {
        "2024-12": build_kline(midnight - 3_600, 1),
        "2025-01": build_kline(midnight, 2, 10**6),
    }.items():
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr(f"AUSDT-1h-{month}.csv", row)
        write_file(buffer.getvalue(), f"spot/AUSDT-1h-{month}.zip")
        write_file("0123 AUSDT", f"spot/AUSDT-1h-{month}.zip.CHECKSUM")
    assert load_history(tmp_path / "spot").blocks == {
        "2025-01-01T00:00:00Z": {"AUSDT": 1},
        "2025-01-01T01:00:00Z": {"AUSDT": 2},
    }


@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_yfinance_two_level_header_is_read(load_history, tmp_path, by_ticker, writer):
    columns = pd.MultiIndex.from_product(
        [["Adj Close", "Close", "Open"], ["LOW", "NA"]], names=["Price", "Ticker"]
    )
    days = pd.DatetimeIndex(["2021-03-12", "2021-03-15"], name="Date")
    frame = pd.DataFrame([[1.5, None, 3, None, 4, None], [2.5, 7, 5, 8, 6, 9]], days, columns)
    frame = frame.swaplevel(axis=1).sort_index(axis=1) if by_ticker else frame
    getattr(frame, writer)(path := tmp_path / "download.xlsx")
    history = load_history(path)
    assert history.blocks == {"2021-03-13T00:00:00Z": {"LOW": 1.5}, DAY_END: {"LOW": 2.5, "NA": 7}}
    assert history.drops == {}


def test_last_hourly_bar_ends_at_session_close(load_history):
    rows = "".join(f"2021-03-15 {hour}:30:00-04:00,{hour}\n" for hour in (13, 14, 15))
    history = load_history("Price,Close\nTicker,A\nDatetime,\n" + rows, calendar="XNYS")
    assert history.blocks == {"2021-03-15T19:00:00Z": {"A": 13}, "2021-03-15T20:00:00Z": {"A": 15}}


def test_open_price_is_first_in_block_and_adjusted_like_close(write_file):
    def read_opens(content, block_length):
        blocks = read_open_prices(
            [write_file(content)], MAX_TIMESTAMP // 2, block_length, None, ReadOptions()
        )
        return blocks and [block.prices.tolist() for block in blocks]

    assert read_opens("Date,Open,Close,Adj Close\n2021-03-15,4,5,2.5\n", DAY) == [[2]]
    assert read_opens(
        f"time,open,close\n{START + 60},3,9\n{START},4,9\n{START + 120},5,9\n", HOUR
    ) == [[4]]
    assert read_opens("Date,Close\n2021-03-15,5\n", DAY) is None
