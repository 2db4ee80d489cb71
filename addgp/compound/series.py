"""Functions on [0, 1]^d as sparse arrays of coefficients, and random members of the paper's two classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from addgp._util.arguments import positive, whole
from addgp.compound.bases import basis_named
from addgp.compound.prior import Variables, subsets

_MOST_COEFFICIENTS, _TOP_LEVEL = 2**18, 2**12


@dataclass(frozen=True, eq=False)
class Series:
    """`constant` + Σ θ_j φ_j, with the coefficients grouped by the support of j.

    `blocks[(2, 5)][a, b]` multiplies the basis's non-constant functions a of x_2 and b of x_5. All sides of a block
    have the same length, a whole number of levels. Coefficients that are in no block are zero.
    """

    d: int
    basis: str
    constant: float
    blocks: dict[Variables, NDArray]

    def __post_init__(self) -> None:
        per_level = basis_named(self.basis).per_level
        for support, block in self.blocks.items():
            if not support or checked_atom(support, self.d) != support:
                raise ValueError(f"A block's support must be a sorted, non-empty tuple of variables, not {support!r}.")
            if block.shape != block.shape[:1] * len(support) or len(block) % per_level or not np.isfinite(block).all():
                raise ValueError(
                    f"The block of {support} must be finite, with {len(support)} equal side(s) of a length divisible "
                    f"by {per_level}. Its shape is {block.shape}."
                )

    def __call__(self, X: ArrayLike) -> NDArray:
        X = np.asarray(X, dtype=float)
        if X.ndim != 2 or X.shape[1] != self.d:
            raise ValueError(f"X must have shape (rows, {self.d}), not {X.shape}.")
        parts = (basis_named(self.basis).expand(block, X[:, support]) for support, block in self.blocks.items())
        return sum(parts, np.full(len(X), self.constant))

    def block(self, support: Variables, cutoff: int) -> NDArray:
        """The coefficients with this support, cut off or padded with zeros to the given level."""
        side = cutoff * basis_named(self.basis).per_level
        block = np.zeros((side,) * len(support))
        if support in self.blocks:
            shared = (slice(min(side, len(self.blocks[support]))),) * len(support)
            block[shared] = self.blocks[support][shared]
        return block

    def squared_distance(self, other: Series) -> float:
        """The squared L2 distance, by Parseval's identity."""
        if (self.d, self.basis) != (other.d, other.basis):
            raise ValueError("Both series must have the same d and the same basis.")
        total = (self.constant - other.constant) ** 2
        for support in sorted({*self.blocks, *other.blocks}):
            side = max(len(series.blocks.get(support, ())) for series in (self, other))
            cutoff = side // basis_named(self.basis).per_level
            total += np.sum((self.block(support, cutoff) - other.block(support, cutoff)) ** 2)
        return float(total)


def block_levels(size: int, cutoff: int, per_level: int) -> NDArray:
    """The level |j|_∞ of each coefficient in a block with `size` variables."""
    return reduce(np.maximum.outer, [np.repeat(np.arange(1, cutoff + 1), per_level)] * size)


def checked_atom(atom: Iterable[int], d: int) -> Variables:
    """An atom's variables in order, or an error if they are not distinct variables of d."""
    variables = tuple(sorted(atom))
    if len(set(variables)) < len(variables) or not all(variable in range(d) for variable in variables):
        raise ValueError(f"An atom must be distinct variables among 0 … {d - 1}, not {variables}.")
    return tuple(map(int, variables))


def sobolev_series(
    d: int, atoms: Iterable[Iterable[int]], beta: float, L: float = 1.0, *, basis: str = "trigonometric", seed: int = 0
) -> Series:
    """A sum of atoms with random signs, each on the boundary of the Sobolev ball W(beta, L) and no smoother.

    Level t holds energy in proportion to t^(−2β−1), shared equally by its coefficients, up to a top level far above
    what an estimate keeps.
    """
    per_level, rng = basis_named(basis).per_level, np.random.default_rng(seed)
    beta, L = float(positive("beta", beta)), float(positive("L", L))
    parts = []
    for atom in (checked_atom(atom, d) for atom in atoms):
        top = min(_TOP_LEVEL, int(_MOST_COEFFICIENTS ** (1 / max(len(atom), 1))) // per_level)
        if top < 2:
            raise ValueError(f"An atom of {len(atom)} variables has too many coefficients to store. Use fewer.")
        t = np.arange(1.0, top + 1)
        counts = (per_level * t + 1) ** len(atom) - (per_level * (t - 1) + 1) ** len(atom)
        for support in subsets(atom):
            magnitudes = np.sqrt(L / np.sum(1 / t) * t ** (-2 * beta - 1) / counts)
            block = magnitudes[block_levels(len(support), top, per_level) - 1]
            parts.append((support, block * rng.choice([-1, 1], block.shape)))
    return _summed(d, basis, parts)


def tensor_product_series(
    d: int,
    atoms: Iterable[Iterable[int]],
    k: int = 1,
    amplitude: float = 1.0,
    *,
    basis: str = "trigonometric",
    seed: int = 0,
) -> Series:
    """A member of Theorem 2's class: in each atom, every coefficient up to level k is ± `amplitude`.

    With k = 1, the "legendre" basis gives a multilinear system and "volterra" a second-order Volterra system.
    """
    side, rng = int(whole("k", k)) * basis_named(basis).per_level, np.random.default_rng(seed)
    parts = []
    for atom in (checked_atom(atom, d) for atom in atoms):
        if (side + 1) ** len(atom) > _MOST_COEFFICIENTS:
            raise ValueError(f"An atom of {len(atom)} variables has too many coefficients to store. Lower k.")
        for support in subsets(atom):
            parts.append((support, positive("amplitude", amplitude) * rng.choice([-1, 1], (side,) * len(support))))
    return _summed(d, basis, parts)


def _summed(d: int, basis: str, parts: list[tuple[Variables, NDArray]]) -> Series:
    """Overlapping atoms share supports, and their coefficients there add up."""
    blocks: dict[Variables, NDArray] = {}
    for support, block in sorted(parts, key=lambda part: -len(part[1])):
        blocks.setdefault(support, np.zeros(block.shape))[(slice(len(block)),) * block.ndim] += block
    return Series(int(whole("d", d)), basis, 0.0, blocks)
