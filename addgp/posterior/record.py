"""Everything that a fit leaves behind. It is what `save` writes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addgp.engines import Conditional, Function
from addgp.inputs import Response
from addgp.likelihoods import Noise, Working
from addgp.mcmc import Draw, Problem, Run
from addgp.posterior.functions import Functions
from addgp.settings import Settings
from addgp.state import FIRST_GROUP


@dataclass(frozen=True, eq=False)
class Record:
    """On the model's scale, η = f + baseline + offset / scale. The user's link scale is centre + scale·η."""

    settings: Settings
    response: Response
    baseline: float
    problem: Problem  # its offsets include the baseline
    run: Run

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def host(self) -> Problem:
        """The problem on the CPU, where all questions to the posterior are answered."""
        return replace(self.problem, device="cpu")

    @cached_property
    def draws(self) -> list[Draw]:
        """All kept draws, chain after chain."""
        return [draw for chain in self.run.draws for draw in chain]

    @cached_property
    def sigmas(self) -> np.ndarray:
        return np.array([draw.state.sigma for draw in self.draws])

    @cached_property
    def typical_sigma(self) -> float:
        """The root mean square of σ. It carries a transformed y's noise into E[y | x]."""
        return float(np.sqrt(np.square(self.sigmas).mean()))

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.array([draw.shape for draw in self.draws])

    @cached_property
    def group_scales(self) -> np.ndarray:
        """The sd of each grouping column's intercepts: draws × grouping columns."""
        scales = [self.amplitudes(FIRST_GROUP + g) for g in range(self.problem.prior.group_count)]
        return np.reshape(scales, (len(scales), len(self.draws))).T

    def amplitudes(self, kind: int) -> np.ndarray:
        """A linear term's L in each draw, and 0 where it is off."""
        return np.array([sum(term.L for term in draw.state.linear if term.kind == kind) for draw in self.draws], float)

    @cached_property
    def functions(self) -> Functions:
        """The functions that the chains drew."""
        return self.arrange([draw.function for draw in self.draws], self.run.seed)

    def arrange(self, functions: list[Function], seed: int) -> Functions:
        return Functions(functions, self.group_scales, self.host.rows, seed)

    @cached_property
    def fitted(self) -> np.ndarray:
        """The drawn functions at the training rows: draws × n."""
        chunks = self.functions.chunks(self.problem.design)
        return np.hstack([self.functions.means_and_draws(design)[1] for _, design in chunks])

    def working(self, index: int, rng: np.random.Generator) -> Working:
        """The Gaussian problem of one draw. Latent precisions are not stored, so they are redrawn given its f."""
        problem, draw = self.problem, self.draws[index]
        f = self.fitted[index] if problem.likelihood.has_latents else np.zeros(problem.n)
        return problem.likelihood.augment(problem.data, f, Noise(draw.state.sigma, draw.shape), rng)

    def conditional(self, index: int, rng: np.random.Generator) -> Conditional:
        """The Gaussian law of f given one draw's state. It costs one factorisation."""
        floor = self.run.chains[index // self.run.kept].noise_floor
        return Conditional(self.host.start_engine(self.working(index, rng), self.draws[index].state, floor))
