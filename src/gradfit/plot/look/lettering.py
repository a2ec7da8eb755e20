"""The former home of ``plot.text``."""

from gradfit.plot.text import make_literal, number, shown

__all__ = ["make_literal", "number", "shown"]
