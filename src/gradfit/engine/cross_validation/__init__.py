"""Choosing a penalty's strength by cross-validation."""

from gradfit.engine.cross_validation.auto import Auto, is_auto
from gradfit.engine.cross_validation.search import Tuned, tune

__all__ = ["Auto", "Tuned", "is_auto", "tune"]
