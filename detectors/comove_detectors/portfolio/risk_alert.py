"""The alert `PortfolioRisk`: the risk of the same positions has jumped."""

from collections.abc import Callable, Mapping

from comove_detectors.hysteresis import AlertTransition
from comove_detectors.portfolio.fields import PORTFOLIO_ALERT_NAME
from comove_detectors.portfolio.figures import RiskFigures
from comove_detectors.portfolio.messages import (
    explain_risk_jump,
    format_amount,
    format_portfolio_name,
    round_amount,
)
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.value_at_risk import BASELINE_DAYS
from comove_detectors.state import Stateful, state_field

FIRE_RATIO, RESOLVE_RATIO = 1.6, 1.15


class PortfolioRiskAlert(Stateful):
    """Compare each portfolio's `risk_ratio` with two thresholds. Its name is the alert's subject.

    Attributes:
        firing_times: The end of the block at which each active alert fired, by portfolio.
    """

    firing_times: dict[str, int] = state_field({})

    def update(
        self,
        end: int,
        figures_by_name: Mapping[str, RiskFigures],
        build_report: Callable[[str], PortfolioReport],
    ) -> list[AlertTransition]:
        """Return the block's transitions. A portfolio that has no figures is resolved."""
        transitions = []
        for name in sorted({*figures_by_name, *self.firing_times}):
            figures = figures_by_name.get(name)
            ratio = round_amount(figures.risk_ratio) if figures else 0.0
            if name in self.firing_times:
                if ratio < RESOLVE_RATIO:
                    transitions.append(
                        _create_resolution(self.firing_times.pop(name), name, figures)
                    )
            elif figures and ratio >= FIRE_RATIO:
                transitions.append(_create_firing(end, build_report(name), figures))
                self.firing_times[name] = end
        return transitions


def _create_firing(end: int, report: PortfolioReport, figures: RiskFigures) -> AlertTransition:
    title = (
        f"Risk of {format_portfolio_name(report.name)} up {figures.risk_ratio - 1:.0%}: "
        f"value at risk {format_amount(figures.var)}"
    )
    summary, evidence = explain_risk_jump(report, figures)
    evidence |= {"score": round_amount(figures.risk_ratio), "threshold": FIRE_RATIO}
    return AlertTransition(
        PORTFOLIO_ALERT_NAME, "firing", end, summary, evidence, title, report.name
    )


def _create_resolution(fired_at: int, name: str, figures: RiskFigures | None) -> AlertTransition:
    owner = format_portfolio_name(name)
    if figures:
        # The mean converges after a persistent rise, so a resolution does not imply a low risk.
        title = f"Risk of {owner} no longer rising: value at risk {format_amount(figures.var)}"
        summary = (
            f"The risk of {owner} is {figures.risk_ratio:.1f} times its {BASELINE_DAYS}-day mean, "
            f"and the value at risk is {format_amount(figures.var)}."
        )
    else:
        title = f"Risk of {owner} no longer measured"
        summary = f"The risk of {owner} is no longer measured: none of its positions is covered."
    evidence = {"score": figures and round_amount(figures.risk_ratio), "threshold": FIRE_RATIO}
    return AlertTransition(
        PORTFOLIO_ALERT_NAME, "resolved", fired_at, summary, evidence, title, name
    )
