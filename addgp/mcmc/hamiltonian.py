"""Hamiltonian moves of all continuous parameters together, under a metric that warm-up fixed.

Terms that can stand in for each other, such as the noise and a rough term, keep the sum of their variances. That ridge
is straight in the variances and curved in their logarithms, so σ and the ever-present terms move in φ, with
variance = floor + knee·softplus(φ): as a logarithm far below the knee, and as a variance above it.

The momentum persists between steps, and the accept rule uses Neal's (2020) slowly turning uniform variable. Rejections
then come in runs, and one leapfrog step at a time travels as far as a long trajectory would.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from addgp.data.rows import ColumnSet
from addgp.engines import Engine
from addgp.mcmc.coordinates import Point, ever_present
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior


@dataclass(frozen=True)
class Metric:
    """Each root R has RᵀR about equal to the posterior covariance of its coordinates."""

    knees: np.ndarray  # one for each ever-present term
    root: np.ndarray  # for all of those together
    component_roots: dict[tuple[ColumnSet, str], np.ndarray]  # by B and kernel; other components do not move
    step: float


@dataclass(frozen=True)
class Momentum:
    """What persists between steps: standard normal variables for the ever-present terms, and one uniform on (−1, 1)."""

    normals: np.ndarray
    uniform: float

    @classmethod
    def draw(cls, metric: Metric, rng: np.random.Generator) -> Momentum:
        return cls(rng.standard_normal(len(metric.root)), rng.uniform(-1, 1))


class _Phase(NamedTuple):
    point: Point
    position: np.ndarray
    log_density: float
    gradient: np.ndarray


class Hamiltonian:
    def __init__(self, prior: Prior, metric: Metric, momentum: Momentum) -> None:
        self.prior, self.metric, self.momentum, self.step_size = prior, metric, momentum, metric.step
        self._here: _Phase | None = None
        self._normals = momentum.normals

    def step(self, engine: Engine, rng: np.random.Generator) -> tuple[bool, float] | None:
        """One leapfrog step. Returns whether it was accepted and the energy lost, or None if nothing can move."""
        if self._here is None or self._here.point.fit is not engine.fit:
            self._begin(engine, rng)
        here, root, size, count = self._here, self._root, self.step_size, len(self.metric.root)
        if here is None:
            return None
        keep = TUNING.momentum_kept
        start = keep * self._normals + math.sqrt(1 - keep**2) * rng.standard_normal(len(root))
        uniform = (self.momentum.uniform + TUNING.uniform_turn + 1) % 2 - 1
        normals, gain = start + size / 2 * root @ here.gradient, -math.inf
        position = here.position + size * normals @ root
        if point := here.point.moved(self._logarithms(position)):
            there = self._phase(point, position)
            normals = normals + size / 2 * root @ there.gradient
            gain = there.log_density - here.log_density - (normals @ normals - start @ start) / 2
        if accepted := math.log(abs(uniform) or 1e-300) < gain:
            self._here, self._normals, uniform = there, normals, uniform * math.exp(-gain)
        else:
            here.point.restore()
            self._normals = -start
        self.momentum = Momentum(self._normals[:count], uniform)
        return accepted, gain if gain == gain else -math.inf

    def _begin(self, engine: Engine, rng: np.random.Generator) -> None:
        """Which components move depends on the structure alone, which the step does not change."""
        state, roots = engine.state, self.metric.component_roots
        fixed, components = (
            ever_present(self.prior, state),
            [c for c in state.components if (c.B, c.kernel.name) in roots],
        )
        point = Point(engine, self.prior, [*fixed, *components])
        self._root = scipy.linalg.block_diag(self.metric.root, *(roots[c.B, c.kernel.name] for c in components))
        self._normals = np.append(self.momentum.normals, rng.standard_normal(len(self._root) - len(self.metric.root)))
        self._variances, self._floors = variance_places(point, len(fixed))
        position = point.values.copy()
        soft = (np.exp(2 * position[self._variances]) - self._floors).clip(1e-300) / self.metric.knees
        position[self._variances] = soft + np.log(-np.expm1(-soft))
        self._here = self._phase(point, position) if point.terms else None

    def _logarithms(self, position: np.ndarray) -> np.ndarray:
        values = position.copy()
        variances = self._floors + self.metric.knees * np.logaddexp(0, position[self._variances])
        values[self._variances] = np.log(variances.clip(1e-300)) / 2
        return values

    def _phase(self, point: Point, position: np.ndarray) -> _Phase:
        places, gradient = self._variances, point.gradient()
        log_slopes = np.log(self.metric.knees / 2) + special.log_expit(position[places]) - 2 * point.values[places]
        gradient[places] = (gradient[places] - 2) * np.exp(log_slopes) + special.expit(-position[places])
        return _Phase(point, position, point.log_density + float(log_slopes.sum()), gradient)


def variance_places(point: Point, count: int) -> tuple[list[int], np.ndarray]:
    """Where the log amplitudes of the first `count` terms lie, and the least that their squares may be."""
    floors = [point.prior.sigma_range[0] ** 2 if term is None else 0.0 for term in point.terms[:count]]
    return [span.stop - 1 for span in point.spans[:count]], np.array(floors)
