"""Delimited text as editors and spreadsheets write it, and the handling of invalid rows."""

import gzip
import re

import polars as pl
import pytest

from comove_streams.errors import InputError
from comove_streams.files import ReadDiagnostics, read_history, read_trades
from comove_streams.files.errors import EmptyFileError
from comove_streams.files.formats import lines

HEADER = "time,symbol,price\n"
ROWS = (
    "2021-03-15T10:15:00Z,NA,12.5\n"
    "2021-03-15T10:20:00Z,0005,1234.75\n"
    "2021-03-15T11:05:00Z,NA,0.125\n"
)
CLEAN_CSV = HEADER + ROWS
EXPECTED_BLOCKS = {
    "2021-03-15T11:00:00Z": {"0005": 1234.75, "NA": 12.5},
    "2021-03-15T12:00:00Z": {"NA": 0.125},
}
SEMICOLONS = CLEAN_CSV.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")

EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "parquet text": pl.read_csv(CLEAN_CSV.encode(), infer_schema=False),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "vertical bars": CLEAN_CSV.replace(",", "|"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN_CSV),
    "spaces and quotes": re.sub(r",([^,\n]+)", r', "\1"', CLEAN_CSV),
    "padding": CLEAN_CSV.replace("NA", "NA\0\0"),
    "decimal commas": DECIMAL_COMMAS,
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN_CSV),
    "thousands points": DECIMAL_COMMAS.replace("1234", "1.234"),
    "thousands spaces": DECIMAL_COMMAS.replace("1234", "1\u00a0234"),
    "thousands commas and currency": CLEAN_CSV.replace("1234.75", '"$1,234.75"'),
    "full-width digits": CLEAN_CSV.replace("12.5", "\uff11\uff12.5"),
    "exponent": CLEAN_CSV.replace("0.125", "1.25E-01"),
    "letter case": "Time,SYMBOL,Price\n" + ROWS,
    "byte order mark": "\ufeff" + CLEAN_CSV,
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "bare cr": CLEAN_CSV.replace("\n", "\r"),
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "windows-1252": CLEAN_CSV.replace("12.5", "\u20ac12.5").encode("cp1252"),
    "utf-8 with one non-ascii character": CLEAN_CSV.replace("12.5", "\u20ac12.5"),
    "single spaces": CLEAN_CSV.replace(",", " "),
    "row names": re.sub(r"(?m)^2", '"7",2', CLEAN_CSV),
    "unknown time name": CLEAN_CSV.replace("time", "executed"),
    "no final newline": CLEAN_CSV.rstrip(),
    "empty rows": CLEAN_CSV.replace("\n", "\n\n  \n,,\n"),
    "title": '\ufeffMy 5" export, by time\n\n' + CLEAN_CSV,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separators": HEADER + ROWS.replace("\n", ",,,\n"),
    "index column": re.sub(r"(?m)^2", "7,2", "," + CLEAN_CSV),
    "column order": re.sub(r"(.*),(.*),(.*)", r"\3,\1,\2", CLEAN_CSV),
    "concatenated files": CLEAN_CSV * 4,
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_file_variant_yields_same_blocks_as_clean_file(load_history, name):
    history = load_history(EQUIVALENT_FILES[name])
    assert (history.blocks, history.drops, history.warnings) == (EXPECTED_BLOCKS, {}, [])


def test_numeric_symbols_preserve_leading_zeros(load_history):
    history = load_history(HEADER + "1615803300,0005,1\n1615803300,5,2\n")
    assert history.blocks == {"2021-03-15T11:00:00Z": {"0005": 1, "5": 2}}


def test_symbols_are_unicode_normalized_but_case_sensitive(load_history):
    symbols = ["\u00e9", "e\u0301", "abc", "\uff21BC"]
    history = load_history(
        HEADER
        + "".join(f"1615803300,{symbol},{price}\n" for price, symbol in enumerate(symbols, 1))
    )
    assert history.blocks == {"2021-03-15T11:00:00Z": {"\u00e9": 2, "abc": 3, "ABC": 4}}
    assert "differ only in case are not merged: ABC, abc" in history.warnings[0]


@pytest.mark.parametrize(
    ("first_id", "second_id", "price"),
    [("10", "9", 1), ("10.0", "9.0", 1), ("b", "a", 2), ("", "", 2)],
)
def test_timestamp_tie_is_broken_by_id_then_row_order(load_history, first_id, second_id, price):
    history = load_history(
        f"time,symbol,price,id\n1615803300,A,1,{first_id}\n1615803300,A,2,{second_id}\n"
    )
    assert history.blocks == {"2021-03-15T11:00:00Z": {"A": price}}


def test_duplicate_file_is_accepted(load_history):
    trade = "time,symbol,price,id\n1615803300,A,1,7\n"
    history = load_history(trade, trade)
    assert history.blocks == {"2021-03-15T11:00:00Z": {"A": 1}}
    assert history.drops == {"duplicate": 1}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2021-03-15T11:30:00Z,NA,", "no_price"),
        ("2021-03-15T11:30:00Z,NA,NaN", "no_price"),
        ("2021-03-15T11:30:00Z,NA,0", "bad_price"),
        ("2021-03-15T11:30:00Z,NA,-1", "bad_price"),
        ("2021-03-15T11:30:00Z,NA,inf", "bad_price"),
        ("2021-03-15T11:30:00Z,NA,#DIV/0!", "unreadable_price"),
        ("2021-03-15T11:30:00Z,NA,37000,5", "extra_cells"),
        ("2021-03-15T11:30:00Z,,1", "no_symbol"),
        ("2031-03-15T11:30:00Z,NA,1", "future"),
        ("Total,,1247.375", "unreadable_time"),
    ],
)
def test_invalid_row_is_dropped_and_counted(load_history, row, reason):
    history = load_history(f"{CLEAN_CSV}{row}\n")
    assert (history.blocks, history.drops) == (EXPECTED_BLOCKS, {reason: 1})


def test_warning_reports_physical_line_number(load_history):
    (warning,) = load_history(f"Title\n\n{CLEAN_CSV}\n2021-03-15T11:30:00Z,NA,soon\n").warnings
    assert "1 of 4 rows cannot be read: line 8 has an unreadable price, 'soon'" in warning


@pytest.mark.parametrize(
    ("text", "decimal_mark", "price"),
    [("1.234", "point", 1.234), ("1.234", "comma", 1234), ("1,234", "comma", 1.234)],
)
def test_ambiguous_decimal_mark_requires_the_flag(load_history, text, decimal_mark, price):
    content = f"time;symbol;price\n1615803300;A;{text}\n"
    with pytest.raises(InputError, match=f"'{text}' on line 2 may have .* --decimal-mark"):
        load_history(content)
    assert load_history(content, decimal_mark=decimal_mark).blocks == {
        "2021-03-15T11:00:00Z": {"A": price}
    }


def test_ambiguous_point_in_tab_separated_file_produces_a_warning(load_history):
    history = load_history("time\tsymbol\tprice\n1615803300\tA\t1.234\n")
    assert history.blocks == {"2021-03-15T11:00:00Z": {"A": 1.234}}
    assert "assuming a decimal point (see --decimal-mark)" in history.warnings[0]


def test_error_exposes_path_and_reason(load_history, write_file):
    path = write_file(HEADER)
    with pytest.raises(EmptyFileError) as error_info:
        load_history(path)
    assert error_info.value.path == path
    assert str(error_info.value) == f"{path}: {error_info.value.reason}"


def test_rows_preserve_file_order_and_line_numbers_across_chunks(write_file, monkeypatch):
    monkeypatch.setattr(lines, "FIRST_CHUNK_BYTES", 100)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 100)
    prices = list(range(1, 201))
    rows = "".join(f"1615803300,A,{price}\n" for price in [*prices, "invalid"])
    diagnostics = ReadDiagnostics()
    batches = list(read_trades([write_file(HEADER + rows)], diagnostics))
    assert len(batches) > 20
    assert [price for batch in batches for price in batch.prices.tolist()] == prices
    assert "line 202 has an unreadable price" in diagnostics.warnings[0]


INVALID_FILES = {
    "empty": ("", "the file is empty"),
    "empty gzip": (gzip.compress(b""), "the file is empty"),
    "header only": (HEADER, "a header but no rows"),
    "empty parquet": (pl.read_csv(CLEAN_CSV.encode()).clear(), "a header but no rows"),
    "no header": (ROWS, "and no header; .* --price-column"),
    "repeated column": ("time,symbol,price,Price\n", "several columns are named price"),
    "mixed encodings": (CLEAN_CSV.encode() * 3_000 + b"1,\xe9,1", "save the file as CSV in UTF-8"),
    "many zero prices": (CLEAN_CSV * 2 + "2021-03-15T10:15Z,A,0\n" * 3, "3 of 9 rows are invalid"),
    "many future rows": (CLEAN_CSV * 2 + "2031-03-15T10:15Z,A,1\n" * 3, r"invalid \(3 future\)"),
    "many zero times": (CLEAN_CSV * 2 + "1970-01-01,A,1\n" * 3, r"invalid \(3 stamped_1970\)"),
    "truncated gzip": (gzip.compress(CLEAN_CSV.encode())[:-20], "corrupt or truncated"),
    "truncated parquet": (b"PAR1" + bytes(100), "corrupt or truncated"),
    "open quote": (CLEAN_CSV.replace("0005", '"0005'), "quotation mark"),
    "ambiguous comma": ("time;symbol;price\n1615803300;A;1,234\n", "'1,234' on line 2 may have"),
    "unquoted decimal commas": (
        CLEAN_CSV.replace(".", ","),
        "line 2 has more fields than the header",
    ),
    "many invalid rows": (CLEAN_CSV * 9 + "1615803300,A,x\n" * 3, "3 of 30 rows cannot be read"),
    "no usable row": (HEADER + "1615803300,A,0\n", r"no row is usable \(1 bad_price\)"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_error_names_file_and_cause(load_history, name):
    content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"file0: .*{message}"):
        load_history(content)


def test_paths_without_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="no file to read"):
        read_history([], 0)
    with pytest.raises(InputError, match="absent: No such file"):
        read_history([tmp_path / "absent"], 0)
    with pytest.raises(InputError, match="found no file whose name ends in"):
        read_history([tmp_path], 0)


def test_existing_file_name_is_not_expanded_as_glob(tmp_path):
    (path := tmp_path / "trades [1] *.csv").write_text(CLEAN_CSV)
    assert read_history([path], 2**61).block_count == len(EXPECTED_BLOCKS)
