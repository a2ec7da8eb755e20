"""The playground: gradient descent to try by hand, in one offline web page."""

from gradfit.teaching.playground.page import Playground, explore

__all__ = ["Playground", "explore"]
