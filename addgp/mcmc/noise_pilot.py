"""Whether the rows are weighed by their noise, and by which curves."""

from dataclasses import replace

import numpy as np

from addgp.likelihoods.spread import Curves
from addgp.mcmc.convergence import is_noise_free
from addgp.mcmc.noise import Noise, update_curves
from addgp.mcmc.pilot import held_out_errors, pilot
from addgp.mcmc.problem import Problem
from addgp.mcmc.sampler import Sampler, one_thread
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup.climb import climb

SURE = 0.9


@one_thread()
def learn_weighting(problem: Problem, sampler: Sampler | None) -> Curves:
    """Curves fitted to a pilot's leave-one-out errors, unless weighing by them makes those errors larger, or biased.

    It does where the rows that look noisy are those in which f itself varies most, or a skewed noise has its tail.
    """
    if not problem.noise_varies:
        return {}
    sampler = sampler or pilot(problem)
    few, gross = sampler.problem, sampler.judge.noise.gross
    if is_noise_free(few, np.array([sampler.sigma])):  # weights could make its covariance singular
        return {}
    before = held_out_errors(sampler, gross)
    if not (curves := _mean_curves(few, gross, before)):
        return {}
    sampler = Sampler(replace(few, weighting=curves), sampler.pause(), [f.shortlist for f in sampler.functions])
    climb(sampler.active.engine, sampler.active.prior)
    after = held_out_errors(sampler, gross)
    worse = after @ after > (1 + TUNING.tolerated_loss) * (before @ before)
    biased = after.sum() ** 2 > after @ after  # by over one standard error
    return {} if worse or biased else _mean_curves(few, gross, after)


def _mean_curves(problem: Problem, gross: np.ndarray, errors: np.ndarray) -> Curves:
    """Their posterior means, or none unless the noise surely varies."""
    rng, draws = np.random.default_rng(0), [Noise(gross)]
    for _ in range(TUNING.noise_pilot_steps):
        draws.append(Noise(gross, update_curves(problem, draws[-1], errors, rng)))
    kept = [noise.curves for noise in draws[len(draws) // 3 :]]
    if np.mean(list(map(bool, kept))) < SURE:
        return {}
    return {j: np.sum([each[j] for each in kept if j in each], 0) / len(kept) for j in sorted(set().union(*kept))}
