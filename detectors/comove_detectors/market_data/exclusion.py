"""The reasons for which a symbol is excluded from the universe."""

from dataclasses import dataclass
from enum import StrEnum


class ExclusionReason(StrEnum):
    """The reason for an exclusion. The values are public: they are metric label values."""

    LOW_COVERAGE = "new or barely traded"
    PEGGED = "pegged"
    STALE_PRICE = "price seldom moves"
    TWIN = "twin"
    LEVERAGED = "leveraged"
    OVER_LIMIT = "over the symbol limit"


@dataclass(frozen=True, slots=True)
class Exclusion:
    """Why one symbol is excluded. `original` is the symbol that a duplicate tracks."""

    reason: ExclusionReason
    original: str | None = None

    def __str__(self) -> str:
        if self.original is None:
            return self.reason.value
        preposition = "on" if self.reason is ExclusionReason.LEVERAGED else "of"
        return f"{self.reason} {preposition} {self.original}"
