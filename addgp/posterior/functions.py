"""Evaluate drawn functions at new rows, on the model's scale, a chunk of rows at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from addgp.engines import Function, Part, SectionBasis, TensorBasis
from addgp.inputs import Design
from addgp.kernels import Waves
from addgp.posterior.interpolation import Interpolant, node_count
from addgp.rows import Rows, subset
from addgp.state import FIRST_GROUP, ColumnSet

CHUNK_CELLS = 4_000_000
IMPUTATIONS = 32


@dataclass(frozen=True)
class Shared:
    """The parts that have one basis, and the draws that they belong to."""

    parts: list[Part]
    draws: Tensor
    training: Rows

    @property
    def basis(self) -> TensorBasis | SectionBasis:
        return self.parts[0].basis

    def features(self, x: Tensor) -> Tensor:
        if isinstance(self.basis, TensorBasis):
            return self.basis.features(x)
        return self.basis.features(x, self.basis.points(self.training.take(self.basis.component.B)))

    def total_mean(self, x: Tensor) -> Tensor:
        return self._total_weights @ self.features(x)

    def means_and_draws(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights = np.stack([part.mean for part in self.parts] + [part.weights for part in self.parts])
        features = self.features(x)
        means, draws = (torch.from_numpy(weights) @ features).split(len(self.parts))
        if isinstance(self.basis, SectionBasis):
            return means, draws + self._prior_draws(x)
        outside = torch.from_numpy(self.basis.uncovered(x.numpy()))
        if len(outside):
            # Put back the variance that truncation dropped, or bands would collapse away from the data.
            draws.index_add_(1, outside, self._prior_draws(x[outside]) - self._held_weights @ features[:, outside])
        return means, draws

    def _prior_draws(self, x: Tensor) -> Tensor:
        return torch.stack([waves(x) for waves in self._waves])

    @cached_property
    def _total_weights(self) -> Tensor:
        return torch.from_numpy(np.sum([part.mean for part in self.parts], 0))

    @cached_property
    def _waves(self) -> list[Waves]:
        return [part.waves() for part in self.parts]

    @cached_property
    def _held_weights(self) -> Tensor:
        """The part of each prior draw that a tensor basis holds."""
        assert isinstance(self.basis, TensorBasis)
        return torch.stack([self.basis.project(waves) for waves in self._waves])


def _summed_means(members: list[Shared], rows: int) -> Callable[[Tensor], Tensor]:
    """The sum of the conditional means of all parts on one B, tabulated if that is cheaper for so many rows."""

    def summed(x: Tensor) -> Tensor:
        step = CHUNK_CELLS // 8 // max(16, *(len(shared.parts[0].mean) for shared in members))
        return torch.cat(
            [reduce(torch.add, (shared.total_mean(piece) for shared in members)) for piece in x.split(step)]
        )

    axes = members[0].basis.axes
    roughest = np.max([shared.basis.component.A for shared in members], 0)
    counts = [node_count(A, axis) for A, axis in zip(roughest, axes, strict=True)]
    # A cell of the table costs about a thirtieth of a feature, and its polynomials about one each.
    cheaper = math.prod(counts) / 30 + sum(counts) < sum(len(shared.parts[0].mean) + 10 for shared in members)
    return Interpolant(summed, counts, axes) if cheaper and rows > max(5000, 4 * math.prod(counts)) else summed


class Functions:
    """A list of drawn functions, arranged for evaluation together.

    A gap in a column that had none in training is averaged over: each draw fills it with a training value.
    """

    def __init__(self, functions: list[Function], group_scales: np.ndarray, training: Rows, seed: int) -> None:
        self.functions, self.group_scales, self.training, self.seed = functions, group_scales, training, seed
        members: dict[Hashable, list[tuple[int, Part]]] = defaultdict(list)
        for s, function in enumerate(functions):
            for part in function.parts:
                c = part.basis.component
                key = id(part.basis) if isinstance(part.basis, TensorBasis) else (c.B, c.A, c.L, len(part.mean))
                members[key].append((s, part))
        self.shared = [
            Shared([part for _, part in pairs], torch.tensor([s for s, _ in pairs]), training)
            for pairs in members.values()
        ]

    def __len__(self) -> int:
        return len(self.functions)

    @cached_property
    def linear(self) -> dict[int, tuple[Tensor, Tensor]]:
        """For each kind of linear term, its mean and drawn coefficients: draws × features. Zero where it is off."""
        stacked = {}
        for kind in sorted({kind for function in self.functions for kind in function.linear}):
            both = np.zeros((2, len(self), self.training.space.linear_size(kind)))
            for s, function in enumerate(self.functions):
                if kind in function.linear:
                    both[:, s] = function.linear[kind].mean, function.linear[kind].weights
            stacked[kind] = torch.from_numpy(both[0]), torch.from_numpy(both[1])
        return stacked

    def chunks(self, design: Design, draws: int | None = None) -> Iterator[tuple[slice, Design]]:
        widths = [len(shared.parts[0].mean) for shared in self.shared] + [m.shape[1] for m, _ in self.linear.values()]
        step = max(1, CHUNK_CELLS // max(draws or len(self), design.unit.shape[1], 60, *widths))
        for start in range(0, len(design.unit), step):
            rows = slice(start, start + step)
            yield rows, subset(design, rows) if step < len(design.unit) else design

    def mean(self, design: Design) -> np.ndarray:
        """The posterior mean of f."""
        space, mean = self.training.space, np.empty(len(design.unit))
        by_set: dict[ColumnSet, list[Shared]] = defaultdict(list)
        for shared in self.shared:
            by_set[shared.basis.component.B].append(shared)
        sums = {B: _summed_means(members, len(mean)) for B, members in by_set.items()}
        for span, chunk in self.chunks(design, draws=1):
            rows = Rows(space, chunk)
            total = torch.zeros(rows.n, dtype=torch.float64)
            for kind, (means, _) in self.linear.items():
                total += means.sum(0) @ rows.linear(kind)
            for B, summed in sums.items():
                total += summed(rows.take(B))
            mean[span] = total.numpy() / len(self)
        gapped = self._gapped_rows(design)
        for span, chunk in self.chunks(subset(design, gapped)):
            mean[gapped[span]] = self._imputed(chunk)[0].mean(0)
        return mean

    def means_and_draws(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's conditional mean of f, and its drawn f, for one chunk: both draws × rows."""
        rows = Rows(self.training.space, design)
        means, draws = torch.zeros(2, len(self), rows.n, dtype=torch.float64)
        for kind, (mean_coefficients, drawn_coefficients) in self.linear.items():
            means.addmm_(mean_coefficients, rows.linear(kind))
            draws.addmm_(drawn_coefficients, rows.linear(kind))
        for shared in self.shared:
            part_means, part_draws = shared.means_and_draws(rows.take(shared.basis.component.B))
            means.index_add_(0, shared.draws, part_means)
            draws.index_add_(0, shared.draws, part_draws)
        result = means.numpy(), draws.numpy()
        self._add_new_groups(design, result[1])
        if len(gapped := self._gapped_rows(design)):
            result[0][:, gapped], result[1][:, gapped] = self._imputed(subset(design, gapped))
        return result

    def _add_new_groups(self, design: Design, draws: np.ndarray) -> None:
        for g, codes in enumerate(design.groups.T):
            for code in np.unique(codes[codes < 0]).tolist():
                normal = np.random.default_rng([self.seed, FIRST_GROUP + g, -code]).standard_normal(len(self))
                draws[:, codes == code] += (self.group_scales[:, g] * normal)[:, None]

    def _unexpected_gaps(self, design: Design) -> np.ndarray:
        gaps = np.isnan(design.unit)
        gaps[:, list(self.training.space.gaps)] = False
        return gaps

    def _gapped_rows(self, design: Design) -> np.ndarray:
        return np.flatnonzero(self._unexpected_gaps(design).any(1))

    def _imputed(self, design: Design) -> np.ndarray:
        gaps, count = self._unexpected_gaps(design), min(IMPUTATIONS, len(self))
        fill = np.zeros((count, gaps.shape[1]))
        for j in np.flatnonzero(gaps.any(0)).tolist():
            levels = (np.random.default_rng([self.seed, j]).permutation(count) + 0.5) / count
            fill[:, j] = np.quantile(self.training.design.unit[:, j], levels, method="inverted_cdf")
        both = np.empty((2, len(self), len(gaps)))
        for i in range(count):
            some = Functions(self.functions[i::count], self.group_scales[i::count], self.training, self.seed + 1 + i)
            both[:, i::count] = some.means_and_draws(
                Design(np.where(gaps, fill[i], design.unit), design.always, design.groups)
            )
        return both
