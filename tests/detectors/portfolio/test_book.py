"""Portfolio assessment on simulated returns."""

import numpy as np
import pytest

from comove_detectors.algorithms.linkage import compute_complete_linkage
from comove_detectors.analysis.panel import DataError
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.portfolio.book import assess_book
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD
from tests.support.markets import make_symbols, simulate_returns
from tests.support.planted import simulate_factor_returns, simulate_hierarchy

SYMBOLS = make_symbols(80)


def test_risk_shares_match_covariance_contributions():
    returns = simulate_hierarchy(0)
    holdings = {"S000": 300.0, "s005": 200.0, "S013": -100.0, "S050": 150.0, "GONE": 9.0}
    book = assess_book(returns, SYMBOLS, holdings)
    values = np.zeros(80)
    values[[0, 5, 13, 50]] = 300, 200, -100, 150
    contributions = values * (np.cov(returns.T, bias=True) @ values)
    variance = contributions.sum()
    assert (book.gross, book.missing) == (750, ("GONE",))
    assert book.volatility == pytest.approx(variance**0.5)
    assert {risk.symbols: risk.share * variance for risk in book.by_molecule} == pytest.approx(
        {
            ("S000", "S005"): contributions[:12].sum(),
            ("S013",): contributions[13],
            ("S050",): contributions[50],
        }
    )
    assert sum(risk.share for risk in book.by_component) == pytest.approx(1)
    assert 0 < book.by_component[-1].share < 0.5


def test_supermolecule_matches_live_detector():
    returns, members = simulate_returns(0, 72, 80, 0.5), np.arange(80) % 5 > 0
    window = RollingMatrices(0, 72, 18)
    window.load_rows(returns)
    order, levels = compute_complete_linkage(
        window.get_symmetric_agreement(), np.flatnonzero(members)
    )
    expected_columns = sorted(order[levels >= AGREEMENT_THRESHOLD])
    book = assess_book(returns, SYMBOLS, dict.fromkeys(SYMBOLS, -1.0), members)
    assert sorted(book.inside) == [SYMBOLS[column] for column in expected_columns]
    assert 0.05 < book.supermolecule_share == len(book.inside) / 80 < 0.8


def test_duplicates_follow_their_original_and_do_not_seed_supermolecule():
    returns = simulate_factor_returns(0, 300, 80, [(range(10), 0.6)])
    returns[:, 71], returns[:, 72] = returns[:, 70], returns[:, 0]
    book = assess_book(returns, SYMBOLS, {"S003": 2.0, "S072": 1.0, "S070": 1.0})
    assert (book.inside, book.supermolecule_share) == (("S003", "S072"), 0.75)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (60, 1), (60, 4)])
@pytest.mark.parametrize("fill_value", [0.0, np.nan, 0.01])
def test_constant_or_missing_returns_have_zero_risk(shape, fill_value):
    book = assess_book(np.full(shape, fill_value), SYMBOLS[: shape[1]], {"S000": 1.0})
    assert book.volatility == 0
    assert not any(risk.share for risk in book.by_molecule + book.by_component)


def test_nan_holding_is_rejected():
    with pytest.raises(DataError, match="S001 is nan"):
        assess_book(simulate_hierarchy(0), SYMBOLS, {"S001": np.nan})


def test_supermolecule_share_counts_missing_holdings_and_nets_shorts():
    returns = simulate_returns(0, 300, 80, 0.9)
    book = assess_book(returns, SYMBOLS, {"S000": 1.0, "OTHER": 99.0})
    assert (book.supermolecule_share, book.coverage) == (0.01, 0.01)
    pair = assess_book(returns, SYMBOLS, {"S000": 50.0, "S001": -50.0})
    assert (pair.supermolecule_share, len(pair.inside)) == (0, 2)
