"""Evaluate drawn functions at new rows, on the model's scale, a chunk of rows at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from addgp.data import Design
from addgp.data.cells import Cells
from addgp.data.rows import ColumnSet, Rows, subset
from addgp.engines import Function, Part
from addgp.kernels import FourierDraw, SectionBasis, TensorBasis
from addgp.posterior.interpolation import Interpolant, node_count
from addgp.posterior.many_way import JointParts
from addgp.terms import LinearTerm
from addgp.terms.many_way import Joint

CHUNK_CELLS = 4_000_000
IMPUTATIONS = 32
ROUNDING = 2e-16
FIRST_STREAM = 3  # saved models hold only the seed from which new levels are drawn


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
        return torch.stack([draw(x) for draw in self._fourier_draws])

    @cached_property
    def _total_weights(self) -> Tensor:
        return torch.from_numpy(np.sum([part.mean for part in self.parts], 0))

    @cached_property
    def _fourier_draws(self) -> list[FourierDraw]:
        return [part.prior_draw() for part in self.parts]

    @cached_property
    def _held_weights(self) -> Tensor:
        """The part of each prior draw that a tensor basis holds."""
        assert isinstance(self.basis, TensorBasis)
        return torch.stack([self.basis.project(draw) for draw in self._fourier_draws])


def _summed_means(members: list[Shared], rows: int) -> Callable[[Tensor], Tensor]:
    """The sum of the conditional means of all parts on one B, tabulated if that is cheaper for so many rows."""

    def summed(x: Tensor) -> Tensor:
        step = CHUNK_CELLS // 8 // max(16, *(len(shared.parts[0].mean) for shared in members))
        return torch.cat(
            [reduce(torch.add, (shared.total_mean(piece) for shared in members)) for piece in x.split(step)]
        )

    axes = members[0].basis.axes
    roughest = np.max([shared.basis.component.bandwidths(ROUNDING) for shared in members], 0)
    counts = [node_count(bandwidth, axis) for bandwidth, axis in zip(roughest, axes, strict=True)]
    # A cell of the table costs about a thirtieth of a feature, and its polynomials about one each.
    cheaper = math.prod(counts) / 30 + sum(counts) < sum(len(shared.parts[0].mean) + 10 for shared in members)
    return Interpolant(summed, counts, axes) if cheaper and rows > max(5000, 4 * math.prod(counts)) else summed


class Functions:
    """A list of drawn functions, arranged for evaluation together.

    Where a column that was complete in training has a missing value, each draw fills in a training value.
    """

    def __init__(
        self,
        functions: list[Function],
        amplitudes: dict[LinearTerm, np.ndarray],
        training: Rows,
        seed: int,
        cells: Cells | None = None,
    ) -> None:
        self.functions, self.amplitudes, self.training, self.seed = functions, amplitudes, training, seed
        members: dict[Hashable, list[tuple[int, Part]]] = defaultdict(list)
        joint: dict[str, list[Part]] = defaultdict(list)
        for s, function in enumerate(functions):
            for part in function.parts:
                if isinstance(c := part.basis.component, Joint):
                    joint[c.kind.name].append(part)
                    continue
                key = (
                    id(part.basis)
                    if isinstance(part.basis, TensorBasis)
                    else (c.B, c.A, c.L, c.kernel.name, len(part.mean))
                )
                members[key].append((s, part))
        self.cells, local = cells, [function.local for function in functions if function.local]
        self.joint = [JointParts(parts, training, cells if local else None, local) for parts in joint.values()]
        self.shared = [
            Shared([part for _, part in pairs], torch.tensor([s for s, _ in pairs]), training)
            for pairs in members.values()
        ]

    def __len__(self) -> int:
        return len(self.functions)

    @cached_property
    def linear(self) -> dict[LinearTerm, tuple[Tensor, Tensor]]:
        """Each linear term's mean and drawn coefficients, if some draw has it: draws × features, 0 where it is off."""
        stacked = {}
        for kind in (kind for kind, amplitudes in self.amplitudes.items() if amplitudes.any()):
            both = np.zeros((2, len(self), kind.size(self.training.domain)))
            for s, function in enumerate(self.functions):
                if found := function.linear.get(kind.name):
                    both[:, s] = found.mean, found.weights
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
        domain, mean = self.training.domain, np.empty(len(design.unit))
        by_set: dict[ColumnSet, list[Shared]] = defaultdict(list)
        for shared in self.shared:
            by_set[shared.basis.component.B].append(shared)
        sums = {B: _summed_means(members, len(mean)) for B, members in by_set.items()}
        for span, chunk in self.chunks(design, draws=1):
            rows = Rows.of(domain, chunk)
            total = torch.zeros(rows.n, dtype=torch.float64)
            for kind, (means, _) in self.linear.items():
                total += means.sum(0) @ kind.on(rows)
            for parts in self.joint:
                total += parts.values(rows, drawn=False)[0].sum(0)
            for B, summed in sums.items():
                total += summed(rows.take(B))
            mean[span] = total.numpy() / len(self)
        incomplete = self._incomplete_rows(design)
        for span, chunk in self.chunks(subset(design, incomplete)):
            mean[incomplete[span]] = self._imputed(chunk)[0].mean(0)
        return mean

    def means_and_draws(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's conditional mean of f, and its drawn f, for one chunk: both draws × rows."""
        rows = Rows.of(self.training.domain, design)
        means, draws = torch.zeros(2, len(self), rows.n, dtype=torch.float64)
        for kind, (mean_coefficients, drawn_coefficients) in self.linear.items():
            means.addmm_(mean_coefficients, kind.on(rows))
            draws.addmm_(drawn_coefficients, kind.on(rows))
        for shared in self.shared:
            part_means, part_draws = shared.means_and_draws(rows.take(shared.basis.component.B))
            means.index_add_(0, shared.draws, part_means)
            draws.index_add_(0, shared.draws, part_draws)
        for parts in self.joint:
            part_means, part_draws = parts.values(rows, drawn=True)
            means, draws = means + part_means, draws + part_draws
        result = means.numpy(), draws.numpy()
        self._add_new_levels(rows, result[1])
        if len(incomplete := self._incomplete_rows(design)):
            result[0][:, incomplete], result[1][:, incomplete] = self._imputed(subset(design, incomplete))
        return result

    def at(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """`means_and_draws` for any number of rows."""
        means, draws = zip(*(self.means_and_draws(chunk) for _, chunk in self.chunks(design)), strict=True)
        return np.hstack(means), np.hstack(draws)

    def _add_new_levels(self, rows: Rows, draws: np.ndarray) -> None:
        coded = [(kind, levels.numpy()) for kind in self.linear if (levels := kind.new_levels(rows)) is not None]
        for stream, (kind, codes) in enumerate(coded, FIRST_STREAM):
            for code in np.unique(codes[codes > 0]).tolist():
                normal = np.random.default_rng([self.seed, stream, code]).standard_normal(len(self))
                draws[:, codes == code] += (self.amplitudes[kind] * normal)[:, None]

    def _newly_missing(self, design: Design) -> np.ndarray:
        missing = np.isnan(design.unit)
        missing[:, list(self.training.domain.missing_at)] = False
        return missing

    def _incomplete_rows(self, design: Design) -> np.ndarray:
        return np.flatnonzero(self._newly_missing(design).any(1))

    def _imputed(self, design: Design) -> np.ndarray:
        missing, count = self._newly_missing(design), min(IMPUTATIONS, len(self))
        fill = np.zeros((count, missing.shape[1]))
        for j in np.flatnonzero(missing.any(0)).tolist():
            levels = (np.random.default_rng([self.seed, j]).permutation(count) + 0.5) / count
            fill[:, j] = np.quantile(self.training.columns[j].numpy(), levels, method="inverted_cdf")
        both = np.empty((2, len(self), len(missing)))
        for i in range(count):
            amplitudes = {kind: values[i::count] for kind, values in self.amplitudes.items()}
            some = Functions(self.functions[i::count], amplitudes, self.training, self.seed + 1 + i, self.cells)
            both[:, i::count] = some.means_and_draws(
                Design(np.where(missing, fill[i], design.unit), design.always, design.groups)
            )
        return both
