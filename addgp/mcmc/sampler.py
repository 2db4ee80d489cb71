"""One chain in motion: its functions in turn, and the likelihood's latent variables and parameters between them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from addgp.engines import Conditional
from addgp.likelihoods import Given, Observations, PseudoData
from addgp.likelihoods.base import log_normal
from addgp.mcmc.chain import Chain, Draw
from addgp.mcmc.gross import Judge, held_out, usual_spread
from addgp.mcmc.metropolis import accept, slice_draw
from addgp.mcmc.moves import update_sigma
from addgp.mcmc.noise import Noise
from addgp.mcmc.problem import Problem
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.step import FunctionSampler
from addgp.mcmc.stretch import draw_factor, stretched
from addgp.mcmc.tuning import TUNING
from addgp.prior import State


class Sampler:
    """The `active` function is integrated out, and the others stand at their values in `fitted`.

    While `warming`, the likelihood's surrogate, if it has one, takes its place. Only warm-up may change which
    rows are gross errors.
    """

    def __init__(
        self,
        problem: Problem,
        chain: Chain,
        shortlists: Sequence[Shortlist],
        warming: bool = False,
        taming: bool = False,
    ) -> None:
        self.problem, self.chain, self.warming = problem, chain, warming
        self.likelihood, self.parameters, self.surrogate = problem.likelihood, chain.parameters, chain.surrogate
        self.rng = np.random.default_rng(0)
        self.rng.bit_generator.state = chain.generator
        known = [p.fitted for p in chain.positions if p.fitted is not None and len(p.fitted) == problem.n]
        self.fitted = known or [np.zeros(problem.n)] * len(chain.positions)
        sigma, self.judge = chain.positions[0].state.sigma, Judge(problem, chain.noise, self.rng)
        if taming:  # until there is an f, all of y's spread is noise
            self.judge.tame(self.fitted[0], self._plain_law(sigma if known else max(sigma, usual_spread(problem))))
        self.functions = [
            FunctionSampler(problem, k, start, self._pseudo_data(k, self.fitted, sigma), shortlists[k], self.rng)
            for k, start in enumerate(chain.positions)
        ]
        self.active = self.functions[0]
        self._fixed_weights: dict[int, np.ndarray] = {}  # of the draws in `fitted`, by function
        if self.likelihood.has_latents and not known:
            for _ in range(5):
                self.update_noise()

    @property
    def sigma(self) -> float:
        return self.functions[0].engine.state.sigma

    @property
    def states(self) -> tuple[State, ...]:
        return tuple(function.engine.state for function in self.functions)

    @property
    def _judges_rows(self) -> bool:
        return self.warming and self.likelihood.has_gross_errors

    def turns(self) -> Iterator[FunctionSampler]:
        """Make each function the active one."""
        for function in self.functions:
            if function is not self.active:
                self._draw_fitted()
                self.active = function
                self._observe(function, self.fitted)
            yield function

    def sweep(self) -> None:
        for function, position in zip(self.turns(), self.chain.positions, strict=True):
            share = 1.0 if function.hamiltonian is None else TUNING.interruptions
            if share == 1.0 or (self._has_proposals(function) and self.rng.random() < share):
                self._propose(function, round(position.proposals / share))
            if self.rng.random() < function.local_scale_rate:
                function.update_local_scales()
            for _ in range(function.leapfrogs):
                function.leapfrog()
            self.update_noise()
        if self.likelihood.separable and self.rng.random() < TUNING.stretch_rate:
            self.stretch()

    def stretch(self) -> None:
        """Multiply all functions, their amplitudes and the likelihood's parameters by one factor."""
        self._draw_fitted()
        if len(self._fixed_weights) < len(self.functions):
            return
        ranges, states = self.likelihood.parameters.values(), self.states

        def times(factor: float) -> tuple[list[np.ndarray], tuple[float, ...]]:
            return [factor * f for f in self.fitted], tuple(factor * value for value in self.parameters)

        def log_likelihood(factor: float) -> float:
            fitted, parameters = times(factor)
            allowed = all(low <= value <= high for value, (low, high) in zip(parameters, ranges, strict=True))
            return self._log_likelihood(fitted, 1.0, parameters) if allowed else -math.inf

        fixed = np.concatenate(list(self._fixed_weights.values()))
        factor = draw_factor(self.problem.priors, states, fixed, log_likelihood, self.rng)
        self.fitted, self.parameters = times(factor)
        self._fixed_weights = {k: factor * weights for k, weights in self._fixed_weights.items()}
        for function, state in zip(self.functions, states, strict=True):
            pseudo = self._pseudo_data(function.index, self.fitted, 1.0)
            function.engine.jump(pseudo, stretched(function.prior, state, factor))
        self.active.count("stretch", True)

    def _has_proposals(self, function: FunctionSampler) -> bool:
        return function.has_other_moves or self.surrogate is not None

    def _propose(self, function: FunctionSampler, proposals: int) -> None:
        if self.surrogate is not None and not function.index:
            self.surrogate_transition(-(-proposals // 2))
            proposals //= 3
        for made in range(1, proposals + 1):
            function.step()
            if self.likelihood.has_latents and made % 5 == 3:  # latent variables hold f back unless redrawn often
                self.update_noise()

    def update_noise(self) -> None:
        """Update σ, the likelihood's parameters and its latent variables."""
        function, has_latents = self.active, self.likelihood.has_latents
        fit, has_sigma = function.engine.fit, self.likelihood.has_sigma and not function.index
        # A flexible f pins σ down, so σ then moves with f integrated out. With inducing rows it must.
        collapsed = has_sigma and bool(fit.missed or (fit.dense and not has_latents))
        if has_latents or self.parameters or not collapsed or self._judges_rows:
            self._draw_fitted()
            self._update_given_fitted(moves_sigma=has_sigma and not collapsed)
        if collapsed and function.hamiltonian is None:
            function.step(update_sigma)

    def surrogate_transition(self, proposals: int) -> None:
        """Move the state and f under the fixed surrogate, then accept or refuse the whole move (Liu, 2001).

        The steps are reversible for the approximate posterior, so only the surrogate's error enters the ratio.
        """
        function, surrogate = self.active, self.surrogate
        assert surrogate is not None

        def error(f: np.ndarray) -> float:
            return self._log_likelihood([f, *self.fitted[1:]], self.sigma, self.parameters) - surrogate.log_density(f)

        self._draw_fitted()
        fit = function.engine.fit
        function.engine.observe(surrogate, self.sigma)
        place = self.rng.integers(proposals + 1)  # any place is as likely as its mirror image
        for made in range(proposals + 1):
            function.leapfrog(reversible=True) if made == place else function.step()
        proposed = Conditional(function.engine).draw_fitted(self.rng)
        if accepted := accept(error(proposed) - error(self.fitted[0]), self.rng):
            self.fitted[0] = proposed
        else:
            function.engine.commit(fit)
        function.count("surrogate", accepted)
        self._update_given_fitted(moves_sigma=False)

    def draw(self) -> Draw:
        """Functions that can be evaluated anywhere. Each is drawn given those before it, and none is fed back."""
        fitted, drawn = list(self.fitted), {}
        for function in sorted(self.functions, key=lambda function: function is not self.active):
            if function is not self.active:
                self._observe(function, fitted)
            drawn[function], fitted[function.index] = Conditional(function.engine).draw_function(self.rng)
            function.count("draw", True)
        states = self.states
        functions, f, problem = tuple(map(drawn.__getitem__, self.functions)), fitted[0], self.problem
        identified = f - np.mean(fitted, 0) if self.likelihood.symmetric else f  # classes may share any function
        at_rows = f[problem.share_rows].astype(np.float32)
        return Draw(states, functions, self.parameters, identified[problem.probe_rows], self._drawn_noise(f), at_rows)

    def pause(self) -> Chain:
        if keeps_fitted := self.likelihood.has_latents or self.judge.taming:
            self._draw_fitted()
        moves = dict(self.chain.moves)
        for function in [] if self.warming else self.functions:
            moves |= {move: (counts + moves.get(move, 0)).tolist() for move, counts in function.tally.items()}
        positions = tuple(
            function.paused(position, fitted if keeps_fitted else None)
            for position, function, fitted in zip(self.chain.positions, self.functions, self.fitted, strict=True)
        )
        failures = self.chain.failures + sum(f.failures + f.engine.failures for f in self.functions)
        generator = dict(self.rng.bit_generator.state)
        return Chain(
            positions, self.parameters, generator, self.chain.score, self.surrogate, failures, moves, self.judge.noise
        )

    def latent_log_ratio(self) -> float:
        """log p(y | f) − log p(pseudo-data | f) at the mean of f. It turns the engine's likelihood into y's."""
        if not self.likelihood.has_latents and self.judge.data is self.problem.weighted:
            return 0.0
        pseudo, sigma, f = self.active.engine.pseudo, self.sigma, Conditional(self.active.engine).mean_fitted()
        data = self.problem.weighted
        given = Given(data.row_sigma(sigma), self.parameters, tuple(self.fitted[1:]))
        exact = float(self.likelihood.mixed_log_density(data.y, f + data.offset, given).sum())
        sds = sigma if pseudo.precision is None else sigma / np.sqrt(pseudo.precision)
        return exact - float(log_normal(pseudo.target, f, sds).sum())

    def _draw_fitted(self) -> None:
        conditional, index = Conditional(self.active.engine), self.active.index
        self.fitted[index], weights = conditional.draw_with_weights(self.rng)
        fixed = [term for term in conditional.fit.state.linear if not term.kind.is_scaled]
        if self.likelihood.separable and conditional.fit.dense.keys().isdisjoint(fixed):  # a dense term has no weights
            self._fixed_weights[index] = weights.cpu().numpy()[conditional.owned_by(*fixed)]

    def _update_given_fitted(self, moves_sigma: bool) -> None:
        data, function, sigma = self.judge.data, self.active, self.sigma
        if moves_sigma:
            given_f = self.likelihood.sigma_likelihood(data, *self._law(self.fitted, sigma, self.parameters))
            prior = function.prior
            sigma = slice_draw(lambda s: given_f(s) + prior.log_sigma(s), sigma, prior.sigma_range, self.rng)

        def log_likelihood(k: int, value: float) -> float:
            return self._log_likelihood(self.fitted, sigma, _with(self.parameters, k, value))

        for k, limits in enumerate(self.likelihood.parameters.values()):
            value = slice_draw(partial(log_likelihood, k), self.parameters[k], limits, self.rng)
            self.parameters = _with(self.parameters, k, value)
        engine = function.engine
        if self._judges_rows:
            self._judge_rows(sigma)
        if self.likelihood.has_latents or not _same(self.judge.data, data):
            if self.warming and self.surrogate is not None and not function.index:
                self.fitted[0] = Conditional(engine).mean_fitted()
            engine.observe(self._pseudo_data(function.index, self.fitted, sigma), 1.0 if function.index else sigma)
        elif sigma != self.sigma and (fit := engine.propose((), (), engine.state.changed((), (), sigma))):
            engine.commit(fit)
        function.count("noise", True)

    def stop_taming(self) -> None:
        """Set aside the rows that the others make gross errors. Far rows that foretell each other are signal."""
        engine, data = self.active.engine, self.problem.data
        means, variances = held_out(engine)
        gross = self.judge.draw_gross(means, self._plain_law(self.sigma), variances)
        if len(gross) > 1 and not self.likelihood.has_latents:
            signs = np.zeros(len(means))  # and not sizes, or a vast error would vouch for all the others
            signs[gross] = np.sign(data.y - data.offset - means)[gross]
            engine.observe(replace(engine.pseudo, target=signs), self.sigma)
            gross = gross[(held_out(engine)[0] * signs)[gross] < TUNING.foretold]
        self.judge.set_aside(gross)
        self._observe(self.active, self.fitted)

    def _judge_rows(self, sigma: float) -> None:
        if self.judge.taming:  # a flexible f bends towards a wild row, so the others speak for it
            means, variances = held_out(self.active.engine)
            self.judge.tame(means, self._plain_law(sigma), variances)
        else:
            self.judge.update_curves(self.fitted[0])
            self.judge.set_aside(self.judge.draw_gross(self.fitted[0], self._plain_law(sigma)))

    def _drawn_noise(self, f: np.ndarray) -> Noise:
        """For a kept draw. The rows that were set aside are judged again, which gives their probabilities."""
        self.judge.update_curves(f)
        if not len((noise := self.judge.noise).gross):
            return noise
        return replace(noise, gross=np.intersect1d(self.judge.draw_gross(f, self._plain_law(self.sigma)), noise.gross))

    def _plain_law(self, sigma: float) -> Given:
        return Given(sigma, self.parameters, tuple(self.fitted[1:]))

    def _observe(self, function: FunctionSampler, fitted: list[np.ndarray]) -> None:
        function.engine.observe(self._pseudo_data(function.index, fitted, self.sigma), function.engine.state.sigma)

    def _pseudo_data(self, index: int, fitted: list[np.ndarray], sigma: float) -> PseudoData:
        data, (eta, given) = self.judge.data, self._law(fitted, sigma, self.parameters)
        if self.warming and not index and (surrogate := self.likelihood.surrogate(data, eta, given)):
            self.surrogate = surrogate
            return surrogate
        return self.likelihood.pseudo_data(data, eta, given, index, self.rng)

    def _law(self, fitted: list[np.ndarray], sigma: float, parameters: tuple[float, ...]) -> tuple[np.ndarray, Given]:
        data = self.judge.data
        return fitted[0] + data.offset, Given(data.row_sigma(sigma), parameters, tuple(fitted[1:]))

    def _log_likelihood(self, fitted: list[np.ndarray], sigma: float, parameters: tuple[float, ...]) -> float:
        return float(self.likelihood.log_density(self.judge.data.y, *self._law(fitted, sigma, parameters)).sum())


def _same(new: Observations, old: Observations) -> bool:
    return new is old or (np.array_equal(new.y, old.y) and np.array_equal(new.weights, old.weights))  # type: ignore[arg-type]


def _with(values: tuple[float, ...], k: int, value: float) -> tuple[float, ...]:
    return (*values[:k], value, *values[k + 1 :])


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on more threads, and the draws must not depend on `n_jobs`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def stride(problem: Problem, kept: int) -> int:
    """A long run is one whose scales mix slowly, so it keeps ever fewer of its sweeps."""
    return min(1 + kept // TUNING.plain_draws, TUNING.longest_stride) if problem.priors[0].joint else 1


@one_thread()
def sample_round(
    problem: Problem, chain: Chain, shortlists: list[Shortlist], kept: int, sweeps: int
) -> tuple[Chain, list[Draw]]:
    """A round depends only on its arguments, so it can be checkpointed, sent to a worker, or run again."""
    sampler, draws = Sampler(problem, chain, shortlists), []
    for number in range(kept, kept + sweeps):
        for _ in range(stride(problem, number)):
            sampler.sweep()
        draws.append(sampler.draw())
    chain, first = sampler.pause(), sampler.functions[0]
    # After too short a warm-up σ may fall below what the truncation serves. The floor then falls too, which
    # sigma_range allows only a few times, so the chain still ends with a fixed law.
    if problem.likelihood.has_sigma and first.noise_sd < first.noise_floor / 2:
        lowered = replace(chain.positions[0], noise_floor=first.noise_sd / 2)
        chain = replace(chain, positions=(lowered, *chain.positions[1:]))
    return chain, draws
