"""A few draws as exact GPs that are evaluated together, differentiably, and can take in further observations."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
import torch
from linear_operator.utils.cholesky import psd_safe_cholesky
from torch import Tensor

from addgp._util.memory import require_memory
from addgp.data.rows import Rows
from addgp.posterior.covariances import Covariances, Points
from addgp.posterior.exact_gp import check_one_function
from addgp.posterior.fit import Fit
from addgp.posterior.inputs import InputReader, as_inputs

USUAL_DRAWS = 16
# Factoring costs n³ a draw. Many rows also fix the state well, so that a few draws then stand for all.
AFFORDABLE_CUBES = USUAL_DRAWS * 2000**3
BAND_ROWS = 256
ROUNDING = 1e-13  # of the prior variance, which a posterior variance is the small remainder of


class Located(NamedTuple):
    """Some rows, with all that their covariance with other rows needs."""

    mean: Tensor  # batch × draws × rows
    parts: list[tuple[Rows, Points, Tensor]]  # for each table, with the whitened covariances with its training rows
    update: Tensor | None = None  # the same for the further observations


class Further(NamedTuple):
    """Observations beyond the training rows. `y` and `noise` are batch × draws × rows, and all batches broadcast."""

    x: Tensor
    y: Tensor
    noise: Tensor
    at: Located
    factor: Tensor
    white: Tensor


class Gaussians:
    """The law of f given each of `draws` evenly spaced states. Inputs are those of `as_inputs`.

    f is on the scale of the first fit's model: the user's link scale is `centre` + `unit`·f. A pool has several `fits`.
    """

    def __init__(self, fits: list[Fit], draws: int | None = None) -> None:
        self.fit = fit = fits[0]
        check_one_function(fit)
        n, each = fit.problem.n, len(fit.draws)
        draws = int(np.clip(AFFORDABLE_CUBES // n**3, 1, USUAL_DRAWS)) if draws is None else draws
        chosen = np.unique(((np.arange(draws) + 0.5) * each * len(fits) / draws).astype(int))
        self.count, (owners, own) = len(chosen), np.divmod(chosen, each)
        require_memory(
            8 * n * n * (2 * self.count + 1), f"A model of {self.count} draws on {n:,} rows", "Use fewer of either."
        )
        self.centre, self.unit = fit.centre + fit.unit * fit.baseline, fit.unit
        self.tables = [_Table(fits[k], own[owners == k].tolist(), self) for k in np.unique(owners).tolist()]
        self.inputs = as_inputs(fit.encoder, fit.problem.design)
        self.further: Further | None = None

    def locate(self, x: Tensor) -> Located:
        """For batch × rows × columns."""
        at = self._before_further(x)
        if (further := self.further) is None:
            return at
        update = torch.linalg.solve_triangular(further.factor, self._between(further.at, at)[0], upper=False)
        return Located(at.mean + (further.white * update).sum(-2), at.parts, update)

    def between(self, left: Located, right: Located) -> Tensor:
        """The covariance of f: batch × draws × left's rows × right's rows."""
        covariance, prior = self._between(left, right)
        if left.update is not None and right.update is not None:
            covariance = covariance - left.update.mT @ right.update
        return covariance + torch.diag_embed(ROUNDING * prior.diagonal(0, -2, -1)) if left is right else covariance

    def noise(self, at: Located) -> Tensor:
        """The variance of a new response of typical weight about f: batch × draws × rows."""
        each = zip(self.tables, at.parts, strict=True)
        return torch.cat([table.noise(rows, points.features.shape[:-1]) for table, (rows, points, _) in each], -2)

    def given(self, x: Tensor, y: Tensor, noise: Tensor) -> Self:
        """The same states, after seeing f(x) plus noise of these variances."""
        if self.further is not None:
            x = _joined(self.further.x, x, -2)
            y, noise = _joined(self.further.y, y, -1), _joined(self.further.noise, noise, -1)
        other, at = copy(self), self._before_further(x)
        factor = psd_safe_cholesky(self.between(at, at) + torch.diag_embed(noise))
        white = torch.linalg.solve_triangular(factor, (y - at.mean)[..., None], upper=False)
        other.further = Further(x, y, noise, at, factor, white)
        return other

    def relevances(self) -> np.ndarray:
        """For each of the table's columns, about how much f varies with it."""
        encoder = self.fit.encoder
        found = np.mean([table.prior.relevances(len(encoder.predictors)) for table in self.tables], 0)
        by_label = dict(zip(encoder.predictors, found.tolist(), strict=True))
        return np.array([by_label.get(label, 0.0) for label in encoder.columns])

    def _before_further(self, x: Tensor) -> Located:
        means, parts = zip(*(table.locate(x) for table in self.tables), strict=True)
        return Located(torch.cat(means, -2), list(parts))

    def _between(self, left: Located, right: Located) -> tuple[Tensor, Tensor]:
        """Given the training rows, and before them."""
        priors, explained = [], []
        for table, (_, ours, u), (_, theirs, v) in zip(self.tables, left.parts, right.parts, strict=True):
            priors.append(table.prior.between(ours, theirs) * table.scale**2)
            explained.append(torch.einsum("...qn,...rn->...qr", u, v))
        prior = torch.cat(priors, -3)
        return prior - torch.cat(explained, -3), prior


class _Table:
    """The draws of one fit, with their training covariances factored."""

    def __init__(self, fit: Fit, indices: list[int], whole: Gaussians) -> None:
        problem, self.fit = fit.problem, fit
        self.scale, self.shift = (
            fit.unit / whole.unit,
            (fit.centre + fit.unit * fit.baseline - whole.centre) / whole.unit,
        )
        self.reader = InputReader(fit.domain, whole.fit.encoder)
        self.prior = Covariances([fit.states[s] for s in indices], problem.rows)
        self.training = self.prior.points(problem.rows)
        self.curves, variances = [fit.draws[s].noise.curves for s in indices], fit.sigmas[indices, None] ** 2
        self.variances = torch.from_numpy(variances * self.scale**2 / problem.typical_weight)
        pseudo = [fit.pseudo_data(s, np.random.default_rng([fit.run.seed, s])) for s in indices]
        precisions = np.array([np.ones(problem.n) if each.precision is None else each.precision for each in pseudo])
        self.factor = psd_safe_cholesky(self._lower_triangle(torch.from_numpy(variances / precisions)))
        targets = torch.from_numpy(np.array([each.target for each in pseudo]))
        self.white = torch.linalg.solve_triangular(self.factor, targets[..., None], upper=False)

    def locate(self, x: Tensor) -> tuple[Tensor, tuple[Rows, Points, Tensor]]:
        rows, shape = self.reader(x), x.shape[:-1]
        flat = self.prior.points(rows)
        cross = self.prior.between(flat, self.training)
        white = torch.linalg.solve_triangular(self.factor, cross.mT, upper=False).mT * self.scale
        mean = self.shift + (white @ self.white)[..., 0].unflatten(1, shape).movedim(0, -2)
        return mean, (rows, flat.shaped(shape), white.unflatten(1, shape).movedim(0, -3))

    def noise(self, rows: Rows, shape: torch.Size) -> Tensor:
        factors = self.fit.problem.spread.at(self.curves, rows.columns.detach().T.numpy())
        return (self.variances * torch.from_numpy(factors) ** 2).unflatten(1, shape).movedim(0, -2)

    def _lower_triangle(self, noise: Tensor) -> Tensor:
        """Of the training covariances: all that the factorisation reads."""
        n, points = self.fit.problem.n, self.training
        matrix = torch.zeros(self.prior.count, n, n, dtype=torch.float64).mT  # in LAPACK's order
        for start in range(0, n, BAND_ROWS):
            band, below = slice(start, start + BAND_ROWS), slice(start, n)
            matrix.mT[:, band, below] = self.prior.between(points.some(band), points.some(below))
        matrix.diagonal(0, -2, -1).add_(noise)
        return matrix


def _joined(first: Tensor, second: Tensor, dim: int) -> Tensor:
    batch = torch.broadcast_shapes(first.shape[:dim], second.shape[:dim])
    return torch.cat([each.expand(*batch, *each.shape[dim:]) for each in (first, second)], dim)
