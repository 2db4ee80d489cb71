"""Whether a table is fitted by sparse components or by the many-way terms.

The two explain a rough surface in ways that no move joins, and a chain that holds both keeps whichever mixture it
found first. So each is fitted briefly, and the posterior is that of the one with the greater evidence.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from addgp.mcmc.coordinates import Point, ever_present
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance
from addgp.mcmc.sampler import Sampler, one_thread
from addgp.mcmc.tuning import TUNING
from addgp.prior import Settings
from addgp.terms.slopes import Slopes


def dense_variant(problem: Problem, build: Callable[[Settings], Problem]) -> Problem:
    """The same call with the many-way terms. Components remain only on the columns that may not join them."""
    encoder = problem.domain.encoder
    alone = [(label,) for label, main_only in zip(encoder.predictors, encoder.main_only, strict=True) if main_only]
    variant = build(replace(problem.settings, many_way=True, structure=alone, curves=False))
    return replace(variant, settings=problem.settings)


def choose_regime(problem: Problem, build: Callable[[Settings], Problem]) -> Problem:
    if problem.settings.many_way != "auto" or not (dense := dense_variant(problem, build)).priors[0].joint:
        return problem
    (chains, sweeps), cheap = TUNING.sparse_pilot, problem.n <= TUNING.cheap_rows
    sparse, rows = replace(problem, low_rank_only=not cheap, engine="auto"), min(problem.n, TUNING.pilot_rows)
    bar = log_evidence(_with_kernels(dense, 1), *TUNING.dense_pilot) + TUNING.sparse_margin[0]
    # All kernels are tried after the first alone, and must win by more: a step gains by walling off one outlier.
    kernels = len(problem.priors[0].components.kernels)
    for count, per_row in [(1, TUNING.sparse_margin[1]), (kernels, TUNING.rough_margin)][:kernels]:
        if log_evidence(_with_kernels(sparse, count), chains, sweeps * (1 + cheap)) > bar + per_row * rows:
            return problem
    return dense


@one_thread()
def log_evidence(problem: Problem, chains: int, sweeps: int) -> float:
    """Laplace's approximation about the best state that a short run reaches. Its seed is fixed, so the data decide."""
    problem = _with_normal_slopes(problem.subsample(min(problem.n, TUNING.pilot_rows), 0))
    run = advance(problem, replace(Run.begin(problem, chains, sweeps, 1, seed=0), wanted_draws=0), 1, progress=False)
    sampler = Sampler(problem, max(run.chains, key=lambda chain: chain.score), run.shortlists, warming=True)
    engine, prior, state = sampler.active.engine, problem.priors[0], sampler.active.engine.state
    optional = [term for term in state.linear if term.kind.optional]
    point = Point(engine, prior, [*ever_present(prior, state), *optional, *state.components])
    curvature = point.curvature()
    width = len(curvature) * math.log(2 * math.pi * math.e) / 2 - np.linalg.slogdet(curvature)[1] / 2
    return point.log_density + sampler.latent_log_ratio() + width


def _with_normal_slopes(problem: Problem) -> Problem:
    """Local scales are too many for Laplace's method, and serve both regimes alike."""
    prior = problem.priors[0]
    linear = tuple(replace(kind, df=None) if isinstance(kind, Slopes) else kind for kind in prior.linear)
    return replace(problem, priors=(replace(prior, linear=linear), *problem.priors[1:]))


def _with_kernels(problem: Problem, count: int) -> Problem:
    prior = problem.priors[0]
    components = replace(prior.components, kernels=prior.components.kernels[:count])
    return replace(problem, priors=(replace(prior, components=components), *problem.priors[1:]))
