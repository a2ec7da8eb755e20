"""Imports run one way. The source is parsed, so an import inside a function counts too."""

import ast
from pathlib import Path

import pytest

import gradfit

SOURCE = Path(gradfit.__file__).parent

# From the bottom up. A module may import from its own entry, and from the entries before it.
LAYERS = {
    "": "wording errors arrays output losses blocks sources dataset objective optimizers tables inputs cluster "
    "model tuning online reading solve api estimators comparison plot cli __main__",
    "plot": "options look data figures export",
}
# A result shows itself in a notebook through the figures' templates.
UPWARD = {("model.result", "plot.export.notebook"), ("comparison.result", "plot.export.notebook")}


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


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_downward(package):
    order, prefix = LAYERS[package].split(), package and f"{package}."

    def height(module):
        entry = module.removeprefix(prefix).split(".")[0]
        return order.index(entry) if module.startswith(prefix) and entry in order else None

    entries = {path.stem for path in (SOURCE / package).glob("*.py")} - {"__init__"}
    assert entries | {path.parent.name for path in (SOURCE / package).glob("*/__init__.py")} == set(order)
    ranked = [(pair, *map(height, pair)) for pair in imports()]
    assert {pair for pair, own, other in ranked if None not in (own, other) and other > own} <= UPWARD


def test_tuning_and_online_learning_keep_out_of_the_default_optimizer():
    used = {imported for importer, imported in imports() if importer.startswith(("tuning.", "online."))}
    assert "optimizers.newton" in used
    assert not {name for name in used if name.startswith("optimizers.default")}
