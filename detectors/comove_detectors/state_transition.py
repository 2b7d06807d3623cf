"""Detect a rotation along the market's states, or a drift in their frequencies.

The state changes on most blocks, and its normalization discards a block's amplitude. The tests
therefore measure how far the market moves in the directions of the states, and how often it is in
each.
"""

import math
from typing import Any, ClassVar

from comove_detectors.algorithms.rolling_series import RotationSeries
from comove_detectors.algorithms.state_drift import StateDriftTest
from comove_detectors.algorithms.state_model import RANDOM_STATE, StateModel
from comove_detectors.algorithms.time_scales import compute_divergence, compute_ratio
from comove_detectors.base import AlertMessage, Detector, DetectorResult, Reading
from comove_detectors.market_data.market import Market
from comove_detectors.periods import format_period
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import nested_field, state_field
from comove_detectors.state_labels import PatternSides, find_sides
from comove_detectors.text import format_names

REFITS_PER_WINDOW = 4
# In spans.
ROTATION_SCALES = (0.05, 0.1, 0.2)
ROTATION_WEIGHT = 9.2
# At 1 the score would ignore volatility, but also most rotations, which raise it.
DISPERSION_EXPONENT = 2 / 3
# From this multiple of the baseline dispersion, a rotation's summary reports the dispersion too.
MIN_REPORTED_DISPERSION = 1.5
# A drift scores this much above the threshold, and -log10 of its significance level is the same.
DRIFT_MARGIN = 1.0
RANDOM_STATE_LABEL = "no known pattern"


class MarketStateTransition(Detector):
    """Assign a state to each block, and test the latest blocks against the states.

    Each refit relabels the whole long window, so a refit alone causes no rotation and no drift.
    """

    key = "state"
    alert_name = "MarketStateTransition"
    event_name = "shift in leadership"
    default_threshold = 2.3
    precisions: ClassVar = {"low": 0.8, "normal": 0.5, "high": 0.4}
    reading_fields: ClassVar = {"state": "Number of the market's state; 0 is the random state"}
    version = 3

    model: StateModel = nested_field(StateModel)
    rotation: RotationSeries = nested_field()
    drift_test: StateDriftTest = nested_field()
    fitted_period: int | None = state_field(None)
    last_drift_block: int = state_field(0)
    # The label of each of `model.state_ids`, from the last fit in which it was active.
    labels: list[str] = state_field([])

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.rotation = RotationSeries(settings)
        self.drift_test = StateDriftTest(10 ** -(self.threshold + DRIFT_MARGIN))
        self._refit_interval = max(1, settings.long_window // REFITS_PER_WINDOW)
        self._lengths = {
            scale: self.rotation.time_scales.get_length(scale) for scale in ROTATION_SCALES
        }

    def get_state_labels(self) -> dict[int, str]:
        """Return a label for each state that a recent reading may have."""
        labels = dict(zip(self.model.state_ids, self.labels, strict=True))
        return {RANDOM_STATE: RANDOM_STATE_LABEL} | labels

    def update(self, market: Market) -> DetectorResult:
        if market.block_count < self.settings.long_window:
            return DetectorResult({"state": None}, None)
        state = None if self.fitted_period is None else self._assign_state(market)
        # Refits follow block time, so that the schedule does not depend on the start time.
        period = market.end // (self._refit_interval * self.settings.block_length)
        if is_refit_due := period != self.fitted_period:
            self.fitted_period = period
            self._refit_model(market, seed=abs(period))
        if not self.rotation.append_block(market) or is_refit_due:
            self.rotation.refit(market, self.model.active_patterns)
        values: Reading = {"state": self.drift_test.sequence[-1] if state is None else state}
        scores = [(self._score_rotation(*item), item[1]) for item in self._lengths.items()]
        score, length = max(scores)
        drift_score = self.threshold + DRIFT_MARGIN
        # A drift's score persists for as many blocks as a rotation's.
        has_drifted = market.block_count - self.last_drift_block < max(self._lengths.values())
        if has_drifted and drift_score > score:
            return DetectorResult(values, drift_score, lambda: self._explain_drift(market))
        return DetectorResult(values, score, lambda: self._explain_rotation(market, length))

    def _assign_state(self, market: Market) -> int:
        """Return the state of the latest block, and test it for drift if it has enough symbols."""
        state = self.model.predict_state(market.latest_returns)
        if self.model.has_coverage(market.latest_returns) and self.drift_test.append_state(state):
            self.last_drift_block = market.block_count
        return state

    def _refit_model(self, market: Market, seed: int) -> None:
        labels, model = self.get_state_labels(), self.model
        sequence = model.fit(market.long_window.get_rows(), market.universe.mask, seed)
        for state, pattern in zip(model.active_state_ids, model.active_patterns, strict=True):
            labels[state] = find_sides(pattern, market.symbols, self.settings.sectors).label
        self.labels = [labels[state] for state in model.state_ids]
        # Only a refit can reveal a new state. A drift that was already scored is not scored again.
        drift_index = self.drift_test.load_sequence(
            [RANDOM_STATE, *model.active_state_ids], sequence
        )
        recent_blocks = 2 * self._refit_interval
        blocks_since_drift = market.block_count - self.last_drift_block
        if (
            drift_index >= len(sequence) - recent_blocks
            and blocks_since_drift > recent_blocks + self.settings.short_window
        ):
            self.last_drift_block = market.block_count

    def _compute_energy_ratios(self, length: int) -> list[float]:
        """Return the energy along the states and the total energy, relative to their baselines."""
        periods = self.rotation.time_scales.compare_periods(self.rotation.series, length)
        return list(map(compute_ratio, *periods, strict=True)) if periods else [1.0, 1.0]

    def _score_rotation(self, scale: float, length: int) -> float:
        state_ratio, total_ratio = self._compute_energy_ratios(length)
        ratio = state_ratio / math.pow(max(total_ratio, 1.0), DISPERSION_EXPONENT)
        return ROTATION_WEIGHT * scale * self.rotation.dimension * compute_divergence(ratio)

    def _explain_rotation(self, market: Market, length: int) -> AlertMessage:
        size, dispersion = map(math.sqrt, self._compute_energy_ratios(length))
        residuals = self.rotation.sum_residuals(market, length)
        sides = find_sides(residuals, market.symbols, self.settings.sectors)
        overlaps = self.model.active_patterns @ residuals
        index = int(abs(overlaps).argmax())
        state, is_reversed = self.model.state_ids[index], bool(overlaps[index] < 0)
        has_sector = sides.leading_sector or sides.lagging_sector
        summary = (
            f"A rotation {size:.1f} times the usual size "
            f"{format_period(length, market.end, self.settings)}"
            f"{f', {sides.label}' if has_sector else ''}: {format_names(sides.leaders)} led; "
            f"{format_names(sides.laggards)} lagged. Closest to "
            f"{'the reverse of ' if is_reversed else ''}state {state} ({self.labels[index]})."
        )
        if dispersion >= MIN_REPORTED_DISPERSION:
            summary += f" Overall dispersion was {dispersion:.1f} times the usual."
        evidence = {
            "kind": "rotation",
            "size": round(size, 6),
            "dispersion": round(dispersion, 6),
            "reversed": is_reversed,
        }
        return AlertMessage(
            f"Rotation {size:.1f} times the usual size: {sides.label}",
            summary,
            evidence | self._build_evidence(state, length, sides),
        )

    def _explain_drift(self, market: Market) -> AlertMessage:
        length = self.settings.short_window // 2
        state, share, earlier_share = self.drift_test.find_largest_increase(length)
        sides = PatternSides([], [], None, None)
        if state != RANDOM_STATE:
            pattern = self.model.patterns[self.model.state_ids.index(state)]
            sides = find_sides(pattern, market.symbols, self.settings.sectors)
        summary = (
            f"The mix of states shifted: state {state} ({self.get_state_labels()[state]}) held "
            f"{share:.0%} of the time {format_period(length, market.end, self.settings)}, "
            f"against {earlier_share:.0%} before."
        )
        evidence = {
            "kind": "shift",
            "share": round(share, 6),
            "earlier_share": round(earlier_share, 6),
        }
        return AlertMessage(
            f"State {state} holds {share:.0%} of the time (usually {earlier_share:.0%})",
            summary,
            evidence | self._build_evidence(state, length, sides),
        )

    def _build_evidence(self, state: int, length: int, sides: PatternSides) -> dict[str, Any]:
        return {
            "recent_blocks": length,
            "to": state,
            "label": self.get_state_labels()[state],
            "ahead": sides.leaders,
            "behind": sides.laggards,
            "sector_ahead": sides.leading_sector,
            "sector_behind": sides.lagging_sector,
        }
