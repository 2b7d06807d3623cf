"""Backtest a portfolio's value at risk, and the policy of reducing exposure during alerts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.portfolio.history import MAX_RETURN, ReturnHistory
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.valuation import Valuation

# The share of each position that is closed while an alert fires.
EXPOSURE_CUT = 0.5


@dataclass(frozen=True, slots=True)
class ViolationTests:
    """How often the loss exceeded the value at risk. A small p-value rejects the forecasts.

    Attributes:
        kupiec_p: Tests that the rate of violations is 1 - level.
        independence_p: Christoffersen's test that a violation does not make the next more likely.
        conditional_coverage_p: Christoffersen's test of both together.
    """

    periods: int
    violations: int
    expected_violations: float
    kupiec_p: float
    independence_p: float
    conditional_coverage_p: float


@dataclass(frozen=True, slots=True)
class ExposureCut:
    """The result of closing `EXPOSURE_CUT` of every position while `alert` fires.

    `net_gain` is `losses_avoided` minus `gains_missed` and `fees`.
    """

    alert: str
    time_share: float
    trades: int
    losses_avoided: float
    gains_missed: float
    fees: float
    net_gain: float


@dataclass(frozen=True, slots=True)
class PortfolioScore:
    """A portfolio's backtest. `tests` is None if no period was completed."""

    name: str
    level: float
    days: int
    fee: float
    mean_coverage: float
    profit: float
    tests: ViolationTests | None
    cuts: list[ExposureCut]


@dataclass(frozen=True, slots=True)
class _Mark:
    """The positions, their prices and their value at risk after one block."""

    valuation: Valuation
    prices: FloatArray
    var: float

    def compute_profit(self, history: ReturnHistory) -> float:
        """Return the profit of holding these positions until the latest block of `history`."""
        symbols = self.valuation.symbols
        columns = np.array([history.columns_by_symbol.get(symbol, -1) for symbol in symbols])
        prices = np.where(columns >= 0, history.prices[columns], self.prices)
        return float(np.minimum(prices / self.prices - 1, MAX_RETURN) @ self.valuation.values)


class PortfolioTrace:
    """Record one portfolio block by block.

    A forecast is recorded at the last block of every `settings.days`-th trading day (UTC), so that
    periods do not overlap. `forecasts` and `losses` have one entry per completed period.
    """

    def __init__(self, settings: PortfolioSettings) -> None:
        self.settings = settings
        self.forecasts: list[float] = []
        self.losses: list[float] = []
        self._previous_mark: _Mark | None = None
        self._period_mark: _Mark | None = None
        self._period_profit = 0.0
        self._day_first_row = self._day_count = 0
        self._profits: list[float] = []
        self._gross_values: list[float] = []
        self._coverages: list[float] = []
        self._alert_states: dict[str, list[bool]] = defaultdict(list)
        self._previous_alerts: Mapping[str, bool] = {}

    def record_block(
        self,
        history: ReturnHistory,
        valuation: Valuation,
        var: float | None,
        alerts: Mapping[str, bool],
    ) -> None:
        """Record the latest block of `history`. `alerts` maps each name to its state after it."""
        if history.day_first_row != self._day_first_row:
            self._day_first_row, self._day_count = history.day_first_row, self._day_count + 1
            if self._day_count % self.settings.days == 0:
                self._start_period()
        if self._period_mark:
            self._period_profit = self._period_mark.compute_profit(history)
        if mark := self._previous_mark:
            self._profits.append(mark.compute_profit(history))
            self._gross_values.append(mark.valuation.gross)
            self._coverages.append(mark.valuation.coverage)
            for name, is_firing in self._previous_alerts.items():
                self._alert_states[name].append(is_firing)
        prices = history.prices[valuation.columns]
        self._previous_mark = None if var is None else _Mark(valuation, prices, var)
        self._previous_alerts = alerts

    def compute_score(self, name: str, fee: float) -> PortfolioScore:
        """Score the recorded blocks. `fee` is the cost of a trade as a share of its value."""
        profits, gross_values = np.array(self._profits), np.array(self._gross_values)
        violations = np.greater(self.losses, self.forecasts)
        return PortfolioScore(
            name,
            self.settings.level,
            self.settings.days,
            fee,
            mean_coverage=float(np.mean(self._coverages or [0])),
            profit=float(profits.sum()),
            tests=run_violation_tests(violations, self.settings.level) if self.losses else None,
            cuts=[
                simulate_exposure_cut(alert, states, profits, gross_values, fee)
                for alert, states in self._alert_states.items()
            ],
        )

    def _start_period(self) -> None:
        if self._period_mark:
            self.forecasts.append(self._period_mark.var)
            self.losses.append(-self._period_profit)
        self._period_mark = self._previous_mark


def run_violation_tests(violations: BoolArray, level: float) -> ViolationTests:
    """Run the likelihood ratio tests of Kupiec (1995) and Christoffersen (1998)."""
    count, total = int(violations.sum()), len(violations)
    null_likelihood = xlogy(count, 1 - level) + xlogy(total - count, level)
    rate_statistic = max(0.0, 2 * (_compute_max_likelihood(violations) - null_likelihood))
    previous, next_violations = violations[:-1], violations[1:]
    markov_likelihood = sum(
        map(_compute_max_likelihood, (next_violations[previous], next_violations[~previous]))
    )
    independence_statistic = max(
        0.0, 2 * (markov_likelihood - _compute_max_likelihood(next_violations))
    )
    return ViolationTests(
        total,
        count,
        expected_violations=total * (1 - level),
        kupiec_p=float(chdtrc(1, rate_statistic)),
        independence_p=float(chdtrc(1, independence_statistic)),
        conditional_coverage_p=float(chdtrc(2, rate_statistic + independence_statistic)),
    )


def simulate_exposure_cut(
    alert: str, is_firing: Sequence[bool], profits: FloatArray, gross_values: FloatArray, fee: float
) -> ExposureCut:
    """`is_firing` and `gross_values` are as of the start of the block that earned `profits`."""
    states = np.array(is_firing)
    is_trade = np.diff(states, prepend=False)
    forgone_profits = EXPOSURE_CUT * profits[states]
    losses_avoided = float((-forgone_profits).clip(min=0).sum())
    gains_missed = float(forgone_profits.clip(min=0).sum())
    fees = fee * EXPOSURE_CUT * float(gross_values[is_trade].sum())
    return ExposureCut(
        alert,
        float(states.mean()),
        int(is_trade.sum()),
        losses_avoided,
        gains_missed,
        fees,
        net_gain=losses_avoided - gains_missed - fees,
    )


def _compute_max_likelihood(outcomes: BoolArray) -> float:
    """Return the Bernoulli log likelihood at the observed rate."""
    counts = np.array([outcomes.sum(), (~outcomes).sum()])
    return float(xlogy(counts, counts / max(1, len(outcomes))).sum())
