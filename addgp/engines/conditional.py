"""The Gaussian law of f given a state and the data."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp._util.devices import piece_length
from addgp._util.memory import empty
from addgp.engines.engine import CALL_COST, FLOP_COST, Engine, Factorisation, Unit, dense_sum
from addgp.engines.function import Coefficients, Function, Part
from addgp.engines.inverse import inverse
from addgp.engines.patchwork import Patchwork
from addgp.engines.whitening import Whitening, by_cell, by_row
from addgp.kernels import FourierDraw, SectionBasis, TensorBasis
from addgp.prior import Term
from addgp.terms import Linear

PRIOR_DRAW_JITTER, SINGLE_JITTER = 1e-11, 3e-5
FOURIER_COST = 6e-9  # nominal seconds
FOURIER_ROWS = 2048


class Conditional:
    """Means and draws of f at the engine's current state, or at one that it has proposed.

    Low-rank weights are drawn first. The dense terms then follow by correcting a prior draw towards what
    those weights leave of the target (Matheron's rule).
    """

    def __init__(self, engine: Engine, fit: Factorisation | None = None) -> None:
        self.engine, self.fit, self.rows = engine, fit or engine.fit, engine.rows
        engine.gather(self.fit)
        self.features = self.fit.raw[0][1:]

    @property
    def _diagonal(self) -> Tensor | float:
        """D, for a state without dense terms."""
        return self.engine.noise_variances(self.fit.state.sigma) + self.fit.missed

    @cached_property
    def mean_weights(self) -> Tensor:
        return self._weights(self.fit.projected)

    @cached_property
    def scaled_residual(self) -> Tensor:
        """Cov(y)⁻¹ y: the residual of the posterior mean, divided by each row's noise variance."""
        return self._noise_solve(self.engine.target - self.mean_weights @ self.features)

    def mean_fitted(self) -> np.ndarray:
        """The mean of f at the training rows."""
        residual = self.scaled_residual * self.engine.noise_variances(self.fit.state.sigma)
        return (self.engine.target - residual).cpu().numpy()

    def partial_residual(self, terms: tuple[Term, ...]) -> np.ndarray:
        """The target less the posterior means of all low-rank terms but these."""
        weights = self.mean_weights * torch.as_tensor(~self.owned_by(*terms), device=self.rows.device)
        return (self.engine.target - weights @ self.features).cpu().numpy()

    def draw_fitted(self, rng: np.random.Generator) -> np.ndarray:
        """An exact draw of f at the training rows."""
        return self.draw_with_weights(rng)[0]

    def draw_with_weights(self, rng: np.random.Generator) -> tuple[np.ndarray, Tensor]:
        """`draw_fitted`, and the weights of the features in that draw."""
        weights = self._draw_weights(rng)
        fitted = weights @ self.features
        if self.fit.dense:
            fitted, _ = self._correct(fitted + self._prior_draw(self.fit.dense, rng), rng)
        elif self.fit.missed:
            fitted, _ = self._correct(fitted + self.fit.missed**0.5 * self._normal(self.rows.n, rng), rng)
        return fitted.cpu().numpy(), weights

    def draw_function(self, rng: np.random.Generator) -> tuple[Function, np.ndarray]:
        """A draw of f that can be evaluated anywhere, and its values at the training rows."""
        weights = self._draw_weights(rng)
        seeds = dict(
            zip(self.fit.state.terms, rng.integers(2**62, size=len(self.fit.state.terms)).tolist(), strict=True)
        )
        parts, linear = self._low_rank_terms(weights, seeds)
        fitted = weights @ self.features
        if self.fit.patchwork:
            return self._with_patchwork(self.fit.patchwork, weights, Function(tuple(parts), linear), seeds, rng)
        if self.fit.dense:
            fitted = self._add_dense_terms(fitted, parts, linear, seeds, rng)
        return Function(tuple(parts), linear), fitted.cpu().numpy()

    def redraw_local_scales(self, term: Linear, most_steps: int, rng: np.random.Generator) -> Linear:
        """Gibbs steps between a term's coefficients and their local scales, with all other terms integrated out."""
        if term in self.fit.dense:
            features, fitted = term.features(self.rows), self._draw_weights(rng) @ self.features
            prior = self._normal(len(features), rng)
            rest = self._prior_draw(
                {other: matrix for other, matrix in self.fit.dense.items() if other is not term}, rng
            )
            weights = prior + features @ self._correct(fitted + prior @ features + rest, rng)[1]
            return term.with_new_local_scales(weights.cpu().numpy(), rng)
        # The Gram matrix holds all that the data say, and new scales only change its ridge.
        own = self.owned_by(term)
        gram, ridge, new = self.fit.gram / self.fit.scale**2, np.ones(len(own)), term
        for _ in range(int(np.clip(40 * self.rows.n**2 / len(own) ** 3, 1, most_steps))):
            ridge[own] = np.square(term.sds / new.sds)
            factor = torch.linalg.cholesky(gram[1:, 1:] + gram.new_tensor(ridge).diag())
            half = (
                torch.linalg.solve_triangular(factor, gram[1:, :1], upper=False) + self._normal(len(own), rng)[:, None]
            )
            weights = torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0].cpu().numpy()
            new = new.with_new_local_scales((weights * np.sqrt(ridge))[own], rng)
        return new

    def solve(self, values: Tensor) -> Tensor:
        """Cov(y)⁻¹ values, for n × k values."""
        inner = torch.cholesky_solve(self.features @ self._noise_solve(values), self.fit.factor) * self.fit.scale**2
        return self._noise_solve(values - self.features.T @ inner)

    def precision_matrix(self) -> Tensor:
        """Cov(y)⁻¹, or where there are cells, its blocks within them."""
        return self.precision_blocks(self.spread(torch.float64))

    def spread(self, dtype: torch.dtype) -> Tensor:
        """U, by which Cov(y)⁻¹ = D⁻¹ − UUᵀ: n × features, by cell if there are cells."""
        if self.fit.whitening.factor is None:
            return (self._leverage_roots() / self._diagonal**0.5).T.to(dtype)
        return by_cell(self.fit.whitening.divide(self._leverage_roots().T, True).to(dtype), self.engine.members)

    def precision_blocks(self, spread: Tensor) -> Tensor:
        """D⁻¹ − spread·spreadᵀ."""
        whitening, factor = self.fit.whitening, self.fit.whitening.factor
        if factor is None:
            whitening = Whitening(inverse=torch.diag(torch.ones_like(self.engine.target) / self._diagonal).to(spread))
        elif whitening.inverse is None or whitening.inverse.dtype != spread.dtype:
            whitening.inverse = inverse(factor.to(spread))
            self.engine.work += FLOP_COST * self.rows.n * factor.shape[-1] ** 2 * spread.itemsize / 8
        assert whitening.inverse is not None
        add = torch.addmm if spread.dim() == 2 else torch.baddbmm
        return add(whitening.inverse, spread, spread.mT, alpha=-1, out=empty(spread, *whitening.inverse.shape))

    def _leverage_roots(self) -> Tensor:
        return torch.linalg.solve_triangular(self.fit.factor, self.fit.white[0][1:], upper=False)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of f at each training row, given the other rows."""
        fit = self.fit
        if fit.dense:
            precision = by_row(self.precision_matrix().diagonal(0, -2, -1), self.engine.members, self.rows.n)
        else:
            precision = (1 - self._leverage_roots().square_().sum(0)) / self._diagonal
        mean = self.engine.target - self.scaled_residual / precision
        variance = (1 / precision - self.engine.noise_variances(fit.state.sigma)).clamp_(min=0)
        return mean.cpu().numpy(), variance.cpu().numpy()

    def _low_rank_terms(self, weights: Tensor, seeds: dict[Term, int]) -> tuple[list[Part], dict[str, Coefficients]]:
        means, draws = self.mean_weights.cpu().numpy(), weights.cpu().numpy()
        parts, linear, start = [], {}, 0
        for block in self.fit.blocks:
            term, span = block.term, slice(start, start + block.size)
            start = span.stop
            if isinstance(term, Patchwork):
                continue
            if isinstance(term, Linear):
                linear[term.kind.name] = Coefficients(means[span] * term.sds, draws[span] * term.sds)
            elif isinstance(block.basis, TensorBasis):
                parts.append(Part(block.basis, means[span], draws[span], seeds[term]))
            else:
                assert block.basis is not None and block.factor is not None
                prior_draw = FourierDraw.of(term, block.basis.axes, seeds[term])
                at_centres = prior_draw(block.basis.points(self.rows.take(term.B)))[:, None]
                held = torch.linalg.solve_triangular(block.factor, at_centres, upper=False)[:, 0]
                both = torch.stack([self.mean_weights[span], weights[span] - held], 1)
                mean, draw = torch.linalg.solve_triangular(block.factor.T, both, upper=True).T.cpu().numpy().copy()
                parts.append(Part(block.basis, mean, draw, seeds[term]))
        return parts, linear

    def _add_dense_terms(
        self,
        fitted: Tensor,
        parts: list[Part],
        linear: dict[str, Coefficients],
        seeds: dict[Term, int],
        rng: np.random.Generator,
    ) -> Tensor:
        prior_weights, dense = {}, [term for term in self.fit.dense if not isinstance(term, Patchwork)]
        for term in dense:
            if isinstance(term, Linear):
                prior_weights[term] = self._normal(len(term.kind.on(self.rows)), rng)
                fitted = fitted + prior_weights[term] @ term.features(self.rows)
            else:
                self.engine.work += CALL_COST + FOURIER_COST * (self.rows.n + 30 * len(term.B)) * term.fourier_features
                fitted = fitted + FourierDraw.of(term, self.rows.axes(term.B), seeds[term])(self.rows.take(term.B))
        fitted, correction = self._correct(fitted, rng)
        mean, draw = self.scaled_residual.cpu().numpy(), correction.cpu().numpy()
        for term in dense:
            if isinstance(term, Linear):
                features = term.features(self.rows)
                both = features @ self.scaled_residual, prior_weights[term] + features @ correction
                linear[term.kind.name] = Coefficients(*(weights.cpu().numpy() * term.sds for weights in both))
            else:
                parts.append(Part(SectionBasis(term, self.rows.axes(term.B)), mean, draw, seeds[term]))
        return fitted

    def _with_patchwork(
        self, patchwork: Patchwork, weights: Tensor, others: Function, seeds: dict[Term, int], rng: np.random.Generator
    ) -> tuple[Function, np.ndarray]:
        """The parts hold what the inducing rows know, and `local` corrects their prior draws within each cell."""
        rows, inducing, own = self.rows, patchwork.cells.inducing, torch.as_tensor(self.owned_by(patchwork))
        priors = [(FourierDraw.of(term, rows.axes(term.B), seeds[term]), rows.take(term.B)) for term in patchwork.terms]
        step = piece_length(weights, FOURIER_ROWS)
        prior = torch.stack([torch.cat([draw(chunk) for chunk in x.split(step)]) for draw, x in priors]).sum(0)
        weights = weights.clone()
        weights[own] -= patchwork.inverse_root @ prior[inducing.tolist()]
        fitted, correction = self._correct(weights @ self.features + prior, rng)
        mean, draw = ((each[own] @ patchwork.inverse_root).cpu().numpy() for each in (self.mean_weights, weights))
        parts = [Part(SectionBasis(t, rows.axes(t.B), inducing), mean, draw, seeds[t]) for t in patchwork.terms]
        local = (patchwork.sections(by_cell(each, self.engine.members)) for each in (self.scaled_residual, correction))
        return Function((*others.parts, *parts), others.linear, Coefficients(*local)), fitted.cpu().numpy()

    def owned_by(self, *units: Unit) -> np.ndarray:
        """Which features are theirs."""
        return np.repeat([block.term in units for block in self.fit.blocks], [block.size for block in self.fit.blocks])

    def _correct(self, fitted: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Condition a prior draw of the terms in D. Returns f at the training rows, and the sections' weights."""
        variances = self.engine.noise_variances(self.fit.state.sigma)
        noisy = self.engine.target - self._normal(self.rows.n, rng) * variances**0.5
        correction = self._noise_solve(noisy - fitted)
        return noisy - variances * correction, correction

    def _noise_solve(self, values: Tensor) -> Tensor:
        """D⁻¹ values, for a vector or for n × k values."""
        factor, columns = self.fit.whitening.factor, values.view(len(values), -1) if values.dim() == 1 else values
        if factor is None:
            return (columns.T / self._diagonal).T.reshape(values.shape)
        return self.fit.whitening.divide(self.fit.whitening.divide(columns), True).double().reshape(values.shape)

    def _prior_draw(self, dense: dict[Unit, Tensor], rng: np.random.Generator) -> Tensor | float:
        """The sum of these terms at the training rows."""
        if not dense:
            return 0.0
        prior = dense_sum(dense, torch.float64)
        rounding = sum([term.L**2 * term.rounding for term in dense if not isinstance(term, Linear)])
        rounding += sum([SINGLE_JITTER * term.L**2 for term, matrix in dense.items() if matrix.dtype == torch.float32])
        diagonal = prior.diagonal(0, -2, -1)
        diagonal.add_(PRIOR_DRAW_JITTER * float(diagonal.max()) + rounding)
        self.engine.work += FLOP_COST * self.rows.n * prior.shape[-1] ** 2 / 3
        normals = by_cell(self._normal(self.rows.n, rng)[:, None], self.engine.members)
        return by_row(torch.linalg.cholesky(prior.mT, out=prior.mT) @ normals, self.engine.members, self.rows.n)[:, 0]

    def _draw_weights(self, rng: np.random.Generator) -> Tensor:
        return self._weights(self.fit.projected + self.fit.scale * self._normal(len(self.features), rng)[:, None])

    def _weights(self, projected: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.fit.factor.T, projected, upper=True)[:, 0]

    def _normal(self, size: int, rng: np.random.Generator) -> Tensor:
        return torch.as_tensor(rng.standard_normal(size), device=self.rows.device)
