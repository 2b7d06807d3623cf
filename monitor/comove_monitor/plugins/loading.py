"""Import the detector classes that the `detectors` setting and the entry points name."""

import hashlib
import pkgutil
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from comove_detectors.base import Detector
from comove_detectors.plugin import DetectorPlugin
from comove_monitor.config.values import read_text_file
from comove_monitor.plugins.digest import compute_code_digest
from comove_monitor.plugins.validation import validate_detector_classes
from comove_streams.errors import InputError

ENTRY_POINT_GROUP = "comove.detectors"


def load_plugins(
    names: Sequence[str], detector_classes: Sequence[type[Detector]] = ()
) -> tuple[DetectorPlugin, ...]:
    """Return the classes of the entry points, then those that `names` name, then the given ones."""
    plugin_entries = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
    all_names = [*(f"{entry.module}:{entry.attr}" for entry in plugin_entries), *names]
    classes = list(dict.fromkeys([*map(_import_class, all_names), *detector_classes]))
    validate_detector_classes(classes)
    return tuple(DetectorPlugin(each, compute_code_digest(each)) for each in classes)


def _import_class(name: str) -> Any:
    location, _, class_name = name.rpartition(":")
    if not (location and class_name):
        raise InputError(f"a detector is named like module:Class or file.py:Class, not {name!r}")
    path = Path(location).expanduser().resolve()
    source = read_text_file(path) if path.suffix == ".py" else None
    try:
        if source is None:
            return pkgutil.resolve_name(name)
        return getattr(_execute_module(path, source), class_name)
    # The user's module can raise anything.
    except Exception as error:
        raise InputError(
            f"cannot load the detector {name}: {type(error).__name__}: {error}"
        ) from error


@cache
def _execute_module(path: Path, source: str) -> ModuleType:
    """Run each version of a file once. Cached bytecode could miss an edit within one second."""
    module = ModuleType(f"comove_plugin_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = str(path)
    # Dataclasses and `compute_code_digest` look the module up by name.
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module
