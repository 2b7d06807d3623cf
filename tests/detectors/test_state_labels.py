"""Labels of states and rotations."""

import numpy as np
import pytest

from comove_detectors.state_labels import find_sides

SYMBOLS = [f"{prefix}{index}" for prefix in "EBHT" for index in range(8)]
SECTOR_NAMES = {"e": "Energy", "b": "Banks", "h": "Health", "t": "Technology"}
SECTORS = {symbol.casefold(): SECTOR_NAMES[symbol[0].casefold()] for symbol in SYMBOLS}
TIE_BREAKERS = np.linspace(0.01, -0.01, len(SYMBOLS))


@pytest.mark.parametrize(
    ("pattern", "sectors", "label"),
    [
        (np.repeat([1, -1, 0, 0], 8), SECTORS, "Energy over Banks"),
        (np.repeat([1, -1, 0, 0], 8), {}, "E0, E1 over B7, B6"),
        (np.repeat([3, -1, -1, -1], 8), SECTORS, "Energy over T7, T6"),
        (np.tile([1, -1], 16), SECTORS, "E0, E2 over T7, T5"),
    ],
    ids=["two sectors", "no sectors", "one sector", "across sectors"],
)
def test_label_names_a_sector_only_if_it_is_significant(pattern, sectors, label):
    assert find_sides(pattern + TIE_BREAKERS, SYMBOLS, sectors).label == label


def test_unused_symbols_are_neither_leaders_nor_laggards():
    sides = find_sides(np.array([0.0, 2.0, -1.5, -0.5, 0.0]), list("ABCDE"), {})
    assert (sides.leaders, sides.laggards) == (["B"], ["C", "D"])
