"""Reading figures back, and the data that several tests draw."""

import numpy as np
from matplotlib.contour import ContourSet

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3)) * [1, 4, 0.5] + [0, 10, -1]
SCORE = (X - X.mean(axis=0)) @ [1, -0.25, 1]
Y = SCORE + rng.normal(size=150)
COUNTS = rng.poisson(np.exp(SCORE / 2)).astype(float)
WEIGHTS = rng.random(150) * (rng.random(150) > 0.2)


def words(ax):
    legend = ax.get_legend()
    texts = [*ax.texts, *(legend.get_texts() if legend else ())]
    return "\n".join([ax.get_title("left"), ax.get_xlabel(), ax.get_ylabel(), *(text.get_text() for text in texts)])


def marked(ax, marker, index=0):
    """The points of a line that has this marker."""
    return [line for line in ax.lines if line.get_marker() == marker][index].get_xydata()


def plain_line(ax, index=0):
    return [line for line in ax.lines if line.get_marker() in ("None", "")][index].get_xydata()


def in_view(ax, points):
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    return (points[:, 0] >= left) & (points[:, 0] <= right) & (points[:, 1] >= bottom) & (points[:, 1] <= top)


def contours(ax):
    """For each contour line in view, the excess that it stands for and some of its points."""
    lines = next(each for each in ax.collections if isinstance(each, ContourSet) and not each.filled)
    found = [
        (root**2, path.vertices[in_view(ax, path.vertices)])
        for root, path in zip(lines.levels, lines.get_paths(), strict=True)
    ]
    return [(level, points[:: 1 + len(points) // 12]) for level, points in found if len(points)]


def assert_contours_follow(ax, objective, rtol):
    """``objective(x, y)`` is an independent formula. The star must be its lowest point."""
    lowest, found = objective(*marked(ax, "*")[0]), contours(ax)
    assert len(found) >= 8
    for level, points in found:
        np.testing.assert_allclose([objective(*point) - lowest for point in points], level, rtol=rtol)
