"""Deciding that the optimum has been reached, or that there is none. Nothing here changes a solver's state."""
