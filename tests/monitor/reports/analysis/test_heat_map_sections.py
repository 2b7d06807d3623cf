"""The heat maps of a panel with more symbols than can be labeled."""

import numpy as np

from comove_detectors.analysis.full_analysis import analyze
from comove_detectors.analysis.panel import Panel
from comove_monitor.reports.analysis.heat_map_sections import build_heat_map_sections
from tests.support.markets import make_symbols
from tests.support.planted import simulate_hierarchy


def test_labeled_heat_map_includes_holdings_and_each_value_matches_its_labels():
    returns, symbols = simulate_hierarchy(0, 200, 70), list(make_symbols(70))
    analysis = analyze(Panel(returns, tuple(symbols)), holdings={"S069": 1.0})
    figures = [section.figure for section in build_heat_map_sections(analysis)]
    assert [len(figure["data"][0]["y"]) for figure in figures] == [50, 70]
    assert "S069 " in figures[0]["layout"]["yaxis"]["ticktext"]
    for figure in figures:
        (trace,) = figure["data"]
        columns = [symbols.index(label.strip()) for label in trace["y"]]
        np.testing.assert_allclose(trace["z"], np.corrcoef(returns[:, columns].T), atol=0.0051)
