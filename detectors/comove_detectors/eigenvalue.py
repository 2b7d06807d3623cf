"""Detect a jump in the share of the variance that the top eigenmode explains."""

from typing import ClassVar

import numpy as np

from comove_detectors.algorithms.block_statistics import ModeStatistics
from comove_detectors.algorithms.local_series import RecentModeSeries
from comove_detectors.algorithms.rolling_series import ModeSeries
from comove_detectors.algorithms.spectrum import compute_top_eigenpair, marchenko_pastur_edge
from comove_detectors.algorithms.time_scales import compute_divergence, compute_ratio
from comove_detectors.arrays import FloatArray
from comove_detectors.base import AlertMessage, Detector, DetectorResult, Reading
from comove_detectors.market_data.market import Market
from comove_detectors.periods import format_period
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import nested_field, state_field, symbol_field
from comove_detectors.text import format_names

MAX_LEADERS = 10
MAX_NAMED_LEADERS = 3
# The weight of each time scale's divergence, by its length in spans.
SHOCK_WEIGHTS = frozendict({0.2: 1.05, 0.4: 2.1})
SHIFT_SCALE, SHIFT_WEIGHT = 1.0, 3.6
# The same test along the last span's own top mode, whose baseline is raised by this fraction of
# the variance that a mode fitted to noise can gain.
RECENT_MODE_WEIGHT, NOISE_FRACTION = 2.7, 0.5
# A fall raises the mode's later variance more than a rally of the same size does.
FALL_WEIGHT, RALLY_WEIGHT = 1.6, 0.4


class EigenvalueJump(Detector):
    """Test whether the top mode's variance has risen relative to the residual variance."""

    key = "eigenvalue"
    alert_name = "EigenvalueJump"
    event_name = "surge of the common factor"
    default_threshold = 3.0
    precisions: ClassVar = {"low": 0.85, "normal": 0.7, "high": 0.65}
    reading_fields: ClassVar = {
        "top_eigenvalue_share": "Share of the variance that the top eigenvalue explains",
        "top_eigenvalue": "Top eigenvalue of the short window's Pearson matrix",
        "eigenvalue_edge": "Marchenko-Pastur edge: the top eigenvalue of independent returns",
    }
    version = 3

    mode: ModeSeries = nested_field()
    # `mode` is fitted mostly to the baseline, so it understates a mode that is new.
    recent_mode: RecentModeSeries = nested_field()
    # The short window's top eigenvector, from which the next block's iteration starts.
    eigenvector: FloatArray = symbol_field(0.0)
    # `Market.log_index` at the last blocks, for the index's move over a time scale.
    log_indices: list[float] = state_field([])

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.mode = ModeSeries(settings)
        self.recent_mode = RecentModeSeries(settings)
        scales = (*SHOCK_WEIGHTS, SHIFT_SCALE)
        self._lengths = {scale: self.mode.time_scales.get_length(scale) for scale in scales}

    def update(self, market: Market) -> DetectorResult:
        symbol_count = market.universe_size
        eigenvalue, self.eigenvector = compute_top_eigenpair(
            market.short_window.get_factored_pearson(), market.universe.mask, self.eigenvector
        )
        values: Reading = {
            "top_eigenvalue_share": eigenvalue / symbol_count,
            "top_eigenvalue": eigenvalue,
            "eigenvalue_edge": marchenko_pastur_edge(symbol_count, self.settings.short_window),
        }
        self.log_indices = [*self.log_indices[-self._lengths[SHIFT_SCALE] :], market.log_index]
        if not market.is_warmed_up:
            return DetectorResult(values, None)
        self.mode.update(market)
        self.recent_mode.update(market)
        scores = [
            (_compute_score(scale, *periods), length)
            for scale, length in self._lengths.items()
            if (periods := self.mode.compare_periods(length))
        ]
        score, length = max(scores, default=(None, 0))
        mode = self.mode
        if score is not None and (recent_score := self._score_recent_mode()) > score:
            score, length, mode = recent_score, self._lengths[SHIFT_SCALE], self.recent_mode
        return DetectorResult(values, score, lambda: self._explain_alert(market, mode, length))

    def _score_recent_mode(self) -> float:
        if not (periods := self.recent_mode.compare_periods(self._lengths[SHIFT_SCALE])):
            return 0.0
        recent, baseline = periods
        noise = NOISE_FRACTION * self.recent_mode.compute_noise_share() * baseline.residual_variance
        discount = compute_ratio(baseline.mode_variance, baseline.mode_variance + noise)
        ratio = discount * _compute_shift_ratio(recent, baseline)
        return RECENT_MODE_WEIGHT * compute_divergence(ratio)

    def _explain_alert(self, market: Market, mode: ModeSeries, length: int) -> AlertMessage:
        share, earlier_share = (period.mode_share for period in mode.compare_periods(length))
        contributions = mode.compute_contributions(market, length)
        columns = np.argsort(-contributions, kind="stable")[:MAX_LEADERS]
        leaders = market.get_symbols(columns[contributions[columns] > 0])
        baseline_length = self.mode.time_scales.baseline_length
        sentences = [
            f"One common factor drove {share:.0%} of the variance "
            f"{format_period(length, market.end, self.settings)}, "
            f"against {earlier_share:.0%} in the {baseline_length} before."
        ]
        index_return = None
        # After a reset, the detector has fewer index levels than the market has rows.
        if length < len(self.log_indices):
            index_return = round(
                float(np.expm1(market.log_index - self.log_indices[-1 - length])), 6
            )
            sentences.append(f"The index moved {index_return:+z.1%}.")
        sentences.append(f"{format_names(leaders[:MAX_NAMED_LEADERS])} carried it most.")
        return AlertMessage(
            f"One factor drives {share:.0%} of the variance (usually {earlier_share:.0%})",
            " ".join(sentences),
            {
                "symbols": market.universe_size,
                "recent_blocks": length,
                "share": round(share, 6),
                "earlier_share": round(earlier_share, 6),
                "index_return": index_return,
                "leaders": leaders,
            },
        )


def _compute_score(scale: float, recent: ModeStatistics, baseline: ModeStatistics) -> float:
    if scale == SHIFT_SCALE:
        return SHIFT_WEIGHT * compute_divergence(_compute_shift_ratio(recent, baseline))
    residual_ratio = compute_ratio(recent.residual_variance, baseline.residual_variance)
    upside_variance = recent.mode_variance - recent.downside_variance
    weighted_variance = FALL_WEIGHT * recent.downside_variance + RALLY_WEIGHT * upside_variance
    mode_ratio = compute_ratio(weighted_variance, baseline.mode_variance)
    return SHOCK_WEIGHTS[scale] * compute_divergence(mode_ratio / max(residual_ratio, 1.0))


def _compute_shift_ratio(recent: ModeStatistics, baseline: ModeStatistics) -> float:
    # The ratio of magnitudes prevents scoring a single large block as a lasting shift.
    mode_ratio = min(
        compute_ratio(recent.mode_variance, baseline.mode_variance),
        compute_ratio(recent.mode_magnitude, baseline.mode_magnitude) ** 2,
    )
    residual_ratio = compute_ratio(recent.residual_variance, baseline.residual_variance)
    return compute_ratio(mode_ratio, residual_ratio)
