"""The plan of warm-up, and one round of one chain."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from addgp.data.rows import Domain
from addgp.engines import Conditional
from addgp.mcmc.chain import Chain, Position
from addgp.mcmc.coordinates import costly_components
from addgp.mcmc.gross import usual_spread
from addgp.mcmc.noise import Noise
from addgp.mcmc.problem import Problem
from addgp.mcmc.sampler import Sampler, one_thread
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.step import FunctionSampler
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup import shortcuts
from addgp.mcmc.warmup.climb import climb
from addgp.mcmc.warmup.metric import Curvature, fit_metric
from addgp.mcmc.warmup.scouting import pair_screen_cost, scout_columns, scout_pairs
from addgp.prior import Prior, State


@dataclass(frozen=True)
class Round:
    rows: int
    first_sweep: int
    sweeps: int
    total_sweeps: int
    has_new_rows: bool = False  # that the round before did not see

    @property
    def progress(self) -> float:
        return (self.first_sweep + self.sweeps) / self.total_sweeps


@dataclass
class _Log:
    """What a round saw of one function."""

    states: list[State] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    noise_sds: list[float] = field(default_factory=list)
    curvatures: list[Curvature] = field(default_factory=list)
    costly: list[bool] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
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
            metric=position.metric and replace(position.metric, step=float(np.exp(np.log(_late(self.steps)).mean()))),
            recent=(*position.recent[-TUNING.warmup_round :], *self.states),
        )


def plan_rounds(n: int, sweeps: int, subsample: bool) -> list[Round]:
    """The first 60% of the sweeps see growing subsamples, where the structure is cheaper to find."""
    length, starts = TUNING.warmup_round, range(0, sweeps, TUNING.warmup_round)
    early = int(0.6 * len(starts)) if subsample and n >= TUNING.large_rows else 0
    smallest = max(TUNING.smallest_subsample, min(TUNING.large_rows, n // 4))
    sizes = [round(smallest * (n / smallest) ** (max(i - 1, 0) / max(early - 1, 1))) for i in range(early)]
    sizes += [n] * (len(starts) - early)
    steps = zip(sizes, starts, sizes[:1] + sizes, strict=False)
    return [Round(size, i, min(length, sweeps - i), sweeps, size > before) for size, i, before in steps]


def start_chain(problem: Problem, rng: np.random.Generator, states: tuple[State, ...] | None) -> Chain:
    """A chain at `states`, or with no components and all of y's spread taken for noise."""
    data, spread, positions = problem.weighted, usual_spread(problem), []
    for k, prior in enumerate(problem.priors):
        state = states[k] if states else _empty_state(prior, problem.domain, spread, rng)
        state = replace(state, sigma=float(np.clip(state.sigma, *prior.sigma_range)))
        floor = 1.0 if k else float(np.mean(data.row_sigma(state.sigma)))
        positions.append(Position(state, noise_floor=floor, proposals=_wanted_proposals(state)))
    parameters = tuple(float(np.clip(5, *limits)) for limits in problem.likelihood.parameters.values())
    return Chain(tuple(positions), parameters, dict(rng.bit_generator.state), noise=Noise(curves=problem.weighting))


@one_thread()
def warm_round(
    problem: Problem, chain: Chain, shortlists: list[Shortlist], now: Round, index: int, chains: int
) -> tuple[Chain, list[Shortlist]]:
    shortlists, logs = [shortlist.copy() for shortlist in shortlists], [_Log() for _ in shortlists]
    joint = bool(problem.priors[0].joint)
    tamed_sweeps = 0 if joint else int(TUNING.taming * now.total_sweeps)
    if now.has_new_rows:
        tamed_sweeps = max(tamed_sweeps, now.first_sweep + min(TUNING.retaming_sweeps, now.sweeps - 1))
    sampler = Sampler(
        problem, chain, shortlists, True, problem.likelihood.has_gross_errors and now.first_sweep <= tamed_sweeps
    )
    if joint and not now.first_sweep:
        _settle(sampler)
    if now.has_new_rows and sampler.judge.taming:
        sampler.update_noise()
    for function in sampler.turns():
        if now.first_sweep and function.prior.components.structure is None:
            shortcuts.simplify(function)
    for sweep in range(now.first_sweep, now.first_sweep + now.sweeps):
        if sampler.judge.taming and sweep >= tamed_sweeps:
            sampler.stop_taming()
        screens = _pair_screens(problem, sweep * chains + index, now.total_sweeps * chains)
        for function, shortlist, log in zip(sampler.turns(), shortlists, logs, strict=True):
            _follow_noise(function)
            if function.prior.components.structure is None:
                if screens or sweep % 2 == 0:
                    _scout(function, shortlist, screens)
                shortcuts.refit_blocks(function)
                if sweep % 4 == 3:
                    shortcuts.try_cuts(function)
            _sweep(function, log)
            # A new metric then has a few sweeps in which to find its step size.
            _adapt(function, log, refit=sweep - now.first_sweep == now.sweeps // 2 - 1)
            sampler.update_noise()
            if sweep % 2:
                function.update_local_scales()
            state = function.engine.state
            shortlist.remember(state, function.prior.components)
            log.scores.append(function.engine.log_likelihood + function.prior.log_density(state))
            if not problem.likelihood.has_latents:
                log.scores[-1] += sampler.latent_log_ratio()
            log.noise_sds.append(function.noise_sd)
            log.states.append(state)
        if problem.likelihood.separable:
            sampler.stretch()
    chain = sampler.pause()
    positions = tuple(log.tuned(position, problem.n) for log, position in zip(logs, chain.positions, strict=True))
    return replace(chain, positions=positions, score=float(np.mean(_late(logs[0].scores)))), shortlists


def rescue(chains: list[Chain]) -> list[Chain]:
    """Move chains that are stuck far below the best one to its state. They keep their own random streams."""
    best = max(chains, key=lambda chain: chain.score)
    lowest = best.score - TUNING.rescue_gap - len(best.positions[0].state.components)
    return [replace(best, generator=c.generator, failures=c.failures) if c.score < lowest else c for c in chains]


def _empty_state(prior: Prior, domain: Domain, sigma: float, rng: np.random.Generator) -> State:
    """Beside many-way terms all start at a like share, from which an ascent finds its way."""
    law, linear = prior.components, [term for term in prior.draw(domain, rng).linear if not term.kind.optional]
    components = (law.component(B, [0.0] * (law.scale_count(len(B)) + 1), law.kernels[0]) for B in law.structure or ())
    if not prior.joint:
        return State(tuple(components), tuple(linear), sigma)
    sd = 0.4 * min(sigma, 1.0)
    linear = [
        replace(t, L=sd / 2, local=None if t.local is None else t.local**0) if t.kind.is_scaled else t for t in linear
    ]
    return State(tuple(components), tuple(linear), 0.4 * sigma, tuple(kind.start(sd) for kind in prior.joint))


def _follow_noise(function: FunctionSampler) -> None:
    """Truncate anew once σ has left the level that the features were chosen for."""
    if not 0.7 < function.noise_sd / function.noise_floor < 2:
        function.restart(function.engine.state, 0.9 * function.noise_sd)


def _settle(sampler: Sampler) -> None:
    """Ascents of the scales, in turn with the noise, bring many-way terms to where their posterior lies."""
    function = sampler.active
    for _ in range(TUNING.settling_turns):
        before = function.engine.log_likelihood
        climb(function.engine, function.prior)
        _follow_noise(function)
        gain, data = function.engine.log_likelihood - before, sampler.judge.data
        sampler.update_noise()
        if gain < TUNING.large_gain and np.abs(sampler.judge.data.y - data.y).max() < function.noise_sd:
            break


def _wants_gradients(function: FunctionSampler, log: _Log) -> bool:
    """Where a proposal costs a factorisation of the whole table, or there are too many scales for random walks."""
    engine = function.engine
    log.costly.append(engine.n > TUNING.cheap_rows and bool(costly_components(engine)))
    lasting = function.hamiltonian is not None or sum(log.costly[-TUNING.costly_sweeps :]) == TUNING.costly_sweeps
    return bool(engine.state.joint) or (log.costly[-1] and lasting)


def _adapt(function: FunctionSampler, log: _Log, refit: bool) -> None:
    """Note the curvature, renew the metric if asked to, and take Hamiltonian steps that tune their own size."""
    if not _wants_gradients(function, log):
        function.use(None)
        return
    if function.hamiltonian is None and not (log.curvatures or function.prior.joint):
        climb(function.engine, function.prior)
    if refit or function.hamiltonian is None or len(log.states) in (0, 2):
        log.curvatures.append(Curvature.at(function.engine, function.prior))
    if refit or function.hamiltonian is None:
        before = function.hamiltonian
        step, momentum = (before.step_size, before.momentum) if before else (None, None)
        function.use(fit_metric(log.curvatures, step, function.prior.moves_sigma), momentum)
    assert function.hamiltonian is not None
    for _ in range(2):
        log.steps.append(function.hamiltonian.step_size)
        if (error := function.leapfrog()) is not None:
            excess = min(math.sqrt(abs(error) / TUNING.energy_error), 3) - 1
            function.hamiltonian.step_size *= math.exp(-excess * 0.4 / (len(log.steps) + 8) ** 0.6)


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
