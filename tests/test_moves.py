"""With the likelihood off, every move must leave the prior as it is, and a ratio that is off by 2 must not."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from laws import LARGEST_Z, NoLikelihood, doubled, lopsided_proposals, problem_for, z_scores
from scipy import stats

from addgp import AddGP
from addgp.mcmc import moves
from addgp.mcmc.proposals import Weighted
from addgp.mcmc.step import step
from addgp.mcmc.tuning import TUNING
from addgp.prior import binding

COMMON = {"K0": 4, "k_ratio": 0.9, "sigma_range": (0.3, 1.5)}
MODELS = {
    "paper": AddGP(a1=1.5, a2=0.8, l_scale=0.7, **COMMON),
    "adaptive": AddGP.adaptive(D0=3, curves=True, groups=[5], main_only=[4], sigma_power=3, **COMMON),
}
STEPS = AddGP(kernel="step", log_a=(0.0, 0.3), **COMMON)
CORE = [
    moves.birth_or_death,
    moves.add_or_drop,
    moves.swap,
    moves.split_or_merge,
    moves.transfer,
    moves.update_scales,
    moves.scored_birth_or_death,
]
CASES = [(name, move) for name in MODELS for move in CORE]
CASES += [(name, moves.update_sigma) for name in MODELS]
CASES += [("adaptive", moves.switch_term), ("adaptive", moves.update_amplitude)]
CASES += [("adaptive", moves.change_kernel), ("steps", moves.move_cut)]


@pytest.fixture(autouse=True)
def frequent_unpromising_moves(monkeypatch):
    """Thinning at its real strength would hide the thinned moves from a short test."""
    monkeypatch.setattr(TUNING, "least_effort", 0.3)


@pytest.fixture(autouse=True)
def curves_on_few_columns(monkeypatch):
    monkeypatch.setattr(binding, "FEWEST_CURVES", 1)


def make_problem(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1)) + rng.normal(size=(60, 5)) * [0.2, 0.5, 0.4, 1.0, 3.0]
    if name == "adaptive":
        X = np.column_stack([X, rng.integers(3, size=60)])
    return problem_for(MODELS.get(name, STEPS), X, rng.normal(size=60))


def summaries(state):
    components = state.components
    amplitudes = [math.log(term.L) for term in state.linear if term.kind.is_scaled]
    return [
        len(components),
        *(sum(len(c.B) == size for c in components) for size in (1, 2, 3)),
        *(sum(j in c.B for c in components) for j in range(5)),
        sum(math.log(c.A[0]) for c in components),
        sum(c.A[-1] > 1.3 for c in components),
        sum(c.kernel.name == "se" for c in components),
        sum(c.kernel.name == "step" for c in components),
        sum(c.L > 0.5 for c in components),
        sum(c.L < 0.1 for c in components),
        math.log(state.sigma),
        len(state.linear),
        sum(term.kind.name == "curves" for term in state.linear),
        sum(amplitudes),
    ]


def largest_drift(name, move, starts, enough=math.inf):
    """Start from exact prior draws and apply one move alone. If it is right, no summary changes on average."""
    problem, rng = make_problem(name), np.random.default_rng(1)
    q, changes = lopsided_proposals(problem), []
    while len(changes) < starts:
        for _ in range(500):
            engine = NoLikelihood(problem.priors[0].draw(problem.domain, rng))
            before, q = summaries(engine.state), replace(q, column_scores=engine.column_scores)
            for _ in range(12):
                step(engine, move, q, rng)
            changes.append(np.subtract(summaries(engine.state), before))
        drift = np.abs(np.mean(changes, 0)) / (np.std(changes, 0) / math.sqrt(len(changes)) + 1e-12)
        if drift.max() > enough:
            break
    return drift.max()


@pytest.mark.parametrize(("name", "move"), CASES)
def test_a_move_alone_keeps_the_prior(name, move):
    assert 0 < largest_drift(name, move, 8000) < LARGEST_Z


@pytest.mark.parametrize(("name", "move"), CASES)
def test_a_ratio_that_is_off_by_two_is_caught(name, move):
    assert largest_drift(name, doubled(move), 8000, enough=1.5 * LARGEST_Z) > LARGEST_Z


@pytest.mark.parametrize("settled", [False, True])
def test_the_whole_chain_recovers_the_paper_prior(settled):
    """The expected values come from the formulas (4.1)-(4.2), not from the package's own draws."""
    problem, rng = make_problem("paper"), np.random.default_rng(2)
    q, mix = (
        lopsided_proposals(problem, settled),
        Weighted(moves.move_weights(problem.priors[0]) | {moves.update_sigma: 0.1}),
    )
    engine, trace = NoLikelihood(problem.priors[0].draw(problem.domain, rng)), []
    q = replace(q, column_scores=engine.column_scores)
    for _ in range(40_000):
        for _ in range(3):
            step(engine, mix.draw(rng), q, rng)
        components = engine.state.components
        trace.append(
            [
                *(len(components) == k for k in range(5)),
                *(sum(len(c.B) == size for c in components) for size in (1, 2, 3)),
                *(sum(j in c.B for c in components) for j in range(5)),
                sum(c.A[0] ** len(c.B) < 1 for c in components),
                sum(c.L < 0.5 for c in components),
                engine.state.sigma < 0.6,
            ]
        )
    counts = 0.9 ** np.arange(5) / np.sum(0.9 ** np.arange(5))
    sizes = stats.binom.pmf([1, 2, 3], 5, 1 / 5) / stats.binom.pmf([1, 2, 3], 5, 1 / 5).sum()
    K = counts @ np.arange(5)
    scales = [
        K * stats.gamma.cdf(1, 1.5, scale=1 / 0.8),
        K * stats.halfnorm.cdf(0.5, scale=0.7),
        math.log(2) / math.log(5),
    ]
    expected = [*counts, *(K * sizes), *[K * sizes @ [1, 2, 3] / 5] * 5, *scales]
    assert np.abs(z_scores(trace, expected)).max() < LARGEST_Z


def test_size_ratio_gives_the_law_of_the_size_of_a_set():
    prior, rng = make_problem("adaptive").priors[0].components, np.random.default_rng(3)
    expected = np.array([0.6, 0.36, 0.216]) / 1.176
    sizes = np.bincount([len(prior.draw_set(rng)) for _ in range(5000)])[1:]
    assert stats.chisquare(sizes, 5000 * expected).pvalue > 0.001
    masses = [sum(math.exp(prior.log_set(B)) for B in combinations(range(5), size)) for size in (1, 2, 3)]
    assert masses == pytest.approx(expected)
