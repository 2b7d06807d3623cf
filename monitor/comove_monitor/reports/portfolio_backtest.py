"""The part of a backtest that `--holdings` adds."""

from collections.abc import Iterator, Sequence

from comove_detectors.base import Reading
from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.backtest import EXPOSURE_CUT, PortfolioScore, PortfolioTrace
from comove_detectors.portfolio.fields import PORTFOLIO_ALERT_NAME, get_field_name
from comove_detectors.portfolio.messages import (
    format_amount,
    format_portfolio_name,
    format_var_name,
)
from comove_detectors.portfolio.positions import Holdings
from comove_detectors.risk.messages import CRASH_ALERT_NAME
from comove_detectors.text import format_names
from comove_monitor.reports.model import ReportSection, ReportTable
from comove_streams.errors import InputError


class PortfolioBacktest:
    """Record each portfolio of `holdings` during a replay. `fee` is a share of a trade's value."""

    def __init__(self, holdings: Holdings, fee: float) -> None:
        self.holdings = holdings
        self._fee = fee
        self._traces: dict[str, PortfolioTrace] = {}

    def record_block(self, pipeline: Pipeline, reading: Reading) -> None:
        tracker = pipeline.portfolio
        for name, valuation in tracker.compute_valuations().items():
            if name not in self._traces:
                self._traces[name] = PortfolioTrace(tracker.settings)
            alerts = {
                CRASH_ALERT_NAME: bool(reading["alert"]),
                PORTFOLIO_ALERT_NAME: tracker.is_firing(name),
            }
            var = reading.get(get_field_name("portfolio_var", name))
            self._traces[name].record_block(tracker.history, valuation, var, alerts)

    def compute_scores(self) -> list[PortfolioScore]:
        """Score all holdings, then each named portfolio. Raise `InputError` if none had prices."""
        scores = [trace.compute_score(name, self._fee) for name, trace in self._traces.items()]
        if not any(score.mean_coverage for score in scores):
            names = format_names([position.symbol for position in self.holdings])
            raise InputError(f"no holding matches a symbol with enough prices: {names}")
        return scores


def build_portfolio_sections(scores: Sequence[PortfolioScore]) -> Iterator[ReportSection]:
    for index, score in enumerate(scores):
        owner = format_portfolio_name(score.name)
        if tests := score.tests:
            yield ReportSection(
                f"var_violations_{index}",
                f"Value at risk of {owner}",
                f"Periods whose loss exceeded the {format_var_name(score.level, score.days)}. "
                "A p-value below 0.05 rejects the forecast: Kupiec's for the number of violations, "
                "Christoffersen's for their clustering. On average the figures cover "
                f"{score.mean_coverage:.0%} of the gross value.",
                ReportTable(
                    ("Periods", "Violations", "Expected", "Kupiec p", "Christoffersen p"),
                    [
                        (
                            f"{tests.periods:,}",
                            f"{tests.violations:,} ({tests.violations / tests.periods:.1%})",
                            f"{tests.expected_violations:,.1f}",
                            f"{tests.kupiec_p:.3f}",
                            f"{tests.independence_p:.3f}",
                        )
                    ],
                    is_preformatted=True,
                ),
                show_in_terminal=True,
            )
        if score.cuts:
            yield _build_cuts_section(index, score)


def _build_cuts_section(number: int, score: PortfolioScore) -> ReportSection:
    rows = [
        (
            cut.alert,
            f"{cut.time_share:.0%}",
            f"{cut.trades:,}",
            *map(format_amount, (cut.losses_avoided, cut.gains_missed, cut.fees, cut.net_gain)),
        )
        for cut in score.cuts
    ]
    return ReportSection(
        f"exposure_cuts_{number}",
        f"Cutting {format_portfolio_name(score.name)} during alerts",
        f"Closing {EXPOSURE_CUT:.0%} of every position while the alert fires, at the prices of the "
        f"block that fired or resolved it, with a fee of {100 * score.fee:g}%. Without any cut, "
        f"the profit was {format_amount(score.profit)}.",
        ReportTable(
            ("Alert", "Time", "Trades", "Loss avoided", "Gain missed", "Fees", "Net"),
            rows,
            is_preformatted=True,
        ),
        show_in_terminal=True,
    )
