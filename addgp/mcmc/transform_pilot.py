"""Two short chains that decide whether y is fitted as it is or transformed."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from addgp.data.transform import Transform, normal_mean
from addgp.engines import Conditional
from addgp.likelihoods import PseudoData
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance
from addgp.mcmc.sampler import one_thread

FEWEST_ROWS, MOST_ROWS = 30, 400
SWEEPS = 30
LEAST_SKEWNESS = 0.5
LEAST_TREND = 3.0  # standard errors
LEAST_GAIN, LEAST_GAIN_PER_ROW = 15.0, 0.05
LEAST_NOISE = 0.005
MOST_TIES = 0.1  # the share of rows at the end of the short tail
MOST_BIAS = 0.05  # of the mean's distance from that end


def may_transform(problem: Problem) -> bool:
    """Offsets, weights and confounders' coefficients are stated in the units of y, which a transform changes."""
    settings, data = problem.settings, problem.data
    plain = data.weights is None and (data.offset == problem.baseline).all() and not problem.domain.encoder.confounders
    return settings.transform_y and settings.standardize and plain and not problem.likelihood.has_latents


def learn_transform(problem: Problem) -> Transform | None:
    """A transform if y is skewed, its errors grow towards its long tail, and the transformed y is far more probable.

    A transform moves effects off the scale of y, so a skewed f with even noise, or with none, does not get one.
    """
    if not may_transform(problem):
        return None
    y = problem.data.y
    problem = replace(problem, settings=replace(problem.settings, likelihood="gaussian"))
    if problem.n < FEWEST_ROWS or abs(scipy.stats.skew(y)) < LEAST_SKEWNESS:
        return None
    transform, few = Transform.fit(y), problem.subsample(min(problem.n, MOST_ROWS), 0)
    # Stretching a pile of ties, such as zeros, raises their density and makes them no more normal.
    if np.mean(y == transform.start) > MOST_TIES:
        return None
    plain = _Pilot.run(few)
    if plain.sigma < LEAST_NOISE or math.copysign(1, transform.bend) * plain.error_trend < LEAST_TREND:
        return None
    values = transform.apply(few.data.y)
    bent = _Pilot.run(replace(few, data=replace(few.data, y=values)))
    gain = bent.score - float(np.log(transform.undo_slope(values)).sum()) - plain.score
    # E[y | x] comes back from the transformed scale as if the errors were normal there.
    bias = np.mean(normal_mean(transform.undo, bent.means, bent.sds) - few.data.y) / (y.mean() - transform.start)
    decisive = gain > max(LEAST_GAIN, LEAST_GAIN_PER_ROW * few.n)
    return transform if decisive and bent.sigma >= LEAST_NOISE and abs(bias) < MOST_BIAS else None


class _Pilot(NamedTuple):
    """A short chain's log posterior density and σ, and its leave-one-out predictions of y."""

    score: float
    sigma: float
    means: np.ndarray
    sds: np.ndarray
    error_trend: float  # the rank correlation of the errors' size with the predictions, in standard errors

    @classmethod
    @one_thread()
    def run(cls, problem: Problem) -> _Pilot:
        """Its seed is fixed, so that the data alone decide which model is fitted."""
        run = Run.begin(problem, chains=1, warmup=SWEEPS, draws=1, seed=0)
        (chain,), y = advance(problem, run, n_jobs=1, progress=False).chains, problem.data.y
        state = chain.positions[0].state
        engine = problem.start_engine(PseudoData(y, None), state, chain.positions[0].noise_floor)
        (means, variances), sigma = Conditional(engine).leave_one_out(), state.sigma
        # Without terms, a row's prediction is the mean of the others, which mirrors its own response.
        trend = scipy.stats.spearmanr(means, np.abs(y - means)).statistic if len(state.terms) > 1 else 0.0
        return cls(chain.score, sigma, means, np.sqrt(variances + sigma**2), trend * math.sqrt(problem.n))
