"""Independent answers: the objective in long double, Newton's method by QR, and a linear program for separation."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.special import expit, log_softmax, softmax, xlogy


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X).reshape(len(X), -1)


def row_losses(loss, z, y):
    """Above the saturated loss. z is (rows,), or (rows, classes) for softmax."""
    if loss == "squared":
        return (z - y) ** 2 / 2
    if loss == "logistic":
        return np.logaddexp(0, np.where(y == 1, -z, z))
    if loss == "poisson":
        return np.exp(z) - y * z - y + xlogy(y, y)
    return -log_softmax(z.astype(float), axis=1)[np.arange(len(y)), y.astype(int)]


def value(parameters, X, y, loss, l1=0.0, l2=0.0, weights=None, offset=None, intercept=True):
    """The objective above the saturated loss, for rows of [intercept, *coef]."""
    parameters = np.atleast_2d(parameters).astype(np.longdouble)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    used = weights > 0
    z = dense(X)[used].astype(np.longdouble) @ parameters[:, 1:].T + parameters[:, 0]
    z = z if loss == "softmax" else z[:, 0] + (0 if offset is None else offset[used])
    mean = row_losses(loss, z, np.asarray(y, float)[used]) @ weights[used] / weights.sum()
    coef = parameters[:, 1:]
    return float(mean + (l1 * abs(coef)).sum() + (l2 * coef**2).sum() / 2)


def optimum(X, y, loss, l2=0.0, weights=None, offset=None, intercept=True, start=None):
    """Damped Newton steps until no score moves. The objective is convex, so ``start`` only saves time."""
    X, y = dense(X).astype(float), np.asarray(y, float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    used = weights > 0
    X, y, weights = X[used], y[used], weights[used] / weights.sum()
    offset = 0 if offset is None else offset[used]
    centre = np.median(X[:: 1 + len(X) // 5000], axis=0) * intercept
    A = np.column_stack([np.full(len(y), float(intercept)), X - centre])
    ridge = np.concatenate([[0], np.broadcast_to(l2, X.shape[1])])
    classes = int(y.max()) + 1 if loss == "softmax" else 1
    theta = np.zeros((classes, A.shape[1])) if start is None else np.atleast_2d(start).astype(float)
    theta[:, 0] += theta[:, 1:] @ centre

    def scores(theta):
        return A @ theta.T if classes > 1 else A @ theta[0] + offset

    def objective(theta):
        with np.errstate(over="ignore"):
            return row_losses(loss, scores(theta), y) @ weights + (ridge * theta**2).sum() / 2

    for _ in range(300):
        z = scores(theta)
        if classes > 1:
            p = softmax(z, axis=1)
            slope = p - np.eye(classes)[y.astype(int)]
            factor = np.sqrt(weights[:, None] * p)[:, :, None] * (np.eye(classes) - p[:, None, :])
            root = (factor[..., None] * A[:, None, None, :]).reshape(len(y) * classes, -1)
        else:
            if loss == "logistic":
                slope, curvature = np.where(y == 1, -expit(-z), expit(z)), expit(z) * expit(-z)
            else:
                slope, curvature = (z - y, np.ones(len(y))) if loss == "squared" else (np.exp(z) - y, np.exp(z))
            root = A * np.sqrt(weights * np.maximum(curvature, 1e-10 * abs(slope)))[:, None]
        gradient = ((weights * slope.T) @ A + ridge * theta).ravel()
        R = np.linalg.qr(np.vstack([root, np.diag(np.tile(np.sqrt(ridge), classes))]), mode="r")
        norms = np.linalg.norm(R, axis=0)
        norms[norms == 0] = 1
        inverse = scipy.linalg.pinv(R / norms, rtol=1e-13) / norms[:, None]
        step = -(inverse @ (inverse.T @ gradient)).reshape(theta.shape)
        now, length = objective(theta), 1.0
        while not objective(theta + length * step) <= now * (1 + 1e-13) and length > 1e-30:
            length /= 2
        theta = theta + length * step
        felt = np.linalg.norm(root, axis=1).reshape(len(y), -1).max(axis=1) > 1e-100
        moved = abs(A[felt] @ step.T).max(initial=0) * length
        if now - objective(theta) <= 1e-12 * now and (loss == "squared" or moved < 0.01):
            break
    theta[:, 0] -= theta[:, 1:] @ centre
    return theta


def true_gap(model, X, y, **problem):
    """The model's relative excess over the optimum."""
    reached = value(model.parameters, X, y, **problem)
    best = value(optimum(X, y, start=model.parameters, **problem), X, y, **problem)
    return (reached - best) / best


def has_optimum(X, y, loss):
    """Whether no direction lowers some row's loss for ever while raising none: one linear program on every row."""
    X = dense(X).astype(float)
    X = X - np.median(X, axis=0)
    A = np.column_stack([np.ones(len(y)), X / np.maximum(abs(X).max(axis=0), 1e-300)])
    if loss == "logistic":
        forms = A * np.where(y == 1, 1, -1)[:, None]
    elif loss == "poisson":
        forms = np.vstack([-A, A[y > 0]])
    else:
        eye = np.eye(int(y.max()) + 1)
        forms = ((eye[y.astype(int), None, :] - eye)[..., None] * A[:, None, None, :]).reshape(len(y) * len(eye), -1)
    found = linprog(-forms.sum(axis=0), A_ub=-forms, b_ub=np.zeros(len(forms)), bounds=(-1, 1))
    return found.fun > -1e-7
