"""The shortcuts that make many new rows cheap, each against the plain computation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from addgp import AddGP, Posterior
from addgp.likelihoods import Gaussian, Given, likelihood_of
from addgp.posterior import condensed, interpolation
from addgp.posterior.fit import EXACT_ROWS
from addgp.posterior.mixture import CLOSELY, ROUGHLY, Mixture
from addgp.prior import many_way
from tests.findings_cases import quick

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ExtrapolationWarning")


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 3)), columns=list("abc"))
    X = X.assign(kind=rng.choice(list("pqr"), n), few=rng.choice([0.0, 1.0, 3.0], n))
    y = np.sin(5 * X.a) * (1 + (X.kind == "p")) + np.abs(X.b - X.c) * X.few + 0.2 * rng.normal(size=n)
    return X.assign(b=X.b.mask(X.index % 9 == 0)), y


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(scope="module", params=[50, 2], ids=["separate", "pooled"])
def rough(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(many_way, "MOST_RELEVANCES", request.param)
        patch.setattr(many_way, "MOST_SMOOTH_RELEVANCES", request.param)
        return quick(AddGP.adaptive(many_way=True, structure=[]), *table(80, 0), chains=1, warmup=20, draws=300)


def test_the_average_kernel_gives_the_mean_and_sd_of_the_draws(rough, monkeypatch):
    tolerance, rough = condensed.TOLERANCE, Posterior(rough.record)
    monkeypatch.setattr(condensed, "TOLERANCE", np.inf)  # or the draws themselves might answer
    new, fit = table(EXACT_ROWS + 1, 1)[0], rough.findings.fit
    new.loc[:20, "a"] += 1.5
    new.loc[20:40, "kind"] = "unseen"
    at, (mean, sd) = fit.at(rough.encoder.transform(new)), rough.predict(new, return_std=True)
    exact = fit.to_user(at.eta, at.given)
    assert mean != pytest.approx(exact.mean(0), abs=1e-6)
    # The Monte Carlo error of an sd from 300 draws is 4%.
    assert rms((mean - exact.mean(0)) / sd) < tolerance and rms(np.log(sd / exact.std(0))) < 0.1
    assert np.mean(sd / exact.std(0)) == pytest.approx(1, abs=0.05)
    assert mean == pytest.approx(rough.predict(new), abs=1e-9)
    new = new[:200]
    assert rough.predict(new) == pytest.approx(exact.mean(0)[:200], abs=1e-6)
    drawn = rough.sample_predictive(new, 4800, seed=0)
    lower, upper = rough.interval(new, 0.8)
    assert [np.mean(drawn < lower), np.mean(drawn > upper)] == pytest.approx([0.1, 0.1], abs=0.015)


def test_an_interval_does_not_depend_on_the_other_rows(rough):
    new = table(EXACT_ROWS + 10, 1)[0]
    assert np.array(rough.interval(new))[:, -3:] == pytest.approx(np.array(rough.interval(new[-3:])), abs=1e-6)


def test_an_average_kernel_that_misses_the_draws_is_not_used(rough, monkeypatch):
    monkeypatch.setattr(condensed, "NUGGET", 1e3)
    monkeypatch.setattr("addgp.posterior.fit.EXACT_ROWS", 0)
    new, spoilt = table(20, 1)[0], Posterior(rough.record)
    exact = rough.sample_predictive(new, 2 * len(rough.draws), noise=False, seed=0)
    assert np.array(spoilt.predict(new, return_std=True)) == pytest.approx(np.array([exact.mean(0), exact.std(0)]))


def test_attributions_through_the_average_kernel_are_those_of_the_draws(rough):
    new = table(10, 1)[0]
    quick_values, exact = rough.shap_values(new), rough.shap_values(new, draws=300)
    assert rms(quick_values - exact) < 0.05 * rms(exact)
    assert quick_values.to_numpy().sum(1) + quick_values.attrs["baseline"] == pytest.approx(rough.predict(new))


def test_tables_of_components_change_no_answer(monkeypatch):
    model = AddGP(structure=[("a",), ("few",), ("a", "kind"), ("b", "c"), ("c", "few")])
    posterior, new = quick(model, *table(200, 0), engine="lowrank", warmup=10, draws=40), table(2500, 1)[0]
    new.loc[::50, "kind"], new.loc[1::50, "few"], new.loc[2::50, "a"], new.loc[3::50, "c"] = "unseen", 2.0, 1.4, np.nan
    built, build = [], interpolation._Table
    monkeypatch.setattr(interpolation, "_Table", lambda *given: built.append(len(given[1])) or build(*given))
    questions = [posterior.predict, posterior.sample_functions(), posterior.shap_values, posterior.contributions]
    for question in questions:
        built.clear()
        many = np.asarray(question(new))
        assert set(built) == {1, 2}
        few = np.asarray(question(new[:200]))
        assert (many[:, :200] if question is questions[1] else many[:200]) == pytest.approx(few, abs=1e-8)


def test_intervals_from_a_part_of_a_long_run_are_those_of_all_of_it():
    posterior = quick(AddGP(structure=[("a", "kind")]), *table(40, 0), warmup=10, draws=200)
    new, fit = table(50, 1)[0], posterior.findings.fit
    assert [len(chain) for chain in fit._fewer.run.draws] == [100, 100]
    mean, sd = posterior.predict(new, return_std=True)
    lower, upper = posterior.interval(new, 2 * stats.norm.cdf(1) - 1, noise=False)
    assert rms((lower + upper - 2 * mean) / 2 / sd) < 0.1 and rms((upper - lower) / 2 / sd - 1) < 0.1


LAWS = {
    "gaussian": Given(0.3),
    "student": Given(0.3, (2.5,)),
    "positive": Given(1.0, (0.5, 2.0)),
    "negative_binomial": Given(1.0, (3.0,)),
}


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("level", [1e-6, 0.025, 0.5, 0.999])
def test_a_quantile_has_its_level_however_lumpy_the_mixture(name, level):
    rng, law = np.random.default_rng(0), likelihood_of(name)
    centres = rng.normal(size=(128, 30)) * np.geomspace(0.01, 3, 30) + 6 * (
        rng.random((128, 30)) < rng.random(30) - 0.5
    )
    given = LAWS[name].map(lambda value: value * np.exp(0.2 * rng.normal(size=centres.shape)))
    for mixture, error in [(Mixture(law, centres, given), ROUGHLY), (Mixture(law, centres, given, CLOSELY), CLOSELY)]:
        found = mixture.quantile(level)
        if law.discrete:
            assert (mixture.cdf(found) >= level).all() and (mixture.cdf(found - 1) < level).all()
        else:
            assert stats.norm.ppf(mixture.cdf(found)) == pytest.approx(stats.norm.ppf(level), abs=error)


def test_the_quantile_of_a_few_points_is_one_of_them():
    centres = np.arange(7.0)[:, None] ** np.arange(1, 4)
    found = Mixture(Gaussian(), centres, Given(np.full(centres.shape, 1e-15))).quantile(0.8)
    assert found == pytest.approx(centres[5])
