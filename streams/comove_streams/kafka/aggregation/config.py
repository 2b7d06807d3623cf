"""The settings that determine how trades become blocks."""

import re
from dataclasses import dataclass
from typing import Self

from msgspec import Struct, field

from comove_streams.block_grid import BlockGrid
from comove_streams.times import MINUTE, SECOND, format_duration, parse_duration

# The wire format of a `BlockSpec` in `blocks/1` records and version 1 checkpoints.
_SPEC_FORMAT = "block {}, price rule {}, calendar {}, grace {}"
_SPEC_PATTERN = re.compile(_SPEC_FORMAT.format(*["([^,]+)"] * 4))
_NO_CALENDAR = "none"


class BlockSpec(Struct, frozen=True):
    """The settings on which workers and monitors must agree. Durations are in nanoseconds."""

    block_length: int = field(name="block")
    price_rule: str = field(name="price_rule")
    calendar: str | None = field(name="calendar")
    grace: int = field(name="grace")

    @classmethod
    def from_wire(cls, text: str) -> Self:
        """Parse the output of `to_wire`. Raise `ValueError` for any other format."""
        if not (match := _SPEC_PATTERN.fullmatch(text)):
            raise ValueError(f"invalid block settings {text!r}")
        length, price_rule, calendar, grace = match.groups()
        calendar = None if calendar == _NO_CALENDAR else calendar
        return cls(parse_duration(length), price_rule, calendar, parse_duration(grace))

    def to_wire(self) -> str:
        return _SPEC_FORMAT.format(*self._format_values())

    def __str__(self) -> str:
        return "--block {}, --price-rule {}, --calendar {}, grace {}".format(*self._format_values())

    def _format_values(self) -> tuple[str, str, str, str]:
        length = format_duration(self.block_length)
        grace = format_duration(self.grace) if self.grace else "0s"
        return length, self.price_rule, self.calendar or _NO_CALENDAR, grace


@dataclass(frozen=True, slots=True)
class BlockConfig:
    """A market's aggregation settings, named as in its configuration. Durations are nanoseconds.

    `hold` is the longest time for which an idle partition delays closing a block.
    """

    grid: BlockGrid
    price_rule: str = "last"
    grace: int = 15 * SECOND
    stale_after: int = MINUTE
    hold: int = 10 * MINUTE
    top: int | None = None

    @property
    def close_delay(self) -> int:
        """How far the watermark must pass a block's end for the block to close."""
        return self.grid.lookahead + self.grace

    @property
    def spec(self) -> BlockSpec:
        return BlockSpec(self.grid.length, self.price_rule, self.grid.calendar, self.grace)
