"""One Metropolis–Hastings step."""

import math

import numpy as np

from addgp.engines import Engine
from addgp.mcmc.moves import Kit, Move
from addgp.metropolis import accept


def step(engine: Engine, move: Move, kit: Kit, rng: np.random.Generator) -> float | None:
    """Try one move. Returns the gain in log posterior if it is accepted."""
    state, prior = engine.state, kit.prior
    proposal = move(state, kit, rng)
    if proposal is None:
        return None
    leaving, entering, log_proposal_ratio, sigma = proposal
    new = state.changed(leaving, entering, sigma)
    gain = prior.log_count(len(new.components)) - prior.log_count(len(state.components))
    gain += sum(map(prior.log_term, entering)) - sum(map(prior.log_term, leaving))
    gain += prior.log_sigma(new.sigma) - prior.log_sigma(state.sigma)
    if not gain + log_proposal_ratio > -math.inf:
        return None
    fit = engine.propose(leaving, entering, new)
    if fit is None:
        return None
    gain += fit.log_likelihood - engine.log_likelihood
    if not accept(gain + log_proposal_ratio, rng):
        return None
    engine.commit(fit)
    return gain
