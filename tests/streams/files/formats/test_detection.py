"""Format detection, compression, directories, and size limits."""

import datetime as dt
import gzip
import io
import json
import zipfile
from compression import zstd

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from comove_streams.errors import InputError
from comove_streams.files import inspection, read_history
from comove_streams.symbol_columns import MAX_SYMBOLS
from comove_streams.times import MAX_TIMESTAMP

TRADES = pl.DataFrame(
    {
        "time": [1_615_803_300_123, 1_615_803_300_124, 1_615_803_300_122],
        "symbol": ["NA", "0005", "NA"],
        "price": [1.2345678901e-7, 1234.75, 9.0],
    }
)
CSV = TRADES.write_csv().encode()
EXPECTED_BLOCKS = {"2021-03-15T11:00:00Z": {"0005": 1234.75, "NA": 1.2345678901e-7}}


def build_zip(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.csv", content)
    return buffer.getvalue()


def build_workbook(**sheets):
    """Return an xlsx file. Each worksheet maps the address of a row's first cell to the row."""
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as workbook:
        for name, rows in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for first_cell, row in rows.items():
                worksheet.write_row(first_cell, row)
    return buffer.getvalue()


def build_parquet():
    TRADES.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


FORMATS = {
    "csv": CSV,
    "json lines": b"\xef\xbb\xbf" + TRADES.write_ndjson().replace("\n", "\r\n\r\n").encode(),
    "json array": TRADES.write_json().encode(),
    "json response": json.dumps({"status": "OK", "results": TRADES.to_dicts()}, indent=2).encode(),
    "json array in utf-16": TRADES.write_json().encode("utf-16"),
    "parquet": build_parquet(),
    "feather": TRADES.write_ipc(None, compression="lz4").getvalue(),
    "xlsx": build_workbook(
        Notes={"A1": ["By the desk"]},
        Empty={},
        Trades={"B1": ["Trades"], "B3": TRADES.columns}
        | {f"B{4 + index}": row for index, row in enumerate(TRADES.rows())},
    ),
}
COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstd.compress}
COMPRESSORS["zip"] = lambda content: build_zip(first=content)


@pytest.mark.parametrize("compressor", COMPRESSORS)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_with_every_compression(load_history, name, compressor):
    history = load_history(COMPRESSORS[compressor](FORMATS[name]))
    assert (history.blocks, history.drops) == (EXPECTED_BLOCKS, {})


def test_frame_is_read_like_a_file():
    history = read_history([TRADES], MAX_TIMESTAMP)
    [block] = history.blocks
    assert dict(zip(block.symbols, block.prices, strict=True)) in EXPECTED_BLOCKS.values()


def test_wide_pandas_frame_is_read_with_its_index():
    frame = pd.DataFrame({"A": [1.5, 2.5], "B": [None, 7]}, pd.date_range("2021-03-15", periods=2))
    history = read_history([pl.from_pandas(frame, include_index=True)], MAX_TIMESTAMP)
    assert [block.prices.tolist() for block in history.blocks] == [[1.5], [2.5, 7]]


def test_error_in_frame_names_the_frame():
    with pytest.raises(InputError, match=r"^frame: found no price or close column"):
        read_history([TRADES.drop("price")], MAX_TIMESTAMP)


def test_utf8_character_at_the_end_of_the_encoding_sample_is_preserved(load_history):
    for padding in range(3):
        header = "time,symbol,price" + " " * padding + "\n"
        history = load_history(header + f"1615803300,{'\u682a' * 99},1\n" * 999)
        assert history.blocks == {"2021-03-15T11:00:00Z": {"\u682a" * 99: 1}}


def test_nan_literal_in_json_is_a_missing_price(load_history):
    history = load_history(TRADES.write_ndjson().replace("9.0", "NaN"))
    assert (history.blocks, history.drops) == (EXPECTED_BLOCKS, {"no_price": 1})


def test_worksheet_per_symbol_with_date_and_time_cells_is_read(load_history):
    header, date_and_time = ["Date", "Time", "Price"], [dt.date(2021, 3, 15), dt.time(10, 15)]
    workbook = build_workbook(
        A={"A1": header, "A2": [*date_and_time, 1]}, B={"A1": header, "A2": [*date_and_time, 2]}
    )
    assert load_history(workbook).blocks == {"2021-03-15T11:00:00Z": {"A": 1, "B": 2}}


def build_minute_bars(*minutes):
    return "time,close\n" + "".join(
        f"{1_615_802_400 + 60 * index},{index + 1}\n" for index in minutes
    )


@pytest.mark.parametrize("max_buffered_rows", [0, inspection.MAX_BUFFERED_ROWS])
@pytest.mark.parametrize("name", ["bars", "bars/**/*.csv*", "bars.zip"])
def test_file_per_symbol_is_read_from_directory_glob_or_archive(
    load_history, write_file, tmp_path, monkeypatch, name, max_buffered_rows
):
    monkeypatch.setattr(inspection, "MAX_BUFFERED_ROWS", max_buffered_rows)
    files = {
        "A": build_minute_bars(*range(60)),
        "sparse/B": build_minute_bars(0, 30, 59),
        "C/data": build_minute_bars(5),
        "D": "",
    }
    for symbol, content in files.items():
        write_file(gzip.compress(content.encode()), f"bars/{symbol}.csv.gz")
    write_file("Bars", "bars/README.txt")
    write_file(b"\xff", "bars/._A.csv")
    write_file(build_zip(**files), "bars.zip")
    history = load_history(tmp_path / name)
    assert history.blocks == {"2021-03-15T11:00:00Z": {"A": 60, "B": 60, "C": 6}}
    assert "skipped: the file is empty" in history.warnings[0]


def test_files_with_same_name_and_period_are_rejected(load_history, write_file):
    with pytest.raises(InputError, match="name each file after its symbol"):
        load_history(
            *(write_file(build_minute_bars(0, 1, 2), f"{symbol}/2021.csv") for symbol in "AB")
        )


ROW = CSV.splitlines(keepends=True)[-1]
INVALID_FILES = {
    "gzip bomb": (
        lambda: gzip.compress(CSV + ROW.replace(b"NA", b"A" * 9_999) * 10**4),
        "over 200 times its size",
    ),
    "zstd bomb": (lambda: zstd.compress(CSV + ROW * 4_000_000), "over 200 times its size"),
    "zip bomb": (lambda: build_zip(first=bytes(100_000_000)), "over 200 times its size"),
    "long line": (lambda: CSV + bytes(5_000_000), "a line is longer than the limit"),
    "sparse worksheet": (
        lambda: build_workbook(A={"A1": [1], "XFD99999": [1]}),
        "20,000,000 cells",
    ),
    "truncated zip": (lambda: build_zip(first=CSV)[:-9], "corrupt or truncated"),
    "truncated zstd": (lambda: zstd.compress(CSV)[:-9], "corrupt or truncated"),
    "zip in zip": (lambda: build_zip(first=build_zip(second=CSV)), "nested archives"),
    "empty zip": (build_zip, "contains no data file"),
    "json columns": (lambda: json.dumps(TRADES.to_dict(as_series=False), indent=1), "one array"),
    "json series": (lambda: '{"prices": [[1, 2]], "volumes": [[1, 3]]}', "exactly one array"),
    "truncated json array": (lambda: TRADES.write_json()[:-9], "corrupt or truncated"),
    "truncated json": (lambda: TRADES.write_ndjson()[:-9], "line 3 is not a JSON object"),
    "xls": (lambda: b"\xd0\xcf\x11\xe0" + bytes(9), "save it as xlsx"),
    "many symbols": (
        lambda: (
            "time,symbol,price\n"
            + "".join(f"1615803300,S{index},1\n" for index in range(MAX_SYMBOLS + 1))
        ),
        f"more than {MAX_SYMBOLS:,} symbols",
    ),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_error_names_cause(load_history, name):
    build_content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=message):
        load_history(build_content())
