"""Decode records that contain a venue's raw WebSocket frames."""

from dataclasses import asdict, replace
from typing import Any

from comove_streams.kafka.codecs.decoder import TradeDecoder
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.venues.base import FrameBuffer, Venue

_TRADE_FIELDS = ("symbol", "time", "price", "id")
# Checkpoints store this name among their `drop` filters, so it must not change.
_EXCLUDED_FIELD = "left_out"
_AMENDMENT_FIELD = "amendment"
_TRUE = frozenset(["true"])


def create_frame_decoder(venue_class: type[Venue], mapping: FieldMapping) -> TradeDecoder:
    """Create a decoder for a venue's frames. Trades that the venue excludes count as filtered."""
    venue = venue_class.create_parser("trades" if "trades" in venue_class.channels else None)

    def parse_frame(frame: bytes) -> list[dict[str, Any]]:
        venue.parse_frame(frame, buffer := FrameBuffer())
        trades = [dict(zip(_TRADE_FIELDS, row, strict=True)) for row in buffer.rows]
        amendments = [asdict(item) | {_AMENDMENT_FIELD: True} for item in buffer.amendments]
        return trades + amendments + [{_EXCLUDED_FIELD: True}] * buffer.drops.total()

    mapping = replace(mapping, drop={**mapping.drop, _EXCLUDED_FIELD: _TRUE})
    if venue.sends_amendments:
        mapping = replace(mapping, cancel={_AMENDMENT_FIELD: _TRUE}, correction="corrected")
    return TradeDecoder(mapping, parse_frame)
