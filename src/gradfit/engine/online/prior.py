"""Where learning starts, and what holds the first few rows back from a perfect fit."""

from dataclasses import replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.online.summary import Summary

# A prior on each column's typical effect, in rows' worth of curvature. Without it the first few rows would be
# separable. A diagonal summary can't undo a chunk's overfitting later, so it needs more, and more again with
# each column that most rows fill, as all of those add to the spread of a score.
_PRIOR, _DIAGONAL_PRIOR, _PER_FILLED_COLUMN = 0.01, 0.5, 0.03


def mean_score(summary: Summary) -> float:
    """The score that predicts the mean target, where that is sure to be finite."""
    mean, loss = summary.target / summary.weight, summary.loss
    return 0.0 if loss.classifies or (loss.has_log_link and not mean) else float(loss.link(np.array(mean)))


def _prior_rows(summary: Summary) -> float:
    if not summary.is_diagonal:
        return _PRIOR
    first, second = summary.distances
    return _DIAGONAL_PRIOR + _PER_FILLED_COLUMN * np.count_nonzero(first * first > 0.25 * summary.weight * second)


def _prior_weight(summary: Summary) -> float:
    """The prior's curvature for a move of 1 in the score. It is 0 where the summary needs no help."""
    loss = summary.loss
    row = _prior_rows(summary) * summary.weight / max(summary.rows, 1)
    if loss.has_log_link and summary.rows:
        score = np.array([[mean_score(summary)]])
        return row * float(loss.information(score, np.exp(score[0]))[0, 0])
    return row if loss.classifies or summary.is_diagonal else 0.0


def prior_strengths(summary: Summary) -> Array:
    """The prior as an L2 strength for each column, on the summed loss."""
    first, second = summary.distances
    return _prior_weight(summary) * np.where(first > 0, second / first, 0.0) ** 2


def started(summary: Summary) -> Summary:
    """Start from the mean, under a prior that keeps the intercept finite until a second class or a count is seen."""
    theta, curvature = summary.theta.copy(), summary.curvature.copy()
    theta[:, 0] = mean_score(summary) * summary.intercept
    prior = _prior_weight(summary) * (summary.loss.can_escape or summary.loss.classifies)
    if summary.is_diagonal:
        curvature[..., 0] = prior
    else:
        intercepts = np.arange(len(theta)) * theta.shape[1]
        curvature[intercepts, intercepts] = prior
    return replace(summary, theta=theta, curvature=curvature)
