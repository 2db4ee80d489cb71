"""Test functions of known structure and smoothness, for measuring how fast an estimator converges.

An analytic function is estimated at almost the parametric rate, and so says nothing about a minimax rate. These have
detail of size h^α at every scale h, down to a finest scale far below what a sample resolves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import quad
from scipy.special import comb

from addgp._util.arguments import positive, whole
from addgp.compound.bases import BASES, expand
from addgp.rates import components

Shape = Callable[[NDArray], NDArray]

LARGEST_DIMENSION = 6
_SERIES_TERMS, _BUMP_CELLS, _FINEST = 2**16, 2**20, 2**11


@dataclass(frozen=True)
class Component:
    """`amplitude` × `shape` of the predictors in `columns`. The shape has mean 0 and L2 norm 1 on the unit cube."""

    columns: tuple[int, ...]
    alpha: float
    amplitude: float
    shape: Shape

    def __call__(self, X: NDArray) -> NDArray:
        return self.amplitude * self.shape(X[:, self.columns])


@dataclass(frozen=True)
class Truth:
    """A centred additive function on [0, 1]^p. Call it on an array of rows × p."""

    p: int
    components: tuple[Component, ...]

    @property
    def structure(self) -> list[tuple[int, ...]]:
        """The predictors of each component."""
        return [component.columns for component in self.components]

    def __call__(self, X: ArrayLike) -> NDArray:
        X = np.asarray(X, dtype=float)
        if X.ndim != 2 or X.shape[1] != self.p:
            raise ValueError(f"X must have shape (rows, {self.p}), not {X.shape}.")
        used = X[:, sorted(set().union(*self.structure))]
        if not np.all((used >= 0) & (used <= 1)):
            raise ValueError("X must lie in the unit cube. Scale each column to [0, 1].")
        return np.sum([component(X) for component in self.components], axis=0)


def make_truth(
    p: int,
    alpha: ArrayLike,
    d: ArrayLike,
    lam: ArrayLike = 1.0,
    *,
    overlap: int = 1,
    kind: str = "series",
    norm: str = "holder",
    seed: int = 0,
) -> Truth:
    """Draw a function from Yang and Tokdar's additive class.

    Args:
        p: The number of predictors. The components use the first few.
        alpha: Each component's smoothness, or one number for all.
        d: Each component's number of predictors. The longest of the three lists sets the number of components.
        lam: Each component's magnitude.
        overlap: The most components that a predictor may appear in. Predictors are shared as far as this allows.
        kind: "series" for a cosine series with random signs, or "bumps" for Lemma 6.1's bumps at dyadic widths.
        norm: What `lam` measures: "holder" for the paper's Hölder norm, as `holder_norm` estimates it, or "l2" for
            the component's standard deviation.
        seed: Chooses the signs.
    """
    alpha, d, lam = components(alpha, d, lam)
    if kind not in _KINDS:
        raise ValueError(f"kind must be 'series' or 'bumps', not {kind!r}.")
    if norm not in ("holder", "l2"):
        raise ValueError(f"norm must be 'holder' or 'l2', not {norm!r}.")
    if d.max() > LARGEST_DIMENSION:
        raise ValueError(f"d must be at most {LARGEST_DIMENSION}: above that too few scales fit in memory.")
    structure = _assign_columns(int(whole("p", p)), d.tolist(), int(whole("overlap", overlap)))
    parts = []
    for columns, smoothness, magnitude, rng in zip(
        structure, alpha.tolist(), lam.tolist(), np.random.default_rng(seed).spawn(len(d)), strict=True
    ):
        shape = _KINDS[kind](smoothness, len(columns), rng)
        unit = holder_norm(shape, smoothness, len(columns)) if norm == "holder" else 1.0
        parts.append(Component(columns, smoothness, magnitude / unit, shape))
    return Truth(int(p), tuple(parts))


def holder_norm(function: Shape, alpha: float, d: int) -> float:
    """Estimate the paper's C^α norm of a function on [0, 1]^d, from finite differences at a fixed set of point pairs.

    The suprema are taken over those points only, so the estimate errs low.
    """
    order = int(np.ceil(positive("alpha", alpha))) - 1
    if order > 2:
        raise ValueError(f"Finite differences cannot resolve a Hölder norm for alpha = {alpha} > 3. Use norm='l2'.")
    step = np.finfo(float).eps ** (1 / (order + 2))  # Balances rounding against the error of a difference.
    rng = np.random.default_rng(0)
    pairs = 4000
    x = rng.uniform(0, 1 - order * step, (pairs, d))
    y = np.clip(x + rng.normal(size=x.shape) * _FINEST ** -rng.uniform(size=(pairs, 1)), 0, 1 - order * step)
    points, distances = np.concatenate([x, y]), np.linalg.norm(x - y, axis=1)
    orders = [index for index in product(range(order + 1), repeat=d) if sum(index) <= order]
    shifted = {index: function(points + step * np.array(index)) for index in orders}
    suprema, quotient = 0.0, 0.0
    for index in orders:
        differences = [
            (-1) ** (sum(index) - sum(shift)) * comb(index, shift).prod() * values for shift, values in shifted.items()
        ]
        derivative = np.sum(differences, axis=0) / step ** sum(index)
        suprema += np.abs(derivative).max()
        if sum(index) == order:
            quotient = max(
                quotient, np.max(abs(derivative[:pairs] - derivative[pairs:]) / distances ** (alpha - order))
            )
    return float(suprema + quotient)


def _assign_columns(p: int, sizes: list[int], overlap: int) -> list[tuple[int, ...]]:
    """Give each component the first set of predictors that is new and has room."""
    uses = [0] * min(p, sum(sizes))
    structure: list[tuple[int, ...]] = []
    for size in sizes:
        free = [column for column, count in enumerate(uses) if count < overlap]
        columns = next((choice for choice in combinations(free, size) if choice not in structure), None)
        if columns is None:
            raise ValueError(f"p = {p} predictors ran out for d = {sizes} with overlap = {overlap}. Raise p.")
        structure.append(columns)
        for column in columns:
            uses[column] += 1
    return structure


def _random_series(alpha: float, d: int, rng: np.random.Generator) -> Shape:
    """Σ ±|j + ½|^(−α − d/2) Π √2 cos(π j_i x_i), over j ≠ 0. The energy beyond frequency J falls as J^(−2α).

    The shift by ½ makes a sum over the lattice a midpoint rule, so that the power law holds from low frequencies on.
    """
    side = min(_FINEST, int(_SERIES_TERMS ** (1 / d)))
    frequency = np.linalg.norm(np.indices((side,) * d) + 0.5, axis=0)
    coefficients = rng.choice([-1.0, 1.0], frequency.shape) * frequency ** (-alpha - d / 2)
    coefficients.flat[0] = 0
    return partial(expand, coefficients / np.linalg.norm(coefficients), functions=[_constant_and_cosines] * d)


def _constant_and_cosines(x: NDArray, count: int) -> NDArray:
    return np.column_stack([np.ones(len(x)), BASES["cosine"].functions(x, count - 1)])


def _random_bumps(alpha: float, d: int, rng: np.random.Generator) -> Shape:
    """Σ ±h^α K((x − centre)/h) over grids of 1, 2^d, 4^d, … cells, with Lemma 6.1's kernel K."""
    levels = int(np.log2(min(_FINEST, _BUMP_CELLS ** (1 / d)))) + 1
    heights = [rng.choice([-1.0, 1.0], (2**level,) * d) * 2.0 ** (-alpha * level) for level in range(levels)]
    return partial(_sum_bumps, heights, 1 / _bumps_l2_norm(heights))


def _sum_bumps(heights: list[NDArray], scale: float, x: NDArray) -> NDArray:
    total = np.zeros(len(x))
    for grid in heights:
        cell = np.minimum((x * len(grid)).astype(int), len(grid) - 1)
        total += grid[tuple(cell.T)] * _kernel(2 * (x * len(grid) - cell) - 1).prod(axis=1)
    return scale * total


def _kernel(t: NDArray) -> NDArray:
    """t exp(−1/(1 − t²)) on [−1, 1]. It is odd, so each bump integrates to zero along every axis."""
    return t * np.exp(-1 / np.maximum(1 - t**2, 1e-3))


def _bumps_l2_norm(heights: list[NDArray]) -> float:
    """Levels are not orthogonal, but a bump meets only those inside it, and their inner products factor by axis."""
    d = heights[0].ndim
    squared = quad(lambda t: _kernel(t) ** 2 / 2, -1, 1)[0] ** d * sum(np.mean(grid**2) for grid in heights)
    nodes, weights = np.polynomial.legendre.leggauss(64)
    for coarse, fine in combinations(heights, 2):
        ratio = len(fine) // len(coarse)
        inside_coarse = (2 * np.arange(ratio)[:, None] + nodes + 1) / ratio - 1
        overlaps = np.tile(_kernel(inside_coarse) @ (_kernel(nodes) * weights / 2), len(coarse))
        products = np.kron(coarse, np.ones((ratio,) * d)) * fine
        for _ in range(d):
            products = products @ overlaps
        squared += 2 * products / fine.size
    return float(np.sqrt(squared))


_KINDS = {"series": _random_series, "bumps": _random_bumps}
