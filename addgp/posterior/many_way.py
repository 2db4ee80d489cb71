"""Evaluate the many-way terms of many draws at new rows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from addgp._util.memory import empty
from addgp.data.cells import Cells
from addgp.data.rows import Rows
from addgp.engines import Coefficients, Part
from addgp.kernels import FourierDraw
from addgp.kernels.families import LOG2_E, LOWEST_EXPONENT
from addgp.kernels.product import coordinates
from addgp.terms.many_way import ROUGH_DTYPE, Joint, ManyWay

DISTANCES_AT_ONCE, SECTIONS_AT_ONCE = 2**18, 2**17
FOURIER_ROWS = 1024


class JointParts:
    """The many-way terms of all draws. Without cells, the whole table is cell 0."""

    def __init__(self, parts: Iterable[Part], training: Rows, cells: Cells | None, local: list[Coefficients]) -> None:
        self.training, self.cells, self.local = training, cells if local else None, local
        self.parts: dict[str, list[Part]] = defaultdict(list)
        self.terms: dict[str, list[Joint]] = defaultdict(list)
        for part in parts:
            term: Any = part.basis.component
            self.parts[term.kind.name].append(part)
            self.terms[term.kind.name].append(term)

    def __len__(self) -> int:
        return max(map(len, self.parts.values()), default=0)

    def add_total_mean(self, rows: Rows, out: Tensor) -> None:
        for cell, at, some in self._by_cell(rows):
            out[at] += self.total_mean(cell, some)

    def add_means_and_draws(self, rows: Rows, out: Tensor) -> None:
        """To 2 × draws × rows."""
        for cell, at, some in self._by_cell(rows):
            for span, values in self.blocks(cell, some):
                out[..., span if self.cells is None else at[span]] += values

    def total_mean(self, cell: int, rows: Rows) -> Tensor:
        return self.summed_sections(cell, rows, drawn=False)[0].sum(0)

    def blocks(self, cell: int, rows: Rows) -> Iterator[tuple[slice, Tensor]]:
        """The conditional means and the drawn functions, 2 × draws × some rows."""
        result = self.summed_sections(cell, rows, drawn=True)
        result[1] += self.prior_draws(rows)
        yield slice(None), result

    def prior_draws(self, rows: Rows) -> Tensor:
        result = empty(rows.columns, len(self), rows.n).zero_()
        for name, draws in self._prior_draws.items():
            x = rows.take(self.terms[name][0].B)
            for span, (draw, line) in product(slices(rows.n, FOURIER_ROWS), zip(draws, result, strict=True)):
                line[span] += draw(x[span])
        return result

    def points(self, cell: int) -> Rows:
        """The rows on which the kernel's sections are centred."""
        return self.training if self.cells is None else self.training.some(self.cells.points(cell, self.training.n))

    def summed_sections(self, cell: int, rows: Rows, drawn: bool) -> Tensor:
        """Those of the conditional means, and if asked for those of the drawn functions: 1 or 2 × draws × rows."""
        points, result = self.points(cell), empty(rows.columns, len(self), 1 + drawn, rows.n).zero_()
        for name, terms in self.terms.items():
            weights = np.array([[part.mean, part.weights][: 1 + drawn] for part in self.parts[name]])
            if self.cells is not None:
                own = np.array([[each.mean[cell], each.weights[cell]][: 1 + drawn] for each in self.local], dtype=float)
                own[..., -weights.shape[-1] :] += weights
                weights = own
            scaled = torch.from_numpy(weights * np.array([term.L**2 for term in terms])[:, None, None])
            for draws, span, found in correlations(terms, points, rows):
                result[draws, :, span] += scaled[draws] @ found
        return result.transpose(0, 1)

    def _by_cell(self, rows: Rows) -> Iterator[tuple[int, Any, Rows]]:
        """Each cell that has some of the rows, where they are, and those rows."""
        if not self.parts:
            return
        if self.cells is None:
            yield 0, slice(None), rows
            return
        homes = self.cells.of(rows.columns.detach().T.numpy())
        for cell in np.unique(homes).tolist():
            at = np.flatnonzero(homes == cell)
            yield cell, at, rows.some(at)

    @cached_property
    def _prior_draws(self) -> dict[str, list[FourierDraw]]:
        return {name: [part.prior_draw() for part in parts] for name, parts in self.parts.items()}


def correlations(terms: list[Joint], points: Rows, rows: Rows) -> Iterator[tuple[slice, slice, Tensor]]:
    """Blocks of terms × points × rows, for terms of one kind, which share the distances. Each overwrites the last."""
    kind, rates = terms[0].kind, np.array([-LOG2_E * term.rates for term in terms])
    width = 16 * max(1, DISTANCES_AT_ONCE // 16 // points.n // max(rates.shape[1], 4))
    depth = min(len(terms), max(4, rates.shape[1] // 4, SECTIONS_AT_ONCE // points.n // min(width, rows.n)))
    if kind.separate:
        (left, owners), (right, _) = _lines(kind, points), _lines(kind, rows)
        rates, room = rates[:, owners], empty(left, len(left) * points.n * min(width, rows.n))
        levels = [k for k, axis in enumerate(rows.axes(kind.B)) if axis.levels]
    single, double = (
        empty(rows.columns, depth * points.n * width, dtype=each) for each in (ROUGH_DTYPE, torch.float64)
    )
    for span in slices(rows.n, width):
        if kind.separate:
            distances = _front(room, len(left), points.n, right[:, span].shape[1])
            torch.sub(left[:, :, None], right[:, None, span], out=distances)
            distances.abs_() if kind.kernel.power == 1 else distances.square_()
            for k in levels:
                distances[k].clamp_(max=1)
        else:
            distances = kind.distances(points, rows.some(span)).nan_to_num_()
        for some in slices(len(terms), depth):
            exponents = distances.new_tensor(rates[some])
            found = _front(double if distances.dtype == double.dtype else single, len(exponents), *distances.shape[1:])
            torch.mm(exponents, distances.flatten(1), out=found.flatten(1)).clamp_(min=LOWEST_EXPONENT).exp2_()
            yield some, span, found if found.dtype == double.dtype else _front(double, *found.shape).copy_(found)


def _lines(kind: ManyWay, rows: Rows) -> tuple[Tensor, list[int]]:
    """Coordinates × rows, and the column of each. After the columns come the marks of their missing values."""
    lines, marks = rows.columns[list(kind.B)], {}
    for k, axis in enumerate(rows.axes(kind.B)):
        if axis.missing_at is not None:
            marks[k], lines[k] = coordinates(lines[k], axis)
    stacked = torch.vstack([lines, *marks.values()]).nan_to_num_()
    return stacked.to(ROUGH_DTYPE if kind.kernel.power == 1 else torch.float64), [*range(len(lines)), *marks]


def _front(room: Tensor, *shape: int) -> Tensor:
    return room[: math.prod(shape)].view(shape)


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
