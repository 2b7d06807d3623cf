"""Cancels and corrections in raw frames, and in records that match `--cancel`."""

import json
from datetime import UTC, datetime
from itertools import batched

import pytest

from comove_streams.times import DAY, HOUR, SECOND
from tests.kafka.support.decoding import create_decoder
from tests.kafka.support.harness import ProcessorHarness
from tests.kafka.support.trades import START, encode_trade

END = START + HOUR


def create_trade(symbol, seconds_after_end, price):
    timestamp = datetime.fromtimestamp(END // SECOND + seconds_after_end, UTC).isoformat()
    return {"T": "t", "S": symbol, "t": timestamp, "p": price, "i": price, "c": ["@"], "z": "C"}


TRADES = [
    *(create_trade("A", -9, 10), create_trade("A", -8, 99)),
    *(create_trade("B", -7, 88), create_trade("C", -6, 77), create_trade("D", -5, 66)),
]
AMENDMENTS = [
    {"T": "x", "S": "A", "p": 99, "i": 99},
    {"T": "c", "S": "B", "op": 88, "oi": 88, "cp": 20, "ci": 1, "cc": ["@"], "z": "C"},
    {"T": "x", "S": "C", "p": 77, "i": 77},
]


def encode_frames(events, frame_size=1):
    return [json.dumps(frame).encode() for frame in batched(events, frame_size, strict=False)]


def create_harness(**flags):
    return ProcessorHarness(1, START + DAY, decoder=create_decoder(**flags))


def close_block(harness):
    harness.processor.blocks += harness.processor.merger.close_blocks(END)
    return harness.blocks[END]


@pytest.mark.parametrize("frame_size", [1, 3, 100])
@pytest.mark.parametrize("fetch_size", [1, 100])
def test_amendments_in_raw_frames_reprice_the_block(frame_size, fetch_size):
    harness = create_harness(frames="alpaca")
    for chunk in batched(encode_frames(TRADES + AMENDMENTS, frame_size), fetch_size, strict=False):
        harness.fetch({0: chunk})
    assert close_block(harness) == {"A": 10, "B": 20, "D": 66}
    assert harness.drops == {"cancelled": 3}


def test_amendments_after_a_restart_leave_no_cancelled_price():
    harness = create_harness(frames="alpaca")
    harness.fetch({0: encode_frames(TRADES)})
    harness.restart()
    harness.fetch({0: encode_frames(AMENDMENTS)})
    assert close_block(harness) == {"B": 20, "D": 66}


def test_amendments_after_the_grace_change_nothing():
    harness = create_harness(frames="alpaca")
    later_trades = [create_trade("E", 20, price) for price in (1, 2, 3)]
    harness.fetch({0: encode_frames(TRADES + later_trades + AMENDMENTS)})
    assert harness.blocks == {END: {"A": 99, "B": 88, "C": 77, "D": 66}}


def test_cancel_flag_withdraws_the_trade_with_the_same_price_and_id():
    harness = create_harness(cancel=["type=cancel"], keep=["type=trade"])
    trades = [encode_trade("A", END - (9 - n) * SECOND, n, id=n, type="trade") for n in (1, 2)]
    cancel = json.dumps({"type": "cancel", "symbol": "A", "price": 2, "id": 2}).encode()
    harness.fetch({0: [*trades, cancel]})
    assert close_block(harness) == {"A": 1}
    assert harness.drops == {"cancelled": 1}
