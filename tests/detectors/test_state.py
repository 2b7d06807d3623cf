"""Declared state fields: defaults, inheritance, reindexing and serialization."""

import numpy as np
import pytest

from comove_detectors.state import (
    Stateful,
    nested_field,
    restore_state,
    serialize_state,
    state_field,
    symbol_field,
)


class ChildState(Stateful):
    totals = symbol_field(7.0)
    labels = state_field([])


class DerivedState(ChildState):
    # The names `json` and `_count` have no special meaning.
    json = state_field(np.zeros(2))
    _count = state_field(0)


class ParentState(Stateful):
    child = nested_field(ChildState)
    children = nested_field()
    flags = symbol_field(True, np.bool_)

    def __init__(self):
        self.children = {"a": DerivedState()}
        self.cache = "initial"


def test_instances_do_not_share_a_mutable_default():
    ChildState().labels.append(1)
    assert ChildState().labels == []


def test_subclass_inherits_fields_without_changing_its_base():
    assert set(DerivedState().get_state()) == {"totals", "labels", "json", "_count"}
    assert set(ChildState().get_state()) == {"totals", "labels"}


def test_reindexing_moves_symbols_and_fills_new_ones_in_nested_objects():
    parent = ParentState()
    parent.reindex_symbols(np.array([-1, -1]))
    parent.child.totals[:], parent.flags[:] = [1, 2], False
    parent.reindex_symbols(np.array([-1, 1]))
    assert parent.child.totals.tolist() == [7, 2]
    assert parent.children["a"].totals.tolist() == [7, 7]
    assert (parent.flags.tolist(), parent.flags.dtype) == ([True, False], np.bool_)


def test_snapshot_restores_exactly_the_declared_fields():
    source, target = ParentState(), ParentState()
    source.child.labels, source.cache = [1, 2], "modified"
    source.children["a"].json[:], source.children["a"]._count = 5, 3
    restore_state(serialize_state(source), target)
    assert (target.child.labels, target.cache) == ([1, 2], "initial")
    assert (target.children["a"].json.tolist(), target.children["a"]._count) == ([5, 5], 3)


def test_field_without_a_default_raises_until_it_is_assigned():
    class IncompleteState(Stateful):
        level = state_field()

    with pytest.raises(AttributeError, match="level"):
        IncompleteState().get_state()
