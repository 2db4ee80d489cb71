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
from addgp.engines.engine import CALL_COST, CELL_COST, Engine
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
        slack, rows = self._slack, self.rows
        if term is None:
            return np.array([-float(slack.diagonal().double() @ self.noise)])
        self.engine.work += CALL_COST + 0.6 * CELL_COST * rows.n**2
        if isinstance(term, Linear) and term not in self.fit.dense:
            features = term.features(rows).to(slack)
            return np.array([-float((features @ slack).ravel() @ features.ravel())])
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
    def _slack(self) -> Tensor:
        fit = self.fit
        # A sampler needs only a good direction.
        single = self.engine.is_well_conditioned(fit.state.sigma, fit.dense, float(fit.raw[0][1:].square().sum()))
        inverse = self.conditional.precision_matrix(torch.float32 if single else torch.float64)
        return inverse.addr_(self.alpha.to(inverse), self.alpha.to(inverse), alpha=-1)

    def _covariance(self, term: Term) -> Tensor:
        if term in self.fit.dense or isinstance(term, Linear):
            return self.fit.dense[term]
        x = self.rows.take(term.B)
        return term.covariance(x, x, self.rows.axes(term.B))
