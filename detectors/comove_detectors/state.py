"""Declare state as fields that are serialized without pickle and reindexed with the symbols."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from comove_detectors.arrays import IndexArray, reindex_last_axis

_NO_DEFAULT = object()
# Not an identifier, so that it cannot collide with the name of a field.
_JSON_ENTRY = "values.json"


@dataclass(frozen=True, slots=True)
class _StateField:
    factory: Callable[[], Any] | None
    fill_value: float | None = None
    is_nested: bool = False


def state_field(default: Any = _NO_DEFAULT) -> Any:
    """Declare a field that stores an array or a JSON value.

    Each instance gets its own copy of `default`. Without a default, `__init__` assigns the field.
    """
    return _StateField(None if default is _NO_DEFAULT else lambda: deepcopy(default))


def symbol_field(fill_value: float, dtype: DTypeLike = np.float64) -> Any:
    """Declare an array whose last axis has one entry per symbol of `Market.symbols`.

    A new symbol gets `fill_value`. The array is one-dimensional, unless `__init__` assigns one of
    shape `(..., 0)`.
    """
    return _StateField(lambda: np.empty(0, dtype), fill_value)


def nested_field(factory: Callable[[], Stateful] | None = None) -> Any:
    """Declare a field that stores a `Stateful`, or a dict of them whose keys never change.

    Without a `factory`, `__init__` assigns the field.
    """
    return _StateField(factory, is_nested=True)


class Stateful:
    """Base class for objects whose declared fields are saved, restored and reindexed.

    Other attributes are not saved, so they must be constants or be rebuilt by `set_state`.

    >>> class ReturnTotals(Stateful):
    ...     block_count: int = state_field(0)
    ...     totals: np.ndarray = symbol_field(0.0)
    >>> state = ReturnTotals()
    >>> state.reindex_symbols(np.array([-1, -1]))
    >>> state.get_state()
    {'block_count': 0, 'totals': array([0., 0.])}
    """

    _state_fields: ClassVar[Mapping[str, _StateField]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        fields: dict[str, _StateField] = {}
        for base in reversed(cls.__bases__):
            if issubclass(base, Stateful):
                fields |= base._state_fields
        for name, value in list(vars(cls).items()):
            if isinstance(value, _StateField):
                fields[name] = value
                # Reading an unassigned field must raise, not return the declaration.
                delattr(cls, name)
        cls._state_fields = fields

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Defaults are assigned here, so that a subclass need not call `super().__init__`.
        instance = super().__new__(cls)
        for name, field in cls._state_fields.items():
            if field.factory:
                setattr(instance, name, field.factory())
        return instance

    def get_state(self) -> dict[str, Any]:
        """Return the values of all fields, without copying them. Nested fields have dotted keys."""
        state = {
            name: getattr(self, name)
            for name, field in self._state_fields.items()
            if not field.is_nested
        }
        for prefix, child in self._iter_children():
            state |= {prefix + key: value for key, value in child.get_state().items()}
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Assign all fields from the result of `get_state`."""
        for name, field in self._state_fields.items():
            if not field.is_nested:
                setattr(self, name, state[name])
        for prefix, child in self._iter_children():
            keys = (key for key in state if key.startswith(prefix))
            child.set_state({key.removeprefix(prefix): state[key] for key in keys})

    def reindex_symbols(self, source_indices: IndexArray) -> None:
        """Move symbol `source_indices[i]` to index `i`. A source index of -1 adds a symbol."""
        for name, field in self._state_fields.items():
            if field.fill_value is not None:
                values = reindex_last_axis(getattr(self, name), source_indices, field.fill_value)
                setattr(self, name, values)
        for _, child in self._iter_children():
            child.reindex_symbols(source_indices)

    def _iter_children(self) -> Iterator[tuple[str, Stateful]]:
        """Yield each nested object with the prefix of its keys."""
        for name, field in self._state_fields.items():
            if not field.is_nested:
                continue
            value = getattr(self, name)
            if isinstance(value, Stateful):
                yield f"{name}.", value
            else:
                yield from ((f"{name}.{key}.", child) for key, child in value.items())


def serialize_state(source: Stateful) -> bytes:
    """Return a snapshot: an NPZ archive of the arrays, with the other values in one JSON entry."""
    state = source.get_state()
    arrays: dict[str, Any] = {
        key: value for key, value in state.items() if isinstance(value, np.ndarray)
    }
    json_text = json.dumps({key: value for key, value in state.items() if key not in arrays})
    arrays[_JSON_ENTRY] = np.frombuffer(json_text.encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def restore_state(snapshot: bytes, target: Stateful) -> None:
    """Load `snapshot` into `target`, which must have the settings of the object that was saved."""
    arrays = dict(np.load(io.BytesIO(snapshot), allow_pickle=False))
    target.set_state(json.loads(arrays.pop(_JSON_ENTRY).tobytes()) | arrays)
