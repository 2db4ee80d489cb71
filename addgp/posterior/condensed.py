"""The many-way terms of all draws through one kernel, for questions that take each row by itself.

Every draw has a kernel of its own, so a new row costs draws × training rows exponentials. Here each draw is evaluated
at the training rows alone, and carried from there by the average of their kernels: the best linear prediction under
their mixture. What that leaves open at a new row is normal, with a variance that has no Monte Carlo error. It is the
same normal variable at all rows, so these are not joint draws.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from addgp._util.memory import empty
from addgp.data.rows import Rows, evenly_spaced
from addgp.engines import Part
from addgp.posterior.many_way import JointParts, correlations, slices
from addgp.terms.many_way import Joint

KERNELS = 4  # of each kind, to stand for the average; a power of two
FEWEST_DRAWS = 10 * KERNELS  # with fewer there is little to save
NUGGET = 1e-3  # of the noise variance, by which no variance of f grows more than this share
# Beyond this error of the mean, in sds of what the training rows leave open, the draws are evaluated after all.
PROBES, TOLERANCE = 32, 0.1
SINGLE_ROUNDING = 2e-6  # the share of the prior variance by which single precision can miss the open one
BLOCK_ROWS = 256


class Condensed(JointParts):
    """It takes the place of `exact`, and hands back to it any cell where it would miss."""

    def __init__(self, exact: JointParts, noise_variance: float, seed: int, kernels: int = KERNELS) -> None:
        super().__init__([], exact.training, exact.cells, exact.local)
        self.exact, self.parts = exact, exact.parts
        self.kernels = [_central_terms(terms, kernels) for terms in exact.terms.values()]
        self.nugget, self.seed, self._bridges = NUGGET * noise_variance, seed, dict[int, Bridge]()

    def total_mean(self, cell: int, rows: Rows) -> Tensor:
        if not (bridge := self.bridge(cell)).is_faithful:
            return self.exact.total_mean(cell, rows)
        return len(self) * torch.cat([bridge.mean_weights @ sections for sections in bridge.sections(rows)])[: rows.n]

    def blocks(self, cell: int, rows: Rows) -> Iterator[tuple[slice, Tensor]]:
        if not (bridge := self.bridge(cell)).is_faithful:
            yield from self.exact.blocks(cell, rows)
            return
        for span, sections in zip(slices(rows.n, BLOCK_ROWS), bridge.sections(rows), strict=True):
            yield span, bridge.means_and_draws(sections, self._normals)[..., : rows.n - span.start]

    def bridge(self, cell: int) -> Bridge:
        if cell not in self._bridges:
            self._bridges[cell] = Bridge(self, cell)
        return self._bridges[cell]

    @cached_property
    def _normals(self) -> Tensor:
        scores = special.ndtri((np.random.default_rng(self.seed).permutation(len(self)) + 0.5) / len(self))
        return torch.from_numpy(scores / scores.std())


class Bridge:
    """From the points of one cell to new rows in it."""

    def __init__(self, condensed: Condensed, cell: int) -> None:
        self.exact, self.kernels, self.cell = condensed.exact, condensed.kernels, cell
        self.points, terms = self.exact.points(cell), [term for terms in self.kernels for term in terms]
        self.variance = sum(term.L**2 for term in terms)
        matrix = self._all_sections(self.points)
        matrix.diagonal().add_(condensed.nugget + sum(term.L**2 * term.rounding for term in terms))
        factor, self._failed = torch.linalg.cholesky_ex(matrix)
        at_points = self.exact.summed_sections(cell, self.points, drawn=True)
        self.mean_weights = torch.cholesky_solve(at_points[0].mean(0)[:, None], factor)[:, 0]
        self._factor = factor.float() if SINGLE_ROUNDING * self.variance < condensed.nugget else factor
        self._about_mean = (at_points - at_points[0].mean(0)).to(self._factor)  # without the prior draws

    def sections(self, rows: Rows) -> Iterator[Tensor]:
        """The average kernel, in blocks of points × rows.

        The last is filled up with copies. Rounding depends on a matrix's shape, and an answer must not depend on how
        many rows were asked about.
        """
        for start in range(0, rows.n, BLOCK_ROWS):
            some = rows.some(np.arange(start, start + BLOCK_ROWS).clip(max=rows.n - 1))
            total = empty(some.columns, self.points.n, some.n).zero_()
            for terms in self.kernels:
                B, kind = terms[0].B, terms[0].kind
                if kind.separate and kind.kernel.power == 2:  # one product each is quicker than the distances
                    for term in terms:
                        total += term.covariance(self.points.take(B), some.take(B), some.axes(B))
                    continue
                variances = total.new_tensor([term.L**2 for term in terms])
                for part, within, found in correlations(terms, self.points, some):
                    total[:, within] += torch.tensordot(variances[part], found, 1)
            yield total

    def means_and_draws(self, sections: Tensor, normals: Tensor) -> Tensor:
        mean, white = self.mean_weights @ sections, self._whitened(sections)
        result = (self._deviations @ white.float()).double().unflatten(0, (2, -1))
        unseen = (self.variance - white.square_().sum(0).double()).clamp_(min=0).sqrt_()
        result[0] -= result[0].mean(0)  # their rounding must not move the mean
        result[1].addr_(normals, unseen)
        return result.add_(mean)

    @cached_property
    def is_faithful(self) -> bool:
        """Tried on rows that take each column from one of two points."""
        rng, columns = np.random.default_rng(0), self.points.columns
        count = self.points.n - (len(self.exact.cells.inducing) if self.exact.cells else 0)
        first, second = (self.points.some(rng.integers(count, size=PROBES)) for _ in range(2))
        crossed = first.columns.where(torch.from_numpy(rng.random((len(columns), PROBES)) < 0.5), second.columns)
        probes = replace(first, columns=crossed, _cache={})
        means, sections = self.exact.summed_sections(self.cell, probes, drawn=False)[0], self._all_sections(probes)
        variances = means.var(0) + self.variance - self._whitened(sections).square().sum(0)
        errors = self.mean_weights @ sections - means.mean(0)
        return not self._failed and bool(errors @ errors <= TOLERANCE**2 * variances.sum())

    def _all_sections(self, rows: Rows) -> Tensor:
        return torch.cat(list(self.sections(rows)), 1)[:, : rows.n]

    def _whitened(self, values: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._factor.T, values.T.to(self._factor), upper=True, left=False).T

    @cached_property
    def _deviations(self) -> Tensor:
        """Of the conditional means and then of the draws, about the mean. Whitened, they need only single precision."""
        means, draws = self._about_mean
        return self._whitened(torch.cat([means, draws + self.exact.prior_draws(self.points)]).T).T.float()


def mean_parts(exact: JointParts, noise_variance: float) -> list[Part]:
    """A few parts whose means add up to about the posterior mean of the many-way terms, less any detail in cells."""
    parts = [part for each in exact.parts.values() for part in each]
    if len(exact) > FEWEST_DRAWS:
        basis: Any = parts[0].basis
        centres = exact.training if basis.centres is None else exact.training.some(basis.centres)
        bridge = Condensed(JointParts(parts, centres, None, []), noise_variance, 0, kernels=1).bridge(0)
        if bridge.is_faithful:
            weights = bridge.mean_weights.numpy()
            return [Part(replace(basis, component=term), weights, weights, 0) for (term,) in bridge.kernels]
    chosen = evenly_spaced(len(exact), FEWEST_DRAWS)
    return [replace(each[s], mean=each[s].mean / len(chosen)) for each in exact.parts.values() for s in chosen]


def _central_terms(terms: list[Joint], count: int) -> list[Joint]:
    """A few terms of one kind whose sum is about the average of all. Each stands for those with similar rates."""
    rates, variances = np.array([term.rates for term in terms]), np.array([term.L**2 for term in terms])
    found, first = [], terms[0]
    for group in _alike(np.sqrt(rates), np.arange(len(terms)), count):
        mean = np.average(rates[group], 0, variances[group])
        A = np.broadcast_to((mean / first.kind.kernel.rate) ** (1 / first.kind.kernel.power), len(first.B))
        found.append(replace(first, A=tuple(A.tolist()), L=(variances[group].sum() / len(terms)) ** 0.5, rates=mean))
    return found


def _alike(points: np.ndarray, members: np.ndarray, count: int) -> list[np.ndarray]:
    """Equal groups, by halving along the direction of the greatest spread."""
    if count == 1:
        return [members]
    centred = points[members] - points[members].mean(0)
    halves = np.array_split(members[np.argsort(np.linalg.svd(centred, full_matrices=False)[0][:, 0])], 2)
    return [group for half in halves for group in _alike(points, half, count // 2)]
