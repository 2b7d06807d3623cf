"""The record with which `comove feed` notifies consumers that it missed trades."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from comove_streams.times import MAX_TIMESTAMP

GAP_PREFIX = b'{"comove":"gap/'
MAX_CAUSE_LENGTH = 300

_Timestamp = Annotated[int, Meta(ge=0, lt=MAX_TIMESTAMP)]


class FeedGap(Struct, frozen=True, tag_field="comove", tag="gap/1"):
    """The blocks from `start` to `end`, in nanoseconds, may be missing trades.

    While `is_pending`, the producer is still backfilling them, and the record only delays their
    closing.
    """

    start: _Timestamp = field(name="start")
    end: _Timestamp = field(name="end")
    cause: Annotated[str, Meta(max_length=MAX_CAUSE_LENGTH)] = field(name="cause")
    is_pending: bool = field(default=False, name="pending")


decode_gap = msgspec.json.Decoder(FeedGap).decode
