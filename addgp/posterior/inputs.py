"""Rows as a tensor with one number for each of the table's columns, and the differentiable way from it to the cube."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp.data import Design, Encoder
from addgp.data.encoder import FARTHEST
from addgp.data.rows import Domain, Rows


def as_inputs(encoder: Encoder, design: Design) -> Tensor:
    """Numbers in their own units, dates in days, levels and groups as codes, and 0 in a column that was left out."""
    values = np.zeros((len(design.unit), len(encoder.columns)))
    for k, label in enumerate(encoder.columns):
        if label not in encoder.left_out:
            values[:, k] = encoder.floats(design, label)
    return torch.from_numpy(values)


class InputReader:
    """Undoes `as_inputs`. `coding` numbered the levels, which another fit of a pool may have in another order."""

    def __init__(self, domain: Domain, coding: Encoder | None = None) -> None:
        self.domain, self.encoder = _TensorDomain(domain.encoder, domain.missing_at), domain.encoder
        encoder, self._where = self.encoder, {label: k for k, label in enumerate(self.encoder.columns)}
        self._predictors = torch.tensor([self._where[label] for label in encoder.predictors])
        self._low, self._span = torch.tensor(encoder.low[:, None]), torch.tensor(encoder.span[:, None])
        self._codes = {
            self._where[label]: torch.tensor([*map(levels.index, (coding or encoder).column(label).levels)]).double()
            for label in encoder.needed
            if (levels := encoder.column(label).levels)
        }

    def __call__(self, x: Tensor) -> Rows:
        columns = x.reshape(-1, x.shape[-1]).T.clone()
        for k, codes in self._codes.items():
            given = columns[k].detach().round()
            known = (given >= 0) & (given < len(codes))
            columns[k] = codes[given.where(known, 0).long()].where(known, given)
        positions = ((columns[self._predictors] - self._low) / self._span).clamp(-FARTHEST, FARTHEST)
        # The warp can jump at a tied end of the range, so rounding must not miss that end.
        positions = positions + (positions.round(decimals=14) - positions).detach()
        groups = columns[[self._where[label] for label in self.encoder.groups]].long()
        return Rows(self.domain, self.domain.warped(range(self.domain.p), positions), self._always(columns), groups)

    def _always(self, columns: Tensor) -> Tensor:
        terms = [columns[:0]]
        for confounder in self.encoder.confounders:
            values = columns[self._where[confounder.label]]
            terms.append(torch.from_numpy(confounder.standardised(values.detach().numpy()).T))
            if not confounder.column.levels:
                terms[-1][0] += (values - values.detach()).nan_to_num() / confounder.scales[0]
        return torch.cat(terms)


class _TensorDomain(Domain):
    """Warps all columns in one step, since an optimiser asks thousands of times about a few rows."""

    def warped(self, columns: Sequence[int], positions: Tensor) -> Tensor:
        if self.encoder.warp is None:
            return positions
        knots, ranks, is_number = (table[list(columns)] for table in self._tables)
        return ((positions + _interpolated(positions, knots, ranks)) / 2).where(is_number, positions)

    def unwarped(self, columns: Sequence[int], values: Tensor) -> Tensor:
        if self.encoder.warp is None:
            return values
        knots, ranks, is_number = (table[list(columns)] for table in self._tables)
        return (2 * values - _interpolated(values, (knots + ranks) / 2, ranks)).where(is_number, values)

    @cached_property
    def _tables(self) -> list[Tensor]:
        warp = self.encoder.warp
        assert warp is not None
        return [torch.tensor(table) for table in (warp.knots, warp.ranks, self.encoder.level_counts[:, None] == 0)]


def _interpolated(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """`np.interp` along each row."""
    above = torch.searchsorted(knots, x.detach().contiguous(), right=True)
    left, right = (above - 1).clamp(min=0), above.clamp(max=knots.shape[1] - 1)
    start, level = knots.gather(1, left), values.gather(1, left)
    slope = ((values.gather(1, right) - level) / (knots.gather(1, right) - start)).nan_to_num()
    return level + slope * (x - start)
