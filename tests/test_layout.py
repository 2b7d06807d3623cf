"""The import rules of docs/architecture.md."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.support.environment import PACKAGE_DIRECTORIES

ALLOWED_IMPORTS = {
    "comove_streams": set(),
    "comove_detectors": set(),
    "comove_monitor": {"comove_streams", "comove_detectors"},
}
MODULES = {
    ".".join(path.relative_to(directory.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_bytes())
    )
    for directory in PACKAGE_DIRECTORIES
    for path in directory.rglob("*.py")
}


def iter_imports(tree):
    """Yield the name of each module that `tree` imports, lazy imports included."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


def get_imported_packages(package):
    return {
        imported.partition(".")[0]
        for name, tree in MODULES.items()
        if name.partition(".")[0] == package
        for imported in iter_imports(tree)
    }


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_package_imports_only_allowed_packages(package):
    project_packages = {*ALLOWED_IMPORTS, "comove", "tests"}
    assert get_imported_packages(package) & project_packages == ALLOWED_IMPORTS[package] | {package}


def test_detectors_import_no_clock_and_no_io():
    forbidden = {"time", "asyncio", "socket", "sqlite3", "os"}
    assert not get_imported_packages("comove_detectors") & forbidden


def test_imports_have_no_cycle():
    graph = {name: set(iter_imports(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    # `static_order` raises a CycleError that lists the cycle.
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_functions_contain_no_imports():
    offenders = [
        f"{name}.{node.name}"
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and any(iter_imports(node))
    ]
    assert offenders == [], "use a module-level lazy import"


def test_public_class_names_are_unique():
    counts = Counter(
        node.name
        for tree in MODULES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in counts.items() if count > 1] == []
