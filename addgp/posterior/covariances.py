"""The prior covariance of f under many states at once. Its cost in calls does not grow with their number."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import NUMERIC, Domain, Rows
from addgp.kernels import Component
from addgp.kernels.families import LOG2_E, LOWEST_EXPONENT, Exponential, Step
from addgp.kernels.product import coordinates
from addgp.prior import State

CELLS_AT_ONCE = 400_000  # so that a block stays in the cache


class Points(NamedTuple):
    """Rows as each kind of term sees them. Every tensor is batch × rows × width."""

    features: Tensor
    new_levels: Tensor
    lines: list[Tensor]  # for each family

    def some(self, rows: slice) -> Points:
        return Points(self.features[..., rows, :], self.new_levels[..., rows, :], [x[..., rows, :] for x in self.lines])

    def shaped(self, shape: Sequence[int]) -> Points:
        """Rows without a batch, as batch × rows."""
        features, new_levels, *lines = (x.unflatten(0, shape) for x in (self.features, self.new_levels, *self.lines))
        return Points(features, new_levels, lines)


class Covariances:
    def __init__(self, states: Sequence[State], training: Rows) -> None:
        domain, self.count = training.domain, len(states)
        by_kernel: dict[str, list[tuple[int, Component]]] = defaultdict(list)
        for s, state in enumerate(states):
            for term in state.components + state.joint:
                by_kernel[term.kernel.name].append((s, term))
        self.families = [_Family(terms, domain, self.count) for terms in by_kernel.values()]
        self._variance = torch.tensor(
            [[[sum(t.L**2 for t in s.components + s.joint)]] for s in states], dtype=torch.float64
        )
        self.kinds = {term.kind.name: term.kind for state in states for term in state.linear}
        sds = {name: np.zeros((self.count, kind.size(domain))) for name, kind in self.kinds.items()}
        for s, state in enumerate(states):
            for linear in state.linear:
                sds[linear.kind.name][s] = linear.sds
        self.variances = torch.from_numpy(np.hstack(list(sds.values())) ** 2)
        self.open = [kind for kind in self.kinds.values() if kind.new_levels(training) is not None]
        amplitudes = [[sum(t.L for t in state.linear if t.kind.name == k.name) for state in states] for k in self.open]
        self.level_variances = torch.tensor(amplitudes, dtype=torch.float64).view(-1, self.count) ** 2

    def points(self, rows: Rows) -> Points:
        features = torch.cat([kind.features(rows) for kind in self.kinds.values()])
        levels = torch.vstack([rows.groups[:0], *(kind.new_levels(rows) for kind in self.open)])  # type: ignore[list-item]
        return Points(features.T, levels.T, [family.lines(rows).contiguous() for family in self.families])

    def between(self, left: Points, right: Points) -> Tensor:
        """Batch × states × left's rows × right's rows. The two batches broadcast."""
        total = torch.einsum(
            "...sqf,...rf->...sqr", left.features.unsqueeze(-3) * self.variances[:, None], right.features
        )
        if self.open:
            a, b = left.new_levels.unsqueeze(-2), right.new_levels.unsqueeze(-3)
            total = total + (((a == b) & (a > 0)).double() @ self.level_variances).movedim(-1, -3)
        if left is right and total.shape[-1] == 1:  # all that an analytic acquisition asks
            return total + self._variance
        partners = total.shape[:-3].numel() * total.shape[-1]
        for family, ours, theirs in zip(self.families, left.lines, right.lines, strict=True):
            blocks = ours.split(max(1, CELLS_AT_ONCE // max(1, partners * family.width)), -2)
            total = total + torch.cat([family.between(block, theirs) for block in blocks], -3).movedim(-1, -3)
        return total

    def relevances(self, p: int) -> np.ndarray:
        """Roughly, the prior variance of the change in f as each predictor crosses its range."""
        total = np.zeros(p)
        for term in (term for family in self.families for term in family.terms):
            total[list(term.B)] += term.L**2 * np.minimum(term.A, 1) ** 2
        return total / self.count


class _Family:
    """All terms of one kernel. A column is one line, or two with missing values, and the terms share the distances."""

    def __init__(self, terms: list[tuple[int, Component]], domain: Domain, count: int) -> None:
        self.terms = [term for _, term in terms]
        self.kernel = kernel = self.terms[0].kernel
        self.amplitudes = torch.zeros(len(terms), count, dtype=torch.float64)
        for t, (s, term) in enumerate(terms):
            self.amplitudes[t, s] = term.L**2
        owners = np.repeat(np.arange(len(terms)), [len(term.B) for term in self.terms])
        columns, self.A = (np.concatenate([getattr(term, name) for term in self.terms]) for name in "BA")
        if isinstance(kernel, Step):  # each term has its own cuts, and so its own lines
            self.columns, slots, A = columns, np.arange(len(columns)), np.full(len(columns), kernel.APART)
        else:
            (self.columns, slots), A = np.unique(columns, return_inverse=True), self.A
        self.axes = domain.axes(tuple(self.columns.tolist()))
        self.incomplete = [k for k, axis in enumerate(self.axes) if axis != NUMERIC and not axis.levels]
        scales = torch.zeros(len(self.columns), len(terms), dtype=torch.float64)
        scales[torch.as_tensor(slots), torch.as_tensor(owners)] = torch.from_numpy(A)
        scales = torch.cat([scales, scales[self.incomplete]])
        self.is_level = torch.tensor([bool(axis.levels) for axis in self.axes] + [False] * len(self.incomplete))
        self.has_levels = bool(self.is_level.any())
        self.reach = torch.where(self.is_level, 1.0, math.inf).double()
        if isinstance(kernel, Exponential):
            self.exponents, self.width = -LOG2_E * kernel.rate * scales**kernel.power, sum(scales.shape)
        else:  # a term's lines are padded with some of scale 0
            self.scales, self.order = scales.T.topk(int((scales > 0).sum(0).max()))
            self.width = len(scales) + 3 * self.order.numel()

    def lines(self, rows: Rows) -> Tensor:
        x = self.kernel.seen(rows.columns[self.columns].T, self.A.tolist(), self.axes)
        x = x.where(~(x.isnan() & self.is_level[: len(self.axes)]), -1.0) if self.has_levels else x
        if not self.incomplete:
            return x
        markers, filled = zip(*(coordinates(x[:, k], self.axes[k]) for k in self.incomplete), strict=True)
        return torch.column_stack([x.index_copy(1, torch.tensor(self.incomplete), torch.stack(filled, 1)), *markers])

    def between(self, left: Tensor, right: Tensor) -> Tensor:
        """Batch × left's rows × right's rows × states."""
        kernel, lags = self.kernel, left.unsqueeze(-2) - right.unsqueeze(-3)
        lags = lags.clamp(-self.reach, self.reach) if self.has_levels else lags
        if isinstance(kernel, Exponential):
            powers = lags * lags if kernel.power == 2 else lags.abs()
            return (powers @ self.exponents).clamp_(min=LOWEST_EXPONENT).exp2_() @ self.amplitudes
        factors = kernel.correlation(lags.abs()[..., self.order] * self.scales)
        if self.has_levels:  # many levels cannot all be negatively correlated
            factors = factors.where(~self.is_level[self.order], factors.clamp(min=0))
        return math.prod(factors.unbind(-1)) @ self.amplitudes  # type: ignore[operator]
