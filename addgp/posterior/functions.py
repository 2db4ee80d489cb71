"""Evaluate drawn functions at new rows, on the model's scale, a chunk of rows at a time."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp._util.memory import empty
from addgp.data import Design
from addgp.data.cells import Cells
from addgp.data.rows import Rows, subset
from addgp.engines import Function
from addgp.posterior.components import ComponentParts
from addgp.posterior.condensed import FEWEST_DRAWS, Condensed
from addgp.posterior.many_way import JointParts
from addgp.terms import LinearTerm
from addgp.terms.many_way import Joint

CHUNK_CELLS = 5_000_000
IMPUTATIONS = 32
FIRST_STREAM = 3  # saved models hold only the seed from which new levels are drawn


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
        parts = [(s, part) for s, function in enumerate(functions) for part in function.parts]
        self.cells, local = cells, [function.local for function in functions if function.local]
        self.joint = JointParts((p for _, p in parts if isinstance(p.basis.component, Joint)), training, cells, local)
        self.components = ComponentParts(
            ((s, p) for s, p in parts if not isinstance(p.basis.component, Joint)), training
        )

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

    def condensed(self, noise_variance: float) -> Functions:
        """The same mean and law at each row, more cheaply, but not the same law of several rows together."""
        if len(self.joint) <= FEWEST_DRAWS:
            return self
        other = copy(self)
        other.joint = Condensed(self.joint, noise_variance, self.seed)
        return other

    def chunks(self, design: Design, draws: int | None = None) -> Iterator[tuple[slice, Design]]:
        widths = [design.unit.shape[1] // 3] + [means.shape[1] // 3 for means, _ in self.linear.values()]
        step = max(1, CHUNK_CELLS // max(draws or len(self), 60, *widths))
        for start in range(0, len(design.unit), step):
            rows = slice(start, start + step)
            yield rows, subset(design, rows) if step < len(design.unit) else design

    def mean(self, design: Design) -> np.ndarray:
        """The posterior mean of f."""
        mean = np.empty(len(design.unit))
        for span, chunk in self.chunks(design, draws=1):
            rows = Rows.of(self.training.domain, chunk)
            total = torch.zeros(rows.n, dtype=torch.float64)
            for kind, (means, _) in self.linear.items():
                total += means.sum(0) @ kind.on(rows)
            self.components.add_total_mean(rows, total)
            self.joint.add_total_mean(rows, total)
            mean[span] = total.numpy() / len(self)
        incomplete = self._incomplete_rows(design)
        for span, chunk in self.chunks(subset(design, incomplete)):
            mean[incomplete[span]] = self._imputed(chunk)[0].mean(0)
        return mean

    def means_and_draws(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's conditional mean of f, and its drawn f, for one chunk: both draws × rows."""
        rows = Rows.of(self.training.domain, design)
        both = empty(rows.columns, 2, len(self), rows.n).zero_()
        for kind, coefficients in self.linear.items():
            both.flatten(0, 1).addmm_(torch.cat(coefficients), kind.on(rows))
        self.components.add_means_and_draws(rows, both)
        self.joint.add_means_and_draws(rows, both)
        means, draws = both.numpy()
        self._add_new_levels(rows, draws)
        if len(incomplete := self._incomplete_rows(design)):
            means[:, incomplete], draws[:, incomplete] = self._imputed(subset(design, incomplete))
        return means, draws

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
