"""Atoms, molecules and supermolecules in simulated returns."""

import numpy as np
import pytest

from comove_detectors.analysis.structure import find_structure
from tests.support.markets import make_symbols, simulate_returns
from tests.support.planted import (
    ATOMS,
    MOLECULES,
    get_column_sets,
    shuffle_returns,
    simulate_factor_returns,
    simulate_hierarchy,
    simulate_supermolecule,
)


@pytest.mark.parametrize("as_counts", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_planted_atoms_and_molecules_are_recovered(seed, as_counts):
    structure = find_structure(simulate_hierarchy(seed), as_counts=as_counts)
    assert get_column_sets(structure.atoms) == get_column_sets(ATOMS)
    assert get_column_sets(structure.molecules) == get_column_sets(MOLECULES)
    assert not structure.supermolecules
    levels = structure.levels
    assert levels.background < levels.noise < levels.lower_atomic <= levels.upper_atomic


def test_atoms_of_different_sizes_are_recovered():
    atoms = [range(2), range(2, 5), range(5, 13), range(13, 33)]
    structure = find_structure(simulate_factor_returns(0, 500, 60, [(atom, 0.6) for atom in atoms]))
    assert (get_column_sets(structure.atoms), structure.molecules) == (get_column_sets(atoms), [])


def test_structure_is_independent_of_column_order():
    returns, permutation = simulate_hierarchy(1), np.random.default_rng(0).permutation(80)
    original, permuted = (
        find_structure(returns[:, columns], np.array(make_symbols(80))[columns])
        for columns in (np.arange(80), permutation)
    )
    assert {frozenset(group.symbols) for group in original.atoms + original.molecules} == {
        frozenset(group.symbols) for group in permuted.atoms + permuted.molecules
    }


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_and_single_factor_returns_have_no_structure(seed):
    shuffled = shuffle_returns(simulate_hierarchy(seed), seed)
    for returns in shuffled, simulate_returns(seed, 500, 100, 0.4):
        structure = find_structure(returns)
        assert (structure.atoms, structure.molecules, structure.supermolecules) == ([], [], [])


def test_duplicates_form_trivial_atom_inside_correlated_group():
    returns = simulate_factor_returns(0, 500, 40, [(range(5), 0.75)])
    returns[:, 1] = returns[:, 0]
    atoms = find_structure(returns).atoms
    assert [(sorted(atom.columns), atom.trivial) for atom in atoms] == [
        ([0, 1], True),
        ([2, 3, 4], False),
    ]


def test_molecule_includes_non_atomic_member_and_nested_molecules():
    groups = [(atom, 0.25) for atom in ATOMS[:6]] + [(molecule, 0.3) for molecule in MOLECULES]
    returns = simulate_factor_returns(0, 1500, 120, [*groups, (range(25), 0.3)], market_share=0.05)
    structure = find_structure(returns)
    parent, *nested = structure.molecules
    assert (sorted(parent.columns), parent.non_atomic) == (list(range(25)), ("24",))
    assert get_column_sets(nested) == get_column_sets(MOLECULES)
    assert [molecule.within for molecule in structure.molecules] == [None, 0, 0]


def test_weakly_correlated_molecules_form_supermolecule():
    structure = find_structure(simulate_supermolecule(0))
    assert get_column_sets(structure.molecules) == get_column_sets(MOLECULES)
    (supermolecule,) = structure.supermolecules
    assert supermolecule.molecules == (0, 1)
    assert set(map(str, range(24))) <= set(supermolecule.symbols)
    assert sum(int(symbol) >= 40 for symbol in supermolecule.symbols) < 10
    assert supermolecule.boundaries[-1] == len(supermolecule.symbols)
