"""The record with which `comove feed` withdraws a cancelled or corrected trade."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import NO_ID

RETRACTION_PREFIX = b'{"comove":"retraction/'

_Timestamp = Annotated[int, Meta(ge=0, lt=MAX_TIMESTAMP)]
_TradeId = Annotated[int, Meta(ge=NO_ID, le=2**63 - 1)]


class TradeRetraction(Struct, frozen=True, tag_field="comove", tag="retraction/1"):
    """Withdraws a trade, given as (symbol, time in nanoseconds, price, id), from its block.

    The trade that prices the block instead, if any, follows as an ordinary record. The record has
    no `price` field, so no consumer can mistake it for a trade. It is JSON on Arrow topics too.
    """

    trade: tuple[str, _Timestamp, float, _TradeId] = field(name="trade")


decode_retraction = msgspec.json.Decoder(TradeRetraction).decode
