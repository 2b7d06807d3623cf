"""Define the depth and the horizon of a crash for each type of market."""

import math
from dataclasses import dataclass

from comove_detectors.settings import DAY, HOUR, DetectorSettings

# The default depth and duration, for markets with sessions and for those that never close.
SESSION_MARKET_DEFAULTS = (0.08, 20 * DAY)
CONTINUOUS_MARKET_DEFAULTS = (0.15, 72 * HOUR)
MIN_HORIZON_BLOCKS = 2
MAX_HORIZON_BLOCKS = 50_000


@dataclass(frozen=True, slots=True)
class CrashDefinition:
    """A crash is a fall of the index by the fraction `depth` within `horizon` blocks.

    Attributes:
        is_validated: Whether the risk was evaluated with this definition on this type of market.
        period_blocks: The number of blocks in one time step of the risk model: a session if the
            horizon has at least two, and otherwise one block.
    """

    depth: float
    horizon: int
    horizon_text: str
    has_sessions: bool
    is_validated: bool
    period_blocks: int = 1

    @property
    def horizon_periods(self) -> int:
        return round(self.horizon / self.period_blocks)

    @property
    def log_depth(self) -> float:
        return -math.log1p(-self.depth)

    @property
    def calm_threshold(self) -> float:
        """The log drawdown below which the market is in the calm phase."""
        return self.depth / 3

    def __str__(self) -> str:
        return f"a fall of {100 * self.depth:g}% within {self.horizon_text}"


def define_crash(
    settings: DetectorSettings, session_blocks: int | None, closes_on_weekends: bool
) -> CrashDefinition:
    """Return the crash definition for a market.

    `session_blocks` is the number of blocks in a trading day, or None if the market never closes.
    Markets with sessions were evaluated only on stocks, so their validation requires
    `closes_on_weekends`.
    """
    defaults = SESSION_MARKET_DEFAULTS if session_blocks else CONTINUOUS_MARKET_DEFAULTS
    depth, duration = settings.crash_depth or defaults[0], settings.crash_horizon or defaults[1]
    block_count = duration / settings.block_length
    if session_blocks and duration >= DAY:
        block_count = session_blocks * duration / DAY
    elif session_blocks:
        block_count = min(session_blocks, block_count)
    horizon = min(max(round(block_count), MIN_HORIZON_BLOCKS), MAX_HORIZON_BLOCKS)
    if session_blocks and horizon > session_blocks:
        horizon_text = f"{horizon / session_blocks:.3g} trading days"
    else:
        hours = horizon * settings.block_length / HOUR
        horizon_text = "1 hour" if hours == 1 else f"{hours:.5g} hours"
    is_validated = (
        (settings.is_daily or settings.block_length == HOUR)
        and (closes_on_weekends or not session_blocks)
        and (depth, duration) == defaults
    )
    period_blocks = 1
    if session_blocks and horizon >= MIN_HORIZON_BLOCKS * session_blocks:
        period_blocks = session_blocks
    return CrashDefinition(
        depth, horizon, horizon_text, bool(session_blocks), is_validated, period_blocks
    )
