"""One chain, advanced a round of sweeps at a time. A round depends only on the `Chain` that it starts from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from addgp.engines import Conditional, Function
from addgp.likelihoods import Noise, Working
from addgp.mcmc.guide import Guide
from addgp.mcmc.moves import Kit, move_weights, update_sigma
from addgp.mcmc.problem import Problem
from addgp.mcmc.proposals import ScaleProposal, SetProposal, Weighted
from addgp.mcmc.step import step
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
    failures: int = 0


@dataclass(frozen=True, slots=True)
class Draw:
    state: State
    shape: float
    function: Function
    probes: np.ndarray


class Walker:
    """A chain in motion."""

    def __init__(self, problem: Problem, chain: Chain, guide: Guide) -> None:
        self.problem, self.chain, self.shape = problem, chain, chain.shape
        self.rng = np.random.default_rng(0)
        self.rng.bit_generator.state = chain.generator
        self.moves = Weighted(move_weights(problem.prior))
        resumed = chain.fitted is not None and len(chain.fitted) == problem.n
        self.fitted = chain.fitted if resumed else np.zeros(problem.n)
        self.failures = chain.failures
        self.working = self._augment(chain.state.sigma)
        self.engine = problem.start_engine(self.working, chain.state, chain.noise_floor)
        self.noise_floor = chain.noise_floor
        if problem.likelihood.has_latents and not resumed:
            for _ in range(5):
                self.update_noise()
        self.follow(guide)

    @property
    def noise_sd(self) -> float:
        """The noise sd of a typical row in the Gaussian problem that the engine sees."""
        precision = self.working.precision
        return self.engine.fit.noise_sd / (1.0 if precision is None else math.sqrt(precision.mean()))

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

    def update_noise(self) -> None:
        """Update σ, the shape and the latent precisions."""
        problem, engine, rng = self.problem, self.engine, self.rng
        likelihood, limits = problem.likelihood, problem.prior.settings.sigma_range
        if not likelihood.has_latents and (engine.fit.dense or engine.fit.noise_sd != engine.state.sigma):
            # A flexible f pins σ down, so σ moves further with f integrated out.
            step(engine, update_sigma, self.kit, rng)
            return
        self.fitted = Conditional(engine).draw_fitted(rng)
        noise = Noise(engine.state.sigma, self.shape)
        sigma, self.shape = likelihood.update_noise(problem.data, self.fitted, noise, limits, rng)
        if likelihood.has_latents:
            self.working = self._augment(sigma)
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
            failures=self.failures + self.engine.failures,
            **changes,
        )

    def _augment(self, sigma: float) -> Working:
        assert self.fitted is not None
        return self.problem.likelihood.augment(self.problem.data, self.fitted, Noise(sigma, self.shape), self.rng)


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on more threads, and the draws must not depend on `n_jobs`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@one_thread()
def sample_round(problem: Problem, chain: Chain, guide: Guide, sweeps: int) -> tuple[Chain, list[Draw]]:
    walker = Walker(problem, chain, guide)
    probe_rows, draws = problem.probe_rows, []
    for _ in range(sweeps):
        for made in range(1, chain.proposals + 1):
            walker.step()
            if problem.likelihood.has_latents and made % 5 == 3:  # latent precisions hold f back unless redrawn often
                walker.update_noise()
        walker.update_noise()
        function, fitted = Conditional(walker.engine).draw_function(walker.rng)
        draws.append(Draw(walker.engine.state, walker.shape, function, fitted[probe_rows]))
    # After too short a warm-up σ may fall below what the truncation serves. The floor then falls too, which
    # sigma_range allows only a few times, so the chain still ends with a fixed law.
    floor = chain.noise_floor if walker.noise_sd > chain.noise_floor / 2 else walker.noise_sd / 2
    return walker.pause(work=chain.work + walker.engine.work, noise_floor=floor), draws
