"""A point of the prior: the terms of one additive function, and σ."""

from dataclasses import dataclass

from addgp.kernels import Component
from addgp.terms import Linear
from addgp.terms.many_way import Joint

type Term = Component | Linear


@dataclass(frozen=True, slots=True)
class State:
    """Everything that is not integrated out. Terms are compared by identity, so two may share their values."""

    components: tuple[Component, ...]
    linear: tuple[Linear, ...]
    sigma: float
    joint: tuple[Joint, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.linear + self.joint + self.components

    def changed(self, leaving: tuple[Term, ...], entering: tuple[Term, ...], sigma: float | None = None) -> State:
        terms = [term for term in self.terms if term not in leaving] + list(entering)
        return State(
            tuple([term for term in terms if type(term) is Component]),
            tuple([term for term in terms if isinstance(term, Linear)]),
            self.sigma if sigma is None else sigma,
            tuple([term for term in terms if isinstance(term, Joint)]),
        )
