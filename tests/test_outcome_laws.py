"""Censored rows, zeros and late entry keep the posterior, and each law's parts agree with each other."""

from dataclasses import replace

import laws
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from addgp import AddGP
from addgp.likelihoods import Categorical, Gaussian, Given, Observations, Ordinal, Positive, Student, Survival
from addgp.likelihoods.censored import observing

FIXED = {"D0": 2, "K0": 3, "k_ratio": 0.9, "sigma_range": (0.3, 1.0), "bounds": (0, 1), "standardize": False}
X = np.random.default_rng(0).uniform(size=(16, 3))
ENTRY = np.resize([0.0, 0.2, 0.5], 16)


def coarsened(y, offset, weights):
    """Every third row is exact. The others are known to lie below 0.3, above 1.2, or between the two."""
    edges, exact = np.array([-np.inf, 0.3, 1.2, np.inf]), np.arange(len(y)) % 3 == 0
    cell = edges.searchsorted(y)
    bounds = np.where(exact[:, None], y[:, None], np.column_stack([edges[cell - 1], edges[cell]]))
    return Observations(np.where(exact, y, bounds.clip(0.3, 1.2).mean(1)), offset, weights, bounds)


def entering_late(y, offset, weights):
    """Rows that had their event before their entry say nothing, as if they had left at once."""
    data = coarsened(y, offset, weights)
    return replace(data, entry=ENTRY, bounds=np.where((y < ENTRY)[:, None], np.c_[ENTRY, ENTRY + np.inf], data.bounds))


@pytest.mark.parametrize(
    ("likelihood", "seen"),
    [(None, coarsened), ("student", coarsened), (Positive(0.3), coarsened), ("survival", entering_late)],
    ids=["default", "student", "zeros", "survival"],
)
def test_censored_rows_keep_the_posterior(likelihood, seen, monkeypatch):
    model = AddGP(likelihood=likelihood, **FIXED)
    template = laws.problem_for(model, X, np.zeros(len(X)))
    monkeypatch.setattr(laws, "problem_for", lambda *_: template)
    monkeypatch.setattr(laws, "Observations", seen)
    assert laws.largest_drift(model, "dense", X, starts=200) < laws.LARGEST_Z


def test_bounds_taken_for_values_do_not(monkeypatch):
    monkeypatch.setattr(
        Gaussian, "draw_between", lambda self, lower, upper, *_: (lower.clip(0.3) + upper.clip(max=1.2)) / 2
    )
    with pytest.raises(AssertionError):
        test_censored_rows_keep_the_posterior(None, coarsened, monkeypatch)


@pytest.mark.parametrize(
    ("law", "given"),
    [
        (Positive(), Given(1.0, (3.0, 5.0))),
        (Positive(0.3), Given(1.0, (0.7, 0.5), (0.4,))),
        (Ordinal([5, 1, 9, 4, 0, 2, 7, 3]), Given(1.0, (0.5, 2.0, 1.0, 3.0))),
        (Categorical([5, 3, 1]), Given(1.0, (), (0.5, -1.0))),
        (Survival(), Given(1.0, (2.0, 0.5), (1.5,))),
    ],
)
def test_draws_densities_and_means_agree(law, given):
    eta = np.full(40_000, 0.3)
    drawn = law.sample(eta, given, np.random.default_rng(0))
    points = np.quantile(drawn, [0.1, 0.4, 0.6, 0.9], method="lower")
    assert_allclose(law.cdf(points, eta[:4], given), (drawn[:, None] <= points).mean(0), atol=0.01)
    if law.discrete:
        mass = np.exp(law.log_density(np.arange(points[1] + 1, points[3] + 1), 0.3, given)).sum()
    else:
        grid = np.linspace(points[1], points[3], 4001)
        mass = integrate.trapezoid(np.exp(law.log_density(grid, eta[:4001], given)), grid)
    assert mass == pytest.approx(np.diff(law.cdf(points[1::2], eta[:2], given))[0], rel=2e-3)
    counted = {Categorical: drawn == 0, Survival: drawn.clip(max=3.0)}.get(type(law), drawn)
    assert abs(law.mean(eta[:1], given)[0] - counted.mean()) < 4 * stats.sem(counted)


@pytest.mark.parametrize(("law", "known"), [(Gaussian(), stats.norm(1, 2)), (Student(), stats.t(4, 1, 2))])
def test_censored_densities_are_probabilities(law, known):
    bounds = np.array([[-np.inf, 0], [2, np.inf], [1, 3], [5, 5], [61, np.inf]])
    data = Observations(np.array([0.0, 2, 2, 5, 61]), np.zeros(5), None, bounds)
    found = observing(law, data).log_density(data.y, np.ones(5), Given(2.0, (4.0,)))
    between = np.log(known.cdf(3) - known.cdf(1))
    assert_allclose(found, [known.logcdf(0), known.logsf(2), between, known.logpdf(5), known.logsf(61)], rtol=1e-6)
