"""Choosing a penalty's strength by cross-validation."""

from gradfit.engine.cross_validation.auto import Auto
from gradfit.engine.cross_validation.search import Tuned, is_auto, tune

__all__ = ["Auto", "Tuned", "is_auto", "tune"]
