"""Two closes for one symbol and bar: revisions are accepted, and distinct series rejected."""

import re

import pytest

from comove_streams.errors import InputError

DAYS = range(1, 29)


def build_rows(fields, days=DAYS):
    return "".join(f"2021-02-{day:02},{fields}\n" for day in days)


def get_last_block(history):
    return history.blocks["2021-03-01T00:00:00Z"]


def test_repeated_and_revised_rows_are_accepted(load_history):
    bars = "date,symbol,close\n" + build_rows("A,50") * 2 + build_rows("A,51", [27, 28])
    history = load_history(bars)
    assert (get_last_block(history), history.drops) == ({"A": 51}, {"revised": 2})
    assert "A has the closes 50 and 51" in history.warnings[0]


def test_later_file_revises_the_last_bar_of_an_earlier_one(load_history):
    header = "date,symbol,close,status\n"
    files = [header + build_rows("A,50,live"), header + build_rows("A,53,final", [28])]
    assert get_last_block(load_history(*files)) == {"A": 53}


@pytest.mark.parametrize(
    ("header", "first_fields", "second_fields", "days", "expected"),
    [
        ("symbol,series,close", "A,EQ,50", "A,N2,11052", DAYS, {"A:EQ": 50, "A:N2": 11052}),
        ("symbol,series,close", "A,EQ,50", "A,BL,50.5", [28], {"A:EQ": 50, "A:BL": 50.5}),
        ("symbol,exchange,close", "A,1,50", "A,2,50.5", DAYS, {"A:1": 50, "A:2": 50.5}),
        ("permno,close", "7,50", "8,50.5", DAYS, {"7": 50, "8": 50.5}),
    ],
)
def test_advice_separates_series_that_share_a_symbol(
    load_history, header, first_fields, second_fields, days, expected
):
    bars = f"date,{header}\n{build_rows(first_fields)}{build_rows(second_fields, days)}"
    with pytest.raises(
        InputError, match=r"has the closes 50 and .* differ in column"
    ) as error_info:
        load_history(bars)
    advice = re.search(r"--symbol-column (\S+)", str(error_info.value))
    assert get_last_block(load_history(bars, symbol_column=advice[1])) == expected


def test_advice_selects_the_column_with_the_time_of_day(load_history):
    bars = "date,close,slot\n2021-02-01,50,10:00\n2021-02-01,90,11:00\n"
    with pytest.raises(InputError, match=r"--time-column 1\+3"):
        load_history(bars)
    assert load_history(bars, time_column="1+3").blocks == {
        "2021-02-01T11:00:00Z": {"file1": 50},
        "2021-02-01T12:00:00Z": {"file1": 90},
    }


@pytest.mark.parametrize(("close", "days"), [(50.5, DAYS), (100, [28])])
def test_conflict_between_files_names_both(load_history, close, days):
    header = "date,symbol,close\n"
    with pytest.raises(InputError, match=r"file1: A has the closes 50 and .* from .*file0"):
        load_history(header + build_rows("A,50"), header + build_rows(f"A,{close}", days))


def test_advice_separates_files_whose_close_column_has_an_unknown_name(load_history, write_file):
    paths = [
        write_file("Datum,Schluss\n" + build_rows(close), f"{symbol}.csv")
        for symbol, close in {"A": 50, "B": 51}.items()
    ]
    with pytest.raises(InputError, match="pass --close-column"):
        load_history(*paths)
    assert get_last_block(load_history(*paths, close_column="Schluss")) == {"A": 50, "B": 51}
