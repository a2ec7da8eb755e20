"""Gradient descent for linear models: no tuning, the true optimum, and an honest status."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported when first used, so that `gradfit --help` waits for nothing.
_HOMES = {
    "api": ("fit",),
    "teaching.comparison": ("Comparison", "compare"),
    "errors": ("ConvergenceWarning", "DataWarning", "DivergedError", "InputError"),
    "estimators": ("Classifier", "Regressor"),
    "engine.losses": ("Huber", "NegativeBinomial", "Tweedie"),
    "model.result": ("Model",),
    "model.storage": ("load",),
    "engine.outcome": ("Progress",),
    "engine.rules": ("GD", "Adagrad", "Adam", "Momentum", "RMSProp", "Rule", "SGD"),
    "teaching.minimization": ("Minimization", "minimize"),
    "teaching.checking": ("Finding", "check"),
    "teaching.playground": ("Playground", "explore"),
    "model.anova": ("anova",),
    "engine.cross_validation": ("Auto",),
}
_MODULES = {"plot": "plot", "functions": "teaching.functions"}
__all__ = [*_MODULES, *(name for module, names in _HOMES.items() if module != "estimators" for name in names)]

if TYPE_CHECKING:
    from gradfit import plot as plot
    from gradfit.api import fit as fit
    from gradfit.engine.cross_validation import Auto as Auto
    from gradfit.engine.losses import Huber as Huber
    from gradfit.engine.losses import NegativeBinomial as NegativeBinomial
    from gradfit.engine.losses import Tweedie as Tweedie
    from gradfit.engine.outcome import Progress as Progress
    from gradfit.engine.rules import GD as GD
    from gradfit.engine.rules import SGD as SGD
    from gradfit.engine.rules import Adagrad as Adagrad
    from gradfit.engine.rules import Adam as Adam
    from gradfit.engine.rules import Momentum as Momentum
    from gradfit.engine.rules import RMSProp as RMSProp
    from gradfit.engine.rules import Rule as Rule
    from gradfit.errors import ConvergenceWarning as ConvergenceWarning
    from gradfit.errors import DataWarning as DataWarning
    from gradfit.errors import DivergedError as DivergedError
    from gradfit.errors import InputError as InputError
    from gradfit.estimators import Classifier as Classifier
    from gradfit.estimators import Regressor as Regressor
    from gradfit.model.anova import anova as anova
    from gradfit.model.result import Model as Model
    from gradfit.model.storage import load as load
    from gradfit.teaching import functions as functions
    from gradfit.teaching.checking import Finding as Finding
    from gradfit.teaching.checking import check as check
    from gradfit.teaching.comparison import Comparison as Comparison
    from gradfit.teaching.comparison import compare as compare
    from gradfit.teaching.minimization import Minimization as Minimization
    from gradfit.teaching.minimization import minimize as minimize
    from gradfit.teaching.playground import Playground as Playground
    from gradfit.teaching.playground import explore as explore


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"gradfit.{_MODULES[name]}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"gradfit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gradfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    # help() fetches every name that is listed, so one whose extra is missing stays out.
    return sorted([*__all__, *(_HOMES["estimators"] if find_spec("sklearn") else ())])
