"""The marginal likelihood of a state, with f integrated out.

The covariance of y is D + ΦᵀΦ. D holds the noise and the dense terms, and Φ stacks the low-rank terms' features.
Whitening by D leaves a ridge regression on Φ, so the dense engine is the case without features, the low-rank
engine the case of a diagonal D, and a state may mix both.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from addgp.engines.bases import SectionBasis, TensorBasis
from addgp.engines.lowrank import Truncation, inducing_features
from addgp.engines.plan import Plan
from addgp.likelihoods import Working
from addgp.memory import empty, stack_rows
from addgp.prior import LOG_ROOT_TWO_PI
from addgp.rows import Rows, evenly_spaced
from addgp.state import Linear, State, Term

# Nominal costs in seconds. They size sweeps without a clock, so that a seed fixes the draws.
CALL_COST, FLOP_COST, CELL_COST = 2.5e-4, 2e-11, 2.5e-9


@dataclass(slots=True, eq=False)
class Block:
    """A low-rank term. With inducing rows it has their Cholesky factor, and the mean variance that they miss."""

    term: Term
    size: int
    basis: TensorBasis | SectionBasis | None = None
    factor: Tensor | None = None
    missed: float = 0.0


@dataclass(slots=True, eq=False)
class Fit:
    """A state's factorisation. `raw` and `white` stack the target on top of the features, in pieces until committed."""

    state: State
    blocks: list[Block]
    dense: dict[Term, Tensor]
    dense_factor: Tensor | None  # the Cholesky factor of D, if D is not diagonal
    log_det: float  # half of log det D, less n·log(scale)
    raw: list[Tensor]
    white: list[Tensor]
    gram: Tensor  # of `white`; only the lower triangle is kept up
    noise_sd: float
    factor: Tensor
    projected: Tensor
    log_likelihood: float

    @property
    def scale(self) -> float:
        """What whitening leaves to divide by. Keeping σ out of a diagonal D makes its updates free of n."""
        return self.noise_sd if self.dense_factor is None else 1.0


class Engine:
    """Holds the current state's factorisation, and prices changes to it.

    Features are truncated for noise of sd `noise_floor` at precision `typical_precision`.
    """

    def __init__(self, rows: Rows, plan: Plan, working: Working, state: State, noise_floor: float) -> None:
        self.rows, self.plan, self.n = rows, plan, rows.n
        self.truncation = Truncation(rows, noise_floor**2, plan.cap)
        self.work = 0.0
        self.failures = 0
        self._info = torch.zeros((), dtype=torch.int32, device=rows.device)
        self._linear_grams: dict[int, Tensor] = {}
        self._inducing_rows = None if plan.dense else evenly_spaced(self.n, plan.cap)
        blocks, features, dense = self._represent(state.terms)
        self._observe(working, state, blocks, features, dense)

    @property
    def state(self) -> State:
        return self.fit.state

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    def observe(self, working: Working, sigma: float) -> None:
        """Keep the terms, and replace the target, the precisions and σ."""
        fit = self.fit
        self._observe(working, self.state.changed((), (), sigma), fit.blocks, [fit.raw[0][1:]], fit.dense)

    def propose(self, leaving: tuple[Term, ...], entering: tuple[Term, ...], state: State) -> Fit | None:
        """Factorise `state`, which differs from the current one by these terms and σ. None if that fails."""
        self.work += CALL_COST
        now = self.fit
        new_blocks, features, new_dense = self._represent(entering)
        blocks, spans = _without(now.blocks, leaving)
        blocks += new_blocks
        dense = {term: matrix for term, matrix in now.dense.items() if term not in leaving}
        raw = [now.raw[0][span] for span in spans] + features
        if new_dense or len(dense) < len(now.dense) or (dense and state.sigma != now.state.sigma):
            return self._factorise(state, blocks, raw, dense | new_dense)
        added = None
        if features:
            added = self._whiten(features[0] if len(features) == 1 else torch.cat(features), now.dense_factor)
        white = raw
        if now.white is not now.raw:
            white = [now.white[0][span] for span in spans] + ([] if added is None else [added])
        gram = self._bordered_gram(spans, added)
        return self._solve(state, blocks, dense, now.dense_factor, now.log_det, raw, white, gram)

    def commit(self, fit: Fit) -> None:
        for pieces in (fit.raw, fit.white):
            if len(pieces) > 1:
                pieces[:] = [stack_rows(pieces)]
                self.work += CELL_COST * pieces[0].numel() / 2
        self.fit = fit

    def _observe(
        self, working: Working, state: State, blocks: list[Block], features: list[Tensor], dense: dict[Term, Tensor]
    ) -> None:
        device = self.rows.device
        self.target = torch.tensor(working.target, device=device)
        self.root_precision = None
        self._mean_precision = 1.0
        if working.precision is not None:
            self.root_precision = torch.tensor(working.precision, device=device).sqrt_()
            self._mean_precision = float(working.precision.mean())
        fit = self._factorise(state, blocks, [self.target[None], *features], dense)
        if fit is None:
            raise FloatingPointError("The covariance is too ill-conditioned. Raise the lower end of sigma_range.")
        self.commit(fit)

    def _represent(self, terms: tuple[Term, ...]) -> tuple[list[Block], list[Tensor], dict[Term, Tensor]]:
        blocks, features = [], []
        dense: dict[Term, Tensor] = {}
        for term in terms:
            if isinstance(term, Linear):
                design = self.rows.linear(term.kind)
                if self.plan.dense and len(design) > self.n // 2:
                    if term.kind not in self._linear_grams:
                        self._linear_grams[term.kind] = design.T @ design
                    dense[term] = torch.mul(self._linear_grams[term.kind], term.L**2, out=empty(design, self.n, self.n))
                else:
                    blocks.append(Block(term, len(design)))
                    features.append(design * term.L)
                continue
            x = self.rows.take(term.B)
            basis = self.truncation.basis(term) if self.plan.cap else None
            if basis is not None:
                blocks.append(Block(term, basis.size, basis))
                features.append(basis.features(x))
                self.work += CELL_COST * self.n * len(term.B) * (10 + basis.size / 4)
                continue
            sections = SectionBasis(term, self.rows.space.axes(term.B), self._inducing_rows)
            if self.plan.dense:
                dense[term] = sections.features(x, x)
                self.work += CELL_COST * self.n**2
            else:
                values, factor = inducing_features(sections, x)
                missed = max(0.0, term.L**2 - float(torch.linalg.vector_norm(values)) ** 2 / self.n)
                blocks.append(Block(term, len(values), sections, factor, missed))
                features.append(values)
                self.work += values.numel() * (CELL_COST + FLOP_COST * len(values))
        return blocks, features, dense

    def _factorise(self, state: State, blocks: list[Block], raw: list[Tensor], dense: dict[Term, Tensor]) -> Fit | None:
        dense_factor = None
        if dense:
            matrix = dense_sum(dense)
            matrix.diagonal().add_(self.noise_variances(state.sigma))
            dense_factor = matrix.T  # the same matrix, column-major
            torch.linalg.cholesky_ex(dense_factor, out=(dense_factor, self._info))
            self.work += self.n**2 * (FLOP_COST * self.n / 3 + CELL_COST * len(dense) / 3)
            if self._info:
                self.failures += 1
                return None
            log_det = float(dense_factor.diagonal().log().sum())
        else:
            log_det = 0.0 if self.root_precision is None else -float(self.root_precision.log().sum())
        raw = [stack_rows(raw)]
        whitened = self._whiten(raw[0], dense_factor)
        self.work += 2 * FLOP_COST * self.n * len(whitened) ** 2
        white = raw if whitened is raw[0] else [whitened]
        return self._solve(state, blocks, dense, dense_factor, log_det, raw, white, whitened @ whitened.T)

    def noise_variances(self, sigma: float) -> Tensor | float:
        return sigma**2 if self.root_precision is None else (sigma / self.root_precision).square()

    def _whiten(self, features: Tensor, dense_factor: Tensor | None) -> Tensor:
        if dense_factor is not None:
            self.work += FLOP_COST * self.n**2 * (len(features) + 10)
            return torch.linalg.solve_triangular(dense_factor, features.T, upper=False).T
        return features if self.root_precision is None else features * self.root_precision

    def _bordered_gram(self, spans: list[slice], added: Tensor | None) -> Tensor:
        """The current Gram matrix on `spans`, bordered by new features: only their products cost anything in n."""
        old = self.fit.gram
        kept, new = sum([span.stop - span.start for span in spans]), 0 if added is None else added.shape[0]
        if not new and kept == old.shape[0]:
            return old
        gram = empty(old, kept + new, kept + new).zero_()
        if added is not None:
            cross = added @ self.fit.white[0].T
            gram[kept:, kept:] = added @ added.T
            self.work += FLOP_COST * self.n * (old.shape[0] + new) * (2 * new + 20)
        places: list[slice] = []
        for span in spans:
            start = places[-1].stop if places else 0
            places.append(slice(start, start + span.stop - span.start))
            for earlier, place in zip(spans, places, strict=False):
                gram[places[-1], place] = old[span, earlier]
            if added is not None:
                gram[kept:, places[-1]] = cross[:, span]
        return gram

    def _solve(
        self,
        state: State,
        blocks: list[Block],
        dense: dict[Term, Tensor],
        dense_factor: Tensor | None,
        log_det: float,
        raw: list[Tensor],
        white: list[Tensor],
        gram: Tensor,
    ) -> Fit | None:
        # What inducing rows miss counts as noise, so that σ and the intervals stay honest.
        noise_sd = math.sqrt(state.sigma**2 + self._mean_precision * sum([block.missed for block in blocks]))
        scale = noise_sd if dense_factor is None else 1.0
        rank = gram.shape[0] - 1
        factor = empty(gram, rank, rank).T.copy_(gram[1:, 1:])  # column-major, so that LAPACK works in place
        diagonal = factor.diagonal().add_(scale**2)
        torch.linalg.cholesky_ex(factor, out=(factor, self._info))
        projected = torch.linalg.solve_triangular(factor, gram[1:, :1], upper=False)
        squares = (float(gram[0, 0]) - float(torch.linalg.vector_norm(projected)) ** 2) / scale**2
        log_det_ridge = float(diagonal.log().sum()) + (self.n - rank) * math.log(scale)
        log_likelihood = -squares / 2 - log_det - log_det_ridge - self.n * LOG_ROOT_TWO_PI
        self.work += rank**2 * (FLOP_COST * rank / 3 + CELL_COST)
        if self._info or not math.isfinite(log_likelihood):
            self.failures += 1
            return None
        return Fit(
            state, blocks, dense, dense_factor, log_det, raw, white, gram, noise_sd, factor, projected, log_likelihood
        )


def dense_sum(dense: dict[Term, Tensor]) -> Tensor:
    first, *others = dense.values()
    total = torch.add(first, others.pop() if others else 0, out=empty(first, *first.shape))
    for matrix in others:
        total.add_(matrix)
    return total


def _without(blocks: list[Block], leaving: tuple[Term, ...]) -> tuple[list[Block], list[slice]]:
    """The blocks that stay, and the runs of stacked rows that they and the target occupy."""
    staying, spans, start, stop = [], [], 0, 1
    for block in blocks:
        if block.term in leaving:
            if stop > start:
                spans.append(slice(start, stop))
            start = stop + block.size
        else:
            staying.append(block)
        stop += block.size
    return staying, [*spans, slice(start, stop)] if stop > start else spans
