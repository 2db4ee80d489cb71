"""One chain, advanced a round of sweeps at a time. A round depends only on the `Chain` that it starts from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from addgp.engines import Conditional, Function
from addgp.likelihoods import NegativeBinomial, Noise, Working
from addgp.mcmc.guide import Guide
from addgp.mcmc.moves import Kit, move_weights, update_sigma
from addgp.mcmc.problem import Problem
from addgp.mcmc.proposals import ScaleProposal, SetProposal, Weighted
from addgp.mcmc.step import step
from addgp.metropolis import accept, slice_draw
from addgp.state import State


@dataclass(frozen=True)
class Chain:
    """A chain between rounds."""

    state: State
    shape: float
    generator: dict[str, Any]
    fitted: np.ndarray | None = None  # f at the training rows, kept where latent precisions depend on it
    noise_floor: float = 1.0  # the noise sd that features are truncated for
    proposals: int = 1  # per sweep
    score: float = -math.inf  # the mean log posterior density in the last round of warm-up
    recent: tuple[State, ...] = ()  # the states of the last rounds of warm-up
    work: float = 0.0  # nominal seconds spent on kept draws
    approximation: Working | None = None  # of the likelihood, as warm-up left it
    failures: int = 0


@dataclass(frozen=True, slots=True)
class Draw:
    state: State
    shape: float
    function: Function
    probes: np.ndarray


class Walker:
    """A chain in motion. While `warming`, it takes the Gaussian approximation of counts for their likelihood."""

    def __init__(self, problem: Problem, chain: Chain, guide: Guide, warming: bool = False) -> None:
        self.problem, self.chain, self.shape = problem, chain, chain.shape
        self.approximates = warming and isinstance(problem.likelihood, NegativeBinomial)
        self.rng = np.random.default_rng(0)
        self.rng.bit_generator.state = chain.generator
        self.moves = Weighted(move_weights(problem.prior))
        self.failures, self.noise_floor = chain.failures, chain.noise_floor
        fitted = chain.fitted if chain.fitted is not None and len(chain.fitted) == problem.n else None
        self.working = self._augment(np.zeros(problem.n) if fitted is None else fitted, chain.state.sigma)
        self.engine = problem.start_engine(self.working, chain.state, chain.noise_floor)
        self.follow(guide)
        if problem.likelihood.has_latents and fitted is None:
            for _ in range(5):
                self.update_noise()

    @property
    def noise_sd(self) -> float:
        """The noise sd of a typical row in the Gaussian problem that the engine sees."""
        precision = 1.0 if self.working.precision is None else self.working.precision.mean()
        return math.sqrt(self.engine.state.sigma**2 / precision + self.engine.fit.missed)

    def follow(self, guide: Guide) -> None:
        prior, n = self.problem.prior, self.problem.n
        scales = ScaleProposal(prior, guide, self.noise_floor, n)
        self.kit = Kit(prior, SetProposal(prior, guide), scales, self.problem.lookalikes, n)

    def restart(self, state: State, noise_floor: float | None = None) -> None:
        """Jump to another state or truncation. Only warm-up may do this."""
        self.failures += self.engine.failures
        self.noise_floor = noise_floor or self.noise_floor
        del self.engine  # its features can be most of the memory in use
        self.engine = self.problem.start_engine(self.working, state, self.noise_floor)

    def step(self) -> float | None:
        return step(self.engine, self.moves.draw(self.rng), self.kit, self.rng)

    def sweep(self, proposals: int) -> None:
        leaps = self.chain.approximation is not None
        if leaps:
            self.leap(-(-proposals // 2))
        for made in range(1, (proposals // 3 if leaps else proposals) + 1):
            self.step()
            if self.problem.likelihood.has_latents and made % 5 == 3:  # precisions hold f back unless redrawn often
                self.update_noise()
        self.update_noise()

    def update_noise(self) -> None:
        """Update σ, the shape and the latent precisions."""
        engine = self.engine
        # A flexible f pins σ down, so σ then moves with f integrated out. With inducing rows it must.
        has_latents = self.problem.likelihood.has_latents
        collapsed = self.problem.likelihood.has_sigma and bool(
            engine.fit.missed or (engine.fit.dense and not has_latents)
        )
        if has_latents or not collapsed:
            self._condition_on(Conditional(engine).draw_fitted(self.rng), moves_sigma=not collapsed)
        if collapsed:
            step(engine, update_sigma, self.kit, self.rng)

    def leap(self, proposals: int) -> None:
        """Move the state and f under the fixed approximation, then accept or refuse the whole move.

        The steps are reversible for the approximate posterior, so only the approximation's error enters the ratio.
        """
        engine, data, approximation = self.engine, self.problem.data, self.chain.approximation
        assert approximation is not None

        def error(f: np.ndarray) -> float:
            return self.problem.likelihood.total(data, f, 1.0, self.shape) - approximation.log_density(f)

        fit, f = engine.fit, Conditional(engine).draw_fitted(self.rng)
        engine.observe(approximation, 1.0)
        for _ in range(proposals):
            self.step()
        proposed = Conditional(engine).draw_fitted(self.rng)
        if accept(error(proposed) - error(f), self.rng):
            f = proposed
        else:
            engine.commit(fit)
        self._condition_on(f, moves_sigma=False)

    def _condition_on(self, f: np.ndarray, moves_sigma: bool) -> None:
        problem, engine, likelihood = self.problem, self.engine, self.problem.likelihood
        sigma = engine.state.sigma
        if moves_sigma:
            given_f, prior = likelihood.sigma_likelihood(problem.data, f, self.shape), problem.prior
            sigma = slice_draw(lambda s: given_f(s) + prior.log_sigma(s), sigma, prior.sigma_range, self.rng)
        self.shape = slice_draw(
            partial(likelihood.total, problem.data, f, sigma), self.shape, likelihood.shape_range, self.rng
        )
        if problem.likelihood.has_latents:
            self.working = self._augment(Conditional(engine).mean_fitted() if self.approximates else f, sigma)
            engine.observe(self.working, sigma)
        elif fit := engine.propose((), (), engine.state.changed((), (), sigma)):
            engine.commit(fit)

    def pause(self, **changes: Any) -> Chain:
        fitted = Conditional(self.engine).draw_fitted(self.rng) if self.problem.likelihood.has_latents else None
        return replace(
            self.chain,
            state=self.engine.state,
            shape=self.shape,
            generator=dict(self.rng.bit_generator.state),
            fitted=fitted,
            approximation=self.working if self.approximates else self.chain.approximation,
            failures=self.failures + self.engine.failures,
            **changes,
        )

    def _augment(self, f: np.ndarray, sigma: float) -> Working:
        likelihood, data = self.problem.likelihood, self.problem.data
        if self.approximates and isinstance(likelihood, NegativeBinomial):
            return likelihood.approximate(data, f, self.shape)
        return likelihood.augment(data, f, Noise(sigma, self.shape), self.rng)


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on more threads, and the draws must not depend on `n_jobs`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False):  # a caller's inference mode would forbid the gradients of warm-up
            yield
    finally:
        torch.set_num_threads(threads)


@one_thread()
def sample_round(problem: Problem, chain: Chain, guide: Guide, sweeps: int) -> tuple[Chain, list[Draw]]:
    walker = Walker(problem, chain, guide)
    probe_rows, draws = problem.probe_rows, []
    for _ in range(sweeps):
        walker.sweep(chain.proposals)
        function, fitted = Conditional(walker.engine).draw_function(walker.rng)
        draws.append(Draw(walker.engine.state, walker.shape, function, fitted[probe_rows]))
    # After too short a warm-up σ may fall below what the truncation serves. The floor then falls too, which
    # sigma_range allows only a few times, so the chain still ends with a fixed law.
    fallen = problem.likelihood.has_sigma and walker.noise_sd < chain.noise_floor / 2
    floor = walker.noise_sd / 2 if fallen else chain.noise_floor
    return walker.pause(work=chain.work + walker.engine.work, noise_floor=floor), draws
