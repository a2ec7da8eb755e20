"""Learning from one chunk of rows at a time, with no learning rate and no rows kept."""

from gradfit.engine.online.summary import Summary, summary_of_fit
from gradfit.engine.online.update import learn

__all__ = ["Summary", "learn", "summary_of_fit"]
