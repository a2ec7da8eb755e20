"""Source, loss, penalty and scaling as one function to minimise. Only this layer applies weights and offsets."""

from gradfit.engine.objective.core import Objective, Point

__all__ = ["Objective", "Point"]
