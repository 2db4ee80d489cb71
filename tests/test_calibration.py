"""Simulation-based calibration: the rank of a prior draw among its own posterior's draws must be uniform."""

import math
from dataclasses import replace

import numpy as np
import pytest
from laws import LARGEST_Z, doubled, lopsided_kit, problem_for
from scipy import stats

from addgp import AddGP, likelihoods, settings
from addgp.kernels import covariance
from addgp.mcmc import chain as chains
from addgp.mcmc import moves
from addgp.mcmc.chain import Chain, Walker
from addgp.mcmc.guide import Guide
from addgp.mcmc.proposals import Weighted

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
FIXED = {"D0": 2, "K0": 3, "k_ratio": 0.9, "sigma_range": (0.3, 1.0), "bounds": (0, 1), "standardize": False}
X = np.random.default_rng(0).uniform(size=(16, 3))


def simulate(problem, rng, weights=None, offset=0.0):
    """A state, f and y from the prior, with f from the dense covariance."""
    state, rows, likelihood = problem.prior.draw(rng), problem.rows, problem.likelihood
    matrix = sum(term.L**2 * rows.linear(term.kind).T @ rows.linear(term.kind) for term in state.linear)
    for c in state.components:
        matrix = matrix + covariance(rows.take(c.B), rows.take(c.B), c.A, c.L, problem.space.axes(c.B))
    f = rng.multivariate_normal(np.zeros(rows.n), matrix.numpy(), method="eigh", check_valid="ignore")
    shape = math.exp(rng.uniform(*np.log(likelihood.shape_range)))
    sigma = state.sigma if weights is None else state.sigma / np.sqrt(weights)
    return state, shape, f, likelihood.sample(f + offset, sigma, shape, rng)


def test_ranks_are_uniform_through_the_public_interface():
    model, rng, ranks = AddGP(**FIXED), np.random.default_rng(1), []
    problem = problem_for(model, X, np.zeros(len(X)))
    for seed in range(120):
        state, _, f, y = simulate(problem, rng)
        posterior = model.sample(X, y, chains=1, warmup=20, draws=57, seed=seed)
        drawn = np.column_stack([posterior.draws[["K", "sigma"]], posterior.sample_functions()(X[:2])])[::3]
        truth = [len(state.components), state.sigma, *f[:2]]
        below, ties = (drawn < truth).sum(0), (drawn == truth).sum(0)
        ranks.append((below + rng.random(4) * (ties + 1)) / (len(drawn) + 1))
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.001


def largest_drift(model, engine, table=X, weights=None, move=None, starts=500, advance=Walker.sweep):
    """A prior draw is a draw from the posterior of the data that it generates, so sweeps from it must not drift."""
    rng, changes = np.random.default_rng(2), []
    offset = np.linspace(-0.5, 0.5, len(table))
    template = problem_for(model, table, np.zeros(len(table)), engine)
    kit = lopsided_kit(template, settled=False)
    for _ in range(starts):
        state, shape, f, y = simulate(template, rng, weights, offset)
        data = likelihoods.Observations(y, offset, weights)
        problem = type(template)(template.space, template.design, data, template.prior, model.likelihood, engine)
        chain = Chain(state, shape, rng.spawn(1)[0].bit_generator.state, f, 0.2)
        if model.likelihood == "negative_binomial":  # a rough one, so that the correction has work to do
            chain = replace(chain, approximation=problem.likelihood.approximate(data, np.log(y + 0.5) - offset, 3.0))
        walker = Walker(problem, chain, Guide())
        walker.kit, walker.moves = kit, walker.moves if move is None else Weighted({move: 1.0})

        def summaries(state, shape, f, problem=problem):
            fit = problem.likelihood.log_density(problem.data.y, f + offset, problem.data.row_sigma(state.sigma), shape)
            sizes = [len(state.components), sum(len(c.B) for c in state.components), len(state.linear)]
            scales = [sum(math.log(term.L) for term in state.terms), math.log(state.sigma), math.log(shape)]
            return np.array([*sizes, *scales, np.tanh(f).mean(), np.tanh(f**2).mean(), np.tanh(fit).mean()])

        for _ in range(4):
            advance(walker, 4)
        fitted = chains.Conditional(walker.engine).draw_fitted(rng)
        changes.append(summaries(walker.engine.state, walker.shape, fitted) - summaries(state, shape, f))
    return np.max(np.abs(np.mean(changes, 0)) / (np.std(changes, 0) / math.sqrt(starts) + 1e-12))


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
@pytest.mark.parametrize("likelihood", likelihoods.LIKELIHOODS)
def test_every_likelihood_keeps_its_posterior(likelihood, engine):
    weights = np.linspace(0.3, 3, len(X)) if likelihoods.LIKELIHOODS[likelihood].has_sigma else None
    assert largest_drift(AddGP(likelihood=likelihood, **FIXED), engine, weights=weights) < LARGEST_Z


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_the_adaptive_prior_keeps_its_posterior_on_a_mixed_table(engine, monkeypatch):
    monkeypatch.setattr(settings, "FEWEST_CURVES", 1)
    table = np.column_stack([X.astype(object), list("abca" * 4), list("pqqp" * 4), X[::-1, 0]])
    table[[2, 7], 0] = np.nan
    model = AddGP.adaptive(**FIXED | {"bounds": None}, sigma_power=3, groups=[4], always=[5])
    assert largest_drift(model, engine, table) < LARGEST_Z


def test_a_wrong_ratio_drifts():
    assert largest_drift(AddGP(**FIXED), "dense", move=doubled(moves.birth_or_death), starts=200) > LARGEST_Z


@pytest.mark.parametrize("corrected", [True, False])
def test_leaps_alone_keep_the_posterior_only_with_their_correction(corrected, monkeypatch):
    if not corrected:
        monkeypatch.setattr(chains, "accept", lambda log_ratio, rng: True)
    drift = largest_drift(AddGP(likelihood="negative_binomial", **FIXED), "dense", starts=400, advance=Walker.leap)
    assert (drift < LARGEST_Z) == corrected


def test_wrong_latent_precisions_drift(monkeypatch):
    right = likelihoods.polya_gamma
    monkeypatch.setattr(likelihoods, "polya_gamma", lambda count, odds, rng: right(2 * count, odds, rng))
    assert largest_drift(AddGP(likelihood="bernoulli", **FIXED), "lowrank", starts=200) > LARGEST_Z


@pytest.mark.parametrize("count", [0.05, 1.0, 3.3, 70.0])
@pytest.mark.parametrize("odds", [0.0, 1.5, -8.0, 200.0])
def test_polya_gamma_draws_have_the_right_laplace_transform(count, odds):
    draws = likelihoods.polya_gamma(np.full(50_000, count), np.full(50_000, odds), np.random.default_rng(0))
    for t in np.array([0.3, 2.0]) / draws.mean():
        expected = math.exp(
            count
            * (np.logaddexp(odds / 2, -odds / 2) - np.logaddexp(*np.array([1, -1]) * math.sqrt(odds**2 / 4 + t / 2)))
        )
        assert abs(np.exp(-t * draws).mean() - expected) < LARGEST_Z * stats.sem(np.exp(-t * draws))
