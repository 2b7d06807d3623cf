"""Convert the levels of a rule's measure to the value that is compared with its threshold."""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from comove_detectors.base import READING_DECIMALS
from comove_detectors.rules.measures import WARMING_UP
from comove_detectors.rules.rule import SYMBOL_VOLATILITY, Measurement, Rule
from comove_detectors.settings import DAY, DetectorSettings

# A return can start from a price that is this many blocks older than its period.
MAX_FILLED_BLOCKS = 24

# A block's end, and the level at that block.
type Sample = tuple[int, float | None]


def get_time_tolerance(settings: DetectorSettings) -> int:
    """Return how much an early close or daylight saving time can shorten a period."""
    return DAY // 2 if settings.is_daily else 0


class RuleSeries:
    """The recent levels of one rule's measure.

    Attributes:
        samples: The levels since the start of the rule's period, oldest first.
        block_count: The maximum number of blocks that a value depends on.
    """

    def __init__(
        self, rule: Rule, settings: DetectorSettings, samples: Iterable[Sample] = ()
    ) -> None:
        self._rule = rule
        self._has_change = bool(rule.period) or rule.is_return
        # A return without a period is relative to the previous block.
        self._min_age = max(1, rule.period - get_time_tolerance(settings))
        is_volatility = bool(rule.symbols) and rule.measure == SYMBOL_VOLATILITY
        window = settings.long_window if rule.window == "long" else settings.short_window
        price_count = window + 1 if is_volatility else 0
        self._log_prices: deque[float] = deque(maxlen=price_count)
        self.samples = deque(samples)
        # The factor 2 allows for the blocks that are truncated at session boundaries.
        self.block_count = 2 * (rule.period // settings.block_length + 1) + price_count
        self.block_count += MAX_FILLED_BLOCKS if rule.is_return else 0
        self._filled_count = 0

    def update(self, end: int, level: Measurement) -> Measurement:
        """Add the `level` of the block that ends at `end`, and return the rule's value."""
        if self._log_prices.maxlen:
            level = self._update_volatility(level)
        if self._has_change:
            level = self._update_change(end, level)
        return level if level.value is None else Measurement(round(level.value, READING_DECIMALS))

    def _update_volatility(self, price: Measurement) -> Measurement:
        self._log_prices.append(math.log(price.value) if price.value else math.nan)
        if len(self._log_prices) != self._log_prices.maxlen:
            return price if price.value is None else WARMING_UP
        returns = np.diff(self._log_prices)
        known_returns = returns[~np.isnan(returns)]
        if 2 * len(known_returns) < len(returns):
            reason = f"{self._rule.symbols[0]} has a return in under half of the window's blocks"
            return Measurement(None, price.reason or reason)
        return Measurement(float(known_returns.std(ddof=1)))

    def _update_change(self, end: int, level: Measurement) -> Measurement:
        samples, start = self.samples, end - self._min_age
        samples.append((end, self._fill_missing_price(level.value)))
        while len(samples) > 1 and samples[1][0] <= start:
            samples.popleft()
        reference_end, reference = samples[0]
        if level.value is None:
            return level
        if reference_end > start:
            return WARMING_UP
        if reference is None:
            return Measurement(None, "the start of the period has no value", is_warming_up=True)
        if not (self._rule.is_relative or self._rule.is_return):
            return Measurement(level.value - reference)
        if not reference:
            return Measurement(None, "a relative change from 0 is undefined")
        return Measurement((level.value - reference) / abs(reference))

    def _fill_missing_price(self, level: float | None) -> float | None:
        """Repeat the last price, so that a return includes a fall across a halt."""
        self._filled_count = self._filled_count + 1 if level is None else 0
        if self._rule.is_return and self.samples and 0 < self._filled_count <= MAX_FILLED_BLOCKS:
            return self.samples[-1][1]
        return level
