"""The `blocks/1` record format."""

import pytest

from comove_streams.kafka.aggregation.config import BlockSpec
from comove_streams.kafka.aggregation.merger import BlockMerger, MergerState
from comove_streams.kafka.aggregation.messages import (
    PartitionProgress,
    PartitionUpdate,
    UnmatchedAmendment,
    decode_update,
    encode_update,
)
from comove_streams.times import HOUR
from tests.kafka.support.harness import HOURLY_CONFIG
from tests.kafka.support.trades import START
from tests.support.released import FIXTURES, read_json_lines

END = START + HOUR
PROGRESS = PartitionProgress(END, 1, 0, END + HOUR, END)
ROWS = [(f"S{index:04}", START, 1.0, index) for index in range(6_000)]


def apply_encoded_update(merger, update):
    """Return the symbol counts of the blocks that each record of `update` closes."""
    return [
        [len(block.symbols) for block in merger.apply_update(decode_update(value))]
        for value in encode_update(update)
    ]


def test_large_update_is_split_and_only_its_last_record_advances_the_watermark():
    merger = BlockMerger(HOURLY_CONFIG, MergerState())
    update = PartitionUpdate("t", "", 0, 1, PROGRESS, ROWS)
    assert apply_encoded_update(merger, update) == [[], [], [6_000]]


def test_retractions_of_a_split_update_apply_before_its_prices():
    merger = BlockMerger(HOURLY_CONFIG, MergerState())
    apply_encoded_update(merger, PartitionUpdate("t", "", 0, 1, prices=ROWS[:3]))
    update = PartitionUpdate("t", "", 0, 1, PROGRESS, ROWS[1:], retractions=ROWS[:2])
    assert apply_encoded_update(merger, update) == [[], [], [], [5_999]]


def test_amendments_of_a_split_update_apply_after_its_prices():
    amendments = [
        UnmatchedAmendment(symbol, price, id_, None, START) for symbol, _, price, id_ in ROWS[-2:]
    ]
    update = PartitionUpdate("t", "", 0, 1, PROGRESS, ROWS, amendments=amendments)
    assert apply_encoded_update(BlockMerger(HOURLY_CONFIG, MergerState()), update) == [
        [],
        [],
        [],
        [5_998],
    ]


@pytest.mark.parametrize("name", ["blocks", "sessions"])
def test_released_records_are_encoded_again_byte_for_byte(name):
    records = read_json_lines(FIXTURES / "kafka" / f"{name}.jsonl")
    assert records
    for record in records:
        update = decode_update(record["value"])
        assert list(encode_update(update)) == [record["value"].encode()]
        assert BlockSpec.from_wire(update.block_spec).to_wire() == update.block_spec


def test_block_specs_are_compared_by_value():
    text = "block 60m, price rule last, calendar none, grace 15s"
    assert BlockSpec.from_wire(text) == HOURLY_CONFIG.spec
    assert BlockSpec.from_wire(text.replace("15s", "0s")) != HOURLY_CONFIG.spec
