"""A kernel, likelihoods and a term that only this file knows go through the whole package."""

import math

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from laws import LARGEST_Z, largest_drift
from scipy import special, stats

import addgp
from addgp import AddGP
from addgp.botorch import AddGPModel
from addgp.likelihoods import Likelihood, PseudoData
from addgp.likelihoods.polya_gamma import polya_gamma
from addgp.terms import HalfNormal, LinearTerm
from tests.findings_cases import probable_terms, quick


class Cauchy(gpytorch.kernels.Kernel):
    has_lengthscale = True

    def forward(self, x1, x2, **params):
        return 1 / (1 + self.covar_dist(x1 / self.lengthscale, x2 / self.lengthscale, square_dist=True, **params))


class Laplace(Likelihood):
    name = "laplace"

    def log_density(self, y, eta, given):
        return -np.abs(y - eta) / given.sigma - np.log(2 * given.sigma)

    def cdf(self, y, eta, given):
        return stats.laplace.cdf(y, eta, given.sigma)

    def sample(self, eta, given, rng):
        return rng.laplace(eta, given.sigma)

    def pseudo_data(self, data, eta, given, function, rng):
        precision = rng.wald(given.sigma / np.abs(data.y - eta).clip(1e-9), 1)
        return PseudoData(data.y - data.offset, precision * (1 if data.weights is None else data.weights))


class TwoRegimes(Likelihood):
    """Each row is quiet or five times as noisy, with log odds of noisy that are a second additive function."""

    name, functions = "two regimes", ("mean", "noise")

    def regimes(self, law, y, eta, given):
        noisy = special.expit(given.others[0])
        return (1 - noisy) * law(y, eta, given.sigma), noisy * law(y, eta, 5 * given.sigma)

    def log_density(self, y, eta, given):
        return np.log(sum(self.regimes(stats.norm.pdf, y, eta, given)) + 1e-300)

    def cdf(self, y, eta, given):
        return sum(self.regimes(stats.norm.cdf, y, eta, given))

    def sample(self, eta, given, rng):
        return rng.normal(eta, given.sigma * np.where(rng.logistic(size=eta.shape) < given.others[0], 5, 1))

    def pseudo_data(self, data, eta, given, function, rng):
        quiet, loud = self.regimes(stats.norm.pdf, data.y, eta, given)
        noisy = rng.random(len(eta)) * (quiet + loud) >= quiet
        if function == 0:
            return PseudoData(data.y - data.offset, np.where(noisy, 1 / 25, 1.0))
        precision = polya_gamma(np.ones(len(eta)), given.others[0], rng)
        return PseudoData((noisy - 0.5) / precision, precision)


class Steps(LinearTerm):
    """A jump in the middle of one column, and a chequerboard on two more."""

    name, amplitude, optional, nodes = "steps", HalfNormal(1.0), True, math.inf

    def sets(self, domain):
        return {(domain.encoder.position("c"),): 1, tuple(map(domain.encoder.position, "de")): 1}

    def factor(self, domain, B, j, values):
        return torch.sign(values - 0.5)[None]


def table(n, seed):
    return pd.DataFrame(np.random.default_rng(seed).uniform(size=(n, 5)), columns=list("abcde"))


def smooth(X):
    return np.sin(5 * X["a"]) + 6 * (X["b"] - 0.5) * (X["c"] - 0.5)


def stepped(X):
    return np.sin(5 * X["a"]) + 0.5 * np.sign(X["c"] - 0.5) + 0.6 * np.sign(X["d"] - 0.5) * np.sign(X["e"] - 0.5)


X, NEW = table(200, 0), table(300, 1)
CASES = {
    "kernel": ({"kernel": Cauchy()}, smooth, {("a",), ("b", "c")}),
    "matern": ({"kernel": "matern32"}, smooth, {("a",), ("b", "c")}),
    "likelihood": ({"likelihood": Laplace()}, smooth, {("a",), ("b", "c")}),
    "functions": ({"likelihood": TwoRegimes()}, smooth, {("a",), ("b", "c")}),
    "term": ({"terms": [Steps()]}, stepped, {("a",), ("c",), ("d", "e")}),
}


def noise(X, case, seed):
    rng = np.random.default_rng(seed)
    if case == "functions":
        return rng.normal(0, np.where(X["e"] > 0.5, 0.25, 0.05))
    return rng.laplace(0, 0.1, len(X)) if case == "likelihood" else rng.normal(0, 0.15, len(X))


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
@pytest.mark.parametrize("case", CASES)
def test_it_is_fitted_predicted_explained_reported_and_saved(case, engine, tmp_path):
    settings, truth, terms = CASES[case]
    y = truth(X) + noise(X, case, 2)
    posterior = quick(AddGP(bounds=(0, 1), **settings), X, y, engine=engine)
    mean, (lower, upper) = posterior.predict(NEW), posterior.interval(NEW, 0.9)
    assert np.std(mean - truth(NEW)) < 0.08
    assert (truth(NEW) + noise(NEW, case, 3)).between(lower, upper).mean() == pytest.approx(0.9, abs=0.06)

    assert probable_terms(posterior) == terms
    shares = posterior.effects().set_index("term")["share"]
    wave = np.sin(5 * X["a"])
    (own, together), (_, others) = np.cov(wave, truth(X) - wave, ddof=0) / np.var(y)
    assert shares[[("a",)]].item() == pytest.approx(own + 2 * together * own / (own + others), rel=0.1)
    assert shares.sum() == pytest.approx(np.var(truth(X)) / np.var(y), rel=0.05)
    parts = posterior.contributions(NEW, min_share=0)
    assert parts.drop(columns="other").sum(axis=1).to_numpy() == pytest.approx(mean)
    pair = max(terms, key=len)
    corners = posterior.curve(*pair, at=dict.fromkeys(pair, [0.2, 0.8]), pure=True)["mean"]
    assert corners @ [1, -1, -1, 1] == pytest.approx(2.4 if case == "term" else 2.16, rel=0.1)

    assert stats.kstest(posterior.leave_one_out()["pit"], "uniform").pvalue > 0.01
    posterior.report(tmp_path / "report.html")
    assert " × ".join(pair) in (tmp_path / "report.html").read_text(encoding="utf-8")
    mixture = AddGPModel(posterior, 30).posterior(torch.tensor(NEW[:40].to_numpy())).mixture_mean
    assert mixture[:, 0].numpy() == pytest.approx(mean[:40], abs=0.05)

    posterior.save(tmp_path / "model")
    loaded = addgp.load(tmp_path / "model", **settings)
    assert np.array_equal(loaded.interval(NEW, 0.9), (lower, upper))
    pd.testing.assert_frame_equal(loaded.extend(2).draws, posterior.extend(2, n_jobs=1).draws)


def test_a_second_function_has_findings_of_its_own():
    rows = table(500, 4)
    posterior = quick(AddGP(likelihood=TwoRegimes()), rows, smooth(rows) + noise(rows, "functions", 5))
    assert posterior.function("noise").select() == ["e"] and "e" not in posterior.select()
    assert np.diff(posterior.function("noise").curve("e", at=[0.2, 0.8])["mean"]) > 3
    lower, upper = posterior.interval(NEW[:2].assign(e=[0.2, 0.8]), 0.8)
    assert (upper - lower)[1] > 2.5 * (upper - lower)[0]
    with pytest.raises(ValueError, match="'mean', 'noise'"):
        posterior.function("spread")


@pytest.mark.parametrize("case", ["likelihood", "functions", "term"])
def test_it_keeps_its_posterior(case):
    model = AddGP(D0=2, K0=3, k_ratio=0.9, sigma_range=(0.3, 1), bounds=(0, 1), standardize=False, **CASES[case][0])
    assert largest_drift(model, "dense", X[:16]) < LARGEST_Z


@pytest.mark.parametrize(
    ("case", "other"), [("kernel", gpytorch.kernels.RQKernel()), ("term", []), ("likelihood", "student")]
)
def test_a_file_asks_for_the_code_that_it_cannot_hold(case, other, tmp_path):
    (name,), path = CASES[case][0], tmp_path / "model"
    quick(AddGP(**CASES[case][0]), X, smooth(X), warmup=2, draws=2, checkpoint=tmp_path / "run").save(path)
    assert quick(AddGP(**CASES[case][0]), X, smooth(X), warmup=2, draws=2, checkpoint=tmp_path / "run").complete
    with pytest.raises(ValueError, match=rf"holds no code.*load\(path, {name}="):
        addgp.load(path)
    with pytest.raises(ValueError, match=f"{name} is not the one"):
        addgp.load(path, **{name: other})


def test_workers_give_the_same_draws_with_the_users_code():
    model, y = AddGP(kernel=Cauchy(), likelihood=Laplace(), terms=[Steps()]), stepped(X) + noise(X, "likelihood", 0)
    first, second = (quick(model, X, y, warmup=12, draws=6, n_jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(first.draws, second.draws)
