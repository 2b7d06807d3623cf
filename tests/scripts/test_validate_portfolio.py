"""The validation of the portfolio risk, on one real panel."""

import runpy

from tests.support.environment import ROOT


def test_value_at_risk_and_hedges_hold_on_real_prices(data_directory):
    script = runpy.run_path(str(ROOT / "scripts" / "validate_portfolio.py"))
    cases = script["run_cases"](data_directory / "bars" / "europe_daily_2000_2015.parquet", 1, None)
    scores = script["score_cases"](cases)
    assert 0.7 < scores["Violations %"] < 1.3
    assert scores["Quantile loss"] < min(0.9, scores["RiskMetrics loss"])
    assert scores["Hedged variance"] < 0.8
