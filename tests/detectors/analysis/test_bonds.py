"""Classification and tracking of the bonds between atoms."""

import numpy as np
import pytest

from comove_detectors.analysis.agreement import SignAgreement
from comove_detectors.analysis.atoms import Atom
from comove_detectors.analysis.bonds import build_diagram, track_bonds
from comove_detectors.analysis.molecules import Molecule
from tests.support.markets import simulate_returns
from tests.support.planted import ATOMS, simulate_factor_returns


def create_atom(columns):
    return Atom((), np.array(columns), level=1, exit=0, self_consistent=True, trivial=False)


def test_bonds_follow_drawing_rules():
    agreement = SignAgreement(simulate_returns(0, 100, 11))
    agreements_by_pair = {
        (0, 1): [0.9, 0.9, 0.8, 0.8],
        (0, 2): [0.9, 0.9, 0.9, 0.5],
        (1, 2): [0.7] * 4,
        (2, 3): [0.7] * 4,
        (0, 3): [0.65] * 4,
    }
    agreement.matrix[:] = 0.6
    for (i, j), values in agreements_by_pair.items():
        agreement.matrix[2 * i : 2 * i + 2, 2 * j : 2 * j + 2] = np.reshape(values, (2, 2))
    agreement.matrix[2, 10] = 0.75
    atoms = [create_atom([column, column + 1]) for column in range(0, 10, 2)]
    molecule = Molecule((), np.arange(11), (0, 1, 2, 3, 4), ("10",), 0.6)
    diagram = build_diagram(agreement, atoms, molecule)
    assert (diagram.upper, diagram.lower) == pytest.approx((0.9, 0.6))
    styles = {bond.atoms: bond.kind for bond in diagram.bonds}
    assert (styles[0, 1], styles[0, 2], styles[2, 3]) == ("thick", "thin", "dashed")
    assert (1, 2) not in styles
    assert diagram.shaded == [1]


def test_bond_forms_and_breaks_with_shared_factor():
    unbonded = [(atom, 0.4) for atom in ATOMS[:3]]
    bonded = [*unbonded, (range(8), 0.4)]
    periods = [
        simulate_factor_returns(seed, 200, 30, groups)
        for seed, groups in enumerate([unbonded, bonded, unbonded])
    ]
    changes = track_bonds(periods, list(map(create_atom, ATOMS[:3])), 0.62, as_counts=False)
    assert [(change.bonds, change.formed, change.broken) for change in changes] == [
        (0, [], []),
        (1, [(0, 1)], []),
        (0, [], [(0, 1)]),
    ]
