"""Learning from one chunk of rows at a time, with no learning rate and no rows kept."""

from gradfit.engine.online.after_fit import FitRecord, column_moments, record_of_fit
from gradfit.engine.online.summary import Summary
from gradfit.engine.online.update import learn

__all__ = ["FitRecord", "Summary", "column_moments", "learn", "record_of_fit"]
