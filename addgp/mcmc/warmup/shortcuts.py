"""Moves for warm-up only. They are not reversible, and reach good states far sooner than the sampler would."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from addgp.data.rows import ColumnSet
from addgp.engines import Conditional
from addgp.kernels import Component
from addgp.mcmc.moves import Proposal, Proposals, exchange
from addgp.mcmc.step import FunctionSampler, step
from addgp.mcmc.tuning import TUNING
from addgp.prior import State


def simplify(function: FunctionSampler) -> None:
    """Try to drop, then to split off, each column of each low-rank component."""
    engine = function.engine
    for component in engine.state.components:
        if len(component.B) > 1 and component not in engine.fit.dense:
            for j in component.B:
                rest = tuple(i for i in component.B if i != j)
                for sets in ((rest,), (rest, (j,))):
                    if component in engine.state.components:
                        _try_exchange(function, component, sets)


def try_cuts(function: FunctionSampler) -> None:
    """A smooth fit leaves residuals of opposite signs on the two sides of a jump, so their running sum peaks there."""
    prior, engine = function.prior.components, function.engine
    for kernel in (kernel for kernel in prior.kernels if not kernel.is_smooth_in_A):
        for old in [c for c in engine.state.components if c.kernel.is_smooth_in_A and len(c.B) <= 3]:
            residual, cuts = Conditional(engine).scaled_residual.cpu().numpy(), []
            for values in function.problem.design.unit.T[list(old.B)]:
                order = np.argsort(values)
                ends = np.flatnonzero(np.diff(values[order]) > 0)
                peak = ends[np.abs(residual[order].cumsum()[ends]).argmax()] if len(ends) else 0
                cuts.append(special.ndtri(np.nan_to_num(values[order[peak : peak + 2]].mean()).clip(1e-3, 1 - 1e-3)))
            L = math.log(min(old.L, 3 * function.noise_sd))
            new = prior.component(old.B, [*cuts[: prior.scale_count(len(old.B))], L], kernel)
            for leaving in ((old,), ()):
                if new not in engine.state.components:
                    function.step(lambda *_: Proposal("cut", leaving, (new,), 0.0))  # noqa: B023


def _try_exchange(function: FunctionSampler, old: Component, sets: tuple[ColumnSet, ...]) -> None:
    def move(state: State, q: Proposals, rng: np.random.Generator) -> Proposal:
        return exchange("simplify", (old,), sets, 0.0, q, rng)

    function.step(move)


def refit_blocks(function: FunctionSampler) -> None:
    """Sample a few related components against what the others leave, at a cost that does not grow with K."""
    if not function.engine.fit.dense:
        for _ in range(len(function.engine.state.components) // TUNING.many_components):
            _refit_block(function)


def _refit_block(function: FunctionSampler) -> None:
    engine, rng, state = function.engine, function.rng, function.engine.state
    block: list[Component] = []
    for i in rng.permutation(len(state.components)):
        if len(block) < TUNING.block_components:
            block += [c for c in state.components if c not in block and set(c.B) & set(state.components[i].B)]
    mean = tuple(term for term in state.linear if not term.kind.is_scaled)
    target = Conditional(engine).partial_residual((*mean, *block))
    even = np.full(function.problem.domain.p, -math.log(function.problem.domain.p))
    part = State(tuple(block), mean, state.sigma)
    small = function.problem.start_engine(replace(function.engine.pseudo, target=target), part, function.noise_floor)
    proposals = replace(function.proposals, column_scores=lambda _: even)
    for _ in range(TUNING.block_proposals):
        step(small, function.moves.draw(rng), proposals, rng)
    leaving = tuple(c for c in block if c not in small.state.components)
    entering = tuple(c for c in small.state.components if c not in block)
    changed = state.changed(leaving, entering)
    if len(changed.components) <= function.prior.components.settings.K0 and (
        fit := engine.propose(leaving, entering, changed)
    ):
        engine.commit(fit)
