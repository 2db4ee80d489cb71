"""Ascent of all scales at once. Random walks are slow where there are many."""

import numpy as np

from addgp.engines import Engine
from addgp.mcmc.coordinates import Point, costly_components, ever_present
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior

LONGEST_STEP = 2.0  # in any logarithm


def climb(engine: Engine, prior: Prior) -> None:
    """Damped Fisher scoring of σ, the ever-present terms and the dense components."""
    dense = costly_components(engine)
    point = Point(engine, prior, [*ever_present(prior, engine.state), *dense])
    for _ in range(TUNING.climb_steps):
        gradient, damping = point.gradient(), 0.0
        curvature = point.curvature()
        while (
            np.abs(step := np.linalg.solve(curvature + damping * np.eye(len(gradient)), gradient)).max() > LONGEST_STEP
        ):
            damping = 2 * damping + 0.25
        if point.terms[0] is None:  # σ may not cross the ends of its range, and must not stop on one
            room = np.log(prior.sigma_range) - point.values[0]
            step[0] = np.clip(step[0], *(0.9 * room))
        tried = (point.moved(point.values + step / shrink) for shrink in (1, 3, 9))
        better = next((new for new in tried if new and new.log_density > point.log_density), point)
        gain, point = better.log_density - point.log_density, better
        point.restore()
        if gain < TUNING.small_gain:
            break
