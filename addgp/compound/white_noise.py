"""The Gaussian sequence model: every coefficient of a function, each with independent noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from addgp.compound.bases import basis_named
from addgp.compound.prior import Family, Model, Prior, Variables, kept_levels
from addgp.compound.series import Series, block_levels, checked_atom
from addgp.rates import noise_level

MOST_COEFFICIENTS = 4_000_000
_SCREENED_LEVELS, _SUGGESTIONS, _RANKED, _BATCH = 4, 24, 1000, 2**15


@dataclass(frozen=True, eq=False)
class WhiteNoise:
    """The observations Y_j = θ_j + `eps` ξ_j of a signal.

    There are (2ε⁻² + 1)^d of them, so none is stored. Each ξ_j is a hash of the seed and of j: the same whenever, and
    in whatever order, it is asked for.
    """

    signal: Series
    eps: float
    seed: int = 0

    def __post_init__(self) -> None:
        noise_level(self.eps)

    @property
    def per_level(self) -> int:
        return basis_named(self.signal.basis).per_level

    @property
    def constant(self) -> float:
        """Y_0."""
        return self.signal.constant + self.eps * float(self._noise(np.empty((1, 0), int), 0)[0, 0])

    def prior(self) -> Prior:
        """The paper's prior (13). The nudge keeps ⌊0.1⁻²⌋ at 100 in floating point."""
        return Prior(self.signal.d, int(self.eps**-2 * (1 + 1e-12)))

    def blocks(self, supports: list[Variables], cutoff: int) -> NDArray:
        """The observed coefficients up to a level, for supports of one size. One block per support."""
        side, size = cutoff * self.per_level, len(supports[0])
        values = self.eps * self._noise(np.array(supports), side).reshape(len(supports), *(side,) * size)
        for row, support in enumerate(supports):
            if support in self.signal.blocks:
                values[row] += self.signal.block(support, cutoff)
        return values

    def project(self, model: Model) -> Series:
        """The projection estimator that keeps each atom's coefficients up to its cut-off."""
        levels = kept_levels({checked_atom(atom, self.signal.d): cutoff for atom, cutoff in model.items()})
        if (count := count_coefficients(levels, self.per_level)) > MOST_COEFFICIENTS:
            raise ValueError(f"This projection keeps {count:,} coefficients. Lower the cut-offs.")
        return self.shrink({support: np.ones(level) for support, level in levels.items()})

    def shrink(self, factors: dict[Variables, NDArray]) -> Series:
        """The estimator that multiplies the coefficients of each support by a factor per level 1, 2, …"""
        blocks = {}
        for support, factor in factors.items():
            levels = block_levels(len(support), len(factor), self.per_level)
            blocks[support] = self.blocks([support], len(factor))[0] * factor[levels - 1]
        return Series(self.signal.d, self.signal.basis, self.constant, blocks)

    def gains(self, supports: list[Variables], cutoff: int) -> NDArray:
        """What keeping levels up to 0 … `cutoff` of each support adds to the log weight (14).

        A kept coefficient takes Y_j² from the residual and adds 2ε² to the penalty, at temperature 4ε².
        """
        return cumulate(self.blocks(supports, cutoff) ** 2 / (4 * self.eps**2) - 0.5, self.per_level)

    def _noise(self, supports: NDArray, side: int) -> NDArray:
        state = np.tile(np.random.SeedSequence(self.seed).generate_state(1, np.uint64), (len(supports), 1))
        for variables in supports.T.astype(np.uint64):
            factors = _scramble(variables[:, None] << np.uint64(32) | np.arange(1, side + 1, dtype=np.uint64))
            state = _scramble(state[:, :, None] + factors[:, None, :]).reshape(len(supports), -1)
        return ndtri(((state >> np.uint64(12)) + 0.5) / 2**52)


def cumulate(blocks: NDArray, per_level: int) -> NDArray:
    """The sum of each block over levels up to 0, 1, …: the diagonal of its cumulative sums."""
    for axis in range(1, blocks.ndim):
        blocks = blocks.cumsum(axis)
    diagonal = np.einsum(blocks, [0] + [1] * (blocks.ndim - 1), [0, 1])
    return np.column_stack([np.zeros(len(blocks)), diagonal[:, per_level - 1 :: per_level]])


def count_coefficients(levels: dict[Variables, int], per_level: int) -> int:
    """The dimension of a projection, the constant included."""
    return 1 + sum((per_level * level) ** len(support) for support, level in levels.items())


def _scramble(state: NDArray) -> NDArray:
    """SplitMix64's output function."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


class SequenceProblem:
    """The weights (14) of an observation, and the atoms that its low levels point to."""

    def __init__(self, observation: WhiteNoise, prior: Family) -> None:
        self.observation, self.prior, self.per_level = observation, prior, observation.per_level
        self._gains: dict[Variables, list[float]] = {}
        self._ranked: dict[tuple[Variables, int], list[Variables]] = {}

    def dimension(self, model: Model) -> int:
        return count_coefficients(kept_levels(model), self.per_level)

    def log_weight(self, model: Model) -> float:
        total, levels = self.prior.log_probability(model), kept_levels(model)
        if total == -np.inf or count_coefficients(levels, self.per_level) > MOST_COEFFICIENTS:
            return -np.inf
        for support, level in levels.items():
            if level >= len(self._gains.get(support, ())):
                self._gains[support] = self.observation.gains([support], level + level // 4)[0].tolist()
            total += self._gains[support][level]
        return total

    def suggest(self, model: Model, thorough: bool) -> Iterator[Variables]:
        """The best single variables, pairs and triples, and the best ways to extend an atom or a variable in use."""
        stems = [(), *model, *((variable,) for atom in model for variable in atom)]
        scans = [(stem, 1) for stem in stems] + ([((), 2), ((), 3)] if thorough else [])
        for stem, extra in scans:
            if len(stem) + extra <= self.prior.largest_atom:
                if (stem, extra) not in self._ranked:
                    self._ranked[stem, extra] = self._scan(stem, extra)
                count = 2 if stem else _SUGGESTIONS // extra
                yield from islice((atom for atom in self._ranked[stem, extra] if atom not in model), count)

    def _scan(self, stem: Variables, extra: int) -> list[Variables]:
        """Rank the supports that add `extra` variables to a stem, unless that takes too many coefficients."""
        others, size = [variable for variable in range(self.prior.d) if variable not in stem], len(stem) + extra
        cutoff = _SCREENED_LEVELS if size == 1 else 1
        if comb(len(others), extra) * (self.per_level * cutoff) ** size > MOST_COEFFICIENTS:
            return []
        supports = (tuple(sorted(stem + added)) for added in combinations(others, extra))
        best: list[tuple[float, Variables]] = []
        while batch := list(islice(supports, _BATCH)):
            scores = self.observation.gains(batch, cutoff)[:, 1:].max(axis=1)
            best += [(scores[row], batch[row]) for row in np.argsort(-scores)[:_RANKED]]
        return [support for _, support in sorted(best, reverse=True)[:_RANKED]]
