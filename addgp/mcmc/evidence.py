"""A pilot's estimate of the marginal likelihood of its form, up to a constant that the forms share."""

import math

import numpy as np

from addgp.engines import Conditional
from addgp.likelihoods import Given, PseudoData
from addgp.mcmc.coordinates import Point, ever_present
from addgp.mcmc.sampler import Sampler
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup.climb import climb

LONGEST_STEP = 2.0  # in the log odds; longer ones can overshoot without end
LEAST_CURVATURE = 1e-5


def log_evidence(sampler: Sampler) -> float:
    """Laplace's approximation about the many-way terms' mode, or its best about a few states of components."""
    if sampler.active.prior.joint:
        for _ in range(1 + 2 * sampler.likelihood.separable):  # each ascent moves the peak
            _at_peak(sampler)
            climb(sampler.active.engine, sampler.active.prior)
        return _laplace(sampler)
    found = []
    for _ in range(TUNING.evidence_sweeps):
        sampler.sweep()
        found.append(_laplace(sampler))
    return max(found)


def _at_peak(sampler: Sampler) -> None:
    """Newton's steps replace the latent variables of classes, whose curvature is random and far too great."""
    engine, data, given, f = sampler.active.engine, sampler.judge.data, Given(1.0, sampler.parameters), None
    for _ in range(TUNING.newton_steps * sampler.likelihood.separable):
        peak = Conditional(engine).mean_fitted()
        f = peak if f is None else f + (peak - f).clip(-LONGEST_STEP, LONGEST_STEP)
        slope, curvature = sampler.likelihood.slope_and_curvature(data.y, f + data.offset, given)
        precision = curvature.clip(LEAST_CURVATURE)
        engine.observe(PseudoData(f + slope / precision, precision), 1.0)


def _laplace(sampler: Sampler) -> float:
    _at_peak(sampler)
    engine, prior, state = sampler.active.engine, sampler.active.prior, sampler.active.engine.state
    optional = [term for term in state.linear if term.kind.optional]
    point = Point(engine, prior, [*ever_present(prior, state), *optional, *state.components])
    curvature = point.curvature()
    below_mode = 0 if prior.joint else len(curvature) / 2
    width = below_mode + len(curvature) * math.log(2 * math.pi) / 2 - np.linalg.slogdet(curvature)[1] / 2
    return point.log_density + sampler.latent_log_ratio() + width
