"""The aggregate's weights in regression, where each weak estimator is a least-squares projection."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from addgp.compound.features import LeastSquares
from addgp.compound.prior import Family, Model, Variables, kept_levels
from addgp.mcmc.screening import Screen

_LARGEST_DIMENSION = 1000
# Residuals come from inner products, which lose half the digits. Relative to the variance of y.
_LEAST_VARIANCE = 1e-10
_SUGGESTIONS = 12
_SCREEN_BUDGET = 2e9  # Multiplications that a thorough screen may spend beyond its one pass over all pairs.


class RegressionProblem:
    """The weights exp(−(RSS + 2σ² dimension) / 4σ²) π of projections of a standardised y.

    The dimension counts terms that a projection drops as redundant too. Otherwise high cut-offs would be free.

    While `variance` is None, σ is unknown and the weight is a pilot's: the profile likelihood, with the corrected AIC
    penalty and the same prior. At the aggregate's own temperature, a first guess of σ that is too high would hide
    every atom of a function that has many.
    """

    def __init__(self, least_squares: LeastSquares, prior: Family, variance: float | None) -> None:
        self.least_squares, self.prior, self.variance = least_squares, prior, variance
        self.n = len(least_squares.y)
        self._screen = Screen(torch.from_numpy(least_squares.unit.T))
        self._fits: dict[frozenset, tuple[float, int]] = {}

    def dimension(self, model: Model) -> int:
        width = self.least_squares.bases.width
        levels = kept_levels(model).items()
        return 1 + sum(math.prod(width(column, level) for column in support) for support, level in levels)

    def log_weight(self, model: Model) -> float:
        log_prior = self.prior.log_probability(model)
        if log_prior == -math.inf:
            return log_prior
        dimension = self.dimension(model)
        if dimension > min(self.n // 2, _LARGEST_DIMENSION):
            return -math.inf
        mean_square = self._fit(model)[0]
        if self.variance is None:
            return log_prior - self.n * (math.log(mean_square) / 2 + (dimension + 1) / (self.n - dimension - 2))
        return log_prior - self.n * mean_square / (4 * self.variance) - dimension / 2

    def residual_variance(self, model: Model) -> float:
        mean_square, rank = self._fit(model)
        return mean_square * self.n / (self.n - rank)

    def suggest(self, model: Model, thorough: bool) -> Iterator[Variables]:
        """Columns that explain the residual, alone or times something in the model; if thorough, pairs and triples."""
        residual = torch.from_numpy(self.least_squares.residual(model)).float()
        polynomials = self._screen.polynomials
        active = sorted({column for atom in model for column in atom})
        yield from self._extend((), residual[None], _SUGGESTIONS)
        for column in active:
            yield from self._extend((column,), residual * polynomials[:2, column], 1)
        for atom in model:
            if len(atom) > 1:
                yield from self._extend(atom, (residual * polynomials[0, list(atom)].prod(0))[None], 1)
        # Polynomials of a category's codes, or of a column whose missing values matter, can miss an effect altogether.
        bases = self.least_squares.bases
        if thorough:
            yield from ((column,) for column in np.flatnonzero(bases.categorical | bases.missing).tolist())
            yield from self._interactions(residual, active)

    def _fit(self, model: Model) -> tuple[float, int]:
        """The mean squared residual and the rank."""
        key = frozenset(model.items())
        if key not in self._fits:
            projection = self.least_squares.project(model)
            self._fits[key] = max(projection.mean_squared_residual, _LEAST_VARIANCE), len(projection.terms)
        return self._fits[key]

    def _extend(self, stem: Variables, residuals: torch.Tensor, count: int) -> list[Variables]:
        scores = self._screen.column_scores(residuals).sum(0)
        scores[list(stem)] = -1
        best = scores.topk(min(count, len(scores) - len(stem))).indices.tolist()
        return [tuple(sorted((*stem, column))) for column in best]

    def _interactions(self, residual: torch.Tensor, active: list[int]) -> Iterator[Variables]:
        if self.prior.largest_atom < 2:
            return
        screen = self._screen
        passes = _SCREEN_BUDGET / (self.n * screen.p**2)
        for degree in range(1, max(1, min(screen.degree, int(math.sqrt(passes)))) + 1):
            yield from (pair for pair, _ in screen.top_pairs(residual, _SUGGESTIONS // 2, degree=degree))
        if self.prior.largest_atom > 2:
            for column in range(screen.p) if screen.p <= min(passes, 100) else active[: int(4 * passes)]:
                for pair, _ in screen.top_pairs(residual * screen.polynomials[0, column], 1):
                    yield tuple(sorted({column, *pair}))
