"""Leave-one-out against refitting and against plain quadrature, and the export to ArviZ."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special, stats

from addgp import AddGP, Posterior, pool
from addgp._util.lazy import array_stats
from addgp.interpret import checks
from addgp.likelihoods import LIKELIHOODS as LAWS
from addgp.likelihoods import Given
from tests import outcome_cases
from tests.findings_cases import LIKELIHOODS, fitted, quick, table

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_loo_matches_refitting(likelihood):
    rng, n = np.random.default_rng(0), 24
    X, offset, weights = rng.uniform(size=(n, 1)), rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)
    sigmas = 0.4 / np.sqrt(weights)
    y = LAWS[likelihood].sample(2 * np.sin(5 * X[:, 0]) + offset, Given(sigmas, (4.0,)), rng)
    extras = {"offset": offset} | ({"weights": weights} if LAWS[likelihood].has_sigma else {})
    # With these settings the prior does not depend on the row that is left out.
    model = AddGP(likelihood=likelihood, bounds=(0, 1), standardize=False, structure=[(0,)], sigma_range=(0.2, 2))
    posterior = quick(model, X, y, chains=1, draws=1000, **extras)
    loo, inside = posterior.loo(), posterior.log_predictive_density(X, y, **extras)
    rows = np.argsort(loo - inside)[:3]  # where leaving a row out changes most
    refitted = []
    for i in rows:
        rest = np.arange(n) != i
        refit = quick(model, X[rest], y[rest], chains=1, draws=1000, **{k: v[rest] for k, v in extras.items()})
        one = {k: v[[i]] for k, v in extras.items()}
        refitted.append(refit.log_predictive_density(X[[i]], y[[i]], **one).item())
    assert np.abs(loo[rows] - refitted).mean() < 0.25 * np.abs(inside[rows] - refitted).mean()


@pytest.mark.parametrize(
    ("likelihood", "y", "sigma", "shape"),
    [
        *[("student", y, sigma, df) for y in (0.3, 30) for sigma in (0.02, 1) for df in (2, 7, 100)],
        *[("bernoulli", y, 1, 1) for y in (0, 1)],
        *[("negative_binomial", y, 1, size) for y in (0, 3, 2000) for size in (0.1, 5, 200)],
    ],
)
@pytest.mark.parametrize("spread", [0.05, 1, 3])
def test_marginal_densities_match_a_fine_grid(likelihood, y, sigma, shape, spread):
    eta, step = np.linspace(-40, 40, 80_001, retstep=True)
    integrand = LAWS[likelihood].log_density(y, eta, Given(sigma, (shape,))) + stats.norm.logpdf(eta, 1.0, spread)
    found = LAWS[likelihood].marginal_log_density(np.array([y]), np.ones(1), np.array([spread]), Given(sigma, (shape,)))
    assert found.item() == pytest.approx(special.logsumexp(integrand) + np.log(step), abs=2e-3, rel=1e-4)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_left_out_rows_are_calibrated_and_in_the_users_units(likelihood):
    posterior, (X, y, extras) = fitted(likelihood), table(likelihood)
    checked = posterior.leave_one_out()
    assert stats.kstest(checked["pit"], "uniform").pvalue > 0.01
    np.testing.assert_allclose(checked["observed"], y == "sick" if likelihood == "bernoulli" else y)
    assert np.corrcoef(checked["mean"], posterior.predict(X, offset=extras.get("offset")))[0, 1] > 0.95
    optimism = (posterior.log_predictive_density(X, y, **extras) - checked["log_density"]).mean()
    # By Watanabe's expansion it is about the posterior variance of a row's log likelihood, which has no unit.
    fit, data = posterior.findings.structure.fit, posterior.record.problem.data
    logs = [
        fit.likelihood.log_density(data.y, f + data.offset, Given(data.row_sigma(draw.sigma), draw.parameters))
        for draw, f in zip(fit.draws, fit.at_share_rows, strict=True)
    ]
    assert optimism == pytest.approx(np.var(logs, 0).mean(), rel=0.25)
    pd.testing.assert_frame_equal(posterior.leave_one_out(), checked)


def test_loo_of_a_state_that_never_changes():
    rng = np.random.default_rng(0)
    y = rng.normal(size=40)
    model = AddGP(structure=[], sigma_range=(1, 1), standardize=False)
    loo = quick(model, rng.uniform(size=(40, 1)), y).loo()
    np.testing.assert_allclose(loo, stats.norm.logpdf(y, (y.sum() - y) / 40, np.sqrt(1 + 1 / 40)))


def test_loo_of_states_that_repeat():
    record = fitted("gaussian").record
    sticky = [
        [draw for draw in chain[::5] for _ in range(1 + 7 * (draw is not chain[5]))] for chain in record.run.draws
    ]
    checked = Posterior(replace(record, run=replace(record.run, draws=sticky))).leave_one_out()
    assert checked["pareto_k"].isna().any()
    np.testing.assert_allclose(
        checked["log_density"].mean(), fitted("gaussian").findings.checks.quick["log_density"].mean(), atol=0.02
    )


def test_too_few_draws_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="at least 25 draws"):
        quick(AddGP(), rng.uniform(size=(30, 2)), rng.normal(size=30), draws=5).loo()


def test_arviz_summarises_scores_and_compares():
    import arviz as az

    posterior, (X, y, extras) = fitted("gaussian"), table("gaussian")
    data = posterior.to_arviz()
    means = az.summary(data, round_to="none")["mean"]
    assert means["sigma"] == pytest.approx(posterior.draws["sigma"].mean())
    assert means["coefficient[age]"] == pytest.approx(posterior.coefficients().loc["age", "mean"])
    poorer = quick(AddGP(), X[["when"]], y, **extras).to_arviz(draws=25)
    ranking = az.compare({"poorer": poorer, "full": data}, round_to="none")
    assert ranking.index[0] == "full"
    assert ranking.loc["full", "elpd"] == pytest.approx(posterior.leave_one_out()["log_density"].sum(), abs=1)


@pytest.mark.parametrize("draws", [25, 200, 1000])
def test_the_smoothed_weights_are_those_of_arviz(draws):
    densities = -np.square(np.random.default_rng(0).normal(size=(draws, 150)) * np.geomspace(0.01, 3, 150))
    densities[:, 0] = np.arange(draws) % 2  # two states, and no tail
    weights, k = checks.smoothed_weights(densities)
    expected, expected_k = array_stats().psislw(densities.T[1:])
    assert_allclose(weights[:, 1:], expected.T, atol=1e-9)
    assert_allclose(k, [np.nan, *expected_k], atol=1e-9)
    assert_allclose(np.exp(weights[:, 0]), np.exp(-densities[:, 0]) / np.exp(-densities[:, 0]).sum())


def test_the_pareto_limit_is_that_of_arviz(monkeypatch):
    import arviz as az

    posterior = fitted("gaussian")
    assert checks.largest_pareto_k(60) == pytest.approx(az.loo(posterior.to_arviz()).good_k)
    assert (checks.largest_pareto_k(100), checks.largest_pareto_k(4000)) == (0.5, 0.7)

    def uneven_weights(log_densities):
        return special.log_softmax(np.indices(log_densities.shape)[0], 0), np.array([0.3, 0.4, 0.5])

    monkeypatch.setattr(checks, "smoothed_weights", uneven_weights)
    assert posterior.leave_one_out(draws=60, rows=3)["reliable"].tolist() == [True, True, False]
    assert posterior.leave_one_out(draws=30, rows=3)["reliable"].tolist() == [True, False, False]


@pytest.mark.parametrize("case", ["default", "bernoulli", "zeros", "categorical", "survival"])
def test_new_responses_for_arviz_follow_the_left_out_laws(case):
    posterior = outcome_cases.fitted(case)
    data, checked = posterior.to_arviz(), posterior.leave_one_out()
    new, observed = data.posterior_predictive["y"].to_numpy(), data.observed_data["y"].to_numpy()
    assert new.shape == (1, 40, 250) and (new.dtype.kind == "i") == (case in ("bernoulli", "categorical"))
    np.testing.assert_array_equal(observed, checked["observed"])
    if case == "survival":
        np.testing.assert_array_equal(data.constant_data["y"], ~checked["censored"])
    expected = new == observed if case == "categorical" else new.clip(max=3) if case == "survival" else new
    errors = expected.mean((0, 1)) - checked["mean"]
    assert abs(errors.mean()) < 4 * errors.sem() and errors.std() < 0.5 * checked["mean"].std()


def test_arviz_draws_predictive_checks_of_a_pool_with_weights():
    import arviz as az

    posterior = pool([fitted("gaussian")] * 2)
    data = posterior.to_arviz()
    assert az.plot_ppc_dist(data, num_samples=3).viz and az.plot_loo_pit(data).viz
    pyplot.close("all")
