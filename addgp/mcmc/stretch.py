"""A move that multiplies all functions and all their amplitudes by one factor (Yu and Meng, 2011).

Where classes hardly overlap, the data allow far larger log odds than the present ones. Latent variables hide that from
the other moves, which then take thousands of sweeps to find it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from addgp.mcmc.metropolis import slice_draw
from addgp.prior import Prior, State
from addgp.terms import Linear

WIDEST = 1e3  # so far beyond any slice that it never binds


def stretched(prior: Prior, state: State, factor: float) -> State:
    """A term's last coordinate is its log amplitude. Fixed amplitudes stay."""
    scaled = tuple(term for term in state.terms if not isinstance(term, Linear) or term.kind.is_scaled)
    points = [np.array(prior.law(term).coordinates(term)) for term in scaled]
    for point in points:
        point[-1] += math.log(factor)
    return state.changed(scaled, tuple(prior.law(t).moved(t, point) for t, point in zip(scaled, points, strict=True)))


def draw_factor(
    priors: Sequence[Prior],
    states: Sequence[State],
    fixed_weights: np.ndarray,
    log_likelihood: Callable[[float], float],
    rng: np.random.Generator,
) -> float:
    """`fixed_weights` are the standard normal coefficients of the terms whose amplitude is fixed. They grow with f."""

    def log_density(factor: float) -> float:
        scales = sum(p.log_density(stretched(p, state, factor)) for p, state in zip(priors, states, strict=True))
        fixed = len(fixed_weights) * math.log(factor) - factor**2 * float(fixed_weights @ fixed_weights) / 2
        return scales + fixed + log_likelihood(factor)

    return slice_draw(log_density, 1.0, (1 / WIDEST, WIDEST), rng)
