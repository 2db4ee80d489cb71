"""A chain between rounds, and the draws that it keeps."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from addgp.engines import Function
from addgp.likelihoods import PseudoData
from addgp.mcmc.hamiltonian import Metric, Momentum
from addgp.mcmc.noise import Noise
from addgp.prior import State


@dataclass(frozen=True)
class Position:
    """Where a chain has one of its additive functions, and how it moves that one."""

    state: State
    fitted: np.ndarray | None = None  # at the training rows, kept where latent variables depend on it
    noise_floor: float = 1.0  # the noise sd that features are truncated for
    proposals: int = 1  # per sweep
    recent: tuple[State, ...] = ()  # the states of the last rounds of warm-up
    metric: Metric | None = None  # None where random walks are cheap enough
    momentum: Momentum | None = None


@dataclass(frozen=True)
class Chain:
    positions: tuple[Position, ...]
    parameters: tuple[float, ...]  # the likelihood's
    generator: dict[str, Any]
    score: float = -math.inf  # the mean log posterior density in the last round of warm-up
    surrogate: PseudoData | None = None  # of the likelihood, as warm-up left it
    failures: int = 0
    moves: dict[str, list[float]] = field(default_factory=dict)  # since warm-up: proposed, accepted, nominal seconds
    noise: Noise = field(default_factory=Noise)

    @property
    def work(self) -> float:
        return sum(work for _, _, work in self.moves.values())


@dataclass(frozen=True, slots=True)
class Draw:
    states: tuple[State, ...]
    functions: tuple[Function, ...]
    parameters: tuple[float, ...]
    probes: np.ndarray  # the first function at some training rows
    noise: Noise = field(default_factory=Noise)
    fitted: np.ndarray | None = None  # the first function at `Problem.share_rows`, to spare evaluating it

    @property
    def sigma(self) -> float:
        return self.states[0].sigma
