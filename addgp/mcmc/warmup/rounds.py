"""The plan of warm-up, and one round of one chain."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from addgp.engines import Conditional
from addgp.mcmc.chain import Chain, Position
from addgp.mcmc.problem import Problem
from addgp.mcmc.sampler import Sampler, one_thread
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.step import FunctionSampler
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup import shortcuts
from addgp.mcmc.warmup.scouting import pair_screen_cost, scout_columns, scout_pairs
from addgp.prior import Prior, State


@dataclass(frozen=True)
class Round:
    rows: int
    first_sweep: int
    sweeps: int
    total_sweeps: int

    @property
    def progress(self) -> float:
        return (self.first_sweep + self.sweeps) / self.total_sweeps


@dataclass
class _Log:
    """What a round saw of one function."""

    states: list[State] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    noise_sds: list[float] = field(default_factory=list)
    work: float = 0.0
    proposals: int = 0

    def tuned(self, position: Position, n: int) -> Position:
        cost = max(self.work, 1e-9) / self.proposals
        affordable = max(1, TUNING.sweep_work / cost, min(TUNING.fewest_proposals, TUNING.longest_sweep_work / cost))
        return replace(
            position,
            # With few rows σ wanders far, and the truncation must hold wherever it goes.
            noise_floor=min(_late(self.noise_sds)) * math.exp(-3 / math.sqrt(n) - 30 / n),
            proposals=min(round(affordable), _wanted_proposals(position.state)),
            recent=(*position.recent[-TUNING.warmup_round :], *self.states),
        )


def plan_rounds(n: int, sweeps: int, subsample: bool) -> list[Round]:
    """The first 60% of the sweeps see growing subsamples, where the structure is cheaper to find."""
    length, starts = TUNING.warmup_round, range(0, sweeps, TUNING.warmup_round)
    early = int(0.6 * len(starts)) if subsample and n >= TUNING.large_rows else 0
    smallest = max(TUNING.smallest_subsample, min(TUNING.large_rows, n // 4))
    sizes = [round(smallest * (n / smallest) ** (max(i - 1, 0) / max(early - 1, 1))) for i in range(early)]
    sizes += [n] * (len(starts) - early)
    return [Round(size, i, min(length, sweeps - i), sweeps) for size, i in zip(sizes, starts, strict=True)]


def start_chain(problem: Problem, rng: np.random.Generator, states: tuple[State, ...] | None = None) -> Chain:
    """A chain at `states`, or with no components and all of y's spread taken for noise."""
    data, positions = problem.data, []
    spread = float(np.std((data.y - data.offset) / data.row_sigma(1.0)))
    for k, prior in enumerate(problem.priors):
        state = states[k] if states else _empty_state(prior, spread, rng)
        state = replace(state, sigma=float(np.clip(state.sigma, *prior.sigma_range)))
        floor = 1.0 if k else float(np.mean(data.row_sigma(state.sigma)))
        positions.append(Position(state, noise_floor=floor, proposals=_wanted_proposals(state)))
    parameters = tuple(float(np.clip(5, *limits)) for limits in problem.likelihood.parameters.values())
    return Chain(tuple(positions), parameters, dict(rng.bit_generator.state))


@one_thread()
def warm_round(
    problem: Problem, chain: Chain, shortlists: list[Shortlist], now: Round, index: int, chains: int
) -> tuple[Chain, list[Shortlist]]:
    shortlists, logs = [shortlist.copy() for shortlist in shortlists], [_Log() for _ in shortlists]
    sampler = Sampler(problem, chain, shortlists, warming=True)
    for function in sampler.turns():
        _open_round(function, now, index)
    for sweep in range(now.first_sweep, now.first_sweep + now.sweeps):
        screens = _pair_screens(problem, sweep * chains + index, now.total_sweeps * chains)
        for function, shortlist, log in zip(sampler.turns(), shortlists, logs, strict=True):
            if not 0.7 < function.noise_sd / function.noise_floor < 2:
                function.restart(function.engine.state, 0.9 * function.noise_sd)
            if function.prior.components.structure is None:
                if screens or sweep % 2 == 0:
                    _scout(function, shortlist, screens)
                shortcuts.refit_blocks(function)
            _sweep(function, log)
            sampler.update_noise()
            state = function.engine.state
            shortlist.remember(state, function.prior.components)
            log.scores.append(function.engine.log_likelihood + function.prior.log_density(state))
            log.noise_sds.append(function.noise_sd)
            log.states.append(state)
    chain = sampler.pause()
    positions = tuple(log.tuned(position, problem.n) for log, position in zip(logs, chain.positions, strict=True))
    return replace(chain, positions=positions, score=float(np.mean(_late(logs[0].scores)))), shortlists


def rescue(chains: list[Chain]) -> list[Chain]:
    """Move chains that are stuck far below the best one to its state. They keep their own random streams."""
    best = max(chains, key=lambda chain: chain.score)
    lowest = best.score - TUNING.rescue_gap - len(best.positions[0].state.components)
    return [replace(best, generator=c.generator, failures=c.failures) if c.score < lowest else c for c in chains]


def _empty_state(prior: Prior, sigma: float, rng: np.random.Generator) -> State:
    law, linear = prior.components, tuple(term for term in prior.draw(rng).linear if not term.kind.optional)
    return State(
        tuple(law.component(B, [0.0] * (law.scale_count(len(B)) + 1)) for B in law.structure or ()), linear, sigma
    )


def _open_round(function: FunctionSampler, now: Round, index: int) -> None:
    prior, number = function.prior.components, now.first_sweep // TUNING.warmup_round
    free = prior.structure is None
    if number:
        if free:
            shortcuts.simplify(function)
        if now.progress <= 0.9:
            shortcuts.climb_dense_scales(
                function, roughen=free and prior.settings.log_a is not None and number % 3 == 1
            )
    elif free and index % 2 and not function.engine.state.components:
        shortcuts.start_from_relevance(function)


def _late(values: list[float]) -> list[float]:
    return values[len(values) // 2 :]


def _wanted_proposals(state: State) -> int:
    return TUNING.base_proposals + len(state.components) // 2


def _sweep(function: FunctionSampler, log: _Log) -> None:
    """Make a sweep's proposals, and more while they keep finding large gains."""
    engine, wanted = function.engine, _wanted_proposals(function.engine.state)
    start, tried = engine.work, 0
    sweeps = 1.0 if len(engine.state.components) < TUNING.many_components else 0.3  # blocks do most of the work
    while tried < sweeps * wanted and engine.work - start < max(
        sweeps * TUNING.sweep_work, TUNING.longest_sweep_work * (tried < TUNING.fewest_proposals)
    ):
        tried += 1
        if function.step() > TUNING.large_gain:
            sweeps = min(sweeps + 0.5, 8)
    log.work += engine.work - start
    log.proposals += tried


def _pair_screens(problem: Problem, slot: int, slots: int) -> range:
    """The numbers of the pair screens that fall in this slot. All chains share one budget of them."""
    count = np.clip(TUNING.pair_screen_work / pair_screen_cost(problem.screen.n, problem.screen.p), 12, 50)
    rate = min(1.0, count / (0.85 * slots))
    return range(math.ceil(slot * rate), math.ceil((slot + 1) * rate)) if slot < 0.85 * slots else range(0)


def _scout(function: FunctionSampler, shortlist: Shortlist, screens: range) -> None:
    problem, state, prior = function.problem, function.engine.state, function.prior.components
    residual = Conditional(function.engine).scaled_residual[problem.screened_rows]
    shortlist.fade(0.85)
    shortlist.suggest(scout_columns(problem.screen, residual, state, prior, function.rng))
    for number in screens:
        shortlist.suggest(scout_pairs(problem.screen, residual, state, prior, number, function.rng))
    function.follow(shortlist)
