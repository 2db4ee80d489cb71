"""Distributions over columns, sets and scales that the moves draw from. None depends on the chain's state."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from addgp.data.rows import ColumnSet
from addgp.kernels import Component, ProductKernel
from addgp.mcmc.screening import Screen
from addgp.mcmc.shortlist import Shortlist, covered
from addgp.mcmc.tuning import TUNING
from addgp.terms.amplitudes import log_normal
from addgp.terms.components import ComponentPrior


class Weighted[Key: Hashable]:
    """A distribution over a few keys."""

    def __init__(self, weights: dict[Key, float]) -> None:
        self.weights, self.keys = weights, list(weights)
        self.cumulative = list(accumulate(weights.values()))

    def __bool__(self) -> bool:
        return bool(self.keys)

    def draw(self, rng: np.random.Generator) -> Key:
        return self.keys[bisect(self.cumulative, rng.random() * self.cumulative[-1], hi=len(self.keys) - 1)]

    def probability(self, key: Key) -> float:
        return self.weights[key] / self.cumulative[-1] if key in self.weights else 0.0


class SetProposal:
    """The shortlist, mixed with uniform draws so that every set can be reached."""

    def __init__(self, prior: ComponentPrior, shortlist: Shortlist) -> None:
        self.p = prior.p
        self.listed = Weighted(shortlist.sets)
        self.listed_share = (0.6 if shortlist.usual_size is None else 0.5) if self.listed else 0.0
        self._essential, self._usual_size = set(shortlist.essential), shortlist.usual_size
        self._efforts: dict[tuple[tuple[ColumnSet, ...], ...], float] = {}
        columns: dict[int, float] = defaultdict(float)
        self._extensions: dict[ColumnSet, dict[int, float]] = defaultdict(dict)
        for B, weight in shortlist.sets.items():
            for k, j in enumerate(B):
                columns[j] = max(columns[j], weight / len(B))
                self._extensions[B[:k] + B[k + 1 :]][j] = weight
        self.columns = Weighted(columns)
        self.sizes = Weighted({d: max(0.35**d, 0.01) for d in range(1, len(prior.size_probabilities) + 1)})

    def effort(self, leaving: tuple[ColumnSet, ...], entering: tuple[ColumnSet, ...]) -> float:
        """How often an exchange of sets is worth its cost. It is the same in both directions."""
        if self._usual_size is None:
            return 1.0
        if (leaving, entering) not in self._efforts:
            disturbs = (covered(leaving) ^ covered(entering)) & self._essential
            unlikely = disturbs or max(map(len, leaving + entering)) > self._usual_size
            self._efforts[leaving, entering] = TUNING.least_effort if unlikely else 1.0
        return self._efforts[leaving, entering]

    def split_weight(self, B: ColumnSet) -> float:
        return TUNING.least_effort if len(B) == 1 or B in self._essential else 1.0

    def draw_column(self, rng: np.random.Generator) -> int:
        return self.columns.draw(rng) if rng.random() < self.listed_share else int(rng.random() * self.p)

    def column_probability(self, j: int) -> float:
        return self.listed_share * self.columns.probability(j) + (1 - self.listed_share) / self.p

    def draw_set(self, rng: np.random.Generator) -> ColumnSet | None:
        """A set, or None if a column came up twice."""
        if rng.random() < self.listed_share:
            return self.listed.draw(rng)
        size = self.sizes.draw(rng)
        columns = {self.draw_column(rng) for _ in range(size)}
        return tuple(sorted(columns)) if len(columns) == size else None

    def log_set(self, B: ColumnSet) -> float:
        built = self.sizes.probability(len(B)) * math.factorial(len(B)) * math.prod(map(self.column_probability, B))
        return math.log(self.listed_share * self.listed.probability(B) + (1 - self.listed_share) * built)

    def draw_partner(self, B: ColumnSet, rng: np.random.Generator) -> int:
        """A column to join B. It may be in B already."""
        if B in self._extensions and rng.random() < 0.5:
            return Weighted(self._extensions[B]).draw(rng)
        return self.draw_column(rng)

    def log_partner(self, B: ColumnSet, j: int) -> float:
        if B not in self._extensions:
            return math.log(self.column_probability(j))
        listed = self._extensions[B]
        return math.log((listed.get(j, 0.0) / sum(listed.values()) + self.column_probability(j)) / 2)


class Lookalikes:
    """For each column, the columns that correlate with it, weighted by how closely."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._known: dict[int, Weighted[int]] = {}

    def __getitem__(self, j: int) -> Weighted[int]:
        if j not in self._known:
            r = self._screen.correlations(j).abs().clamp_(max=1).cpu().numpy()
            r[j] = 0
            close = np.flatnonzero(r > TUNING.least_correlation)
            self._known[j] = Weighted(dict(zip(close.tolist(), (1 / (1.001 - r[close])).tolist(), strict=True)))
        return self._known[j]


class ScaleNormal(NamedTuple):
    """A normal law for a component's coordinates. log L leans on the log A's: smoother functions need more of it."""

    means: list[float]
    sds: list[float]
    lean: float = 0.0

    def draw(self, rng: np.random.Generator) -> list[float]:
        steps = self.steps(rng.standard_normal(len(self.sds)).tolist())
        return [mean + step for mean, step in zip(self.means, steps, strict=True)]

    def steps(self, normals: list[float]) -> list[float]:
        steps = [sd * normal for sd, normal in zip(self.sds, normals, strict=True)]
        steps[-1] += self.lean * sum(steps[:-1])
        return steps

    def log_density(self, coordinates: list[float]) -> float:
        steps = [value - mean for value, mean in zip(coordinates, self.means, strict=True)]
        steps[-1] -= self.lean * sum(steps[:-1])
        return sum([log_normal(step, 0.0, sd) for step, sd in zip(steps, self.sds, strict=True)])


class ScaleProposal:
    """A new component on B, from a mixture of the prior, warm-up's memory and the components that it replaces."""

    def __init__(self, prior: ComponentPrior, shortlist: Shortlist, noise_sd: float, n: int) -> None:
        self.prior, self.shortlist = prior, shortlist
        self.log_noise, self.log_faint = math.log(noise_sd), math.log(3 * noise_sd / math.sqrt(n))
        self._remembered: dict[ColumnSet, ScaleNormal | None] = {}

    def draw(self, B: ColumnSet, parents: tuple[Component, ...], rng: np.random.Generator) -> Component:
        laws = self._mixture(B, parents)
        law = laws[Weighted(dict(enumerate(weight for weight, _ in laws))).draw(rng)][1]
        scales, kernels = self.prior.draw_scales(len(B), rng) if law is None else law.draw(rng), self._kernels(parents)
        return self.prior.component(B, scales, kernels.draw(rng) if len(kernels.keys) > 1 else kernels.keys[0])

    def log_density(self, component: Component, parents: tuple[Component, ...]) -> float:
        coordinates, laws = self.prior.coordinates(component), self._mixture(component.B, parents)
        logs = [
            math.log(weight)
            + (self.prior.log_scales(len(component.B), coordinates) if law is None else law.log_density(coordinates))
            for weight, law in laws
        ]
        top, kernels = max(logs), self._kernels(parents)
        chance = sum(kernels.probability(kernel) for kernel in kernels.keys if kernel.name == component.kernel.name)
        return (
            math.log(chance)
            + top
            + math.log(sum([math.exp(value - top) for value in logs]) / sum([weight for weight, _ in laws]))
        )

    def _kernels(self, parents: tuple[Component, ...]) -> Weighted[ProductKernel]:
        kernels = self.prior.kernels
        usual, rest = [parent.kernel.name for parent in parents] or [kernels[0].name], 1 - TUNING.same_kernel
        return Weighted(
            {k: rest / len(kernels) + TUNING.same_kernel * usual.count(k.name) / len(usual) for k in kernels}
        )

    def remembered(self, B: ColumnSet) -> ScaleNormal | None:
        if B not in self._remembered:
            history = self.shortlist.scales.get(B)
            self._remembered[B] = _fit_normal(np.array(history)) if history else None
        return self._remembered[B]

    def _mixture(self, B: ColumnSet, parents: tuple[Component, ...]) -> list[tuple[float, ScaleNormal | None]]:
        """Weighted laws. None stands for the prior."""
        count = self.prior.scale_count(len(B))
        mean, sd = self.prior.log_a_mean_sd(len(B))
        laws: list[tuple[float, ScaleNormal | None]] = [(0.1, None)]
        remembered = self.remembered(B)
        if remembered is not None:
            laws.append((0.7, remembered))
        if not parents:
            # Faint, nearly flat, and as large as the noise.
            laws.append((0.3, ScaleNormal([mean] * count + [self.log_faint], [sd] * count + [1.0])))
            laws.append(
                (0.3, ScaleNormal([mean - sd] * count + [self.log_faint + 2], [0.8 * sd] * count + [0.8], -0.6 / count))
            )
            laws.append((0.3, ScaleNormal([mean + sd / 2] * count + [self.log_noise], [0.7 * sd] * count + [1.0])))
            if self.prior.settings.log_a is not None:  # its tail is heavy enough for very rough components
                laws.append((0.15, ScaleNormal([mean + 2 * sd] * count + [self.log_noise - 0.5], [sd] * count + [0.5])))
            elif len(B) == 1:
                laws.append((0.12, ScaleNormal([mean + 2 * sd, self.log_noise - 0.3], [0.4, 0.5])))
            return laws
        inherited = {
            j: math.log(A)
            for parent in sorted(parents, key=lambda c: c.L)
            for j, A in zip(parent.B, parent.A, strict=True)
        }
        log_L = math.log(max(parent.L for parent in parents))
        has_cuts = not all(parent.kernel.is_smooth_in_A for parent in parents)
        for weight, spread in ((0.8, 0.002), (0.2, 0.4)) if has_cuts else ((0.3, 0.06), (0.5, 0.4)):
            if count == len(B) and self.prior.settings.scale_per_predictor:
                means = [inherited.get(j, mean - sd / 2) for j in B]
                sds = [spread / math.sqrt(count) if j in inherited else sd for j in B]
            else:
                means, sds = [sum(inherited.values()) / len(inherited)], [spread]
            laws.append((weight, ScaleNormal([*means, log_L], [*sds, 1.3 * max(spread, 0.06)])))
        return laws


def _fit_normal(history: np.ndarray) -> ScaleNormal:
    """A normal fit, widened where there are few entries."""
    deviations = history - history.mean(0)
    log_A, log_L = deviations[:, :-1].sum(1), deviations[:, -1]
    lean = float(log_A @ log_L / (log_A @ log_A + 0.2))
    deviations[:, -1] -= lean * log_A
    sds = np.sqrt((1.2 * np.square(deviations).sum(0) + 0.2) / (len(history) + 1))
    return ScaleNormal(history.mean(0).tolist(), sds.tolist(), lean)
