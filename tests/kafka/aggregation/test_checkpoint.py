"""The stored checkpoint: its keys, its versions and the migration between them."""

import sqlite3
from contextlib import closing

import pytest
from msgspec import msgpack

from comove_streams.errors import InputError
from comove_streams.kafka.aggregation.checkpoint import (
    FilterSpec,
    TopicCheckpoint,
    decode_checkpoint,
    encode_checkpoint,
)
from comove_streams.times import MIN_TIMESTAMP
from tests.kafka.support.decoding import create_decoder
from tests.kafka.support.harness import HOURLY_CONFIG
from tests.support.released import copy_store


def test_migration_preserves_every_field_of_released_checkpoints(tmp_path):
    with closing(sqlite3.connect(copy_store(tmp_path / "state") / "comove.sqlite")) as database:
        rows = database.execute("SELECT value FROM notes WHERE key = 'kafka'").fetchall()
    assert len(rows) == 4
    for (stored,) in rows:
        checkpoint = decode_checkpoint(stored)
        encoded = encode_checkpoint(checkpoint)
        fields = msgpack.decode(encoded)
        assert checkpoint.block_spec == HOURLY_CONFIG.spec
        assert decode_checkpoint(encoded) == checkpoint
        migrated = {key: fields[key] for key in ("rules", "filters")} | {"version": 2}
        expected = msgpack.decode(stored) | migrated | {"last_record": None, "seen": []}
        expected["merger"] |= {"opens": {}, "covered": MIN_TIMESTAMP}
        for partition_checkpoint in expected["checkpoints"].values():
            partition_checkpoint.append(None)
        assert fields == expected


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("no filter", {}),
        ("--symbols A,B", {"symbols": "b,A"}),
        ("--drop left_out=true", {"frames": "coinbase"}),
        (
            "--keep type=block trade,match --drop c=I,W --drop x=true --symbols A",
            {"keep": ["type=match,block trade"], "drop": ["x=true", "c=W,I"], "symbols": "a"},
        ),
    ],
)
def test_version_1_filters_equal_those_of_the_same_flags(text, flags):
    rules = "block 1h, price rule last, calendar none, grace 15s"
    checkpoint = decode_checkpoint(msgpack.encode({"topic": "t", "rules": rules, "filters": text}))
    assert checkpoint.filters == FilterSpec.from_mapping(create_decoder(**flags).mapping)


def test_version_2_stores_the_settings_under_fixed_keys():
    filters = FilterSpec({"type": frozenset(["trade"])}, {}, frozenset(["a"]))
    fields = msgpack.decode(encode_checkpoint(TopicCheckpoint("t", HOURLY_CONFIG.spec, filters)))
    rules = {"block": 3_600 * 10**9, "price_rule": "last", "calendar": None, "grace": 15 * 10**9}
    assert fields["rules"] == rules
    assert fields["filters"] == {"keep": {"type": ["trade"]}, "drop": {}, "symbols": ["a"]}


def test_later_version_is_rejected():
    with pytest.raises(InputError, match="has version 3"):
        decode_checkpoint(msgpack.encode({"version": 3}))
