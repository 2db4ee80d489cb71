"""The marginal likelihood of a state, with f integrated out.

The covariance of y is D + ΦᵀΦ. D holds the noise and the dense terms, and Φ stacks the low-rank terms' features.
Whitening by D leaves a ridge regression on Φ, so the dense engine is the case without features, the low-rank
engine the case of a diagonal D, and a state may mix both.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from addgp._util.devices import piece_length, rounds_products
from addgp._util.memory import empty, stack_rows
from addgp.data.rows import Rows
from addgp.engines.patchwork import Patchwork
from addgp.engines.plan import Plan
from addgp.engines.whitening import Members, Whitening, by_cell, by_row
from addgp.kernels import Component, SectionBasis, TensorBasis
from addgp.kernels.inducing import InducingRows, inducing_features
from addgp.kernels.truncation import Truncation
from addgp.likelihoods import PseudoData
from addgp.prior import State, Term
from addgp.terms import Linear
from addgp.terms.amplitudes import LOG_ROOT_TWO_PI
from addgp.terms.many_way import Joint

# Nominal costs in seconds. They size sweeps without a clock, so that a seed fixes the draws.
CALL_COST, FLOP_COST, CELL_COST = 2.5e-4, 2e-11, 2.5e-9
GRAM_BAND = 96
SINGLE_PRECISION_LIMIT = 3e6  # of the condition number

type Unit = Term | Patchwork  # what has features, or a dense matrix, or both


@dataclass(slots=True, eq=False)
class Block:
    """A low-rank term. With inducing rows it has their Cholesky factor, and the mean variance that they miss."""

    term: Unit
    size: int
    basis: TensorBasis | SectionBasis | None = None
    factor: Tensor | None = None
    missed: float = 0.0


@dataclass(slots=True, eq=False)
class Factorisation:
    """`raw` and `white` stack the target on top of the features, in pieces until committed."""

    state: State
    blocks: list[Block]
    dense: dict[Unit, Tensor]
    whitening: Whitening
    raw: list[Tensor]
    white: list[Tensor]
    gram: Tensor  # of `white`; only the lower triangle is kept up
    scale: float  # what whitening leaves to divide by
    factor: Tensor
    projected: Tensor
    log_likelihood: float

    @property
    def missed(self) -> float:
        return missed_variance(self.blocks)

    @property
    def patchwork(self) -> Patchwork | None:
        return next((unit for unit in self.dense if isinstance(unit, Patchwork)), None)


class Engine:
    """Holds the current state's factorisation, and prices changes to it.

    Features are truncated for noise of sd `noise_floor`.
    """

    def __init__(self, rows: Rows, plan: Plan, pseudo: PseudoData, state: State, noise_floor: float) -> None:
        self.rows, self.n = rows, rows.n
        self.plan = replace(plan, single=False) if rounds_products(rows.columns) else plan
        self.truncation = Truncation(rows, noise_floor**2, plan.cap)
        self.work, self._noise_floor = 0.0, noise_floor
        self.failures = 0
        self.members = Members.of(torch.tensor(plan.cells.members, device=rows.device)) if plan.cells else None
        self._info = torch.zeros((), dtype=torch.int32, device=rows.device)
        self._inducing = None if plan.dense else InducingRows(self.n, noise_floor**2, plan.cap)
        self.jump(pseudo, state)

    @property
    def state(self) -> State:
        return self.fit.state

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    def observe(self, pseudo: PseudoData, sigma: float) -> None:
        """Keep the terms, and replace the target, the precisions and σ."""
        fit = self.fit
        self._observe(pseudo, self.state.changed((), (), sigma), fit.blocks, [fit.raw[0][1:]], fit.dense)

    def jump(self, pseudo: PseudoData, state: State) -> None:
        """Replace the terms too."""
        self._observe(pseudo, state, *self._represent(state.terms))

    def propose(self, leaving: tuple[Unit, ...], entering: tuple[Term, ...], state: State) -> Factorisation | None:
        """Factorise `state`, which differs from the current one by these terms and σ. None if that fails."""
        self.work += CALL_COST
        now = self.fit
        if now.patchwork and any(isinstance(term, Joint) for term in entering):
            leaving, entering = (
                (*leaving, now.patchwork),
                (*state.joint, *(t for t in entering if t not in state.joint)),
            )
        try:
            new_blocks, features, new_dense = self._represent(entering)
        except torch.linalg.LinAlgError:
            self.failures += 1
            return None
        if self.plan.low_rank_only and any(type(term) is Component for term in new_dense):
            return None
        blocks, spans = _without(now.blocks, leaving)
        blocks += new_blocks
        dense = {term: matrix for term, matrix in now.dense.items() if term not in leaving}
        raw = [now.raw[0][span] for span in spans] + features
        # Beside uneven precisions, missed variance changes the shape of a diagonal D and not just its scale.
        missed = (now.missed, missed_variance(blocks)) if self.precision is not None else (0.0, 0.0)
        reshaped = (dense or any(missed)) and state.sigma != now.state.sigma
        if new_dense or len(dense) < len(now.dense) or missed[0] != missed[1] or reshaped:
            return self._factorise(state, blocks, raw, dense | new_dense)
        added = None
        if features:
            added = self._whiten(features[0] if len(features) == 1 else torch.cat(features), now.whitening)
        white = raw
        if now.white is not now.raw:
            white = [now.white[0][span] for span in spans] + ([] if added is None else [added])
        gram = self._bordered_gram(spans, added)
        return self._solve(state, blocks, dense, now.whitening, raw, white, gram)

    def commit(self, fit: Factorisation) -> None:
        self.gather(fit)
        self.fit = fit

    def gather(self, fit: Factorisation) -> None:
        """Join the pieces of its features."""
        for pieces in (fit.raw, fit.white):
            if len(pieces) > 1:
                pieces[:] = [stack_rows(pieces)]
                self.work += CELL_COST * pieces[0].numel() / 2

    def _observe(
        self, pseudo: PseudoData, state: State, blocks: list[Block], features: list[Tensor], dense: dict[Unit, Tensor]
    ) -> None:
        self.pseudo, device = pseudo, self.rows.device
        self.target = torch.tensor(pseudo.target, device=device)
        self.precision = None if pseudo.precision is None else torch.tensor(pseudo.precision, device=device)
        fit = self._factorise(state, blocks, [self.target[None], *features], dense)
        if fit is None and self.plan.single:
            self.plan = replace(self.plan, single=False)
            return self.jump(pseudo, state)
        if fit is None:
            raise FloatingPointError("The covariance is too ill-conditioned. Raise the lower end of sigma_range.")
        self.commit(fit)

    def _represent(self, terms: tuple[Term, ...]) -> tuple[list[Block], list[Tensor], dict[Unit, Tensor]]:
        blocks: list[Block] = []
        features = []
        dense: dict[Unit, Tensor] = {}
        if self.plan.cells and (joint := tuple(term for term in terms if isinstance(term, Joint))):
            patchwork, size = (
                Patchwork(joint, self.rows, self.plan.cells, self._dtype(None)),
                len(self.plan.cells.inducing),
            )
            blocks.append(Block(patchwork, size))
            features.append(by_row(patchwork.features, self.members, self.n).T.double())
            dense[patchwork], terms = patchwork.residual(), tuple(term for term in terms if term not in joint)
            self.work += self.n * size * (4 * FLOP_COST * size + CELL_COST * (2 + len(joint[0].rates) / 4))
        for term in terms:
            if isinstance(term, Linear):
                size = len(term.kind.on(self.rows))
                if self.plan.dense and size > self.n // 2:
                    gram = self._gram(term)
                    dense[term] = torch.mul(gram, term.L**2, out=empty(gram, self.n, self.n))
                else:
                    blocks.append(Block(term, size))
                    features.append(term.features(self.rows))
                continue
            if isinstance(term, Joint):
                dense[term] = term.kind.covariance(term, self.rows, self._dtype(term))
                self.work += CELL_COST * self.n**2 * (0.8 + len(term.rates) / 30)
                continue
            x = self.rows.take(term.B)
            basis = self.truncation.basis(term) if self.plan.cap else None
            if basis is not None:
                blocks.append(Block(term, basis.size, basis))
                features.append(basis.features(x))
                self.work += CELL_COST * self.n * len(term.B) * (10 + basis.size / 4)
                continue
            axes = self.rows.axes(term.B)
            if self._inducing is None:
                dense[term] = term.covariance(x, x, axes)
                self.work += CELL_COST * self.n**2
            else:
                sections, factor = self._inducing.basis(term, axes, x)
                values = inducing_features(sections, factor, x)
                missed = max(0.0, term.L**2 - float(torch.linalg.vector_norm(values)) ** 2 / self.n)
                blocks.append(Block(term, len(values), sections, factor, missed))
                features.append(values)
                self.work += values.numel() * (CELL_COST + FLOP_COST * len(values))
        return blocks, features, dense

    def _dtype(self, term: Joint | None) -> torch.dtype:
        """Of a many-way term's matrix, or of a patchwork, which is never summed over all rows."""
        is_small = term is None or 3 * self.n * term.L**2 < SINGLE_PRECISION_LIMIT * self._noise_floor**2
        return torch.float32 if self.plan.single and is_small else torch.float64

    def _gram(self, term: Linear) -> Tensor:
        """A linear term's covariance at L = 1, kept while its local scales stay."""
        known: list[Any] = self.rows.cached((term.kind.name, "gram"), lambda _: [None, None])
        if known[1] is None or known[0] is not term.local:
            features = replace(term, L=1.0).features(self.rows)
            known[:] = term.local, features.T @ features
            self.work += 2 * FLOP_COST * self.n**2 * len(features) * (term.local is not None)
        return known[1]

    def _factorise(
        self, state: State, blocks: list[Block], raw: list[Tensor], dense: dict[Unit, Tensor]
    ) -> Factorisation | None:
        whitening = Whitening()
        if dense:
            single = self.plan.single and (bool(self.plan.cells) or self.is_well_conditioned(state.sigma, dense))
            matrix = dense_sum(dense, torch.float32 if single else torch.float64)
            noise = self.noise_variances(state.sigma) * torch.ones_like(self.target)
            matrix.diagonal(0, -2, -1).add_(by_cell(noise, self.members, spare=1.0))
            factor, size = matrix.mT, matrix.shape[-1]  # the same matrix, column-major
            info = self._info.new_zeros(matrix.shape[:-2])
            torch.linalg.cholesky_ex(factor, out=(factor, info))
            self.work += self.n * size * (FLOP_COST * size / 3 + CELL_COST * len(dense) / 3) / (1 + single)
            if info.any():
                self.failures += 1
                return None
            whitening = Whitening(factor, None, float(factor.diagonal(0, -2, -1).double().log().sum()), self.members)
        elif self.precision is not None:
            roots = (1 / self.precision + missed_variance(blocks) / state.sigma**2).rsqrt_()
            whitening = Whitening(None, roots, -float(roots.log().sum()))
        raw = [stack_rows(raw)]
        whitened = self._whiten(raw[0], whitening)
        self.work += 2 * FLOP_COST * self.n * len(whitened) ** 2
        white = raw if whitened is raw[0] else [whitened]
        return self._solve(state, blocks, dense, whitening, raw, white, lower_gram(whitened))

    def noise_variances(self, sigma: float) -> Tensor | float:
        return sigma**2 if self.precision is None else sigma**2 / self.precision

    def is_well_conditioned(self, sigma: float, dense: dict[Unit, Tensor], other_variance: float = 0.0) -> bool:
        variance = other_variance + sum(float(matrix.diagonal(0, -2, -1).sum()) for matrix in dense.values())
        precision = 1.0 if self.precision is None else float(self.precision.mean())
        return variance * precision / sigma**2 < SINGLE_PRECISION_LIMIT

    def _whiten(self, features: Tensor, whitening: Whitening) -> Tensor:
        if whitening.factor is not None:
            self.work += FLOP_COST * self.n * whitening.factor.shape[-1] * (len(features) + 10)
            return whitening.divide(features.T).T.double()
        return features if whitening.roots is None else features * whitening.roots

    def _bordered_gram(self, spans: list[slice], added: Tensor | None) -> Tensor:
        """The current Gram matrix on `spans`, bordered by new features: only their products cost anything in n."""
        old = self.fit.gram
        kept, new = sum([span.stop - span.start for span in spans]), 0 if added is None else added.shape[0]
        if not new and kept == old.shape[0]:
            return old
        gram = empty(old, kept + new, kept + new).zero_()
        if added is not None:
            cross = added @ self.fit.white[0].T
            gram[kept:, kept:] = lower_gram(added)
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
        dense: dict[Unit, Tensor],
        whitening: Whitening,
        raw: list[Tensor],
        white: list[Tensor],
        gram: Tensor,
    ) -> Factorisation | None:
        scale = 1.0 if dense else math.sqrt(state.sigma**2 + (self.precision is None) * missed_variance(blocks))
        rank = gram.shape[0] - 1
        factor = empty(gram, rank, rank).T.copy_(gram[1:, 1:])  # column-major, so that LAPACK works in place
        diagonal = factor.diagonal().add_(scale**2)
        torch.linalg.cholesky_ex(factor, out=(factor, self._info))
        projected = torch.linalg.solve_triangular(factor, gram[1:, :1], upper=False)
        squares = (float(gram[0, 0]) - float(torch.linalg.vector_norm(projected)) ** 2) / scale**2
        log_det_ridge = float(diagonal.log().sum()) + (self.n - rank) * math.log(scale)
        log_likelihood = -squares / 2 - whitening.log_det - log_det_ridge - self.n * LOG_ROOT_TWO_PI
        self.work += rank**2 * (FLOP_COST * rank / 3 + CELL_COST)
        if self._info or not math.isfinite(log_likelihood):
            self.failures += 1
            return None
        return Factorisation(
            state, blocks, dense, whitening, raw, white, gram, scale, factor, projected, log_likelihood
        )


def missed_variance(blocks: list[Block]) -> float:
    """What inducing rows miss is taken as independent between rows, so that σ and the intervals stay honest."""
    return sum([block.missed for block in blocks])


def lower_gram(features: Tensor) -> Tensor:
    """`features @ features.T`, right in the lower triangle alone. Torch has no symmetric product, so bands stand in."""
    size, band = len(features), piece_length(features, GRAM_BAND)
    if size < 2 * band:
        return features @ features.T
    gram = empty(features, size, size).zero_()
    for start in range(0, size, band):
        stop = start + band
        gram[start:stop, :stop] = features[start:stop] @ features[:stop].T
    return gram


def dense_sum(dense: dict[Unit, Tensor], dtype: torch.dtype) -> Tensor:
    first, *others = dense.values()
    total = torch.add(first, others.pop() if others else 0, out=empty(first, *first.shape, dtype=dtype))
    for matrix in others:
        total.add_(matrix)
    return total


def _without(blocks: list[Block], leaving: tuple[Unit, ...]) -> tuple[list[Block], list[slice]]:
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
