"""Imports run one way. The source is parsed, so an import inside a function counts too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gradfit

SOURCE = Path(gradfit.__file__).parent
TOP = [
    "errors",
    "output",
    "engine",
    "options",
    "data",
    "model",
    "api",
    "estimators",
    "plot",
    "teaching",
    "cli",
    "__main__",
]


def imports():
    """(importer, imported) pairs of dotted names within the package."""
    for path in SOURCE.rglob("*.py"):
        importer = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{importer} has a relative import"
                folder = SOURCE.parent.joinpath(*node.module.split("."))
                names = [f"{node.module}.{alias.name}" for alias in node.names] if folder.is_dir() else [node.module]
            yield from ((importer, name.removeprefix("gradfit.")) for name in names if name.startswith("gradfit."))


def entries(folder):
    return {path.stem for path in folder.glob("*.py")} | {path.parent.name for path in folder.glob("*/__init__.py")}


def test_the_top_of_the_package_is_the_architecture():
    assert entries(SOURCE) - {"__init__"} <= set(TOP)


@pytest.mark.parametrize("package", ["", "engine", "data", "plot", "teaching"])
def test_no_imports_run_in_a_circle(package):
    prefix, known = package and f"{package}.", entries(SOURCE / package) - {"__init__"}
    graph = {entry: set() for entry in known}
    for pair in imports():
        own, other = (name.removeprefix(prefix).split(".")[0] if name.startswith(prefix) else None for name in pair)
        if {own, other} <= known and own != other:
            graph[own].add(other)
    assert set(TopologicalSorter(graph).static_order()) == known  # a circle raises, and is named
