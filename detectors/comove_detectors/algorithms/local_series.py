"""Series for a change within part of the universe, which `ModeSeries` dilutes.

Their parameters are selected on the recent blocks, so a test must discount the selection bias.
"""

import math

import numpy as np

from comove_detectors.algorithms.block_statistics import estimate_loadings
from comove_detectors.algorithms.rolling_series import ModeSeries
from comove_detectors.arrays import BoolArray
from comove_detectors.market_data.market import Market


class RecentModeSeries(ModeSeries):
    """The `ModeStatistics` of the top eigenmode of the last span alone."""

    def update(self, market: Market) -> None:
        if not self.append_block(market):
            rows = self._refit_scales(market, market.universe.mask)
            self.loadings = estimate_loadings(rows[-self.time_scales.span :], self.inverse_scales)
            self.series = self._summarize_rows(rows)

    def compute_noise_share(self) -> float:
        """Return the share of the residual variance that a mode fitted to noise can gain.

        This is the Marchenko-Pastur edge, minus 1, divided by the number of symbols.
        """
        span, symbol_count = self.time_scales.span, int(np.count_nonzero(self.inverse_scales))
        return 1 / span + 2 / math.sqrt(max(symbol_count, 1) * span)


class ClusterSeries(ModeSeries):
    """The `ModeStatistics` of a cluster's members at the last refit. Its mode is not estimated."""

    def update_members(self, market: Market, member_mask: BoolArray) -> None:
        if not self.append_block(market):
            self.series = self._summarize_rows(self._refit_scales(market, member_mask))
