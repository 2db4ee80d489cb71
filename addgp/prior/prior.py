"""The prior of one additive function and σ."""

import math
from dataclasses import dataclass

import numpy as np

from addgp.kernels import Component
from addgp.prior.state import State, Term
from addgp.terms import Linear, LinearTerm
from addgp.terms.components import ComponentPrior


@dataclass(frozen=True)
class Prior:
    components: ComponentPrior
    linear: tuple[LinearTerm, ...]
    sigma_range: tuple[float, float]
    sigma_power: float = 0.0
    notes: tuple[str, ...] = ()  # on what the table made it leave out

    @property
    def optional(self) -> list[LinearTerm]:
        return [kind for kind in self.linear if kind.optional]

    def log_term(self, term: Term) -> float:
        if isinstance(term, Component):
            return self.components.log_density(term)
        return term.kind.amplitude.log_density(term.L)  # an optional term is as likely present as absent

    def log_sigma(self, sigma: float) -> float:
        """The density of log σ within its range, up to a constant."""
        return self.sigma_power * math.log(sigma)

    def log_density(self, state: State) -> float:
        terms = sum(map(self.log_term, state.terms))
        return self.components.log_count(len(state.components)) + terms + self.log_sigma(state.sigma)

    def draw_sigma(self, rng: np.random.Generator) -> float:
        (low, high), power = self.sigma_range, self.sigma_power
        if not power:
            return math.exp(rng.uniform(math.log(low), math.log(high)))
        return high * rng.uniform((low / high) ** power, 1) ** (1 / power)

    def draw(self, rng: np.random.Generator) -> State:
        sets, prior = self.components.draw_sets(rng), self.components
        linear = tuple(Linear(k, k.amplitude.draw(rng)) for k in self.linear if not k.optional or rng.random() < 0.5)
        return State(
            tuple(prior.component(B, prior.draw_scales(len(B), rng)) for B in sets), linear, self.draw_sigma(rng)
        )
