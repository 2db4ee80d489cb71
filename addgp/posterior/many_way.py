"""Evaluate a many-way term at new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from addgp.data.cells import Cells
from addgp.data.rows import Rows
from addgp.engines import Coefficients, Part

DISTANCES_AT_ONCE, SECTIONS_AT_ONCE = 1_000_000, 250_000


@dataclass(frozen=True)
class JointParts:
    """One many-way term in all draws. They share the distances between rows, which are most of the cost."""

    parts: list[Part]
    training: Rows
    cells: Cells | None
    local: list[Coefficients]  # with cells

    def values(self, rows: Rows, drawn: bool) -> Tensor:
        """The conditional means, and if asked for the drawn functions too: 1 or 2 × draws × rows."""
        weights = np.array([[part.mean, part.weights][: 1 + drawn] for part in self.parts])
        if self.cells is None:
            result = self._summed_sections(self.training, weights, rows)
        else:
            result, homes = (
                rows.columns.new_empty(*weights.shape[:2], rows.n),
                self.cells.of(rows.columns.detach().T.numpy()),
            )
            for cell in np.unique(homes).tolist():
                own = np.array([[each.mean[cell], each.weights[cell]][: 1 + drawn] for each in self.local], dtype=float)
                own[..., -weights.shape[-1] :] += weights
                points, at = self.training.some(self.cells.points(cell, self.training.n)), np.flatnonzero(homes == cell)
                result[..., at] = self._summed_sections(points, own, rows.some(at))
        if drawn:
            x = rows.take(self._terms[0].B)
            result[:, 1] += torch.stack([part.prior_draw()(x) for part in self.parts])
        return result.transpose(0, 1)

    @cached_property
    def _terms(self) -> list[Any]:
        return [part.basis.component for part in self.parts]

    def _summed_sections(self, points: Rows, weights: np.ndarray, rows: Rows) -> Tensor:
        terms, rates = self._terms, np.array([-term.rates for term in self._terms])
        scaled = torch.from_numpy(weights * np.array([term.L**2 for term in terms])[:, None, None])
        result = scaled.new_empty(*weights.shape[:2], rows.n)
        for span in _slices(rows.n, max(8, DISTANCES_AT_ONCE // points.n // rates.shape[1])):
            distances = terms[0].kind.distances(points, rows.some(span)).flatten(1).clamp_(max=1e30).nan_to_num_()
            for draws in _slices(len(terms), max(1, SECTIONS_AT_ONCE // distances.shape[1])):
                sections = (distances.new_tensor(rates[draws]) @ distances).clamp_(min=-60).exp_()
                result[draws, :, span] = scaled[draws] @ sections.double().unflatten(1, (points.n, -1))
        return result


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
