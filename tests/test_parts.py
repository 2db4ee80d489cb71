"""Values that the manual states, and steps of the sampler whose faults are too small for a chain to show."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from laws import problem_for
from scipy import integrate, stats
from test_extensions import TwoRegimes

from addgp import AddGP
from addgp.data.rows import Axis
from addgp.kernels import KERNELS, Component
from addgp.kernels.truncation import Truncation
from addgp.likelihoods import LIKELIHOODS, Given, Observations
from addgp.mcmc import sampler as samplers
from addgp.mcmc.chain import Draw
from addgp.mcmc.convergence import has_converged
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.warmup.rounds import start_chain
from addgp.prior import State
from addgp.terms import BetaPrime, HalfNormal, LogUniform
from tests.findings_cases import fitted

RNG = np.random.default_rng(0)
X, Y = RNG.random((30, 3)), RNG.normal(size=30)


def test_a_missing_value_lies_at_the_mean_and_three_tenths_aside():
    values = torch.tensor([[0.4], [0.9], [np.nan]], dtype=torch.float64)
    found = Component((0,), (2.0,), 1.0, KERNELS["se"]).covariance(values, values, (Axis(0, 0.4),))[2]
    assert found.numpy() == pytest.approx(np.exp(-4 * np.array([0.3**2, 0.3**2 + 0.5**2, 0])))


def test_a_basis_drops_no_more_variance_than_the_manual_says():
    problem = problem_for(AddGP(), np.random.default_rng(1).random((25, 8)), np.zeros(25))
    component = Component(tuple(range(8)), (0.9,) * 8, 1.0, KERNELS["se"])
    features = Truncation(problem.rows, 0.5, 1000).basis(component).features(problem.rows.take(component.B))
    assert 0 < 1 - features.square().sum(0).mean() < 0.05 * 0.5 / math.sqrt(25)


def test_each_rougher_kernel_is_four_times_less_likely_per_column():
    prior = problem_for(AddGP.adaptive(), X, Y).priors[0].components
    for B in [(0,), (0, 1, 2)]:
        logs = [prior.log_density(Component(B, (1.0,) * len(B), 1.0, kernel)) for kernel in prior.kernels]
        assert np.diff(logs) == pytest.approx(-len(B) * math.log(4))


@pytest.mark.parametrize("law", [BetaPrime(0.5, 8, 2), BetaPrime(0.5, 0.25, 0.2), HalfNormal(2), LogUniform(0.1, 3)])
def test_an_amplitudes_draws_follow_its_density(law):
    grid, rng = np.linspace(-25, 35, 30_000), np.random.default_rng(1)
    cdf = integrate.cumulative_trapezoid([math.exp(law.log_density(math.exp(x))) for x in grid], grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=2e-3)
    assert stats.kstest(np.log([law.draw(rng) for _ in range(2000)]), lambda x: np.interp(x, grid, cdf)).pvalue > 0.001


def test_an_open_group_is_the_average_of_the_known_ones():
    found = fitted("gaussian").contrast({"age": 50}, {"age": [50] * 6, "site": list("ABCDEF")})
    average = fitted("gaussian").contrast({"age": 50}, {"age": 50, "site": "unseen"})
    assert found["mean"].abs().max() > 0.3 and found["mean"].mean() == pytest.approx(0, abs=1e-9)
    assert abs(average["mean"].item()) > 1e-6


def sampler_of(model):
    problem = problem_for(model, X, Y, "lowrank")
    chain = start_chain(problem, np.random.default_rng(1), None)
    return samplers.Sampler(problem, chain, [Shortlist()] * len(problem.priors))


def test_a_function_takes_its_turn_given_the_others_as_they_are_now():
    sampler = sampler_of(AddGP(likelihood=TwoRegimes()))
    sampler.fitted[1] = np.full(len(Y), 50.0)  # every row is then noisy
    assert list(sampler.turns())[-1].engine.pseudo.target.min() > 0


def test_sigma_is_drawn_under_its_prior(monkeypatch):
    densities = []
    monkeypatch.setattr(samplers, "slice_draw", lambda density, value, *_: densities.append(density) or value)
    for power in (0, 2):
        sampler_of(AddGP(sigma_power=power)).update_noise()
    plain, weighted = (density(2.0) - density(1.0) for density in densities)
    assert weighted - plain == pytest.approx(2 * math.log(2))


def test_a_subsample_of_a_sorted_table_spans_it_and_lies_in_larger_ones():
    problem = problem_for(AddGP(), np.arange(2000.0)[:, None], np.arange(2000.0))
    small, large = (problem.subsample(size, 0).data.y for size in (500, 1000))
    assert small.mean() == pytest.approx(1000, abs=100) and set(small) < set(large)


@pytest.mark.parametrize(("shift", "repeats", "converged"), [(0, 1, True), (1, 1, False), (0, 20, False)])
def test_chains_that_lie_apart_or_stick_have_not_converged(shift, repeats, converged):
    rng, state = np.random.default_rng(2), State((), (), 1.0)
    sigmas = np.exp(rng.normal(size=(4, 200 // repeats)) + shift * np.arange(4)[:, None]).repeat(repeats, 1)
    chains = [[Draw((replace(state, sigma=s),), (), (), rng.normal(size=5)) for s in chain] for chain in sigmas]
    assert has_converged(problem_for(AddGP(), np.arange(4.0)[:, None], np.arange(4.0)), chains) == converged


def test_the_noise_of_counts_is_that_of_a_matching_log_normal():
    counts, given = np.random.default_rng(3).negative_binomial(4, 4 / (4 + 2), 200_000), Given(1.0, (4.0,))
    found = LIKELIHOODS["negative_binomial"].noise_variance(Observations(counts, 0 * counts, None), given)
    assert found == pytest.approx(np.log1p(counts.var() / counts.mean() ** 2), rel=0.02)
