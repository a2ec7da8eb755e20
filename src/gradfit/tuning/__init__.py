"""Choosing a penalty's strength by cross-validation."""

from gradfit.tuning.search import Auto, Tuned, is_auto, tune

__all__ = ["Auto", "Tuned", "is_auto", "tune"]
