"""What warm-up learns for the proposals. It is frozen afterwards, so kept draws come from one fixed chain."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

from addgp.prior import Prior
from addgp.state import ColumnSet, State

REMEMBERED_SCALES = 40
SPARE_SETS = 150


@dataclass
class Guide:
    """A weighted shortlist of sets B, and recent coordinates of the components that the chains held."""

    sets: dict[ColumnSet, float] = field(default_factory=dict)
    scales: dict[ColumnSet, list[list[float]]] = field(default_factory=dict)

    def fade(self, factor: float) -> None:
        self.sets = {B: weight * factor for B, weight in self.sets.items()}

    def suggest(self, sets: dict[ColumnSet, float]) -> None:
        for B, weight in sets.items():
            self.sets[B] = max(weight, self.sets.get(B, 0.0))

    def remember(self, state: State, prior: Prior) -> None:
        # Where two components share a B, the larger is the one worth proposing again.
        largest = {component.B: component for component in sorted(state.components, key=lambda c: c.L)}
        for B, component in largest.items():
            self.scales[B] = [*self.scales.get(B, [])[1 - REMEMBERED_SCALES :], prior.coordinates(component)]
        self.suggest(dict.fromkeys(largest, 0.3))

    def copy(self) -> "Guide":
        return Guide(dict(self.sets), dict(self.scales))

    @classmethod
    def pool(cls, guides: list["Guide"], before: "Guide", components: int) -> "Guide":
        """Join what each chain learned since they all had `before`, and keep the best of it."""
        pooled, news = cls(), defaultdict(list)
        for guide in guides:
            pooled.suggest(guide.sets)
            for B, history in guide.scales.items():
                news[B] += [entry for entry in history if entry not in before.scales.get(B, [])]
        best = heapq.nlargest(SPARE_SETS + 4 * components, pooled.sets.items(), key=lambda item: item[1])
        scales = {B: (before.scales.get(B, []) + news[B])[-REMEMBERED_SCALES:] for B, _ in best if B in news}
        return cls(dict(best), scales)
