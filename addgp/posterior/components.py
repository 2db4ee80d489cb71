"""Evaluate the components of many draws at new rows. Consecutive draws often have one basis."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import ColumnSet, Rows
from addgp.engines import Part
from addgp.kernels import Component, FourierDraw, SectionBasis, TensorBasis
from addgp.posterior.interpolation import TabulatedSum

BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Shared:
    """The parts that have one basis, and the draws that they belong to."""

    parts: list[Part]
    draws: Tensor
    training: Rows

    @property
    def basis(self) -> TensorBasis | SectionBasis:
        return self.parts[0].basis

    @property
    def component(self) -> Component:
        return self.basis.component

    @property
    def size(self) -> int:
        return len(self.parts[0].mean)

    @cached_property
    def total_weights(self) -> np.ndarray:
        """Of the sum of the conditional means."""
        return np.sum([part.mean for part in self.parts], 0)

    def add_total_mean(self, x: Tensor, out: Tensor) -> None:
        for rows in self._blocks(len(x)):
            out[0, rows] += torch.from_numpy(self.total_weights) @ self._features(x[rows])

    def add_means_and_draws(self, x: Tensor, out: Tensor) -> None:
        """`out` has a line for each draw's conditional mean, and then one for each drawn function."""
        weights = torch.from_numpy(np.stack([part.mean for part in self.parts] + [part.weights for part in self.parts]))
        drawn = self.draws + len(out) // 2
        for rows in self._blocks(len(x)):
            values = weights @ self._features(x[rows])
            if isinstance(self.basis, SectionBasis):
                values[len(drawn) :] += self._prior_draws(x[rows])
            out[:, rows].index_add_(0, torch.cat([self.draws, drawn]), values)
        if isinstance(self.basis, TensorBasis) and len(outside := self.basis.uncovered(x.numpy())):
            # Put back the variance that truncation dropped, or bands would collapse away from the data.
            dropped = self._prior_draws(x[outside]) - self._held_weights @ self._features(x[outside])
            out.index_put_((drawn[:, None], torch.from_numpy(outside)), dropped, accumulate=True)

    def _blocks(self, rows: int) -> Iterable[slice]:
        step = max(256, BLOCK_CELLS // self.size)
        return (slice(start, start + step) for start in range(0, rows, step))

    def _features(self, x: Tensor) -> Tensor:
        if isinstance(self.basis, TensorBasis):
            return self.basis.features(x)
        return self.basis.features(x, self.basis.points(self.training.take(self.component.B)))

    def _prior_draws(self, x: Tensor) -> Tensor:
        return torch.stack([draw(x) for draw in self._fourier_draws])

    @cached_property
    def _fourier_draws(self) -> list[FourierDraw]:
        return [part.prior_draw() for part in self.parts]

    @cached_property
    def _held_weights(self) -> Tensor:
        """The part of each prior draw that a tensor basis holds."""
        assert isinstance(self.basis, TensorBasis)
        return torch.stack([self.basis.project(draw) for draw in self._fourier_draws])


class ComponentParts:
    """From each part with the number of its draw."""

    def __init__(self, parts: Iterable[tuple[int, Part]], training: Rows) -> None:
        by_basis: dict[Hashable, list[tuple[int, Part]]] = defaultdict(list)
        for s, part in parts:
            c, is_tensor = part.basis.component, isinstance(part.basis, TensorBasis)
            by_basis[id(part.basis) if is_tensor else (c.B, c.A, c.L, c.kernel.name, len(part.mean))].append((s, part))
        self.by_set: dict[ColumnSet, list[Shared]] = defaultdict(list)
        for pairs in by_basis.values():
            shared = Shared([part for _, part in pairs], torch.tensor([s for s, _ in pairs]), training)
            self.by_set[shared.component.B].append(shared)
        self._means = {B: TabulatedSum(B, each, Shared.add_total_mean, training) for B, each in self.by_set.items()}
        self._draws = {
            B: TabulatedSum(B, each, Shared.add_means_and_draws, training, _has_no_prior_draw)
            for B, each in self.by_set.items()
        }

    def add_total_mean(self, rows: Rows, out: Tensor) -> None:
        for B, means in self._means.items():
            means.add_to(out[None], rows.take(B))

    def add_means_and_draws(self, rows: Rows, out: Tensor) -> None:
        """To 2 × draws × rows."""
        for B, draws in self._draws.items():
            draws.add_to(out.flatten(0, 1), rows.take(B))


def _has_no_prior_draw(shared: Shared) -> bool:
    """Its frequencies go beyond the kernel's own."""
    return isinstance(shared.basis, TensorBasis)
