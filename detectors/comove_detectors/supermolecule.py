"""Detect growth of the supermolecule, the cluster of symbols that rise and fall together.

Complete linkage grows the cluster from the strongest pair of the short window, down to a fixed
level of sign agreement. Its size lags and changes in discrete steps, so the score tests the sign
agreement from which it grows.
"""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from comove_detectors.algorithms.block_statistics import ModeStatistics
from comove_detectors.algorithms.linkage import compute_complete_linkage
from comove_detectors.algorithms.local_series import ClusterSeries
from comove_detectors.algorithms.rolling_series import ModeSeries
from comove_detectors.algorithms.time_scales import compute_ratio
from comove_detectors.arrays import BoolArray, IndexArray
from comove_detectors.base import AlertMessage, Detector, DetectorResult, Reading
from comove_detectors.market_data.market import Market
from comove_detectors.periods import format_period
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import nested_field, state_field, symbol_field
from comove_detectors.text import MAX_EVIDENCE_NAMES, format_names

AGREEMENT_THRESHOLD = 0.65
MAX_NAMED_SYMBOLS = 3

# In spans.
SURGE_SCALES, SHIFT_SCALE = (0.3, 0.5), 1.0
SURGE_WEIGHT, SHIFT_WEIGHT = 4.02, 8.04
# A surge counts in full from this gain in agreement, and a lasting shift counts beyond this one.
MIN_SURGE_GAIN, MIN_SHIFT_GAIN = 0.03, 0.04
# A short run of agreement is often chance, unless larger moves or a fall accompany it.
AMPLITUDE_WEIGHT, MAX_LOG_AMPLITUDE, FALL_WEIGHT = 0.2, 0.2, 0.05
MIN_AGREEMENT_VARIANCE = 1e-4

# The matrix is float32, in which an agreement of exactly 0.65 is below the float64 value.
_MIN_LEVEL = float(np.float32(AGREEMENT_THRESHOLD))
_EXCLUDED, _OUTSIDE, _INSIDE = -1, 0, 1


class SupermoleculeGrowth(Detector):
    """Test whether the symbols' sign agreement has risen, and report new cluster members."""

    key = "supermolecule"
    alert_name = "SupermoleculeGrowth"
    event_name = "surge in co-movement"
    default_threshold = 3.0
    threshold_factors: ClassVar = {"low": 1.25, "normal": 1.0, "high": 0.85}
    precisions: ClassVar = {"low": 0.85, "normal": 0.7, "high": 0.6}
    reading_fields: ClassVar = {
        "supermolecule_share": "Share of the symbols that are in the supermolecule",
        "supermolecule_size": "Symbols in the supermolecule",
        "supermolecule_growth": "Symbols that the supermolecule gained over the short window",
    }
    version = 3

    mode: ModeSeries = nested_field()
    cluster_series: ClusterSeries = nested_field()
    # A ring buffer with each symbol's membership now and at each block of the short window.
    memberships: NDArray[np.int8] = symbol_field(_EXCLUDED)
    latest_slot: int = state_field(0)

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.mode = ModeSeries(settings)
        self.cluster_series = ClusterSeries(settings)
        self.memberships = np.empty((settings.short_window + 1, 0), np.int8)
        scales = (*SURGE_SCALES, SHIFT_SCALE)
        self._lengths = {scale: self.mode.time_scales.get_length(scale) for scale in scales}

    @property
    def member_mask(self) -> BoolArray:
        """Whether each of `Market.symbols` was in the supermolecule at the latest block."""
        mask: BoolArray = self._get_memberships(0) == _INSIDE
        return mask

    def update(self, market: Market) -> DetectorResult:
        columns = np.flatnonzero(market.universe.mask)
        agreement = market.short_window.get_upper_agreement()
        order, levels = compute_complete_linkage(agreement, columns, _MIN_LEVEL)
        cluster = order[: np.count_nonzero(levels >= _MIN_LEVEL)]
        self.latest_slot = (self.latest_slot + 1) % len(self.memberships)
        current = self._get_memberships(0)
        current[:], current[columns], current[cluster] = _EXCLUDED, _OUTSIDE, _INSIDE
        earlier = self._get_memberships(self.settings.short_window)
        # Count only symbols in the universe at both times, so that a new listing is not growth.
        growth = int((current - earlier)[np.minimum(current, earlier) != _EXCLUDED].sum())
        values: Reading = {
            "supermolecule_share": len(cluster) / len(columns),
            "supermolecule_size": len(cluster),
            "supermolecule_growth": growth,
        }
        if not market.is_warmed_up:
            return DetectorResult(values, None)
        self.mode.update(market)
        self.cluster_series.update_members(market, self.member_mask)
        scores = [
            (self._compute_score(scale, *periods), length)
            for scale, length in self._lengths.items()
            if (periods := self.mode.compare_periods(length))
        ]
        if cluster_score := self._score_cluster():
            scores.append((cluster_score, self._lengths[SHIFT_SCALE]))
        score, length = max(scores, default=(None, 0))
        return DetectorResult(values, score, lambda: self._explain_alert(market, cluster, length))

    def _get_memberships(self, age: int) -> NDArray[np.int8]:
        """Return a view of the memberships `age` blocks before the latest."""
        memberships: NDArray[np.int8] = self.memberships[self.latest_slot - age]
        return memberships

    def _score_cluster(self) -> float:
        """Score a lasting shift among the members alone, which the other pairs would dilute."""
        length = self._lengths[SHIFT_SCALE]
        cluster_periods = self.cluster_series.compare_periods(length)
        if not cluster_periods or not (periods := self.mode.compare_periods(length)):
            return 0.0
        # The members are selected for their agreement, and the bias is largest in a small cluster.
        member_count, tested_count = (
            int(np.count_nonzero(series.inverse_scales))
            for series in (self.cluster_series, self.mode)
        )
        gain = max(periods[0].agreement - periods[1].agreement, 0.0)
        weight = min(member_count / tested_count, 1) * min(gain / MIN_SURGE_GAIN, 1)
        return weight * self._compute_score(SHIFT_SCALE, *cluster_periods)

    def _compute_score(
        self, scale: float, recent: ModeStatistics, baseline: ModeStatistics
    ) -> float:
        if (gain := recent.agreement - baseline.agreement) <= 0:
            return 0.0
        if scale == SHIFT_SCALE:
            evidence = SHIFT_WEIGHT * (gain - MIN_SHIFT_GAIN)
        else:
            amplitude_ratio = max(compute_ratio(recent.amplitude, baseline.amplitude), 1e-12)
            support = AMPLITUDE_WEIGHT * min(math.log(amplitude_ratio), MAX_LOG_AMPLITUDE)
            support -= FALL_WEIGHT * recent.mode_return / max(baseline.mode_variance, 1e-12) ** 0.5
            evidence = SURGE_WEIGHT * (gain + support) * min(gain / MIN_SURGE_GAIN, 1) * scale**0.5
        variance = max(baseline.squared_agreement - baseline.agreement**2, MIN_AGREEMENT_VARIANCE)
        # The geometric mean of the evidence and its z-score: a gain must be large and significant.
        return max(0.0, evidence * math.pow(self.mode.time_scales.span / variance, 0.25))

    def _explain_alert(self, market: Market, cluster: IndexArray, length: int) -> AlertMessage:
        agreement, earlier_agreement = (
            period.agreement for period in self.mode.compare_periods(length)
        )
        was_member = self._get_memberships(length) == _INSIDE
        joined = market.get_symbols(cluster[~was_member[cluster]])
        removed = market.get_symbols(np.flatnonzero(was_member & ~self.member_mask))
        earlier_size = int(np.count_nonzero(was_member))
        changes = [
            f"{format_names(names, MAX_NAMED_SYMBOLS)} {verb}"
            for names, verb in ((joined, "joined"), (removed, "left"))
            if names
        ]
        # The test omits recent listings and suspended symbols, which the universe may have.
        tested_count = int(np.count_nonzero(self.mode.inverse_scales))
        scope = "" if tested_count == market.universe_size else f" of {tested_count} symbols"
        summary = (
            f"{agreement:.0%} of the pairs{scope} moved the same way "
            f"{format_period(length, market.end, self.settings)}, against {earlier_agreement:.0%} "
            f"in the {self.mode.time_scales.baseline_length} before. The supermolecule "
            f"{_describe_size(earlier_size, len(cluster))} of {market.universe_size} symbols"
            f"{': ' if changes else ''}{'; '.join(changes)}."
        )
        return AlertMessage(
            f"{agreement:.0%} of pairs move together (usually {earlier_agreement:.0%})",
            summary,
            {
                "symbols": market.universe_size,
                "tested_symbols": tested_count,
                "recent_blocks": length,
                "agreement": round(agreement, 6),
                "earlier_agreement": round(earlier_agreement, 6),
                "earlier_size": earlier_size,
                "level": AGREEMENT_THRESHOLD,
                "joined": joined[:MAX_EVIDENCE_NAMES],
                "left": removed[:MAX_EVIDENCE_NAMES],
                "core": market.get_symbols(cluster[:MAX_EVIDENCE_NAMES]),
            },
        )


def _describe_size(earlier_size: int, size: int) -> str:
    if size == earlier_size:
        return f"still has {size}"
    return f"{'grew' if size > earlier_size else 'went'} from {earlier_size} to {size}"
