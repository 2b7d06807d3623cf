"""Published measures of co-movement that are readings, but have no alert."""

import numpy as np

from comove_detectors.algorithms.pair_means import compute_pair_mean
from comove_detectors.algorithms.spectrum import compute_mean_correlation
from comove_detectors.algorithms.turbulence import TurbulenceModel, compute_absorption_ratio
from comove_detectors.base import READING_DECIMALS, Reading
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE, Market
from comove_detectors.state import Stateful, nested_field, state_field

INDICATOR_FIELDS = frozendict(
    mean_correlation="Mean Pearson correlation of all pairs over the short window",
    mean_agreement="Mean sign agreement of all pairs over the short window",
    absorption_ratio="Share of the long window's variance in the top fifth of its eigenvalues",
    turbulence="Squared Mahalanobis distance per symbol of the block from the long window",
)
# The cost of the absorption ratio grows with the number of symbols, so its interval does too.
MIN_ABSORPTION_INTERVAL = 10
SYMBOLS_PER_INTERVAL_BLOCK = 5
TURBULENCE_FITS_PER_WINDOW = 3


class MarketIndicators(Stateful):
    """Compute `INDICATOR_FIELDS`. The last two use periodic fits of the long window."""

    turbulence_model: TurbulenceModel = nested_field(TurbulenceModel)
    absorption_ratio: float | None = state_field(None)
    # The value of `Market.block_count` at which each fit is due.
    next_turbulence_block: int = state_field(0)
    next_absorption_block: int = state_field(0)

    def update(self, market: Market) -> Reading:
        """Return the values for the market's latest row, omitting those that lack history."""
        if not market.is_measurable:
            return {}
        window, mask = market.short_window, market.universe.mask
        values = {
            "mean_correlation": compute_mean_correlation(window.get_factored_pearson(), mask),
            "mean_agreement": compute_pair_mean(window.get_upper_agreement(), mask),
        }
        # The row is scored before the refit, so that it is not part of its own reference.
        if self.turbulence_model.symbol_count:
            values["turbulence"] = self.turbulence_model.compute_distances(market.latest_returns)
        due_block = min(self.next_turbulence_block, self.next_absorption_block)
        if market.block_count >= max(due_block, market.long_window.length):
            self._refit_models(market)
        if self.absorption_ratio is not None:
            values["absorption_ratio"] = self.absorption_ratio
        return {name: round(float(value), READING_DECIMALS) for name, value in values.items()}

    def _refit_models(self, market: Market) -> None:
        rows, block_count = market.long_window.get_rows(), market.block_count
        has_variance = np.fmax.reduce(rows) > np.fmin.reduce(rows)
        if len(columns := np.flatnonzero(market.universe.mask & has_variance)) < MIN_UNIVERSE_SIZE:
            return
        if block_count >= self.next_turbulence_block:
            self.turbulence_model.fit_window(rows, columns)
            self.next_turbulence_block = block_count + len(rows) // TURBULENCE_FITS_PER_WINDOW
        if block_count >= self.next_absorption_block:
            window = rows.take(columns, axis=1)
            self.absorption_ratio = compute_absorption_ratio(np.where(np.isnan(window), 0, window))
            interval = max(MIN_ABSORPTION_INTERVAL, len(columns) // SYMBOLS_PER_INTERVAL_BLOCK)
            self.next_absorption_block = block_count + min(interval, market.short_window.length)
