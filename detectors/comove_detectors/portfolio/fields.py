"""The names of the alert and of the reading fields that holdings add."""

from collections.abc import Iterable
from itertools import chain

from comove_detectors.base import Reading

PORTFOLIO_ALERT_NAME = "PortfolioRisk"
PORTFOLIO_FIELDS = {
    "portfolio_volatility": "Standard deviation of the holdings' profit over the horizon",
    "portfolio_var": "Value at risk of the holdings over the horizon; a loss is positive",
    "portfolio_expected_shortfall": "Mean loss when the value at risk is exceeded",
    "portfolio_value": "Long positions minus short positions",
    "portfolio_gross": "Long positions plus short positions",
    "portfolio_profit": "What the holdings gained over the last trading day",
    "portfolio_beta": "Profit as a share of the gross value, per unit of the market's return",
    "portfolio_effective_bets": "Independent positions of equal risk that would be as diversified",
    "portfolio_risk_ratio": "Forecast size of the holdings' move, over its mean of 20 days",
    "portfolio_coverage": "Share of the gross value that the portfolio figures include",
}


def get_field_name(field: str, portfolio: str) -> str:
    """Return the reading's key for `field` of a named portfolio, or of all holdings."""
    return f"{field}.{portfolio}" if portfolio else field


def list_field_names(portfolios: Iterable[str]) -> list[str]:
    return [get_field_name(field, name) for name in portfolios for field in PORTFOLIO_FIELDS]


def find_field_names(readings: Iterable[Reading]) -> list[str]:
    """Return the fields of every portfolio that occurs in `readings`."""
    keys = [key.partition(".") for key in set(chain.from_iterable(readings))]
    return list_field_names(sorted({name for field, _, name in keys if field in PORTFOLIO_FIELDS}))
