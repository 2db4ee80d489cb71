"""The prior of one additive function and σ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from addgp.data.rows import Domain
from addgp.kernels import Component
from addgp.prior.state import State, Term
from addgp.terms import LinearTerm
from addgp.terms.components import ComponentPrior
from addgp.terms.many_way import ManyWay


@dataclass(frozen=True)
class Prior:
    components: ComponentPrior
    linear: tuple[LinearTerm, ...]
    sigma_range: tuple[float, float]
    sigma_power: float = 0.0
    notes: tuple[str, ...] = ()  # on what the table made it leave out
    joint: tuple[ManyWay, ...] = ()

    @property
    def optional(self) -> list[LinearTerm]:
        return [kind for kind in self.linear if kind.optional]

    @property
    def moves_sigma(self) -> bool:
        return self.sigma_range[0] < self.sigma_range[1]

    @property
    def kinds(self) -> dict[str, Any]:
        """The linear and many-way terms, by name."""
        return {kind.name: kind for kind in self.linear} | {kind.name: kind for kind in self.joint}

    def law(self, term: Term) -> Any:
        """What knows a term's prior. Each has `log_density`, and for gradient moves `coordinates`, `moved`,
        `log_gradient`, `precisions` and `jacobian`."""
        return self.components if type(term) is Component else term.kind  # type: ignore[union-attr]

    def log_term(self, term: Term) -> float:
        return self.law(term).log_density(term)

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

    def draw(self, domain: Domain, rng: np.random.Generator) -> State:
        sets = self.components.draw_sets(rng)
        linear = tuple(kind.draw(domain, rng) for kind in self.linear if not kind.optional or rng.random() < 0.5)
        components = tuple(self.components.draw(B, rng) for B in sets)
        return State(components, linear, self.draw_sigma(rng), tuple(kind.draw(rng) for kind in self.joint))
