"""Derivatives of the log marginal likelihood in the logarithms of the scales.

With α = Cov⁻¹y, the derivative in θ is −½ Σ (Cov⁻¹ − ααᵀ) ∘ ∂Cov/∂θ, so one inverse gives all of them. A term's own
parameters are its log A's, or its log rates, and then log L.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp._util.memory import empty
from addgp.engines.conditional import Conditional
from addgp.engines.engine import CALL_COST, CELL_COST, FLOP_COST, Engine
from addgp.engines.whitening import by_cell, by_row
from addgp.prior import Term
from addgp.terms import Linear
from addgp.terms.many_way import Joint


class Derivatives:
    """At the engine's current state. None in place of a term stands for σ."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.fit, self.rows, self.conditional = engine, engine.fit, engine.rows, Conditional(engine)
        self.alpha = self.conditional.scaled_residual
        self.noise = engine.noise_variances(self.fit.state.sigma) * torch.ones_like(self.alpha)

    def gradient(self, term: Term | None) -> np.ndarray:
        slack, rows, patchwork = self._slack[0], self.rows, self.fit.patchwork
        if term is None:
            diagonal = by_row(slack.diagonal(0, -2, -1), self.engine.members, rows.n)
            return np.array([-float(diagonal.double() @ self.noise)])
        self.engine.work += CALL_COST + 0.6 * CELL_COST * slack.numel()
        if isinstance(term, Linear) and term not in self.fit.dense:
            own = self.conditional.owned_by(term)
            return np.array([float(self._second_moments[own].sum()) - own.sum()])
        if patchwork and isinstance(term, Joint):
            by_rate, by_variance = patchwork.gradient(term, self._flat_slack)
            return -np.append(by_rate / 2, by_variance)
        weights = torch.mul(self._covariance(term).to(slack.dtype), slack, out=empty(slack, *slack.shape))
        by_amplitude = float(weights.sum())
        if isinstance(term, Linear):
            by_shape = np.empty(0)
        elif isinstance(term, Joint):
            by_shape = term.kind.rate_gradient(term, rows, weights)
        else:
            by_shape = term.kernel.log_gradient(rows.take(term.B), term.A, rows.axes(term.B), weights)
        return -np.append(by_shape / 2, by_amplitude)

    def directions(self, term: Term | None) -> np.ndarray:
        """∂Cov/∂θ · α for each of the term's parameters: parameters × n."""
        rows, alpha = self.rows, self.alpha
        if term is None:
            found = (2 * self.noise * alpha)[None]
        elif isinstance(term, Linear):
            found = (2 * term.features(rows) @ alpha @ term.features(rows))[None]
        elif self.fit.patchwork and isinstance(term, Joint):
            members = self.engine.members
            found = by_row(self.fit.patchwork.directions(term, by_cell(alpha, members)), members, rows.n).T
        else:
            matrix = self._covariance(term)
            matrix = matrix * alpha.to(matrix)
            if isinstance(term, Joint):
                by_shape = term.kind.rate_derivatives(term, rows, matrix)
            else:
                by_shape = term.kernel.log_derivatives(rows.take(term.B), term.A, rows.axes(term.B), matrix)
            found = torch.cat([by_shape, 2 * matrix.sum(1)[None].double()])
        return found.cpu().numpy()

    def information(self, directions: np.ndarray) -> np.ndarray:
        """The mean of the observed and the expected information (Gilmour et al., 1995), which needs no inverse."""
        vectors = self.alpha.new_tensor(directions)
        return (vectors @ self.conditional.solve(vectors.T)).cpu().numpy() / 2

    @cached_property
    def _slack(self) -> tuple[Tensor, Tensor]:
        """Cov⁻¹ − ααᵀ, within any cells, and V, by which it is D⁻¹ − VVᵀ. A sampler needs only a good direction."""
        fit, engine = self.fit, self.engine
        if fit.patchwork:
            dtype = fit.patchwork.dtype
        else:
            single = engine.is_well_conditioned(fit.state.sigma, fit.dense, float(fit.raw[0][1:].square().sum()))
            dtype = torch.float32 if single else torch.float64
        spread = torch.cat([self.conditional.spread(dtype), by_cell(self.alpha[:, None].to(dtype), engine.members)], -1)
        return self.conditional.precision_blocks(spread), spread

    @cached_property
    def _second_moments(self) -> np.ndarray:
        """Of the features' weights, whose prior ones are 1."""
        variances = torch.cholesky_inverse(self.fit.factor).diagonal() * self.fit.scale**2
        return (variances + self.conditional.mean_weights.square()).cpu().numpy()

    @cached_property
    def _flat_slack(self) -> Tensor:
        assert self.fit.patchwork is not None
        self.engine.work += 6 * FLOP_COST * self.rows.n * self._slack[1].shape[-1] ** 2
        return self.fit.patchwork.slack(*self._slack)

    def _covariance(self, term: Term) -> Tensor:
        if term in self.fit.dense or isinstance(term, Linear):
            return self.fit.dense[term]
        x = self.rows.take(term.B)
        return term.covariance(x, x, self.rows.axes(term.B))
