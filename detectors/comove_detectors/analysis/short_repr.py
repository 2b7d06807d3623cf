"""A representation of a dataclass whose length does not grow with the data."""

import reprlib
from dataclasses import fields
from typing import Any

import numpy as np


class _Abbreviator(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, np.ndarray):
            return f"<array of shape {x.shape}>"
        if isinstance(x, float):
            return f"{x:.4g}"
        if isinstance(x, list) and x and hasattr(x[0], "__dataclass_fields__"):
            return f"<{len(x)} {type(x[0]).__name__}>"
        if hasattr(x, "__dataclass_fields__"):
            return f"<{type(x).__name__}>"
        return super().repr1(x, level)


_abbreviator = _Abbreviator(maxlevel=2, maxtuple=8, maxlist=8, maxother=40)


class ShortRepr:
    """Abbreviate arrays, long sequences and nested results. A subclass needs `repr=False`."""

    __slots__ = ()

    def __repr__(self: Any) -> str:
        values = (
            f"{item.name}={_abbreviator.repr(getattr(self, item.name))}" for item in fields(self)
        )
        return f"{type(self).__name__}({', '.join(values)})"
