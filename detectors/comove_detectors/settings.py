"""The settings of the detectors and of the risk model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from comove_detectors.plugin import DetectorPlugin
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.risk.daily_history import DailyHistory
from comove_detectors.risk.prior import Prior, Sensitivity, load_default_prior

HOUR = 3_600 * 10**9
DAY = 24 * HOUR


@dataclass(frozen=True, slots=True)
class DetectorSettings:
    """Every setting that affects a reading.

    Attributes:
        block_length: In nanoseconds.
        short_window: In blocks.
        long_window: In blocks.
        thresholds: Overrides of `Detector.default_threshold`, by `Detector.key`.
        sensitivity: Selects the default thresholds of the detectors and of `CrashPrecursor`.
        crash_depth: The fraction by which the index falls in a crash. None selects the default
            for the type of market.
        crash_horizon: The maximum duration of that fall, in nanoseconds of trading time. None
            selects the default for the type of market.
        has_sessions: Whether the market closes. None infers it from past blocks.
        prior: Overrides the default prior.
        daily_history: Warms up the risk of an intraday market with sessions.
        portfolio: None disables the history that holdings are assessed on.
        sectors: The sector of each case-folded symbol, which labels states and rotations.
        plugins: The user's detectors, which run after the built-in ones.
    """

    block_length: int
    short_window: int
    long_window: int
    thresholds: Mapping[str, float] = field(default_factory=dict)
    sensitivity: Sensitivity = "normal"
    crash_depth: float | None = None
    crash_horizon: int | None = None
    has_sessions: bool | None = None
    prior: Prior | None = None
    portfolio: PortfolioSettings | None = None
    daily_history: DailyHistory | None = None
    sectors: Mapping[str, str] = field(default_factory=dict)
    plugins: tuple[DetectorPlugin, ...] = ()

    @classmethod
    def for_block(
        cls,
        block_length: int,
        short_window: int | None = None,
        long_window: int | None = None,
        thresholds: Mapping[str, float] | None = None,
        *,
        sensitivity: Sensitivity = "normal",
        crash_depth: float | None = None,
        crash_horizon: int | None = None,
        has_sessions: bool | None = None,
        prior: Prior | None = None,
        portfolio: PortfolioSettings | None = None,
    ) -> Self:
        """Create settings whose windows default to the standard ones for `block_length`."""
        default_short_window, default_long_window = (60, 250) if block_length >= DAY else (72, 480)
        return cls(
            block_length,
            short_window or default_short_window,
            long_window or default_long_window,
            thresholds or {},
            sensitivity,
            crash_depth,
            crash_horizon,
            has_sessions,
            prior,
            portfolio=portfolio,
        )

    @property
    def effective_prior(self) -> Prior:
        return self.prior or load_default_prior()

    @property
    def is_daily(self) -> bool:
        return self.block_length >= DAY

    @property
    def warm_up_blocks(self) -> int:
        """The number of blocks of returns required before the detectors' first alert."""
        return self.short_window + self.long_window
