"""Wide problems whose optimum is planted, so that no solver is needed to know it.

Each row of a base matrix B stands several times, with targets or weights chosen so that its slopes sum to a given m.
The coefficients are chosen freely, and each column's penalty is then the one that cancels its gradient Bᵀm. With m = 0
there is no penalty, and a small m gives a tiny one.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax, xlogy

import gradfit

LOSSES = ("squared", "logistic", "poisson", "softmax", "huber", "squared_hinge", "gamma", "tweedie")
LAYOUTS = ("category", "nested", "weakly connected", "crossed", "text", "dense", "few rows")
PENALTIES = ("none", "l2", "l1", "both", "some l2", "some l1")
THRESHOLD, POWER = 1.0, 1.5


@dataclass
class Planted:
    """``optimum`` is None if there is none. ``separating`` then names columns of which some must be reported."""

    title: str
    X: object
    y: np.ndarray
    loss: str
    options: dict
    optimum: float | None = None
    separating: tuple = ()

    def fit(self, **options):
        loss = gradfit.Huber(THRESHOLD) if self.loss == "huber" else self.loss
        return gradfit.fit(self.X, self.y, loss=loss, **self.options, **options)

    def value(self, parameters):
        """The objective above the saturated loss, in long double."""
        coef, y = parameters[:, 1:].astype(np.longdouble), self.y.astype(np.longdouble)
        z = self.X.astype(np.longdouble) @ coef.T + parameters[:, 0]
        weights = self.options.get("weights", np.ones(len(y)))
        penalty = (self.options["l1"] * abs(coef) + self.options["l2"] * coef**2 / 2).sum()
        return float(row_losses(self.loss, z, y) @ weights / weights.sum() + penalty)

    def fault(self, model, tol=1e-8):
        """What is wrong with a model's status or gap, if anything."""
        if self.optimum is None:
            named = model.status == "no_optimum" and set(self.separating) & set(model.escaping)
            return (
                None
                if named
                else "unfinished"
                if model.status == "unfinished"
                else f"missed separation: {model.status}"
            )
        if model.status == "no_optimum":
            return "false no_optimum"
        # Coefficients in the data's units are rounded, which matters beside a timestamp.
        excess = (self.value(model.parameters) - self.optimum) / self.optimum - 1e-10
        assert excess > -1e-9, "the planted point is not the optimum"
        if model.status == "converged" and excess > tol:
            return f"wrong converged: {excess:.1e}"
        if excess > 10 * model.gap:
            return f"gap too small: {model.gap:.1e} for {excess:.1e}"
        return None if model.status == "converged" else model.status


def row_losses(loss, z, y):
    if loss == "softmax":
        top = z.max(axis=1)
        return np.log(np.exp(z - top[:, None]).sum(axis=1)) + top - z[np.arange(len(y)), y.astype(int)]
    z = z[:, 0]
    miss, margin = abs(z - y), (2 * y - 1) * z
    return {
        "squared": lambda: miss**2 / 2,
        "huber": lambda: np.where(miss < THRESHOLD, miss**2 / 2, THRESHOLD * (miss - THRESHOLD / 2)),
        "logistic": lambda: np.logaddexp(0, -margin),
        "squared_hinge": lambda: np.maximum(0, 1 - margin) ** 2,
        "poisson": lambda: np.exp(z) - y * z - y + xlogy(y.astype(float), y.astype(float)),
        "gamma": lambda: z + y * np.exp(-z) - np.log(y) - 1,
        "tweedie": lambda: 2 * np.exp(z / 2) + 2 * y * np.exp(-z / 2) - 4 * np.sqrt(y),
    }[loss]()


def one_hot(codes):
    return sp.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _base(rng, layout, width):
    """B, and the codes of its first category if it has one. That category has B's first columns."""
    if layout in ("dense", "few rows"):
        width = width if layout == "few rows" else min(width, 700)  # larger ones would take seconds each
        rows = int(rng.integers(30, 150)) if layout == "few rows" else int(width * rng.uniform(0.5, 2))
        shared = rng.choice([0, 1, 5]) * rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width))
        return (rng.normal(size=(rows, width)) + shared) * rng.lognormal(0, rng.choice([0, 2]), width), None
    rows = int(width * rng.uniform(2, 5))
    if layout == "text":
        rows = int(width * rng.uniform(0.2, 3))
        words = (width ** rng.random(20 * rows)).astype(int) - 1
        return sp.csr_array(
            (rng.uniform(0.1, 0.4, len(words)), (np.arange(len(words)) // 20, words)), (rows, width)
        ), None
    levels = width if layout == "category" else int(0.8 * width)
    skewed = rng.zipf(1.3, rows - levels) % levels if rng.random() < 0.5 else rng.integers(levels, size=rows - levels)
    level, groups = np.r_[np.arange(levels), skewed], max(2, levels // 5)
    home = level * groups // levels
    others = {
        "category": [],
        "nested": [home, home // 10],
        "crossed": [rng.integers(groups, size=rows)],
        "weakly connected": [np.where(rng.random(rows) < 0.05, np.minimum(home + 1, groups - 1), home)],
    }[layout]
    return sp.hstack([one_hot(codes) for codes in (level, *others)], format="csr"), level


def _rows(rng, loss, z, m):
    """Targets and weights, (copies, rows), for which each row's mean slope is m. m is within 0.3 of ``_room``."""
    if loss == "softmax":
        return np.repeat(np.arange(3.0)[:, None], len(z), axis=1), (softmax(z, axis=1) - m).T
    z, m = z[:, 0], m[:, 0]
    labels = np.repeat([[0.0], [1.0]], len(z), axis=1)
    if loss == "logistic":
        return labels, np.stack([1 / (1 + np.exp(z)) + m, 1 / (1 + np.exp(-z)) - m])
    if loss == "squared_hinge":
        positive = np.where(abs(z) < 1, (1 + z) / 2 - m / 4, z > 0)
        return labels, np.stack([1 - positive, positive])
    size = rng.uniform(0.1, 0.6, len(z)) * _room(loss, z[:, None])[:, 0]
    slopes = m + np.outer([-1, 1], size)
    if loss == "huber":
        slopes += np.outer([-1, 1], (size == 0) * rng.uniform(1.5, 20, len(z)))
    targets = {
        "poisson": lambda: np.exp(z) - slopes,
        "gamma": lambda: np.exp(z) * (1 - slopes),
        "tweedie": lambda: np.exp(z) - slopes * np.exp(z / 2),
    }
    return targets.get(loss, lambda: z - slopes)(), None


def _room(loss, z):
    """How large a slope each row can take, (rows, 1). It is 0 for outliers and for rows beyond the margin."""
    if loss == "softmax":
        return softmax(z, axis=1).min(axis=1, keepdims=True) / 2
    return {
        "logistic": 1 / (1 + np.exp(abs(z))),
        "squared_hinge": np.maximum(1 - abs(z), 0),
        "huber": 1.0 * (np.arange(len(z)) % 7 > 0)[:, None],
        "poisson": np.exp(z),
        "tweedie": np.exp(z / 2),
    }.get(loss, np.ones_like(z))


def planted(seed, largest=20_000):
    rng = np.random.default_rng(seed)
    loss, layout, penalty = LOSSES[seed % 8], LAYOUTS[seed // 8 % 7], PENALTIES[rng.integers(6)]
    classes = 3 if loss == "softmax" else 1
    # Most are small, as a problem's cost grows much faster than what it can show.
    width = int(500 * (largest / 500) ** rng.random() ** 2.5 / classes) + 1
    B, level = _base(rng, layout, width)
    rows, width = B.shape
    size, twins = 10.0 ** -rng.choice([0, 0, 1, 3, 6, 9]) * (penalty != "none"), rng.random() < 0.5

    # Beside B: two times in epoch seconds whose small difference matters, and two flags that differ in a few rows.
    start, took = np.round(1.6e9 + rng.uniform(0, 1e8, rows)), np.round(rng.exponential(2, rows))
    flag = (rng.random(rows) < 0.3) * 1.0
    extra = (
        np.column_stack([start, start + took, flag, flag])
        if twins
        else np.column_stack([rng.normal(size=(rows, 2)), flag, flag])
    )
    separated = penalty in ("none", "some l2", "some l1") and loss in LOSSES[1:4] + LOSSES[7:] and rng.random() < 0.4
    if not separated:
        extra[np.flatnonzero(flag == 0)[:3], 3] = 1.0
    benign = np.column_stack([extra[:, 0] - extra[:, 0].mean(), extra[:, 1] - extra[:, 0], extra[:, 2:]])

    # The signs of the coefficients must oppose their gradients, which depend on the scores through each row's room.
    # So m is drawn first, small enough for any scores in range, except for the rows that must have none.
    free = np.zeros(width + 4, bool)
    if penalty.startswith("some"):
        free[width:] = True
        free[: level.max() + 1 if level is not None and rng.random() < 0.5 else 0] = True
    movable = _room("huber", np.zeros((rows, 1)))[:, 0] if loss == "huber" else np.ones(rows)
    if loss == "squared_hinge":
        movable = 1.0 * (rng.random(rows) < 0.7)
    m = _balanced(
        rng.normal(size=(rows, classes)),
        movable,
        level if free[0] else None,
        benign if twins or free[-1] else benign[:, :0],
    )
    if twins and not free[-1] and classes == 1:
        # A small gradient along end − start, of which each of the two columns takes half.
        wanted = np.array([0, 1, -2, 0, 0.0]) * 1e-2 * rows
        basis = np.column_stack([np.ones(rows), benign]) * movable[:, None]
        norms = np.linalg.norm(basis, axis=0) + 1e-300
        m += np.linalg.lstsq((basis / norms).T, wanted / norms)[0][:, None] * movable[:, None]
    elif twins:
        free[width:] = True
    free[width + 2 :] |= twins
    m *= size / max(abs(m).max(), 1e-300)
    of_extra = benign.T @ m
    of_extra[1] += of_extra[0]
    gradient = np.vstack([B.T @ m, of_extra]).T * ~free / rows

    theta, strengths = _coefficients(rng, penalty, gradient, B, classes)
    theta[:, width:] *= 0.2
    if twins:
        theta[:, width + 1] = 0.2 * np.arange(1, classes + 1) / classes
        theta[:, width] = -theta[:, width + 1]
    z = (
        B @ theta[:, :width].T
        + benign[:, 1:] @ theta[:, width + 1 :].T
        + benign[:, :1] * theta[:, width : width + 2].sum(axis=1)
    )
    shrink = rng.choice([1.0, 4.0]) / abs(z).max() if loss != "squared_hinge" else 0.95 / abs(z).max()
    theta, z = theta * shrink, z * shrink
    room = _room(loss, z)[:, 0]
    factor = 0.3 * room[movable > 0].min()
    m, gradient = m * factor, gradient * factor
    l1, l2 = strengths(theta, gradient)

    targets, weights = _rows(rng, loss, z, m)
    whole = np.hstack([B, extra]) if isinstance(B, np.ndarray) else sp.hstack([B, extra], format="csr")
    order, y = np.tile(np.arange(rows), len(targets)), targets.ravel()
    X, options = whole[order], {"l1": l1, "l2": l2} | ({} if weights is None else {"weights": weights.ravel()})
    title = f"{loss}, {layout}, {penalty} of size {size:.0e}, {classes * width:,} parameters{', twins' * twins}"
    problem = Planted(title, X, y, loss, options)
    if separated:
        return _with_separation(problem, whole[np.flatnonzero(flag == 0)[:3]])
    intercept = -theta[:, width : width + 2].sum(axis=1) * extra[:, 0].mean()
    problem.optimum = problem.value(np.column_stack([intercept, theta]))
    return problem


def _balanced(m, movable, level, columns):
    """m with no gradient for the intercept, the levels and the columns, and a sum of 0 over the classes."""
    level = np.zeros(len(m), int) if level is None else level

    def within_levels(values):
        values, indicators = values * movable[:, None], one_hot(level)
        return values - movable[:, None] * (
            indicators @ ((indicators.T @ values) / (indicators.T @ movable + 1e-300)[:, None])
        )

    m = within_levels(m - m.mean(axis=1, keepdims=True) * (m.shape[1] > 1))
    basis = within_levels(columns)
    basis /= np.linalg.norm(basis, axis=0) + 1e-300
    for _ in range(2):
        m = m - basis @ np.linalg.lstsq(basis, m, rcond=1e-10)[0]
    return m


def _coefficients(rng, penalty, gradient, B, classes):
    """Coefficients that some penalty makes optimal, and a function that gives it once they are scaled."""
    size = np.r_[np.sqrt((B * B).sum(axis=0) / np.maximum((B != 0).sum(axis=0), 1)), np.ones(4)] + 1e-300
    largest = abs(gradient).max(axis=0)
    bare = largest <= 1e-13 * np.median(largest[largest > 0]) if largest.any() else largest == 0
    magnitude = rng.uniform(0.2, 1, len(size)) / np.where(size > 1e-100, size, 1)
    if penalty in ("l2", "some l2", "none"):
        theta = -gradient / (largest + 1e-300) * magnitude
    else:
        # Under one L1 strength for a column, only its class with the largest gradient can be nonzero.
        chosen = rng.random(len(size)) < rng.choice([0.02, 0.3, 0.9])
        chosen[-4:] = True
        theta = -np.sign(gradient) * (abs(gradient) == largest) * chosen * magnitude
    theta[:, bare] = (rng.normal(size=(classes, len(size))) * magnitude)[:, bare]
    slack, share = rng.uniform(1.01, 3, len(size)), {"l2": 0, "some l2": 0, "both": 0.7}.get(penalty, 1)
    if classes > 1 and penalty == "both":
        share = 0.999 - 0.3 * (np.sort(abs(gradient), axis=0)[-2] < 0.69 * largest)
        share = np.where(np.sort(abs(gradient), axis=0)[-2] < share * largest, share, 1.0)

    def strengths(theta, gradient):
        largest, extent = abs(gradient).max(axis=0) * ~bare, abs(theta).max(axis=0)
        l1 = np.where(extent > 0, share, slack) * largest
        return l1, np.where(extent > 0, (1 - share) * largest / (extent + 1e-300), largest * (penalty == "both"))

    return theta, strengths


def _with_separation(problem, rows):
    """Three more rows of target 0, in which alone the second flag differs from the first."""
    rows = sp.lil_array(rows)
    rows[:, -1] = 1.0
    dense = isinstance(problem.X, np.ndarray)
    problem.X = np.vstack([problem.X, rows.toarray()]) if dense else sp.vstack([problem.X, rows], format="csr")
    problem.y = np.r_[problem.y, np.zeros(3)]
    if "weights" in problem.options:
        problem.options["weights"] = np.r_[problem.options["weights"], np.ones(3)]
    problem.title += ", separated"
    problem.separating = tuple(f"x{problem.X.shape[1] - back}" for back in (1, 2))
    return problem
