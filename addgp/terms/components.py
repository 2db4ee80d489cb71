"""The prior on the components (K, B, A, L): its settings, densities and draws. Scales are handled as logarithms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy
from scipy import special

from addgp.data.rows import ColumnSet
from addgp.kernels import Component, ProductKernel
from addgp.terms.amplitudes import Amplitude, HalfNormal, LogNormal, log_normal

LARGEST_LOG_SCALE = 300.0  # the prior is cut off here, where squares would overflow
KERNEL_RATIO = 0.25  # per column, of each kernel to the one before it: rough in many columns at once is noise
CUT_SD = 0.02  # no derivative shows how well the data fix a cut, which is about this well


@dataclass(frozen=True, kw_only=True)
class ComponentSettings:
    """The settings that do not refer to a table. `AddGP` documents them."""

    D0: int = 3
    K0: int = 500
    k_ratio: float = 0.5
    a1: float = 1.0
    a2: float = 1.0
    l_scale: float = 1.0
    scale_per_predictor: bool = False
    size_ratio: float | None = None
    log_a: tuple[float, float] | None = None
    log_l: tuple[float, float] | None = None


@dataclass(frozen=True)
class ComponentPrior:
    """The prior for one table. `structure`, if given, fixes the sets B."""

    settings: ComponentSettings
    kernels: tuple[ProductKernel, ...]  # smoothest first
    main_only: np.ndarray
    structure: tuple[ColumnSet, ...] | None = None

    @property
    def p(self) -> int:
        return len(self.main_only)

    @cached_property
    def interacting(self) -> np.ndarray:
        return np.flatnonzero(~self.main_only)

    @cached_property
    def amplitude(self) -> Amplitude:
        s = self.settings
        return HalfNormal(s.l_scale) if s.log_l is None else LogNormal(*s.log_l)

    @cached_property
    def _log_set_counts(self) -> np.ndarray:
        sizes = range(2, min(self.settings.D0, len(self.interacting)) + 1)
        return np.array([math.log(self.p)] + [math.log(math.comb(len(self.interacting), d)) for d in sizes])

    @cached_property
    def size_probabilities(self) -> np.ndarray:
        """P(|B| = 1), P(|B| = 2), …"""
        sizes = np.arange(1, len(self._log_set_counts) + 1)
        if self.settings.size_ratio is not None:
            return special.softmax(sizes * math.log(self.settings.size_ratio))
        return special.softmax(self._log_set_counts - sizes * math.log(max(self.p - 1, 1)))

    def kernel_probabilities(self, size: int) -> dict[str, float]:
        weights = {kernel.name: KERNEL_RATIO ** (rank * size) for rank, kernel in enumerate(self.kernels)}
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    @cached_property
    def k_probabilities(self) -> np.ndarray:
        return special.softmax(np.arange(self.settings.K0 + 1) * math.log(self.settings.k_ratio))

    @cached_property
    def _log_set_probabilities(self) -> list[float]:
        return (np.log(self.size_probabilities.clip(1e-300)) - self._log_set_counts).tolist()

    def allows(self, B: ColumnSet) -> bool:
        return len(B) == 1 or (1 < len(B) <= len(self._log_set_counts) and not any(self.main_only[j] for j in B))

    def log_set(self, B: ColumnSet) -> float:
        if self.structure is not None:
            return 0.0
        return self._log_set_probabilities[len(B) - 1] if self.allows(B) else -math.inf

    def log_count(self, K: int) -> float:
        """log P(K) + log K!, up to a constant: the state is a set, and K! orderings give the same one."""
        if self.structure is not None:
            return 0.0
        return K * math.log(self.settings.k_ratio) + math.lgamma(K + 1) if K <= self.settings.K0 else -math.inf

    def inclusion(self, group: ColumnSet) -> float:
        """The probability that some B holds a column of the group."""
        if self.structure is not None or not group:
            return float(any(j in B for B in self.structure or () for j in group))
        pool, members = len(self.interacting), sum(not self.main_only[j] for j in group)
        sizes = range(2, len(self.size_probabilities) + 1)
        misses = [1 - len(group) / self.p] + [math.comb(pool - members, d) / math.comb(pool, d) for d in sizes]
        miss = float(self.size_probabilities @ misses)
        return float(self.k_probabilities @ (1 - miss ** np.arange(len(self.k_probabilities))))

    def scale_count(self, size: int) -> int:
        return size if self.settings.scale_per_predictor else 1

    def coordinates(self, component: Component) -> list[float]:
        """The free log A's, then log L."""
        return [*map(math.log, component.A[: self.scale_count(len(component.B))]), math.log(component.L)]

    def component(self, B: ColumnSet, coordinates: Iterable[float], kernel: ProductKernel) -> Component:
        *A, L = [math.exp(min(max(value, -LARGEST_LOG_SCALE - 1), LARGEST_LOG_SCALE + 1)) for value in coordinates]
        return Component(B, tuple(A if len(A) == len(B) else A * len(B)), L, kernel)

    def _gamma_power(self, size: int) -> int:
        return 1 if self.settings.scale_per_predictor else size

    def log_scales(self, size: int, coordinates: list[float]) -> float:
        """The density of a component's coordinates, given |B|."""
        s = self.settings
        *log_As, log_L = coordinates
        total = self.amplitude.log_density(math.exp(log_L))
        if s.log_a is not None:
            return total + sum([log_normal(log_A, *s.log_a) for log_A in log_As])
        d = self._gamma_power(size)
        constant = math.log(d) + s.a1 * math.log(s.a2) - math.lgamma(s.a1)
        return total + sum([constant + s.a1 * d * log_A - s.a2 * math.exp(min(d * log_A, 700)) for log_A in log_As])

    @cached_property
    def _log_gamma_mean_sd(self) -> tuple[float, float]:
        s = self.settings
        mean, sd = float(special.digamma(s.a1)) - math.log(s.a2), math.sqrt(special.zeta(2, s.a1))
        return max(mean, -3.0), min(sd, 2.0)

    def log_a_mean_sd(self, size: int) -> tuple[float, float]:
        """For proposals: those of a vague prior are cut to values that data can favour."""
        if self.settings.log_a is not None:
            return self.settings.log_a
        (mean, sd), d = self._log_gamma_mean_sd, self._gamma_power(size)
        return mean / d, sd / d

    def log_density(self, component: Component) -> float:
        coordinates = self.coordinates(component)
        if max(map(abs, coordinates)) > LARGEST_LOG_SCALE:
            return -math.inf
        return (
            self.log_set(component.B)
            + self.log_scales(len(component.B), coordinates)
            + math.log(self.kernel_probabilities(len(component.B))[component.kernel.name])
        )

    def moved(self, component: Component, point: np.ndarray) -> Component:
        return self.component(component.B, point.tolist(), component.kernel)

    def log_gradient(self, component: Component) -> np.ndarray:
        return scipy.optimize.approx_fprime(self.coordinates(component), partial(self.log_scales, len(component.B)))

    def precisions(self, component: Component) -> np.ndarray:
        size = len(component.B)
        sd = self.log_a_mean_sd(size)[1] if component.kernel.is_smooth_in_A else CUT_SD
        return np.append([sd**-2] * self.scale_count(size), 1.0)

    def jacobian(self, component: Component) -> np.ndarray:
        """Of each column's log A and of log L, in the coordinates."""
        size = len(component.B)
        return np.eye(size + 1) if self.scale_count(size) == size else np.array([[1.0, 0.0]] * size + [[0.0, 1.0]])

    def draw_set(self, rng: np.random.Generator) -> ColumnSet:
        size = 1 + int(rng.choice(len(self.size_probabilities), p=self.size_probabilities))
        return tuple(sorted(rng.choice(self.p if size == 1 else self.interacting, size, replace=False).tolist()))

    def draw_sets(self, rng: np.random.Generator) -> tuple[ColumnSet, ...]:
        if self.structure is not None:
            return self.structure
        return tuple(self.draw_set(rng) for _ in range(rng.choice(self.settings.K0 + 1, p=self.k_probabilities)))

    def draw(self, B: ColumnSet, rng: np.random.Generator) -> Component:
        kernel = (
            self.kernels[rng.choice(len(self.kernels), p=list(self.kernel_probabilities(len(B)).values()))]
            if len(self.kernels) > 1
            else self.kernels[0]
        )
        return self.component(B, self.draw_scales(len(B), rng), kernel)

    def draw_scales(self, size: int, rng: np.random.Generator) -> list[float]:
        s, count = self.settings, self.scale_count(size)
        if s.log_a is not None:
            log_As = rng.normal(*s.log_a, count)
        else:
            log_As = np.log(rng.gamma(s.a1, 1 / s.a2, count).clip(1e-300)) / self._gamma_power(size)
        return [*log_As.tolist(), math.log(self.amplitude.draw(rng))]
