"""Tools that compare a chain with a known law, with tolerances from its own Monte Carlo error."""

import math
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from scipy import special

from addgp import AddGP
from addgp.data import Response
from addgp.engines import Conditional
from addgp.likelihoods import Given, Observations
from addgp.mcmc.chain import Chain, Position
from addgp.mcmc.coordinates import ever_present
from addgp.mcmc.hamiltonian import Metric
from addgp.mcmc.moves import Proposals
from addgp.mcmc.problem import Problem
from addgp.mcmc.proposals import ScaleProposal, SetProposal, Weighted
from addgp.mcmc.sampler import Sampler
from addgp.mcmc.shortlist import Shortlist
from addgp.prior.binding import encode, priors_for

# Each comparison makes a few dozen z-tests, and batch means have heavier tails than a normal.
LARGEST_Z = 4.5


class NoLikelihood:
    """An engine with the likelihood switched off."""

    log_likelihood = 0.0

    def __init__(self, state):
        self.state = state

    def column_scores(self, fit):
        """Far from even, and different in every state, as real scores are."""
        held = [j for c in (fit or self).state.components for j in c.B]
        return special.log_softmax(np.arange(5) / 3 - np.bincount(held, minlength=5))

    def propose(self, leaving, entering, state):
        return SimpleNamespace(state=state, log_likelihood=0.0)

    def commit(self, fit):
        self.state = fit.state


def doubled(move):
    """The move with a wrong ratio: twice too large one way, and so twice too small on the way back."""

    def size(terms):
        sets = [getattr(term, "B", ()) for term in terms]
        return (
            len(terms),
            sum(map(len, sets)),
            max(map(len, sets), default=0),
            sum(map(sum, sets)),
            sum(t.L for t in terms),
            sum(len(t.kernel.name) + t.A[0] + t.A[-1] for t in terms if hasattr(t, "A")),
        )

    def broken(state, q, rng):
        proposal = move(state, q, rng)
        if proposal is None:
            return None
        after, before = (size(proposal.entering), proposal.sigma or state.sigma), (size(proposal.leaving), state.sigma)
        return proposal._replace(log_ratio=proposal.log_ratio + math.log(2) * ((after > before) - (after < before)))

    return broken


def problem_for(model: AddGP, X, y, engine="auto", weights=None, offset=None):
    """With y as it is, on the model's scale."""
    domain, design = encode(model, X)
    data = Observations(np.asarray(y, float), np.zeros(len(y)) if offset is None else offset, weights)
    return Problem(model, Response("y"), 0.0, domain, design, data, priors_for(model, domain, design), engine)


def lopsided_proposals(problem, settled=True, function=0):
    """Informed proposals that are far from uniform, as warm-up would leave them."""
    prior, rng = problem.priors[function].components, np.random.default_rng(5)
    sets = [B for size in (1, 2, 3) for B in combinations(range(prior.p), size) if prior.allows(B)]
    shortlist = Shortlist(
        sets={B: rng.exponential() for B in sets[::2]},
        scales={B: [prior.draw_scales(len(B), rng) for _ in range(6)] for B in sets[::3]},
        essential=[(1,), (0, 2)] if settled else [],
        usual_size=2 if settled else None,
    )
    scales = ScaleProposal(prior, shortlist, 0.5, 20)
    return Proposals(
        problem.priors[function], SetProposal(prior, shortlist), scales, problem.lookalikes, problem.domain, 20, None
    )


def simulate(problem, rng, weights=None, offset=0.0):
    """States, parameters, functions and y from the prior, with each function from its dense covariance."""
    states, rows, fitted = [prior.draw(problem.domain, rng) for prior in problem.priors], problem.rows, []
    for state in states:
        matrix = sum(term.features(rows).T @ term.features(rows) for term in state.linear)
        for c in state.components + state.joint:
            matrix = matrix + c.covariance(rows.take(c.B), rows.take(c.B), problem.domain.axes(c.B))
        fitted.append(rng.multivariate_normal(np.zeros(rows.n), matrix.numpy(), method="eigh", check_valid="ignore"))
    parameters = tuple(math.exp(rng.uniform(*np.log(limits))) for limits in problem.likelihood.parameters.values())
    given = Given(states[0].sigma / (1.0 if weights is None else np.sqrt(weights)), parameters, tuple(fitted[1:]))
    return states, parameters, fitted, problem.likelihood.sample(fitted[0] + offset, given, rng)


def largest_drift(model, engine, table, weights=None, move=None, starts=500, advance=Sampler.sweep, hamiltonian=False):
    """A prior draw is a draw from the posterior of the data that it generates, so sweeps from it must not drift.

    A chain that stands still does not drift either, so each quantity must also move. If not, the drift is infinite.
    """
    rng, before, after = np.random.default_rng(2), [], []
    offset = np.linspace(-0.5, 0.5, len(table))
    template = problem_for(model, table, np.zeros(len(table)), engine)
    for _ in range(starts):
        states, parameters, fitted, y = simulate(template, rng, weights, offset)
        problem = replace(template, data=Observations(y, offset, weights))
        positions = tuple(Position(state, f, 0.2, proposals=4) for state, f in zip(states, fitted, strict=True))
        # A rough surrogate, so that the correction has work to do.
        surrogate = problem.likelihood.surrogate(problem.data, np.log(np.abs(y) + 0.5), Given(1.0, (3.0,)))
        chain = Chain(positions, parameters, rng.spawn(1)[0].bit_generator.state, surrogate=surrogate)
        sampler = Sampler(problem, chain, [Shortlist()] * len(states))
        for function in sampler.functions:
            lopsided = lopsided_proposals(template, settled=False, function=function.index)
            function.proposals = replace(lopsided, column_scores=function.column_scores)
            function.use(rough_metric(function.prior, template.domain) if hamiltonian else None)
            function.moves = function.moves if move is None else Weighted({move: 1.0})
        for _ in range(4):
            advance(sampler)
        chain = sampler.pause()
        before.append(_summaries(problem, states, parameters, fitted))
        if not problem.likelihood.has_latents:
            sampler.fitted = [Conditional(sampler.active.engine).draw_fitted(rng)]
        after.append(_summaries(problem, [p.state for p in chain.positions], chain.parameters, sampler.fitted))
    changes = np.subtract(after, before)
    if move is None and (changes != 0).mean(0)[np.ptp(before, axis=0) > 0].min() < 0.02:
        return math.inf
    return np.max(np.abs(changes.mean(0)) / (changes.std(0) / math.sqrt(starts) + 1e-12))


def _summaries(problem, states, parameters, fitted):
    given = Given(problem.data.row_sigma(states[0].sigma), parameters, tuple(fitted[1:]))
    found = [np.tanh(problem.likelihood.log_density(problem.data.y, fitted[0] + problem.data.offset, given)).mean()]
    for state, f in zip(states, fitted, strict=True):
        found += [len(state.components), sum(len(c.B) for c in state.components), len(state.linear)]
        found += [sum(math.log(term.L) for term in state.terms), np.tanh(f).mean(), np.tanh(f**2).mean()]
        found += [sum(c.kernel.name == "se" for c in state.components)]
        found += [value for term in state.joint for value in (term.point[0] ** 2, *term.point[-2:])]
        found += [sum(np.log(term.local).mean() for term in state.linear if term.local is not None)]
    return [*found, *np.log([states[0].sigma, *parameters])]


def rough_metric(prior, domain):
    """Far from the posterior's own, and with long steps, so that the accept rule has work to do."""
    rng = np.random.default_rng(7)
    fixed = ever_present(prior, prior.draw(domain, rng))
    size = sum(1 if term is None else len(prior.law(term).coordinates(term)) for term in fixed)
    sets = [B for width in (1, 2) for B in combinations(range(domain.p), width)]
    roots = {(B, "se"): np.tri(prior.components.scale_count(len(B)) + 1) * 0.7 for B in sets[::2]}
    return Metric(rng.uniform(0.1, 1, len(fixed)), np.eye(size) + 0.1 * rng.normal(size=(size, size)), roots, 0.6)


def z_scores(series, expected, batches=40):
    """For each column of a chain's output: its mean less the expected one, over the batch-means standard error."""
    series = np.asarray(series, float)
    means = series[: len(series) // batches * batches].reshape(batches, -1, series.shape[1]).mean(1)
    return (means.mean(0) - expected) / (means.std(0, ddof=1) / math.sqrt(batches) + 1e-12)
