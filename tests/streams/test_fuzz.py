"""Fuzz the frame parsers and the file reader. COMOVE_FUZZ_ROUNDS sets the number of rounds."""

import asyncio
import copy
import gzip
import io
import json
import os
import random
import time

import numpy as np
import polars as pl
import pytest

from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError
from comove_streams.files import read_history
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR
from comove_streams.venues import VENUES
from tests.support.feeds import get_prices

ROUND_COUNT = int(os.environ.get("COMOVE_FUZZ_ROUNDS", "60"))
ISO_TIME, EPOCH_MS = "2024-01-02T15:00:00.5Z", 1_704_207_600_500
EDGE_VALUES = [None, True, -1, 0, 1.5, 1e308, 2**63, -(2**80), [], [[]], {}, {"a": 1}]
EDGE_VALUES += ["", "x", "NaN", "-1", "1e999", "9" * 30, "\0"]
EDGE_VALUES += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
FRAMES = {
    "coinbase": [
        {"type": "match", "product_id": "A", "price": "1", "time": ISO_TIME, "trade_id": 1},
        {"type": "heartbeat", "product_id": "A", "time": ISO_TIME, "last_trade_id": 9},
        {"type": "subscriptions", "channels": [{"name": "matches"}]},
        {"type": "error", "message": "A", "reason": "B"},
    ],
    "binance": [
        {"stream": "a", "data": {"e": "aggTrade", "s": "A", "p": "1", "T": EPOCH_MS, "a": 1}},
        {"error": {"code": 4, "msg": "A"}, "id": 1},
    ],
    "kraken": [
        {
            "channel": "trade",
            "type": "update",
            "data": [{"symbol": "A", "price": 1, "trade_id": 1, "timestamp": ISO_TIME}],
        },
        {"method": "subscribe", "success": False, "error": "no", "symbol": "A"},
    ],
    "bybit": [
        {
            "topic": "publicTrade.A",
            "data": [{"T": EPOCH_MS, "s": "A", "p": "1", "i": "1", "BT": False}],
        },
        {"op": "subscribe", "success": False, "ret_msg": "Invalid symbol :[publicTrade.A]"},
    ],
    "okx": [
        {
            "arg": {"channel": "trades"},
            "data": [{"instId": "A", "tradeId": "1", "px": "1", "ts": str(EPOCH_MS), "count": "1"}],
        },
        {"event": "error", "code": "60018", "msg": "A"},
    ],
    "alpaca": [
        [{"T": "t", "S": "A", "i": 1, "x": "V", "p": 1, "t": ISO_TIME, "c": ["@"], "z": "C"}],
        [{"T": "x", "S": "A", "i": 1, "x": "V", "p": 1, "t": ISO_TIME}],
        [
            {
                "T": "c",
                "S": "A",
                "x": "V",
                "oi": 1,
                "ci": 2,
                "cp": 2,
                "cc": ["@"],
                "z": "C",
                "t": ISO_TIME,
            }
        ],
        [{"T": "b", "S": "A", "c": 1, "v": 1, "t": ISO_TIME}],
        [{"T": "error", "code": 406, "msg": "A"}],
    ],
    "massive": [
        [{"ev": "T", "sym": "A", "i": "1", "p": 1, "t": EPOCH_MS, "q": 1, "c": [0]}],
        [{"ev": "AM", "sym": "A", "c": 1, "v": 1, "s": EPOCH_MS - 500, "e": EPOCH_MS + 59_500}],
        [{"ev": "status", "status": "error", "message": "A"}],
    ],
}


def iter_json_locations(value):
    """Yield the container and key of every nested value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_locations(value[key])


def iter_mutated_frames(message):
    """Yield `message` with each of its values replaced by each of `EDGE_VALUES`."""
    for index in range(len(list(iter_json_locations(message)))):
        for edge_value in EDGE_VALUES:
            mutated = copy.deepcopy(message)
            container, key = list(iter_json_locations(mutated))[index]
            container[key] = edge_value
            yield json.dumps(mutated).encode()


def corrupt_bytes(original, rng):
    """Apply one to four random edits, and truncate one result in three."""
    data = bytearray(original)
    replacements = [b"", b'"', b",", b"\n", b"\xff", b"-", b"9" * 25]
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data))
        replacement = rng.choice([*replacements, rng.randbytes(1)])
        data[offset : offset + rng.choice([0, 1, 1, 8])] = replacement
    return bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])


@pytest.mark.parametrize("venue_name", VENUES)
def test_corrupt_frames_are_counted_and_never_raise(venue_name):
    rng = random.Random(venue_name)
    venue = VENUES[venue_name].create_parser("trades")
    feed = VenueFeed(venue, BlockGrid(HOUR), VenueFeedConfig(top=5))
    events = feed.connection._events = asyncio.Queue()
    for message in FRAMES[venue_name]:
        valid_frame = json.dumps(message).encode()
        corrupted = (corrupt_bytes(valid_frame, rng) for _ in range(5 * ROUND_COUNT))
        for corrupt_frame in [*iter_mutated_frames(message), *corrupted]:
            for frame in valid_frame, corrupt_frame:
                feed.connection._handle_frame(frame)
                feed.ingestor.flush()
            while not events.empty():
                event = events.get_nowait()
                assert not isinstance(event, Exception), (corrupt_frame, event)
    assert feed.status.trade_count > 100
    assert feed.status.drops["malformed"] > 100
    for block in feed.builder.close_all_blocks():
        assert block.end < time.time_ns() + 2 * HOUR
        assert ((block.prices > 0) & np.isfinite(block.prices)).all()
        assert all(isinstance(symbol, str) for symbol in block.symbols)


def build_sample_files():
    """Return each valid file's content, and the prices expected in its blocks, by file name."""
    hourly_prices = [{"A": 1.5 + hour, "B": 1.5 + hour} for hour in range(9)]
    rows = [
        (f"2024-01-02T{hour:02}:10:00Z", symbol, price)
        for hour, prices in enumerate(hourly_prices)
        for symbol, price in prices.items()
    ]
    trades = pl.DataFrame(rows, schema=["time", "symbol", "price"], orient="row")
    trades.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    wide_rows = "".join(f"01/{day}/2024;1,5;2,5\n" for day in range(13, 21))
    binance_rows = "".join(f"{row},1.5,1,1,{EPOCH_MS + row},True,True\n" for row in range(9))
    return {
        "trades.csv": (trades.write_csv().encode(), hourly_prices),
        "bars.csv": (trades.rename({"price": "close"}).write_csv().encode(), hourly_prices),
        "wide.csv": (f"Date;A;B\n{wide_rows}".encode(), [{"A": 1.5, "B": 2.5}] * 8),
        "BTCUSDT-trades-2024-01.csv": (binance_rows.encode(), [{"BTCUSDT": 1.5}]),
        "trades.jsonl": (trades.write_ndjson().encode(), hourly_prices),
        "trades.csv.gz": (gzip.compress(trades.write_csv().encode(), mtime=0), hourly_prices),
        "trades.parquet": (parquet.getvalue(), hourly_prices),
    }


SAMPLE_FILES = build_sample_files()


def read_blocks(path, content):
    path.write_bytes(content)
    return list(read_history([path], time.time_ns()).blocks)


@pytest.mark.parametrize("file_name", SAMPLE_FILES)
@pytest.mark.slow
def test_corrupt_files_are_read_or_rejected_with_input_error(tmp_path, file_name):
    (content, expected), rng = SAMPLE_FILES[file_name], random.Random(file_name)
    path = tmp_path / file_name
    assert [get_prices(block) for block in read_blocks(path, content)] == expected
    rejected_count = 0
    for _ in range(ROUND_COUNT):
        try:
            blocks = read_blocks(path, corrupt_bytes(content, rng))
        except InputError:
            rejected_count += 1
        else:
            assert blocks
            assert all(((block.prices > 0) & np.isfinite(block.prices)).all() for block in blocks)
    assert rejected_count > 0
    # A checksum detects nearly all corruption of gzip data. Other formats must tolerate some.
    if path.suffix != ".gz":
        assert rejected_count < ROUND_COUNT
