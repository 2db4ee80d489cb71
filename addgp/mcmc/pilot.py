"""A short run, from which the choices that a fit is conditional on are made."""

from dataclasses import replace

import numpy as np

from addgp.mcmc.gross import held_out
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance
from addgp.mcmc.sampler import Sampler
from addgp.mcmc.tuning import TUNING
from addgp.prior import State
from addgp.terms import Linear
from addgp.terms.slopes import Slopes


def pilot(problem: Problem) -> Sampler:
    """The best chain of a short run on some of the rows. Its seed is fixed, so that the data alone decide."""
    chains, sweeps = TUNING.dense_pilot
    if not problem.priors[0].joint:
        problem = replace(problem, low_rank_only=problem.n > TUNING.cheap_rows, engine="auto")
        chains, sweeps = TUNING.sparse_pilots[problem.n > 2 * TUNING.cheap_rows]
    problem = _with_normal_slopes(problem.subsample(min(problem.n, TUNING.pilot_rows), 0))
    run = advance(problem, replace(Run.begin(problem, chains, sweeps, 1, seed=0), wanted_draws=0), 1, progress=False)
    return Sampler(problem, max(run.chains, key=lambda chain: chain.score), run.shortlists, warming=True)


def pilot_states(sampler: Sampler, problem: Problem) -> tuple[State, ...]:
    """Where the pilot ended, as a start for the chains of `problem`."""
    kinds = problem.priors[0].kinds

    def rebound(term: Linear) -> Linear:
        kind = kinds[term.kind.name]
        return Linear(kind, term.L, None if kind.df is None else np.ones(kind.size(problem.domain)))

    states = (function.engine.state for function in sampler.functions)
    return tuple(replace(state, linear=tuple(map(rebound, state.linear))) for state in states)


def held_out_errors(sampler: Sampler, gross: np.ndarray) -> np.ndarray:
    """Of each response as the other rows predict it, and 0 in the `gross` rows."""
    errors = sampler.problem.data.y - sampler.problem.data.offset - held_out(sampler.active.engine)[0]
    errors[gross] = 0
    return errors


def _with_normal_slopes(problem: Problem) -> Problem:
    """Local scales are too many for Laplace's method, and serve both regimes alike."""
    prior = problem.priors[0]
    linear = tuple(replace(kind, df=None) if isinstance(kind, Slopes) else kind for kind in prior.linear)
    return replace(problem, priors=(replace(prior, linear=linear), *problem.priors[1:]))
