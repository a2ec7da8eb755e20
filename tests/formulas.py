"""The objectives, written from their definitions without gradfit."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

THRESHOLD, POWER = 30.0, 1.5

# name: (value above the saturated loss, slope), for scores z and targets y
FORMULAS = {
    "squared": (lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y),
    "huber": (
        lambda z, y: np.where(abs(z - y) <= THRESHOLD, (z - y) ** 2 / 2, THRESHOLD * (abs(z - y) - THRESHOLD / 2)),
        lambda z, y: np.clip(z - y, -THRESHOLD, THRESHOLD),
    ),
    "poisson": (lambda z, y: np.exp(z) - y * z - y + y * np.log(np.where(y > 0, y, 1)), lambda z, y: np.exp(z) - y),
    "gamma": (lambda z, y: z + y * np.exp(-z) - np.log(y) - 1, lambda z, y: 1 - y * np.exp(-z)),
    "tweedie": (
        lambda z, y: 2 * np.exp(z / 2) + 2 * y * np.exp(-z / 2) - 4 * np.sqrt(y),
        lambda z, y: np.exp(z / 2) - y * np.exp(-z / 2),
    ),
    "logistic": (lambda z, y: np.logaddexp(0, z) - y * z, lambda z, y: expit(z) - y),
    "squared_hinge": (
        lambda z, y: np.maximum(0, 1 - (2 * y - 1) * z) ** 2,
        lambda z, y: -2 * (2 * y - 1) * np.maximum(0, 1 - (2 * y - 1) * z),
    ),
}


def row_losses(loss, X, y, coef, intercept):
    z = X @ np.atleast_2d(coef).T + intercept
    if loss == "softmax":
        return logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)]
    return FORMULAS[loss][0](z[:, 0], y)


def objective(loss, X, y, coef, intercept, l1=0.0, l2=0.0, weights=None):
    penalty = np.sum(l1 * abs(coef) + l2 * coef**2 / 2)
    return np.average(row_losses(loss, X, y, coef, intercept), weights=weights) + penalty


def of_estimator(loss, X, y, estimator, l1=0.0, l2=0.0):
    return objective(loss, X, y, estimator.coef_, estimator.intercept_, l1, l2)


def scipy_optimum(loss, X, y, l1, l2):
    """(coef, intercept) by L-BFGS-B, with each coefficient split into two bounded parts."""
    value, slope = FORMULAS[loss]
    mean, spread, columns = X.mean(axis=0), X.std(axis=0), X.shape[1]
    Z = (X - mean) / spread

    def evaluate(x):
        up, down = x[1 : 1 + columns], x[1 + columns :]
        w = up - down
        z = Z @ w + x[0]
        smooth = Z.T @ slope(z, y) / len(y) + l2 * w / spread**2
        total = value(z, y).mean() + np.sum(l1 * (up + down) / spread + l2 * (w / spread) ** 2 / 2)
        return total, np.concatenate([[slope(z, y).mean()], l1 / spread + smooth, l1 / spread - smooth])

    start = np.zeros(1 + 2 * columns)
    start[0] = np.log(y.mean()) if loss in ("poisson", "gamma", "tweedie") else 0.0
    bounds = [(None, None)] + [(0, None)] * (2 * columns)
    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 5000, "maxcor": 30}
    x = minimize(evaluate, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options).x
    coef = (x[1 : 1 + columns] - x[1 + columns :]) / spread
    return coef, x[0] - coef @ mean
