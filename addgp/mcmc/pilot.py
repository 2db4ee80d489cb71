"""Two short chains that decide whether y is fitted as it is or transformed."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from addgp.engines import Conditional
from addgp.inputs.transform import Transform
from addgp.likelihoods import Working
from addgp.mcmc.chain import Chain, one_thread
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance

FEWEST_ROWS, MOST_ROWS = 30, 400
SWEEPS = 30
LEAST_SKEWNESS = 0.5
LEAST_TREND = 3.0  # standard errors
LEAST_GAIN, LEAST_GAIN_PER_ROW = 15.0, 0.05
LEAST_NOISE = 0.005


def learn_transform(problem: Problem) -> Transform | None:
    """A transform if y is skewed, its errors grow towards its long tail, and the transformed y is far more probable.

    A transform moves effects off the scale of y, so a skewed f with even noise, or with none, does not get one.
    """
    if problem.n < FEWEST_ROWS or abs(stats.skew(problem.data.y)) < LEAST_SKEWNESS:
        return None
    transform, few = Transform.fit(problem.data.y), problem.subsample(min(problem.n, MOST_ROWS), 0)
    plain = _pilot(few)
    if plain.state.sigma < LEAST_NOISE or math.copysign(1, transform.bend) * _error_trend(few, plain) < LEAST_TREND:
        return None
    values = transform.apply(few.data.y)
    bent = _pilot(replace(few, data=replace(few.data, y=values)))
    gain = bent.score - float(np.log(transform.undo_slope(values)).sum()) - plain.score
    decisive = gain > max(LEAST_GAIN, LEAST_GAIN_PER_ROW * few.n)
    return transform if decisive and bent.state.sigma >= LEAST_NOISE else None


def _pilot(problem: Problem) -> Chain:
    """Its seed is fixed, so that the data alone decide which model is fitted."""
    run = Run.begin(problem, chains=1, warmup=SWEEPS, draws=1, seed=0)
    return advance(problem, run, n_jobs=1, progress=False, unit=1.0).chains[0]


@one_thread()
def _error_trend(problem: Problem, chain: Chain) -> float:
    """The rank correlation of the size of leave-one-out errors with the predictions, in standard errors."""
    y = problem.data.y
    predicted, _ = Conditional(problem.start_engine(Working(y, None), chain.state, chain.noise_floor)).leave_one_out()
    correlation = stats.spearmanr(predicted, np.abs(y - predicted)).statistic
    # Without terms, a row's prediction is the mean of the others, which mirrors its own response.
    return float(correlation) * math.sqrt(problem.n) if len(chain.state.terms) > 1 else 0.0
