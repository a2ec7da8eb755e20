"""scikit-learn estimators over the same path as ``gradfit.fit``."""

from importlib.util import find_spec

from gradfit.errors import missing_extra

if find_spec("sklearn") is None:
    raise missing_extra("Using gradfit.Regressor or gradfit.Classifier", "sklearn")

from gradfit.estimators.classifier import Classifier
from gradfit.estimators.regressor import Regressor

__all__ = ["Classifier", "Regressor"]
