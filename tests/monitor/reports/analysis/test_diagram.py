"""The molecule diagram."""

import json

import numpy as np
import pytest

from comove_detectors.analysis.structure import find_structure
from comove_monitor.reports.analysis.diagram import create_molecule_diagram
from tests.support.markets import make_symbols
from tests.support.planted import simulate_factor_returns


def test_circle_area_is_proportional_to_atom_size_and_symbols_are_escaped():
    returns = simulate_factor_returns(0, 400, 40, [(range(2), 0.7), (range(2, 10), 0.7)])
    symbols = ["<img src=x onerror=alert(1)>", *make_symbols(40)[1:]]
    text = json.dumps(create_molecule_diagram(find_structure(returns, symbols)), allow_nan=False)
    diameters = [
        np.ptp(circle[:-1])
        for trace in json.loads(text)["data"]
        if "fill" in trace
        for circle in np.array(trace["x"], float).reshape(-1, 34)
    ]
    assert max(diameters) / min(diameters) == pytest.approx(2, rel=0.01)
    assert "<img" not in text


def test_diagram_without_atoms_shows_explanation():
    figure = create_molecule_diagram(find_structure(np.full((3, 2), np.nan), ["A", "B"]))
    assert "chance" in figure["layout"]["annotations"][0]["text"]
