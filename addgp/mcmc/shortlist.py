"""What warm-up learns for the proposals. It is frozen afterwards, so kept draws come from one fixed chain."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from addgp.data.rows import ColumnSet
from addgp.mcmc.tuning import TUNING
from addgp.prior import State
from addgp.terms.components import ComponentPrior


def covered(sets: Iterable[ColumnSet]) -> set[ColumnSet]:
    """The single columns and the pairs that lie within these sets."""
    return {term for B in sets for size in (1, 2) for term in combinations(B, size)}


@dataclass
class Shortlist:
    """Weighted sets B, and recent coordinates of the components that the chains held.

    When warm-up ends it also names the columns and pairs that every chain kept, and the largest usual |B|.
    """

    sets: dict[ColumnSet, float] = field(default_factory=dict)
    scales: dict[ColumnSet, list[list[float]]] = field(default_factory=dict)
    essential: list[ColumnSet] = field(default_factory=list)
    usual_size: int | None = None

    def fade(self, factor: float) -> None:
        self.sets = {B: weight * factor for B, weight in self.sets.items()}

    def suggest(self, sets: dict[ColumnSet, float]) -> None:
        for B, weight in sets.items():
            self.sets[B] = max(weight, self.sets.get(B, 0.0))

    def remember(self, state: State, prior: ComponentPrior) -> None:
        # Where two components share a B, the larger is the one worth proposing again.
        largest = {component.B: component for component in sorted(state.components, key=lambda c: c.L)}
        for B, component in ((B, c) for B, c in largest.items() if c.kernel.is_smooth_in_A):
            self.scales[B] = [*self.scales.get(B, [])[1 - TUNING.remembered_scales :], prior.coordinates(component)]
        self.suggest(dict.fromkeys(largest, 0.3))

    def settled(self, states: list[State]) -> Shortlist:
        """The shortlist for sampling, given the states that the chains held late in warm-up."""
        held = Counter(term for state in states for term in covered([c.B for c in state.components]))
        essential = {term for term, count in held.items() if count >= 0.95 * len(states)}
        sizes = [max([len(c.B) for c in state.components], default=0) for state in states]
        visits = Counter(c.B for state in states for c in state.components)
        sets = {}
        for B, weight in self.sets.items():
            # A set that comes and goes needs frequent proposals. A second component on essential columns does not.
            sets[B] = min(weight, 0.1) * (0.1 if covered([B]) & essential else 1)
            if not covered([B]) & essential:
                sets[B] += 2 * visits[B] / len(states)
        return Shortlist(sets, self.scales, sorted(essential), max(2, sorted(sizes)[int(0.9 * len(sizes))]))

    def copy(self) -> Shortlist:
        return Shortlist(dict(self.sets), dict(self.scales))

    @classmethod
    def pool(cls, shortlists: list[Shortlist], before: Shortlist, components: int) -> Shortlist:
        """Join what each chain learned since they all had `before`, and keep the best of it."""
        pooled = cls()
        news: dict[ColumnSet, list[list[float]]] = defaultdict(list)
        for shortlist in shortlists:
            pooled.suggest(shortlist.sets)
            for B, history in shortlist.scales.items():
                news[B] += [entry for entry in history if entry not in before.scales.get(B, [])]
        best = heapq.nlargest(TUNING.spare_sets + 4 * components, pooled.sets.items(), key=lambda item: item[1])
        scales = {B: (before.scales.get(B, []) + news[B])[-TUNING.remembered_scales :] for B, _ in best if B in news}
        return cls(dict(best), scales)
