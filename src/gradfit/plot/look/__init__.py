"""The former home of ``plot.layout`` and ``plot.style``."""

from gradfit.plot import layout, style

__all__ = ["layout", "style"]
