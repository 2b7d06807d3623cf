"""The versioned checkpoint that a monitor stores with its blocks, as MessagePack.

Every `name=` is a key in stored checkpoints and must not change. Version 1 has no `version` key,
and stores `rules` and `filters` as text. Version 2 stores them as maps.
"""

import re
from typing import Any, Self

import msgspec
from msgspec import Struct, field

from comove_streams.errors import InputError
from comove_streams.kafka.aggregation.config import BlockSpec
from comove_streams.kafka.aggregation.merger import MergerState
from comove_streams.kafka.aggregation.partition_reducer import PartitionCheckpoint
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.kafka.transport.records import RecordMarker
from comove_streams.symbols import normalize_symbol

CHECKPOINT_VERSION = 2

_VERSION_1_FILTER = re.compile(r"--(keep|drop|symbols) (.*?)(?= --(?:keep|drop|symbols) |$)")


class FilterSpec(Struct, frozen=True):
    """The record filters with which a topic was read. `symbols` are normalized."""

    keep: dict[str, frozenset[str]] = field(default_factory=dict, name="keep")
    drop: dict[str, frozenset[str]] = field(default_factory=dict, name="drop")
    symbols: frozenset[str] = field(default=frozenset(), name="symbols")

    @classmethod
    def from_mapping(cls, mapping: FieldMapping) -> Self:
        symbols = frozenset(map(normalize_symbol, mapping.symbols))
        return cls(dict(mapping.keep), dict(mapping.drop), symbols)

    def __str__(self) -> str:
        flags = [
            f"--{flag} {path}={','.join(sorted(values))}"
            for flag, filters in (("keep", self.keep), ("drop", self.drop))
            for path, values in sorted(filters.items())
        ]
        if self.symbols:
            flags.append(f"--symbols {','.join(sorted(self.symbols)).upper()}")
        return " ".join(flags) or "no filter"


class TopicCheckpoint(Struct):
    """The state from which a monitor resumes reading `topic`.

    A trades topic resumes from `partitions`. A blocks topic resumes from `position`, and
    `source_topic` is the trades topic that it was reduced from. `seen_symbols` are the requested
    symbols that have had a trade, normalized.
    """

    topic: str = field(name="topic")
    block_spec: BlockSpec = field(name="rules")
    filters: FilterSpec = field(default_factory=FilterSpec, name="filters")
    partitions: dict[int, PartitionCheckpoint] = field(default_factory=dict, name="checkpoints")
    source_topic: str | None = field(default=None, name="source")
    position: int | None = field(default=None, name="position")
    merger: MergerState = field(default_factory=MergerState, name="merger")
    version: int = field(default=CHECKPOINT_VERSION, name="version")
    last_record: RecordMarker | None = field(default=None, name="last_record")
    seen_symbols: set[str] = field(default_factory=set, name="seen")


def encode_checkpoint(checkpoint: TopicCheckpoint) -> bytes:
    return msgspec.msgpack.encode(checkpoint)


def decode_checkpoint(data: bytes) -> TopicCheckpoint:
    """Decode a checkpoint of this or an earlier version. Raise `InputError` for a later one."""
    fields = msgspec.msgpack.decode(data)
    version = fields.pop("version", 1)
    if version > CHECKPOINT_VERSION:
        raise InputError(
            f"the stored Kafka checkpoint has version {version}, but this comove reads only up to "
            f"version {CHECKPOINT_VERSION}; upgrade comove, or use another --state"
        )
    if version == 1:
        fields["rules"] = BlockSpec.from_wire(fields["rules"])
        fields["filters"] = _parse_version_1_filters(fields["filters"])
    return msgspec.convert(fields, TopicCheckpoint)


def _parse_version_1_filters(text: str) -> dict[str, Any]:
    filters: dict[str, Any] = {"keep": {}, "drop": {}}
    for flag, argument in _VERSION_1_FILTER.findall(text):
        if flag == "symbols":
            filters[flag] = list(map(normalize_symbol, argument.split(",")))
        else:
            path, _, values = argument.partition("=")
            filters[flag][path] = values.split(",")
    return filters
