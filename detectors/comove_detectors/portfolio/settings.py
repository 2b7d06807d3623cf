"""The settings of the portfolio's risk figures."""

from dataclasses import dataclass

from comove_detectors.analysis.panel import DataError

MIN_LEVEL, MAX_LEVEL, MAX_DAYS = 0.9, 0.999, 20


@dataclass(frozen=True, slots=True)
class PortfolioSettings:
    """The confidence `level` of the value at risk, and the horizon in trading `days`."""

    level: float = 0.99
    days: int = 1

    def __post_init__(self) -> None:
        if not MIN_LEVEL <= self.level <= MAX_LEVEL:
            raise DataError(f"var_level must be {MIN_LEVEL} to {MAX_LEVEL}, but is {self.level}")
        if not 1 <= self.days <= MAX_DAYS:
            raise DataError(f"var_days must be 1 to {MAX_DAYS}, but is {self.days}")
