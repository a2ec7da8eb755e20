"""Learning polynomials and splines. Their columns are those of R's scale, poly, ns and bs."""

import math
from dataclasses import replace

import numpy as np

from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.expressions import evaluate
from gradfit.data.terms.factors import Polynomial, Spline
from gradfit.data.training.rows import Parts, StoredRows
from gradfit.data.training.statistics import number_counts, quantiles, spans
from gradfit.engine.arrays import Array


def polynomial(call: FactorCall, parts: Parts) -> Polynomial | Spline:
    degree = call.width
    if call.option("raw"):
        powers = np.eye(degree + 1)[:, 1:]
        return Spline(call.name, call.expression, np.zeros(1), np.stack([powers, powers]))
    distinct = len(number_counts(parts, call.expression, degree, weighted=False).values)
    if distinct <= degree:
        reason = f"the rows have {distinct} different values, so the degree must be below that"
        raise call.fault(reason if distinct > 1 else "it has the same value in every row")
    # The Stieltjes procedure: each pass finds the next polynomial's norm and centre.
    found, centres, norms = Polynomial(call.name, call.expression, (), (1.0,)), list[float](), list[float]()
    for _ in range(degree + 1):
        origin = centres[0] if centres else 0.0
        squares, moment = parts.over_rows(_moments, found, origin)
        if not 0 < squares < math.inf or not math.isfinite(moment):
            raise call.fault("its values are too large or too close together for this degree")
        norms.append(math.sqrt(squares))
        centres.append(origin + moment / squares)
        found = Polynomial(call.name, call.expression, tuple(centres), (*norms, 1.0))
    return Polynomial(call.name, call.expression, tuple(centres[:-1]), tuple(norms))


def standardised(call: FactorCall, parts: Parts) -> Polynomial:
    """The polynomial of degree 1, with a standard deviation of 1 and not a norm of 1."""
    line = polynomial(call, parts)
    assert isinstance(line, Polynomial)
    return replace(line, norms=(1.0, line.norms[1] * line.norms[0] / math.sqrt(line.norms[0] ** 2 - 1)))


def _moments(rows: StoredRows, found: Polynomial, origin: float) -> tuple[float, float]:
    x = evaluate(found.expression, rows)
    last = np.ones(len(x))
    with np.errstate(all="ignore"):
        for each in found.each(x):
            last = each
        return float(last @ last), float((last * last) @ (x - origin))


def spline(call: FactorCall, parts: Parts) -> Spline:
    from scipy.interpolate import BSpline

    natural, degree = call.function == "ns", call.option("degree", 3)
    low, high = call.option("boundary") or spans(parts, [call.expression])[0]
    if not 0 < high - low < 1e50:
        raise call.fault("it has the same value in every row" if low == high else "its values are too large")
    inner = _inner_knots(call, parts, low, high)
    knots = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
    # The first B-spline is left out, as the intercept makes up for it.
    basis = BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1:], degree)
    breaks = np.unique(knots)
    pieces = np.stack(
        [basis(np.append(low, breaks), nu=power) / math.factorial(power) for power in range(degree + 1)], axis=1
    )
    if natural:
        # Only the combinations without curvature at the boundary are kept, and they go straight on beyond it.
        pieces = pieces @ np.linalg.qr(basis([low, high], nu=2).T, mode="complete").Q[:, 2:]
        pieces[[0, -1], 2:] = 0
    if not np.isfinite(pieces).all():
        raise call.fault("its knots are too close together")
    return Spline(call.name, call.expression, breaks, pieces)


def _inner_knots(call: FactorCall, parts: Parts, low: float, high: float) -> Array:
    count = call.width - call.least_width
    if not count or call.option("knots"):
        knots = np.array(call.option("knots", ()))
        if ((knots <= low) | (knots >= high)).any():
            raise call.fault(f"the knots must lie strictly between {low:g} and {high:g}, or else set a wider boundary")
        return knots
    knots = quantiles(parts, call.expression, np.arange(1, count + 1) / (count + 1), (low, high))
    # Where many rows share an end of the range, a knot falls on it. As in R, it moves an eighth of the way to the next.
    for end, onward in ((low, np.min), (high, np.max)):
        others = knots[(knots != end) & ~np.isnan(knots)]
        if not len(others):
            raise call.fault("so many rows share one value that no knot can be placed. Give knots=, or a lower df")
        knots[knots == end] = end + (onward(others) - end) / 8
    return knots
