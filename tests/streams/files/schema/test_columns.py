"""Wide tables, custom column names, and the flags that select columns."""

import pandas as pd
import pytest

from comove_streams.errors import InputError

FRIDAY_END, MONDAY_END = "2021-03-13T00:00:00Z", "2021-03-16T00:00:00Z"
WIDE_TABLE = "Date,NA,0005,LOW,T\n2021-03-12,1.5,,3,4\n2021-03-15,2.5,7,3,4\n"
EXPECTED_BLOCKS = {
    FRIDAY_END: {"NA": 1.5, "LOW": 3, "T": 4},
    MONDAY_END: {"NA": 2.5, "0005": 7, "LOW": 3, "T": 4},
}


@pytest.mark.parametrize(
    "content",
    [
        WIDE_TABLE,
        WIDE_TABLE.removeprefix("Date"),
        WIDE_TABLE.replace("Date", "Datum").replace(",", ";").replace(".", ","),
        "Closing prices\nExported,2021-03-16\n\n" + WIDE_TABLE,
        WIDE_TABLE.replace("Date", "Ticker").replace("T\n", "T\nDate,,,,\n"),
        WIDE_TABLE.replace("\n", ",\n"),
        WIDE_TABLE.replace("T\n", "T,Remarks\n").replace("4\n", "4,checked by the desk\n"),
        "Date,NA.Close,NA.Volume,0005.Close,LOW.Close,T.Close\n"
        "2021-03-12,1.5,99,,3,4\n2021-03-15,2.5,99,7,3,4\n",
    ],
)
def test_wide_table_has_one_column_per_symbol(load_history, content):
    history = load_history(content)
    assert (history.blocks, history.drops) == (EXPECTED_BLOCKS, {})


@pytest.mark.parametrize("writer", ["to_parquet", "to_excel"])
def test_wide_frame_written_by_pandas_is_read(load_history, write_file, tmp_path, writer):
    frame = pd.read_csv(write_file(WIDE_TABLE), index_col=0, parse_dates=True).rename_axis(None)
    getattr(frame, writer)(path := tmp_path / "wide.xlsx")
    assert load_history(path).blocks == EXPECTED_BLOCKS


def test_tickers_may_equal_known_column_names(load_history):
    history = load_history(",DAY,TS,OPEN,A,B,C,D\n2021-03-15,1.5,2.5,3,4,5,6,7\n")
    assert list(history.blocks[MONDAY_END]) == ["A", "B", "C", "D", "DAY", "OPEN", "TS"]


CUSTOM_NAMES_TABLE = (
    "day,at,permno,px,vol\n2021-03-15,93000,10107,2.5,9\n2021-03-15,93000,14593,7,9\n"
)


@pytest.mark.parametrize(
    ("content", "time", "symbol", "price"),
    [
        (CUSTOM_NAMES_TABLE, "day+AT", "permno", "px"),
        (CUSTOM_NAMES_TABLE.partition("\n")[2], "1+2", "3", "4"),
    ],
)
def test_flags_select_columns_by_name_or_position(load_history, content, time, symbol, price):
    history = load_history(content, time_column=time, symbol_column=symbol, price_column=price)
    assert history.blocks == {"2021-03-15T10:00:00Z": {"10107": 2.5, "14593": 7}}


def test_flags_select_raw_close_and_symbol_from_file_name(load_history, write_file):
    path = write_file("Date,Name,Close,Adj Close\n2021-03-15,Acme Inc,5,2.5\n", "ACME.csv")
    history = load_history(path, close_column="Close", symbol_column="none")
    assert history.blocks == {MONDAY_END: {"ACME": 5}}


def test_bar_stamp_close_treats_timestamp_as_bar_end(load_history):
    rows = "time,symbol,price\n2021-03-15T10:00:00Z,A,1\n2021-03-15T11:00:00Z,A,2\n"
    assert load_history(rows, bar_stamp="close").blocks == {
        "2021-03-15T10:00:00Z": {"A": 1},
        "2021-03-15T11:00:00Z": {"A": 2},
    }


def test_symbols_option_excludes_other_symbols(load_history):
    history = load_history(WIDE_TABLE, symbols=["na"])
    assert history.blocks == {FRIDAY_END: {"NA": 1.5}, MONDAY_END: {"NA": 2.5}}
    assert history.drops == {"other_symbol": 5}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CUSTOM_NAMES_TABLE, {}, "found no price or close column.*--price-column"),
        ("date,px_last,px_volume\n2021-03-15,1,2\n", {}, "found no price or close column"),
        ("time,bid,ask\n1615803300,1,2\n", {}, "found no price or close column"),
        ("when,symbol,price\n44270,A,2\n", {}, "found no time column.*--time-column"),
        ("date,stk,close\n2021-03-15,A,2\n2021-03-16,C,3\n", {}, "--symbol-column 2"),
        ("date,permno,close\n" + "2021-03-15,7,2\n2021-03-15,8,3\n" * 2, {}, "--symbol-column"),
        (WIDE_TABLE.replace("LOW", "NA"), {}, "several columns are named NA"),
        (
            CUSTOM_NAMES_TABLE,
            {"price_column": "9"},
            "--price-column '9' is neither one of the columns",
        ),
        ("symbol,sector\nA,Energy\n", {}, "found no time column"),
        (WIDE_TABLE, {"symbols": ["X"]}, "check the spelling of --symbols"),
    ],
)
def test_unidentified_or_ambiguous_columns_are_rejected(load_history, content, options, message):
    with pytest.raises(InputError, match=message):
        load_history(content, **options)
