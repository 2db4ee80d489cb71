"""A short run, from which the choices that a fit is conditional on are made."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from addgp.mcmc.gross import held_out
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance
from addgp.mcmc.sampler import Sampler
from addgp.mcmc.starts import Start, rebound
from addgp.mcmc.tuning import TUNING
from addgp.terms.slopes import Slopes


def pilot(problem: Problem, starts: Sequence[Start | None] = ()) -> Sampler:
    return max(pilot_chains(problem, starts), key=lambda sampler: sampler.chain.score)


def pilot_chains(problem: Problem, starts: Sequence[Start | None]) -> list[Sampler]:
    """A short run on some of the rows. Its seed is fixed, so that the data alone decide."""
    chains, sweeps = TUNING.dense_pilots[problem.likelihood.separable]
    if not problem.priors[0].joint:
        problem = replace(problem, low_rank_only=problem.n > TUNING.cheap_rows, engine="auto")
        chains, sweeps = TUNING.sparse_pilots[problem.n > 2 * TUNING.cheap_rows]
    problem = _with_normal_slopes(problem.subsample(min(problem.n, TUNING.pilot_rows), 0))
    run = Run.begin(problem, chains, sweeps, 1, 0, [start and rebound(start, problem) for start in starts])
    run = advance(problem, replace(run, wanted_draws=0), 1, progress=False)
    return [Sampler(problem, chain, run.shortlists, warming=True) for chain in run.chains]


def pilot_starts(sampler: Sampler | None, problem: Problem) -> list[Start | None]:
    """Chains of many-way terms start where the pilot ended. Of components every other one searches afresh."""
    if sampler is None or not (problem.priors[0].joint or sampler.problem.n == problem.n):
        return []
    start = rebound(sampler.states, problem)
    return [start] if problem.priors[0].joint else [start, None]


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
