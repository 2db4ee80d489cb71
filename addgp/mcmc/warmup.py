"""Warm-up: find the structure, tune the proposals and size the sweeps. Nothing here needs to be reversible."""

import math
from dataclasses import dataclass, replace

import numpy as np

from addgp.engines import Conditional
from addgp.mcmc import shortcuts
from addgp.mcmc.chain import Chain, Walker, one_thread
from addgp.mcmc.guide import Guide
from addgp.mcmc.problem import Problem
from addgp.mcmc.scouting import pair_screen_cost, scout_columns, scout_pairs
from addgp.state import BROAD, State

ROUND_SWEEPS = 10
SWEEP_WORK = 0.05  # nominal seconds
FEWEST_PROPOSALS, LONGEST_SWEEP_WORK = 3, 0.3  # a sweep may overrun for its fewest proposals, up to a point
LARGE_GAIN = 5.0
SMALLEST_SUBSAMPLE = 500
PAIR_SCREEN_WORK = 0.18
MANY_COMPONENTS = 20


@dataclass(frozen=True)
class Round:
    """One round of one chain's warm-up."""

    rows: int
    first_sweep: int
    sweeps: int
    total_sweeps: int

    @property
    def progress(self) -> float:
        return (self.first_sweep + self.sweeps) / self.total_sweeps


def plan_rounds(n: int, sweeps: int, subsample: bool) -> list[Round]:
    """The first 60% of the sweeps see growing subsamples, where the structure is cheaper to find."""
    starts = range(0, sweeps, ROUND_SWEEPS)
    early = int(0.6 * len(starts)) if subsample and n >= 3 * SMALLEST_SUBSAMPLE else 0
    smallest = max(SMALLEST_SUBSAMPLE, min(1500, n // 4))
    sizes = [round(smallest * (n / smallest) ** (max(i - 1, 0) / max(early - 1, 1))) for i in range(early)]
    sizes += [n] * (len(starts) - early)
    return [Round(size, i, min(ROUND_SWEEPS, sweeps - i), sweeps) for size, i in zip(sizes, starts, strict=True)]


def start_chain(problem: Problem, rng: np.random.Generator, state: State | None = None) -> Chain:
    """A chain at `state`, or with no components and all of y's spread taken for noise."""
    prior, data = problem.prior, problem.data
    spread = float(np.std((data.y - data.offset) / data.row_sigma(1.0)))
    if state is None:
        drawn = prior.draw(rng)
        components = tuple(prior.component(B, [0.0] * (prior.scale_count(len(B)) + 1)) for B in prior.structure or ())
        state = State(components, tuple(term for term in drawn.linear if term.kind not in BROAD), spread)
    state = replace(state, sigma=float(np.clip(state.sigma, *prior.sigma_range)))
    shape = float(np.clip(5, *problem.likelihood.shape_range))
    floor = float(np.mean(data.row_sigma(state.sigma)))
    return Chain(state, shape, dict(rng.bit_generator.state), noise_floor=floor, proposals=_wanted_proposals(state))


@one_thread()
def warm_round(
    problem: Problem, chain: Chain, guide: Guide, now: Round, index: int, chains: int
) -> tuple[Chain, Guide]:
    guide = guide.copy()
    walker = Walker(problem, chain, guide, warming=True)
    _open_round(walker, now, index)
    states, scores, noise_sds, spent, tried = [], [], [], 0.0, 0
    for sweep in range(now.first_sweep, now.first_sweep + now.sweeps):
        if not 0.7 < walker.noise_sd / walker.noise_floor < 2:
            walker.restart(walker.engine.state, 0.9 * walker.noise_sd)
        screens = _pair_screens(problem, sweep * chains + index, now.total_sweeps * chains)
        if problem.prior.structure is None and (screens or sweep % 2 == 0):
            _scout(walker, guide, screens)
            walker.follow(guide)
        if problem.prior.structure is None and not walker.engine.fit.dense:
            for _ in range(len(walker.engine.state.components) // MANY_COMPONENTS):
                shortcuts.refit_block(walker)
        before = walker.engine.work
        tried += _sweep(walker)
        spent += walker.engine.work - before
        walker.update_noise()
        guide.remember(walker.engine.state, problem.prior)
        scores.append(walker.engine.log_likelihood + problem.prior.log_density(walker.engine.state))
        noise_sds.append(walker.noise_sd)
        states.append(walker.engine.state)
    cost = max(spent, 1e-9) / tried
    affordable = max(1, SWEEP_WORK / cost, min(FEWEST_PROPOSALS, LONGEST_SWEEP_WORK / cost))
    late = slice(len(scores) // 2, None)
    return walker.pause(
        # With few rows σ wanders far, and the truncation must hold wherever it goes.
        noise_floor=min(noise_sds[late]) * math.exp(-3 / math.sqrt(problem.n) - 30 / problem.n),
        proposals=min(round(affordable), _wanted_proposals(walker.engine.state)),
        score=float(np.mean(scores[late])),
        recent=(*chain.recent[-ROUND_SWEEPS:], *states),
    ), guide


def rescue(chains: list[Chain]) -> list[Chain]:
    """Move chains that are stuck far below the best one to its state. They keep their own random streams."""
    best = max(chains, key=lambda chain: chain.score)
    gap = 20 + len(best.state.components)
    return [
        replace(best, generator=c.generator, failures=c.failures) if c.score < best.score - gap else c for c in chains
    ]


def _open_round(walker: Walker, now: Round, index: int) -> None:
    prior, number = walker.problem.prior, now.first_sweep // ROUND_SWEEPS
    free = prior.structure is None
    if number:
        if free:
            shortcuts.simplify(walker)
        if now.progress <= 0.9:
            shortcuts.climb_dense_scales(walker, roughen=free and prior.settings.log_a is not None and number % 3 == 1)
    elif free and index % 2 and not walker.engine.state.components:
        shortcuts.start_from_relevance(walker)


def _wanted_proposals(state: State) -> int:
    return 14 + len(state.components) // 2


def _sweep(walker: Walker) -> int:
    """Make a sweep's proposals, and more while they keep finding large gains. Returns how many were made."""
    engine, wanted = walker.engine, _wanted_proposals(walker.engine.state)
    start, tried = engine.work, 0
    sweeps = 1.0 if len(engine.state.components) < MANY_COMPONENTS else 0.3  # the blocks do most of the work
    while tried < sweeps * wanted and engine.work - start < (
        max(LONGEST_SWEEP_WORK, sweeps * SWEEP_WORK) if tried < FEWEST_PROPOSALS else sweeps * SWEEP_WORK
    ):
        tried += 1
        if (walker.step() or 0.0) > LARGE_GAIN:
            sweeps = min(sweeps + 0.5, 8)
    return tried


def _pair_screens(problem: Problem, slot: int, slots: int) -> range:
    """The numbers of the pair screens that fall in this slot. All chains share one budget of them."""
    count = np.clip(PAIR_SCREEN_WORK / pair_screen_cost(problem.screen.n, problem.screen.p), 12, 50)
    rate = min(1.0, count / (0.85 * slots))
    return range(math.ceil(slot * rate), math.ceil((slot + 1) * rate)) if slot < 0.85 * slots else range(0)


def _scout(walker: Walker, guide: Guide, screens: range) -> None:
    problem, state = walker.problem, walker.engine.state
    residual = Conditional(walker.engine).scaled_residual[problem.screened_rows]
    guide.fade(0.85)
    guide.suggest(scout_columns(problem.screen, residual, state, problem.prior, walker.rng))
    for number in screens:
        guide.suggest(scout_pairs(problem.screen, residual, state, problem.prior, number, walker.rng))
