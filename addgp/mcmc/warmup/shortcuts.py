"""Moves for warm-up only. They are not reversible, and reach good states far sooner than the sampler would."""

from dataclasses import replace

import numpy as np

from addgp.data.rows import ColumnSet
from addgp.engines import Conditional
from addgp.engines.engine import CELL_COST, FLOP_COST
from addgp.engines.plan import ALWAYS_DENSE_ROWS, MOST_DENSE_ROWS
from addgp.kernels import Component
from addgp.likelihoods import PseudoData
from addgp.mcmc.moves import Proposal, Proposals, exchange
from addgp.mcmc.step import FunctionSampler, step
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup.climb import climb, relevant_component, with_rough_component
from addgp.prior import State


def start_from_relevance(function: FunctionSampler) -> None:
    problem, pseudo = function.problem, function.engine.pseudo
    if 1 < len(function.prior.components.interacting) <= TUNING.most_relevance_columns:
        rows = function.rng.permutation(problem.n)[: TUNING.relevance_rows]
        few = PseudoData(pseudo.target[rows], None if pseudo.precision is None else pseudo.precision[rows])
        function.restart(
            relevant_component(problem.on_rows(rows), function.prior, few, function.engine.state, function.rng)
        )


def climb_dense_scales(function: FunctionSampler, roughen: bool) -> None:
    """Gradient ascent, where proposals are costly enough for it to pay."""
    problem, state = function.problem, function.engine.state
    if not (
        ALWAYS_DENSE_ROWS < problem.n <= MOST_DENSE_ROWS and set(state.components) & function.engine.fit.dense.keys()
    ):
        return
    steps = TUNING.climb_work / (problem.n**2 * (FLOP_COST * problem.n + 2 * CELL_COST * len(state.components)))
    if roughen:
        state, steps = with_rough_component(function.prior, state, function.noise_sd, function.rng), 2 * steps
    function.restart(climb(problem, function.prior, function.engine.pseudo, state, int(np.clip(steps, 6, 25))))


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
    part = State(tuple(block), mean, state.sigma)
    small = function.problem.start_engine(replace(function.engine.pseudo, target=target), part, function.noise_floor)
    for _ in range(TUNING.block_proposals):
        step(small, function.moves.draw(rng), function.proposals, rng)
    leaving = tuple(c for c in block if c not in small.state.components)
    entering = tuple(c for c in small.state.components if c not in block)
    changed = state.changed(leaving, entering)
    if len(changed.components) <= function.prior.components.settings.K0 and (
        fit := engine.propose(leaving, entering, changed)
    ):
        engine.commit(fit)
