"""The terms of the regression function, and the sampler's state."""

from dataclasses import dataclass
from typing import TypeAlias

CURVES, MEAN, CONFOUNDERS, SLOPES, FIRST_GROUP = range(-1, 4)
# These give every predictor a small main effect, and the sampler can switch them off. Each has a setting of its name.
BROAD = {SLOPES: "linear", CURVES: "curves"}

ColumnSet: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Component:
    """L·W(A·x_B). `B` is sorted, and `A` has one entry per column even where the prior makes them equal."""

    B: ColumnSet
    A: tuple[float, ...]
    L: float


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """Fixed features with independent N(0, L²) weights. `kind` is one of those above, or FIRST_GROUP + i."""

    kind: int
    L: float


Term: TypeAlias = Component | Linear


@dataclass(frozen=True, slots=True)
class State:
    """Everything that is not integrated out. Terms are compared by identity, so two may share their values."""

    components: tuple[Component, ...]
    linear: tuple[Linear, ...]
    sigma: float

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.linear + self.components

    def changed(self, leaving: tuple[Term, ...], entering: tuple[Term, ...], sigma: float | None = None) -> "State":
        terms = [term for term in self.terms if term not in leaving] + list(entering)
        return State(
            tuple([term for term in terms if isinstance(term, Component)]),
            tuple([term for term in terms if isinstance(term, Linear)]),
            self.sigma if sigma is None else sigma,
        )
