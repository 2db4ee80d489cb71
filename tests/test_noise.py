"""Gross errors, and noise that varies with the predictors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from findings_cases import probable_terms, quick
from hypothesis import given, settings
from hypothesis import strategies as st
from laws import LARGEST_Z, problem_for

import addgp
from addgp import AddGP, ExtrapolationWarning
from addgp.data.response import bulk
from addgp.likelihoods.spread import COUNT_RATIO, bounded
from addgp.mcmc import noise

MODELS = {
    "paper": AddGP(),
    "preset": AddGP.adaptive(),
    "many-way": AddGP.adaptive(many_way=True, structure=[]),
}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(200, 5)), columns=list("abcde"), index=[f"car {i}" for i in range(200)])
NEW = pd.DataFrame(rng.uniform(size=(2000, 5)), columns=list("abcde"))
ERRORS = rng.normal(size=200)


def truth(X):
    return 30 + 8 * np.sin(4 * X["a"]) + 10 * X["b"]


def error(posterior, f=truth):
    return np.sqrt(np.mean((posterior.predict(NEW) - f(NEW)) ** 2))


@pytest.mark.parametrize("model", MODELS)
def test_gross_errors_are_named_and_leave_the_clean_findings(model, tmp_path):
    y = truth(X) + 2 * ERRORS
    wrong = y.mask(y.index == "car 7", 10 * y).mask(y.index == "car 90", -1e30).mask(y.index == "car 91", y + 45)
    clean, dirty = quick(MODELS[model], X, y), quick(MODELS[model], X, wrong)
    assert clean.outliers().empty and "gross" not in str(clean.summary())
    found = dirty.outliers()
    assert set(found.index) == {"car 7", "car 90", "car 91"} and found["probability"].min() > 0.9
    assert found["observed"].to_numpy() == pytest.approx(wrong[found.index])
    assert found["expected"].to_numpy() == pytest.approx(truth(X)[found.index], abs=2.5)
    assert "row car 7 has" in " ".join(str(dirty.summary()).split())
    assert probable_terms(dirty) == probable_terms(clean) == {("a",), ("b",)}
    assert dirty.effects()["share"].sum() == pytest.approx(clean.effects()["share"].sum(), abs=0.03)
    mean, sd = clean.predict(NEW[:200], return_std=True)
    assert np.square((dirty.predict(NEW[:200]) - mean) / sd).mean() < 1
    assert np.isfinite(dirty.leave_one_out()[["mean", "log_density"]]).all(axis=None)
    dirty.save(tmp_path / "model")
    pd.testing.assert_frame_equal(addgp.load(tmp_path / "model").outliers(), found)


def test_gross_errors_are_found_among_rows_that_warm_up_meets_late():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(rng.uniform(size=(4000, 5)), columns=X.columns)
    y, rows = truth(table).to_numpy() + 2 * rng.normal(size=4000), np.arange(0, 4000, 100)
    y[rows] += rng.choice([-1, 1], 40) * 10 ** rng.uniform(1.6, 8, 40)
    posterior = quick(AddGP(), table, y, chains=1, warmup=60, draws=10)
    assert sorted(posterior.outliers().index) == rows.tolist()
    assert error(posterior) < 0.2 and probable_terms(posterior) == {("a",), ("b",)}


def test_the_papers_noise_sets_nothing_aside():
    y = (truth(X) + ERRORS).mask(X.index == "car 7", 400)
    posterior = quick(AddGP(likelihood="gaussian", structure=[("a",)]), X, y)
    assert posterior.outliers().empty and posterior.draws["sigma"].mean() > 15


def test_one_vast_count_does_not_move_the_mean():
    counts = np.random.default_rng(1).poisson(np.exp(1 + X["a"]))
    counts[3] = 10**6
    posterior = quick(AddGP(likelihood="negative_binomial"), X, counts)
    assert posterior.outliers().index.tolist() == ["car 3"]
    assert error(posterior, lambda X: np.exp(1 + X["a"])) < 0.4


@pytest.mark.parametrize("model", MODELS)
def test_far_rows_that_a_predictor_explains_are_signal(model):
    table = X.assign(broken=np.where(np.arange(200) % 33 == 0, "yes", "no"))
    y = truth(X) + ERRORS - 80 * (table["broken"] == "yes")
    posterior = quick(MODELS[model], table, y)
    assert posterior.outliers().empty
    assert posterior.contrast({"broken": "no"}, {"broken": "yes"})["mean"].item() == pytest.approx(-80, abs=4)


@pytest.mark.parametrize("model", ["paper", "preset"])
def test_the_tail_of_a_skewed_noise_stays_in_the_mean(model):
    errors = np.random.default_rng(2).exponential(size=(2, 200)) - 1
    biases = [np.mean(quick(MODELS[model], X, y).predict(X) - y) for y in truth(X).to_numpy() + 3 * errors]
    assert abs(np.mean(biases)) < 0.1  # the mode lies 3 below the mean, and the median 0.9


@pytest.mark.parametrize("model", ["preset", "many-way"])
def test_intervals_follow_a_noise_that_grows(model):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.uniform(size=(400, 5)), columns=X.columns)
    posterior = quick(MODELS[model], table, truth(table) + (0.5 + 4 * table["c"]) * rng.normal(size=400))
    sd = 0.5 + 4 * NEW["c"]
    assert np.abs(np.log(posterior.noise(NEW) / sd)).mean() < 0.15
    covered = (truth(NEW) + sd * rng.normal(size=len(NEW))).between(*posterior.interval(NEW, 0.9))
    assert covered.groupby(pd.qcut(sd, 5)).mean().between(0.83, 0.96).all()
    assert posterior.draws["sigma"].mean() == pytest.approx(np.sqrt(np.square(sd).mean()), rel=0.15)
    assert "c" not in posterior.select() and "The noise varies with c" in str(posterior.summary())


def test_an_even_noise_is_found_to_be_even():
    posterior = quick(MODELS["preset"], X, truth(X) + 2 * ERRORS)
    assert posterior.noise(NEW) == pytest.approx(2 * ERRORS.std(), rel=0.12)
    assert "noise varies" not in str(posterior.summary())
    assert posterior.noise(NEW[:2], weights=[1, 4]) == pytest.approx(posterior.noise(NEW[:2]) * [1, 0.5])


def curve_drift(starts=1500):
    """A prior draw is a posterior draw for the residuals that it generates, so steps from it must not drift."""
    rng, changes = np.random.default_rng(4), []
    table = X[:15][["a", "b"]].assign(kind=list("pqr") * 5)
    problem = problem_for(AddGP.adaptive(), table, np.zeros(15))
    counts = COUNT_RATIO ** np.arange(4)

    def summaries(curves):
        return [len(curves), 0 in curves, 2 in curves, sum(np.square(c).sum() for c in curves.values())]

    for _ in range(starts):
        columns = rng.permutation(3)[: rng.choice(4, p=counts / counts.sum())].tolist()
        curves = {j: rng.standard_normal(3) for j in columns}
        squares = np.square(bounded(problem.spread.logs(curves)) * rng.standard_normal(15))
        moved = noise.step_curves(problem, curves, squares, np.ones(15), rng)
        changes.append(np.subtract(summaries(moved), summaries(curves)))
    return np.max(np.abs(np.mean(changes, 0)) / np.std(changes, 0) * np.sqrt(starts))


def test_the_moves_of_the_curves_keep_their_posterior(monkeypatch):
    assert curve_drift() < LARGEST_Z
    monkeypatch.setattr(noise._Normal, "log_prior_ratio", lambda self, value: 0.5)
    assert curve_drift(500) > LARGEST_Z


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(40, 400), st.floats(1e3, 1e300), st.floats(1e-100, 1e100))
def test_a_wild_value_is_outside_the_bulk_and_normal_ones_are_inside(seed, n, wild, unit):
    values = np.random.default_rng(seed).normal(size=n)
    assert bulk(values * unit).all()
    values[seed % n] = wild
    assert np.flatnonzero(~bulk(values)).tolist() == [seed % n]


def test_far_rows_and_unknown_levels_are_flagged():
    table = X.assign(kind=["p", "q"] * 100)
    posterior = quick(MODELS["preset"], table, 10 * X["b"] + 0.3 * ERRORS)
    new = table[:3].assign(b=[0.5, 1.5, 5.0], kind=["p", "other", "q"])
    found = posterior.unfamiliar(new)
    assert list(zip(found.index, found["column"], strict=True)) == [("car 1", "kind"), ("car 2", "b")]
    assert found["ranges"].iloc[1] == pytest.approx(4, abs=0.1)
    with pytest.warns(ExtrapolationWarning, match="row car 2, by 4.* ranges of column 'b'"):
        lower, upper = posterior.interval(new, noise=False)
    assert lower[2] < 50 < upper[2]
    with pytest.warns(ExtrapolationWarning, match="level of column 'kind'"):
        posterior.predict(table.assign(kind=["P", "Q"] * 100))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        posterior.predict(new[:2])
