"""The family of projections that is aggregated, and the prior (13) on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

from addgp._util.arguments import whole

Variables = tuple[int, ...]
"""A sorted set of variables."""

Model = dict[Variables, int]
"""The paper's (t, η): each atom's variables, and its cut-off. The empty dictionary is the constant model.

As in the paper, an atom may have no variables or cut-off 0. It then keeps nothing, but counts in the prior.
"""


@cache
def subsets(variables: Variables) -> tuple[Variables, ...]:
    """Every non-empty subset."""
    return tuple(subset for size in range(len(variables)) for subset in combinations(variables, size + 1))


def kept_levels(model: Model) -> dict[Variables, int]:
    """For each support, the level up to which the projection keeps coefficients. Overlapping atoms count once."""
    levels: dict[Variables, int] = {}
    for variables, cutoff in model.items():
        for support in subsets(variables):
            if cutoff > levels.get(support, 0):
                levels[support] = cutoff
    return levels


@dataclass(frozen=True)
class Prior:
    """The prior (13) for `d` variables and cut-offs 0 … `max_cutoff`, which is ⌊ε⁻²⌋ in the paper.

    `max_size` and `max_atoms` stop the sums over s and m early. The normaliser H follows, so the total is still one.
    """

    d: int
    max_cutoff: int
    max_size: int | None = None
    max_atoms: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                object.__setattr__(self, name, int(whole(name, value)))

    @property
    def largest_atom(self) -> int:
        """The most variables that an atom may have."""
        return min(self.d, self.max_size or self.d)

    def log_probability(self, model: Model) -> float:
        """log π(t, η); minus infinity for a model outside the family."""
        if not model:
            return -self._log_normaliser
        s, m = max(map(len, model)), len(model)
        if not 1 <= s <= self.largest_atom or m > (self.max_atoms or m):
            return -math.inf
        if min(model.values()) < 0 or max(model.values()) > self.max_cutoff:
            return -math.inf
        log_count = m * math.log(self.max_cutoff + 1) + _log_structure_count(self.d, s, m)
        return -s * m * math.log(2) - log_count - self._log_normaliser

    def log_model_count(self) -> float:
        """The logarithm of the number of models, which can itself have more digits than fit in memory."""
        choices = self.max_cutoff + 1
        if self.max_atoms is None and self.largest_atom > 1000:
            return math.inf
        atoms = _atom_count(self.d, self.largest_atom)
        if self.max_atoms is None and atoms > 1000:
            return math.inf if atoms > 1e300 else atoms * math.log(choices + 1)
        counts = (math.comb(atoms, m) * choices**m for m in range(1, min(atoms, self.max_atoms or atoms) + 1))
        return math.log(1 + sum(counts) - choices)

    def structures(self) -> Iterator[tuple[Variables, ...]]:
        """Every η, the constant model first."""
        atoms = [atom for size in range(self.largest_atom + 1) for atom in combinations(range(self.d), size)]
        for m in range(min(len(atoms), self.max_atoms or len(atoms)) + 1):
            yield from (structure for structure in combinations(atoms, m) if structure != ((),))

    @cached_property
    def _log_normaliser(self) -> float:
        # Terms with s or m above 60 are below the precision of a float.
        total = 1.0
        for s in range(1, min(self.largest_atom, 60) + 1):
            total += sum(2.0 ** (-s * m) for m in range(1, min(_atom_count(self.d, s), self.max_atoms or 60, 60) + 1))
        return math.log(total)


@dataclass(frozen=True)
class AtomwisePrior:
    """A prior that charges each atom for its own size: P(m) ∝ 4^−m, and P(V) ∝ 16^−|V| / C(d, |V|).

    Under (13) all atoms of at most s variables are equally likely. Once one pair is in the model, a main effect is
    then outnumbered by its d − 1 pairings with irrelevant variables, and the weights cease to say what matters.
    Cut-off t has probability 1 / t(t + 1). Repeated atoms are left out, so the total is below one, as (16) allows.
    """

    d: int
    max_cutoff: int
    largest_atom: int

    def log_probability(self, model: Model) -> float:
        """log π(t, η); minus infinity for a model outside the family."""
        total = math.lgamma(len(model) + 1) + math.log(3) - (len(model) + 1) * math.log(4)
        for atom, cutoff in model.items():
            if not (1 <= len(atom) <= self.largest_atom and 1 <= cutoff <= self.max_cutoff):
                return -math.inf
            total -= math.log(16 ** len(atom) * math.comb(self.d, len(atom)) * cutoff * (cutoff + 1) / 15)
        return total


Family = Prior | AtomwisePrior


def _atom_count(d: int, s: int) -> int:
    """M_{d,s}, the number of sets of at most s variables. The empty set is one of them."""
    return sum(math.comb(d, size) for size in range(s + 1))


@cache
def _log_structure_count(d: int, s: int, m: int) -> float:
    """log |B_{s,m} \\ B_{s−1,m}|: the ways to choose m atoms whose largest has exactly s variables."""
    return math.log(math.comb(_atom_count(d, s), m) - math.comb(_atom_count(d, s - 1), m))
