"""The definition of a rule, and the measures that it can use besides the fields of a reading."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

RULE_INACTIVE = "RuleInactive"

SYMBOL_RETURN = "symbol_return"
SYMBOL_VOLATILITY = "symbol_volatility"
SUPERMOLECULE_MEMBER = "supermolecule_member"
CORRELATION = "correlation"
AGREEMENT = "agreement"
# The number of symbols that each measure requires.
SYMBOL_COUNTS = frozendict(
    {SYMBOL_RETURN: 1, SYMBOL_VOLATILITY: 1, SUPERMOLECULE_MEMBER: 1, CORRELATION: 2, AGREEMENT: 2}
)


@dataclass(frozen=True, slots=True)
class Rule:
    """A validated rule. It is stored with its state, so a new field needs a default.

    Attributes:
        measure: A key of `SYMBOL_COUNTS` if the rule has `symbols`, else a field of the reading.
        symbols: The names as spelled in the configuration.
        period: If not 0, the rule compares the change over this many nanoseconds.
        is_relative: Whether that change is divided by the earlier value.
        duration: How long the condition must be true before the rule fires, in nanoseconds.
        resolve_at: The level at which the alert resolves. None selects a delay instead.
    """

    name: str
    measure: str
    direction: Literal["above", "below"]
    threshold: float
    symbols: tuple[str, ...] = ()
    window: Literal["short", "long"] = "short"
    period: int = 0
    is_relative: bool = False
    duration: int = 0
    resolve_at: float | None = None
    severity: Literal["info", "warning", "critical"] = "warning"

    @property
    def is_return(self) -> bool:
        return bool(self.symbols) and self.measure == SYMBOL_RETURN

    @property
    def needs_pipeline(self) -> bool:
        """Whether past values of the measure cannot be derived from stored blocks and readings."""
        return bool(self.symbols) and self.measure not in (SYMBOL_RETURN, SYMBOL_VOLATILITY)

    def is_beyond(self, value: float, level: float) -> bool:
        return value > level if self.direction == "above" else value < level


class Measurement(NamedTuple):
    """A value, or the `reason` for its absence, which is temporary if `is_warming_up`."""

    value: float | None
    reason: str | None = None
    is_warming_up: bool = False
