"""Hash the code of a user's class, so that an edit invalidates the results stored before it."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

from comove_detectors.base import Detector


def compute_code_digest(detector_class: type[Detector]) -> str:
    """Hash the files that define the class and its own base classes, and the loaded code.

    The loaded code covers a class that has no file, as in a notebook, and one whose file was
    edited after the import.
    """
    classes = [each for each in detector_class.__mro__ if each not in Detector.__mro__]
    module_names = {each.__module__ for each in classes}
    digest = hashlib.sha256()
    for name in sorted(module_names):
        with suppress(OSError):
            digest.update(Path(getattr(sys.modules.get(name), "__file__", "") or "").read_bytes())
    for text in _describe_value(classes, module_names, set()):
        digest.update(text.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()


def _describe_value(value: object, module_names: set[str], seen_ids: set[int]) -> Iterator[str]:
    """Yield strings that depend on the content of `value`, and on no address or hash seed."""
    children: list[object] = []
    if value is None or isinstance(value, int | float | str | bytes | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):
        yield from sorted("".join(_describe_value(item, module_names, set())) for item in value)
    elif id(value) not in seen_ids:
        seen_ids.add(id(value))
        yield type(value).__name__
        children = _list_children(value, module_names)
    for child in children:
        yield from _describe_value(child, module_names, seen_ids)


def _list_children(value: object, module_names: set[str]) -> list[object]:
    match value:
        case list() | tuple():
            return list(value)
        case Mapping():
            return [*value, *value.values()]
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
        case FunctionType() if value.__module__ in module_names:
            namespace = value.__globals__
            referenced = [
                namespace[name] for name in _list_names(value.__code__) if name in namespace
            ]
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            return [
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                *referenced,
                *captured,
            ]
        case FunctionType():
            # A decorator's wrapper and the factory of a state field capture the user's values.
            return [cell.cell_contents for cell in value.__closure__ or ()]
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
        case type() if value.__module__ in module_names:
            # Python adds dunder attributes at run time, as `__slotnames__` on the first copy.
            return [
                item
                for name, member in vars(value).items()
                if not name.startswith("__") or isinstance(member, FunctionType)
                for item in (name, member)
            ]
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in fields(value)]
    return []


def _list_names(code: CodeType) -> list[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in nested for name in _list_names(each))]
