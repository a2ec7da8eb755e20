"""Each loss against definitions from SciPy: its derivatives, conjugate, density and fitted constant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gradfit.engine import losses
from gradfit.engine.blocks import kernels
from gradfit.engine.losses.elementary import log_normal_cdf
from gradfit.engine.losses.special import digamma_rise, stirling_error

LOGISTIC_SHARES, PROBIT_SHARES = losses.Logistic().on_proportions, losses.Probit().on_proportions
SCALAR = [
    losses.Squared(),
    losses.Huber(0.7),
    losses.Logistic(),
    losses.Probit(),
    LOGISTIC_SHARES,
    PROBIT_SHARES,
    losses.SquaredHinge(),
    losses.Poisson(),
    losses.NegativeBinomial(1.7),
    losses.Gamma(),
    losses.Tweedie(1.3),
]
each_loss = pytest.mark.parametrize("loss", SCALAR, ids=lambda loss: type(loss).__name__)


def rows_for(loss, count=40, spread=1.5):
    rng = np.random.default_rng(0)
    if loss.classifies:
        y = rng.integers(0, 2, count) * 1.0
    else:
        y = rng.integers(0, 5, count) / 4 if loss.on_proportions else rng.poisson(2, count) + (loss.name == "gamma") / 2
    return rng.normal(0, spread, (1, count)), y


def test_every_loss_is_covered():
    assert {loss.name for loss in SCALAR} | {"softmax"} == set(losses.LOSSES)


@each_loss
def test_slope_and_curvature_are_derivatives(loss):
    (z, y), h = rows_for(loss), 1e-6
    (below, below_slope, _), (_, slope, curvature), (above, above_slope, _) = (loss.terms(z + d, y) for d in (-h, 0, h))
    assert_allclose(slope[0], (above - below) / (2 * h), rtol=1e-6, atol=1e-8)
    assert_allclose(curvature, (above_slope - below_slope) / (2 * h), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("loss", [losses.Probit(), LOGISTIC_SHARES, PROBIT_SHARES, losses.NegativeBinomial(1.7)])
def test_formulas_with_shared_parts_compile_to_the_same_numbers(loss):
    z, y = rows_for(loss, 2000, spread=10)
    compiled = kernels.terms(loss.formula, loss.constant, z[0], y)
    assert_allclose(compiled, loss.formula(z[0], y, loss.constant), rtol=1e-11, atol=1e-15)


@each_loss
@pytest.mark.parametrize("distance", [1e-4, 0.05, 3.0])
def test_the_conjugate_gap_bounds_the_numerical_one_closely(loss, distance):
    z, y = rows_for(loss, 20)
    value, slope, _ = loss.terms(z, y)
    # The slope at another score is always a feasible dual point.
    other = z + distance * np.random.default_rng(1).normal(size=z.shape)
    dual = loss.terms(other, y)[1][0]
    numerical = []
    for row in range(len(y)):

        def tilted(move, row=row):
            return loss.terms(z[:, row, None] + move, y[row, None])[0][0] - value[row] - dual[row] * move

        reach = 4 * distance
        least = optimize.minimize_scalar(tilted, bounds=(-reach, reach), options={"xatol": 1e-8 * reach})
        numerical.append(-min(least.fun, tilted((other - z)[0, row])))
    gap, numerical = loss.conjugate_gap(z, y, dual - slope), np.array(numerical)
    assert (gap >= numerical * (1 - 1e-6) - 1e-14).all()
    if type(loss).conjugate_gap is not losses.Loss.conjugate_gap:
        assert_allclose(gap, numerical, rtol=2e-3, atol=1e-14)
    elif distance < 1:
        assert (gap <= 5 * numerical + 1e-14).all()


@pytest.mark.parametrize(
    ("loss", "y", "dual"),
    [
        (losses.Huber(0.7), 0.0, 0.71),
        (losses.Logistic(), 1.0, 0.01),
        (losses.Logistic(), 1.0, -1.01),
        (LOGISTIC_SHARES, 0.25, 0.76),
        (losses.Probit(), 0.0, -0.01),
        (PROBIT_SHARES, 1.0, 0.01),
        (losses.SquaredHinge(), 1.0, 0.01),
        (losses.Poisson(), 2.0, -2.01),
        (losses.NegativeBinomial(1.7), 2.0, 1.71),
        (losses.NegativeBinomial(1.7), 2.0, -2.01),
        (losses.Gamma(), 2.0, 1.01),
        (losses.Tweedie(1.3), 0.0, -0.01),
    ],
)
def test_a_slope_that_no_score_has_gives_an_infinite_gap(loss, y, dual):
    z, y = np.array([[0.3]]), np.array([y])
    with np.errstate(all="ignore"):
        assert loss.conjugate_gap(z, y, dual - loss.terms(z, y)[1]) == np.inf


@each_loss
def test_no_change_gives_no_gap_at_any_score(loss):
    z, y = rows_for(loss, spread=100)
    assert (loss.conjugate_gap(z, y, np.zeros_like(z)) == 0).all()


def test_softmax_gap_is_the_divergence_between_the_two_sets_of_chances():
    rng = np.random.default_rng(0)
    z, other, y = rng.normal(size=(4, 9)), rng.dirichlet(np.ones(4), 9).T, rng.integers(0, 4, 9) * 1.0
    chances = special.softmax(z, axis=0)
    assert_allclose(losses.Softmax(4).conjugate_gap(z, y, other - chances), stats.entropy(other, chances))


@pytest.mark.parametrize("loss", [loss for loss in SCALAR if loss.can_escape], ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_margins_tell_which_rows_can_move_for_ever(loss, sign):
    z, y = rows_for(loss)
    never_rises = loss.values((z + 50 * sign)[None], y)[0] <= loss.values(z[None], y)[0]
    assert ((loss.margins(np.full_like(z, sign), y) >= 0).all(axis=0) == never_rises).all()


@each_loss
def test_links_and_tails_are_as_declared(loss):
    z, y = rows_for(loss)
    assert loss.has_log_link == np.allclose(loss.mean(z), np.exp(z))
    _, slope, curvature = loss.terms(z + 30, y)
    assert loss.has_linear_tails == bool(((slope != 0) & (curvature == 0)).any())
    assert loss.largest_curvature is None or loss.terms(z, y)[2].max() <= loss.largest_curvature
    if loss.dispersion:
        assert_allclose(loss.link(loss.mean(z)), z, atol=1e-9)
    if loss.gives_probabilities:
        assert_allclose(loss.probabilities(z), np.concatenate([1 - loss.mean(z), loss.mean(z)]), atol=1e-15)
        assert_allclose(np.exp(loss.log_probabilities(z)), loss.probabilities(z))


@pytest.mark.parametrize(
    ("loss", "dispersion", "density"),
    [
        (losses.Squared(), 2.5, lambda y, mean: stats.norm.logpdf(y, mean, 2.5**0.5)),
        (losses.Logistic(), 1.0, stats.bernoulli.logpmf),
        (losses.Probit(), 1.0, stats.bernoulli.logpmf),
        (LOGISTIC_SHARES, 1 / 40, lambda y, mean: stats.binom.logpmf(40 * y, 40, mean)),
        (PROBIT_SHARES, 1 / 4, lambda y, mean: stats.binom.logpmf(4 * y, 4, mean)),
        (losses.Poisson(), 1.0, stats.poisson.logpmf),
        (losses.NegativeBinomial(1.7), 1.0, lambda y, mean: stats.nbinom.logpmf(y, 1.7, 1.7 / (1.7 + mean))),
        (losses.Gamma(), 0.4, lambda y, mean: stats.gamma.logpdf(y, 2.5, scale=mean * 0.4)),
    ],
)
def test_value_and_peak_density_make_the_likelihood(loss, dispersion, density):
    z, y = rows_for(loss)
    found = loss.peak_log_density(y, dispersion) - loss.terms(z, y)[0] / dispersion
    assert_allclose(found, density(y, loss.mean(z[0])), rtol=1e-10)


def test_the_saturated_loss_of_proportions_completes_the_cross_entropy():
    z, y = rows_for(LOGISTIC_SHARES)
    assert_allclose(LOGISTIC_SHARES.terms(z, y)[0] + LOGISTIC_SHARES.saturated(y), np.logaddexp(0, z[0]) - y * z[0])


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (LOGISTIC_SHARES, [1e-12, 0.3, 1 - 1e-9]),
        (PROBIT_SHARES, [1e-12, 0.3]),
        (losses.NegativeBinomial(0.01), [1.0, 1e12]),
        (losses.NegativeBinomial(1e9), [1.0, 1e12]),
    ],
)
def test_a_nearly_exact_fit_keeps_the_digits_of_its_loss(loss, y):
    y = np.array(y)
    value, _, curvature = loss.terms(loss.link(y)[None] + 1e-6, y)
    assert_allclose(value, 0.5e-12 * curvature[0], rtol=1e-4)


def test_the_negative_binomial_holds_far_from_its_target():
    z, y, shape = np.array([-200.0, 200.0, 200.0, -200.0]), np.array([5.0, 5.0, 0.0, 0.0]), 2.0
    expected = special.xlogy(y, y) - y * z + (y + shape) * np.log1p((np.exp(z) - y) / (y + shape))
    assert_allclose(losses.NegativeBinomial.formula(z, y, shape)[0], expected, rtol=1e-13)


def test_the_normal_distribution_function_has_all_its_digits():
    x = np.concatenate([np.linspace(-30, 30, 1201), -np.geomspace(30, 1e100, 50)])
    value, slope, _ = log_normal_cdf(x)
    assert_allclose(value, special.log_ndtr(x), rtol=3e-13)
    assert_allclose(slope, np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)), rtol=3e-13)


def test_gamma_functions():
    x = np.array([0, 1e-3, 1, 2.5, 15.9, 16, 300])
    assert_allclose(stirling_error(x), special.gammaln(x + 1) - special.xlogy(x, x) + x, rtol=1e-12)
    for start in (0.01, 3.0, 50.0):
        for order, found in enumerate(digamma_rise(start, x)):
            assert_allclose(found, special.polygamma(order, start + x) - special.polygamma(order, start), rtol=1e-9)


def test_hubers_threshold_is_so_many_robust_deviations():
    residuals = np.random.default_rng(0).normal(0, 3, 1001)
    assert losses.Huber().pilot == losses.Squared() and losses.Huber(1.0).pilot is None
    fitted = losses.Huber().fitted_to(residuals[None], np.zeros(1001), None)
    assert fitted.constant == pytest.approx(1.345 * np.median(abs(residuals)) / stats.norm.ppf(0.75))


@pytest.mark.parametrize("shape", [0.02, 1.5, 60.0])
def test_the_shape_has_the_greatest_likelihood(shape):
    rng = np.random.default_rng(0)
    z, weights = rng.normal(3, 1, 500), rng.integers(0, 3, 500) * 1.0
    y = rng.negative_binomial(shape, shape / (shape + np.exp(z))) * 1.0
    best = optimize.minimize_scalar(
        lambda log: -weights @ stats.nbinom.logpmf(y, np.exp(log), special.expit(log - z)), (-1, 1), tol=1e-10
    )
    assert losses.NegativeBinomial().fitted_to(z[None], y, weights).constant == pytest.approx(np.exp(best.x), rel=1e-5)


def test_counts_with_little_spread_get_a_shape_that_is_poissons():
    y = np.tile([2.0, 3.0, 4.0], 20)
    assert losses.NegativeBinomial().fitted_to(np.full((1, 60), np.log(3)), y, None).constant > 1e7
