"""Moves for warm-up only. They are not reversible, and reach good states far sooner than the sampler would."""

from dataclasses import replace

import numpy as np

from addgp.engines import Conditional
from addgp.engines.engine import CELL_COST, FLOP_COST
from addgp.engines.plan import ALWAYS_DENSE_ROWS, MOST_DENSE_ROWS
from addgp.likelihoods import Working
from addgp.mcmc.chain import Walker
from addgp.mcmc.climb import climb, relevant_component, with_rough_component
from addgp.mcmc.moves import Kit, Proposal, exchange
from addgp.mcmc.step import step
from addgp.state import MEAN, ColumnSet, Component, State

CLIMB_WORK = 0.6  # nominal seconds
RELEVANCE_ROWS, MOST_RELEVANCE_COLUMNS = 500, 100
BLOCK_COMPONENTS, BLOCK_PROPOSALS = 7, 30


def start_from_relevance(walker: Walker) -> None:
    problem, working = walker.problem, walker.working
    if 1 < len(problem.prior.interacting) <= MOST_RELEVANCE_COLUMNS:
        rows = walker.rng.permutation(problem.n)[:RELEVANCE_ROWS]
        few = Working(working.target[rows], None if working.precision is None else working.precision[rows])
        walker.restart(relevant_component(problem.on_rows(rows), few, walker.engine.state, walker.rng))


def climb_dense_scales(walker: Walker, roughen: bool) -> None:
    """Gradient ascent, where proposals are costly enough for it to pay."""
    problem, state = walker.problem, walker.engine.state
    if not (
        ALWAYS_DENSE_ROWS < problem.n <= MOST_DENSE_ROWS and set(state.components) & walker.engine.fit.dense.keys()
    ):
        return
    steps = CLIMB_WORK / (problem.n**2 * (FLOP_COST * problem.n + 2 * CELL_COST * len(state.components)))
    if roughen:
        state, steps = with_rough_component(problem.prior, state, walker.noise_sd, walker.rng), 2 * steps
    walker.restart(climb(problem, problem.prior, walker.working, state, int(np.clip(steps, 6, 25))))


def simplify(walker: Walker) -> None:
    """Try to drop, then to split off, each column of each low-rank component."""
    engine = walker.engine
    for component in engine.state.components:
        if len(component.B) > 1 and component not in engine.fit.dense:
            for j in component.B:
                rest = tuple(i for i in component.B if i != j)
                for sets in ((rest,), (rest, (j,))):
                    if component in engine.state.components:
                        _try_exchange(walker, component, sets)


def _try_exchange(walker: Walker, old: Component, sets: tuple[ColumnSet, ...]) -> None:
    def move(state: State, kit: Kit, rng: np.random.Generator) -> Proposal:
        return exchange((old,), sets, 0.0, kit, rng)

    step(walker.engine, move, walker.kit, walker.rng)


def refit_block(walker: Walker) -> None:
    """Sample a few related components against what the others leave, at a cost that does not grow with K."""
    engine, rng, state = walker.engine, walker.rng, walker.engine.state
    block: list[Component] = []
    for i in rng.permutation(len(state.components)):
        if len(block) < BLOCK_COMPONENTS:
            block += [c for c in state.components if c not in block and set(c.B) & set(state.components[i].B)]
    mean = tuple(term for term in state.linear if term.kind == MEAN)
    target = Conditional(engine).partial_residual((*mean, *block))
    part = State(tuple(block), mean, state.sigma)
    small = walker.problem.start_engine(replace(walker.working, target=target), part, walker.noise_floor)
    for _ in range(BLOCK_PROPOSALS):
        step(small, walker.moves.draw(rng), walker.kit, rng)
    leaving = tuple(c for c in block if c not in small.state.components)
    entering = tuple(c for c in small.state.components if c not in block)
    changed = state.changed(leaving, entering)
    if len(changed.components) <= walker.problem.prior.settings.K0 and (
        fit := engine.propose(leaving, entering, changed)
    ):
        engine.commit(fit)
