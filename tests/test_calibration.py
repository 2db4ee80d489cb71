"""Simulation-based calibration: the rank of a prior draw among its own posterior's draws must be uniform."""

import math
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from laws import LARGEST_Z, doubled, largest_drift, problem_for, simulate
from scipy import stats

from addgp import AddGP
from addgp.likelihoods import LIKELIHOODS, bernoulli
from addgp.likelihoods.polya_gamma import polya_gamma
from addgp.mcmc import hamiltonian, moves, sampler, step
from addgp.mcmc.tuning import TUNING
from addgp.prior import binding
from addgp.terms import BetaPrime, Linear, slopes

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
FIXED = {"D0": 2, "K0": 3, "k_ratio": 0.9, "sigma_range": (0.3, 1.0), "bounds": (0, 1), "standardize": False}
X = np.random.default_rng(0).uniform(size=(16, 3))


def mixed_table():
    table = np.column_stack([X.astype(object), list("abca" * 4), list("pqqp" * 4), X[::-1, 0]])
    table[[2, 7], 0] = np.nan
    return table


def test_ranks_are_uniform_through_the_public_interface():
    model, rng, ranks = AddGP(**FIXED), np.random.default_rng(1), []
    problem = problem_for(model, X, np.zeros(len(X)))
    for seed in range(120):
        (state,), _, (f,), y = simulate(problem, rng)
        posterior = model.sample(X, y, chains=1, warmup=20, draws=57, seed=seed)
        drawn = np.column_stack([posterior.draws[["K", "sigma"]], posterior.sample_functions()(X[:2])])[::3]
        truth = [len(state.components), state.sigma, *f[:2]]
        below, ties = (drawn < truth).sum(0), (drawn == truth).sum(0)
        ranks.append((below + rng.random(4) * (ties + 1)) / (len(drawn) + 1))
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.001


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_every_likelihood_keeps_its_posterior(likelihood, engine):
    weights = np.linspace(0.3, 3, len(X)) if LIKELIHOODS[likelihood].has_sigma else None
    assert largest_drift(AddGP(likelihood=likelihood, **FIXED), engine, X, weights=weights) < LARGEST_Z


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_the_adaptive_prior_keeps_its_posterior_on_a_mixed_table(engine, monkeypatch):
    monkeypatch.setattr(binding, "FEWEST_CURVES", 1)
    model = AddGP.adaptive(**FIXED | {"bounds": None}, sigma_power=3, curves=True, groups=[4], always=[5])
    assert largest_drift(model, engine, mixed_table()) < LARGEST_Z


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_a_rough_kernel_keeps_its_posterior(engine):
    assert largest_drift(AddGP(kernel="matern52", **FIXED), engine, X, starts=250) < LARGEST_Z


@pytest.mark.parametrize(("module", "name", "frozen"), [(step, "accept", False), (sampler, "slice_draw", 0.5)])
def test_a_chain_that_stands_still_fails(module, name, frozen, monkeypatch):
    monkeypatch.setattr(module, name, lambda first, second, *rest: frozen and second)
    assert largest_drift(AddGP(likelihood="student", **FIXED), "dense", X, starts=50) > LARGEST_Z


def many_way_model(**settings):
    fixed = FIXED | {"bounds": None, "sigma_range": (0.2, 3.0)}
    return AddGP.adaptive(**fixed, many_way=True, linear=False, **settings)


def leapfrogs(chain):
    for _ in range(5):
        chain.active.leapfrog()


@pytest.mark.parametrize("fault", [None, "a rough gradient, unchecked", "no Jacobian"])
def test_hamiltonian_steps_alone_keep_the_posterior_and_a_faulty_one_does_not(fault, monkeypatch):
    phase = hamiltonian.Hamiltonian._phase

    def faulty(self, point, position):
        right = phase(self, point, position)
        if fault == "a rough gradient, unchecked":
            return right._replace(log_density=1e3 * next(ticks), gradient=0.5 * right.gradient)
        return right._replace(log_density=point.log_density)

    ticks = count()
    if fault:
        monkeypatch.setattr(hamiltonian.Hamiltonian, "_phase", faulty)
    drift = largest_drift(
        many_way_model(groups=[4]),
        "dense",
        mixed_table()[:, :5],
        move=moves.swap,
        advance=leapfrogs,
        hamiltonian=True,
        starts=400,
    )
    assert drift > 0 and (drift < LARGEST_Z) == (fault is None)


@pytest.mark.parametrize("likelihood", ["gaussian", "negative_binomial"])
def test_sweeps_with_hamiltonian_steps_and_local_scales_keep_the_posterior(likelihood, monkeypatch):
    monkeypatch.setattr(TUNING, "interruptions", 0.7)
    # Slopes of any size would give counts too vast to simulate.
    monkeypatch.setattr(slopes, "BetaPrime", lambda *_: BetaPrime(0.5, 4.0, 1.0))
    model = replace(many_way_model(likelihood=likelihood), linear=True)
    assert largest_drift(model, "dense", mixed_table()[:, :4], hamiltonian=True, starts=400) < LARGEST_Z


@pytest.mark.parametrize("columns", [3, 12], ids=["low-rank", "dense"])
@pytest.mark.parametrize("right", [True, False])
def test_local_scales_alone_keep_the_posterior_only_given_a_true_draw(columns, right, monkeypatch):
    monkeypatch.setattr(slopes, "BetaPrime", lambda *_: BetaPrime(2.0, 4.0, 2.0))
    if not right:
        redraw = Linear.with_new_local_scales
        monkeypatch.setattr(Linear, "with_new_local_scales", lambda term, drawn, rng: redraw(term, 0.4 * drawn, rng))
    model, table = replace(many_way_model(), linear=True), np.random.default_rng(1).uniform(size=(16, columns))
    drift = largest_drift(
        model, "dense", table, move=moves.swap, advance=lambda chain: chain.active.update_local_scales(), starts=300
    )
    assert (drift < LARGEST_Z) == right


@pytest.mark.parametrize(("likelihood", "right"), [("ordinal", True), ("categorical", True), ("ordinal", False)])
def test_stretches_alone_keep_the_posterior_only_if_they_count_the_intercept(likelihood, right, monkeypatch):
    if not right:
        draw = sampler.draw_factor
        monkeypatch.setattr(sampler, "draw_factor", lambda p, s, fixed, *rest: draw(p, s, np.zeros(3), *rest))

    def stretch(chain):
        for _ in chain.turns():
            chain.stretch()

    model = replace(many_way_model(likelihood=likelihood), linear=True)
    drift = largest_drift(model, "dense", X, move=moves.swap, advance=stretch, starts=150)
    assert drift > 0 and (drift < LARGEST_Z) == right


def test_a_wrong_ratio_drifts():
    assert largest_drift(AddGP(**FIXED), "dense", X, move=doubled(moves.birth_or_death), starts=500) > LARGEST_Z


@pytest.mark.parametrize("corrected", [True, False])
def test_surrogate_transitions_alone_keep_the_posterior_only_with_their_correction(corrected, monkeypatch):
    if not corrected:
        monkeypatch.setattr(sampler, "accept", lambda log_ratio, rng: True)
    model = AddGP(likelihood="negative_binomial", **FIXED)
    drift = largest_drift(model, "dense", X, starts=400, advance=lambda chain: chain.surrogate_transition(4))
    assert drift < math.inf and (drift < LARGEST_Z) == corrected


def test_wrong_latent_precisions_drift(monkeypatch):
    monkeypatch.setattr(bernoulli, "polya_gamma", lambda count, odds, rng: polya_gamma(2 * count, odds, rng))
    assert math.inf > largest_drift(AddGP(likelihood="bernoulli", **FIXED), "lowrank", X, starts=200) > LARGEST_Z


@pytest.mark.parametrize("count", [0.05, 1.0, 3.3, 70.0])
@pytest.mark.parametrize("odds", [0.0, 1.5, -8.0, 200.0])
def test_polya_gamma_draws_have_the_right_laplace_transform(count, odds):
    draws = polya_gamma(np.full(50_000, count), np.full(50_000, odds), np.random.default_rng(0))
    for t in np.array([0.3, 2.0]) / draws.mean():
        expected = math.exp(
            count
            * (np.logaddexp(odds / 2, -odds / 2) - np.logaddexp(*np.array([1, -1]) * math.sqrt(odds**2 / 4 + t / 2)))
        )
        assert abs(np.exp(-t * draws).mean() - expected) < LARGEST_Z * stats.sem(np.exp(-t * draws))
