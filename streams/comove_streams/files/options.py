"""User options for what cannot be inferred from a file's content."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal["point", "comma"]
BarTimestampPosition = Literal["open", "close"]
ReturnKind = Literal["simple", "percent", "log"]


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The market settings of the same names. A column is given by name or 1-based position."""

    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    time_column: str | None = None
    symbol_column: str | None = None
    price_column: str | None = None
    close_column: str | None = None
    bar_stamp: BarTimestampPosition | None = None
    extended_hours: bool = False
    symbols: Sequence[str] = ()
    returns: ReturnKind | None = None
