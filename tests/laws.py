"""Tools that compare a chain with a known law, with tolerances from its own Monte Carlo error."""

import math
from itertools import combinations
from types import SimpleNamespace

import numpy as np

from addgp import AddGP
from addgp.likelihoods import Observations
from addgp.mcmc import Problem
from addgp.mcmc.guide import Guide
from addgp.mcmc.moves import Kit
from addgp.mcmc.proposals import ScaleProposal, SetProposal

# Each comparison makes a few dozen z-tests, and batch means have heavier tails than a normal.
LARGEST_Z = 4.5


class NoLikelihood:
    """An engine with the likelihood switched off."""

    log_likelihood = 0.0

    def __init__(self, state):
        self.state = state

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
        )

    def broken(state, kit, rng):
        proposal = move(state, kit, rng)
        if proposal is None:
            return None
        after, before = (size(proposal.entering), proposal.sigma or state.sigma), (size(proposal.leaving), state.sigma)
        return proposal._replace(log_ratio=proposal.log_ratio + math.log(2) * ((after > before) - (after < before)))

    return broken


def problem_for(model: AddGP, X, y, engine="auto", weights=None, offset=None):
    space, design, prior = model.bind(X, engine)
    data = Observations(np.asarray(y, float), np.zeros(len(y)) if offset is None else offset, weights)
    return Problem(space, design, data, prior, model.likelihood, engine)


def lopsided_kit(problem, settled=True):
    """Informed proposals that are far from uniform, as warm-up would leave them."""
    prior, rng = problem.prior, np.random.default_rng(5)
    sets = [B for size in (1, 2, 3) for B in combinations(range(prior.p), size) if prior.allows(B)]
    guide = Guide(
        sets={B: rng.exponential() for B in sets[::2]},
        scales={B: [prior.draw_scales(len(B), rng) for _ in range(6)] for B in sets[::3]},
        essential=[(1,), (0, 2)] if settled else [],
        usual_size=2 if settled else None,
    )
    return Kit(prior, SetProposal(prior, guide), ScaleProposal(prior, guide, 0.5, 20), problem.lookalikes, 20)


def z_scores(series, expected, batches=40):
    """For each column of a chain's output: its mean less the expected one, over the batch-means standard error."""
    series = np.asarray(series, float)
    means = series[: len(series) // batches * batches].reshape(batches, -1, series.shape[1]).mean(1)
    return (means.mean(0) - expected) / (means.std(0, ddof=1) / math.sqrt(batches) + 1e-12)
