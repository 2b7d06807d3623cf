"""Compare the export of scripts/validate_portfolio.py with `arch` and `skfolio`.

Usage: portfolio_risk.py EXPORT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from arch import arch_model
from skfolio import Portfolio, RiskMeasure

LEVEL = 0.99


def forecast_garch_var(case, asymmetry_order):
    """Filtered historical simulation, with a GARCH(1, 1) fitted on the days before the case."""
    past_profits = np.trim_zeros(np.array(case["past_profits"]), "f")
    count, scale = len(past_profits), past_profits.std()
    profits = np.concatenate([past_profits, np.negative(case["losses"])]) / scale
    options = {"mean": "Zero", "o": asymmetry_order, "rescale": False}
    fit = arch_model(profits[:count], **options).fit(disp="off", show_warning=False)
    volatility = arch_model(profits, **options).fix(fit.params).conditional_volatility
    losses = -profits / volatility
    days = range(count, len(profits))
    quantiles = [np.quantile(losses[day - count : day], LEVEL) for day in days]
    return scale * volatility[count:] * quantiles


def measure_share_error(case):
    """Return the largest difference from skfolio's contributions, as a share of the total."""
    eigenvalues, vectors = np.linalg.eigh(case["covariance"])
    root = (vectors * np.sqrt(eigenvalues.clip(min=0))).T
    # skfolio expects returns. These have a zero mean and exactly the case's sample covariance.
    returns = np.vstack([root, -root]) * np.sqrt(len(root) - 0.5)
    portfolio = Portfolio(returns, np.array(case["values"]))
    contributions = portfolio.contribution(RiskMeasure.STANDARD_DEVIATION)
    return np.abs(contributions / portfolio.standard_deviation - case["shares"]).max()


def score_panel(cases):
    losses, historical, var = (
        np.concatenate([case[key] for case in cases]) for key in ("losses", "historical_var", "var")
    )

    def compute_loss(forecasts):
        return ((LEVEL - (losses < forecasts)) * (losses - forecasts)).sum()

    garch = (np.concatenate([forecast_garch_var(case, o) for case in cases]) for o in (0, 1))
    return [
        score
        for forecasts in (var, *garch)
        for score in (
            100 * np.mean(losses > forecasts),
            compute_loss(forecasts) / compute_loss(historical),
        )
    ]


def main():
    panels = json.loads(Path(sys.argv[1]).read_text())
    print("Violations in % and relative quantile loss: comove, GARCH, GJR-GARCH")
    scores = {name: score_panel(cases) for name, cases in panels.items()}
    for name, row in [*scores.items(), ("Mean", np.mean(list(scores.values()), axis=0))]:
        print(f"{name:32}", *(f"{score:.3f}" for score in row))
    cases = [case for cases in panels.values() for case in cases if "shares" in case]
    print(f"Largest difference from skfolio: {max(map(measure_share_error, cases)):.1e}")


if __name__ == "__main__":
    main()
