"""The prior on (K, B, A, L, σ): its settings, densities and draws. Scales are handled as logarithms."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from scipy import special

from addgp.arguments import check_count
from addgp.state import BROAD, CONFOUNDERS, CURVES, FIRST_GROUP, MEAN, SLOPES, ColumnSet, Component, Linear, State, Term

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
CONFOUNDER_SCALE = 25.0
BROAD_RANGES = {SLOPES: (0.01, 300.0), CURVES: (0.1, 3.0)}
LARGEST_LOG_SCALE = 300.0  # the prior is cut off here, where squares would overflow


@dataclass(frozen=True, kw_only=True)
class PriorSettings:
    """The settings of the prior that do not refer to a table. `AddGP` documents them."""

    D0: int = 3
    K0: int = 500
    k_ratio: float = 0.5
    a1: float = 1.0
    a2: float = 1.0
    l_scale: float = 1.0
    mu_scale: float = 1.0
    sigma_range: tuple[float, float] | None = None
    sigma_power: float = 0.0
    scale_per_predictor: bool = False
    size_ratio: float | None = None
    log_a: tuple[float, float] | None = None
    log_l: tuple[float, float] | None = None
    linear: bool = False
    curves: bool = False

    def __post_init__(self) -> None:
        for name in ("D0", "K0"):
            check_count(name, getattr(self, name), 1)
        for name in ("k_ratio", "a1", "a2", "l_scale", "mu_scale", "size_ratio"):
            value = getattr(self, name)
            if not (_is_finite(value) and value > 0) and (name, value) != ("size_ratio", None):
                raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
        limits = self.sigma_range
        if limits is not None and not (_is_pair(limits) and 0 < limits[0] <= limits[1]):
            raise ValueError(f"sigma_range must be (low, high) with 0 < low <= high; got {self.sigma_range!r}.")
        if not (_is_finite(self.sigma_power) and 0 <= self.sigma_power <= 5):
            raise ValueError(f"sigma_power must be a number from 0 to 5; got {self.sigma_power!r}.")
        for name in ("log_a", "log_l"):
            value = getattr(self, name)
            if value is not None and not (_is_pair(value) and value[1] > 0):
                raise ValueError(f"{name} must be None or (mean, sd) with sd > 0; got {value!r}.")


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and len(value) == 2 and all(map(_is_finite, value))


def log_normal(value: float, mean: float, sd: float) -> float:
    return -0.5 * ((value - mean) / sd) ** 2 - math.log(sd) - LOG_ROOT_TWO_PI


@dataclass(frozen=True)
class Prior:
    """The prior for one table. `structure`, if given, fixes the sets B."""

    settings: PriorSettings
    main_only: np.ndarray
    sigma_range: tuple[float, float]
    has_confounders: bool = False
    group_count: int = 0
    has_slopes: bool = False
    structure: tuple[ColumnSet, ...] | None = None
    has_curves: bool = False
    sigma_power: float = 0.0

    @property
    def broad_kinds(self) -> list[int]:
        return [SLOPES] * self.has_slopes + [CURVES] * self.has_curves

    @property
    def p(self) -> int:
        return len(self.main_only)

    @cached_property
    def interacting(self) -> np.ndarray:
        return np.flatnonzero(~self.main_only)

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

    def scale_count(self, size: int) -> int:
        return size if self.settings.scale_per_predictor else 1

    def coordinates(self, component: Component) -> list[float]:
        """The free log A's, then log L."""
        return [*map(math.log, component.A[: self.scale_count(len(component.B))]), math.log(component.L)]

    def component(self, B: ColumnSet, coordinates: list[float]) -> Component:
        *A, L = [math.exp(min(max(value, -LARGEST_LOG_SCALE - 1), LARGEST_LOG_SCALE + 1)) for value in coordinates]
        return Component(B, tuple(A if len(A) == len(B) else A * len(B)), L)

    def _gamma_power(self, size: int) -> int:
        return 1 if self.settings.scale_per_predictor else size

    def log_scales(self, size: int, coordinates: list[float]) -> float:
        """The density of a component's coordinates, given |B|."""
        s = self.settings
        *log_As, log_L = coordinates
        if s.log_l is not None:
            total = log_normal(log_L, *s.log_l)
        else:
            total = math.log(2) + log_normal(math.exp(log_L), 0.0, s.l_scale) + log_L
        if s.log_a is not None:
            return total + sum([log_normal(log_A, *s.log_a) for log_A in log_As])
        d = self._gamma_power(size)
        constant = math.log(d) + s.a1 * math.log(s.a2) - math.lgamma(s.a1)
        return total + sum([constant + s.a1 * d * log_A - s.a2 * math.exp(min(d * log_A, 700)) for log_A in log_As])

    @cached_property
    def _log_gamma_moments(self) -> tuple[float, float]:
        s = self.settings
        mean, sd = float(special.digamma(s.a1)) - math.log(s.a2), math.sqrt(special.zeta(2, s.a1))
        return max(mean, -3.0), min(sd, 2.0)

    def log_a_moments(self, size: int) -> tuple[float, float]:
        """The prior mean and sd of log A, for proposals: a vague prior's are cut to values that data can favour."""
        if self.settings.log_a is not None:
            return self.settings.log_a
        (mean, sd), d = self._log_gamma_moments, self._gamma_power(size)
        return mean / d, sd / d

    def log_term(self, term: Term) -> float:
        if isinstance(term, Component):
            coordinates = self.coordinates(term)
            if max(map(abs, coordinates)) > LARGEST_LOG_SCALE:
                return -math.inf
            return self.log_set(term.B) + self.log_scales(len(term.B), coordinates)
        if term.kind in BROAD:  # present and absent are equally likely, so only log L's density remains
            low, high = BROAD_RANGES[term.kind]
            return -math.log(math.log(high / low)) if low <= term.L <= high else -math.inf
        if term.kind >= FIRST_GROUP:
            return math.log(2) + log_normal(term.L, 0.0, self.settings.l_scale) + math.log(term.L)
        return 0.0

    def log_sigma(self, sigma: float) -> float:
        """The density of log σ within its range, up to a constant."""
        return self.sigma_power * math.log(sigma)

    def log_density(self, state: State) -> float:
        terms = sum(map(self.log_term, state.terms))
        return self.log_count(len(state.components)) + terms + self.log_sigma(state.sigma)

    def draw_set(self, rng: np.random.Generator) -> ColumnSet:
        size = 1 + int(rng.choice(len(self.size_probabilities), p=self.size_probabilities))
        return tuple(sorted(rng.choice(self.p if size == 1 else self.interacting, size, replace=False).tolist()))

    def draw_scales(self, size: int, rng: np.random.Generator) -> list[float]:
        s, count = self.settings, self.scale_count(size)
        if s.log_a is not None:
            log_As = rng.normal(*s.log_a, count)
        else:
            log_As = np.log(rng.gamma(s.a1, 1 / s.a2, count).clip(1e-300)) / self._gamma_power(size)
        log_L = math.log(abs(rng.normal(0, s.l_scale))) if s.log_l is None else rng.normal(*s.log_l)
        return [*log_As.tolist(), log_L]

    def draw_broad(self, kind: int, rng: np.random.Generator) -> Linear:
        return Linear(kind, math.exp(rng.uniform(*np.log(BROAD_RANGES[kind]))))

    def draw_sigma(self, rng: np.random.Generator) -> float:
        (low, high), power = self.sigma_range, self.sigma_power
        if not power:
            return math.exp(rng.uniform(math.log(low), math.log(high)))
        return high * rng.uniform((low / high) ** power, 1) ** (1 / power)

    def draw(self, rng: np.random.Generator) -> State:
        s = self.settings
        sets = self.structure
        if sets is None:
            sets = tuple(self.draw_set(rng) for _ in range(rng.choice(s.K0 + 1, p=self.k_probabilities)))
        linear = [Linear(MEAN, s.mu_scale)]
        if self.has_confounders:
            linear.append(Linear(CONFOUNDERS, CONFOUNDER_SCALE * max(1.0, s.mu_scale, s.l_scale)))
        linear += [self.draw_broad(kind, rng) for kind in self.broad_kinds if rng.random() < 0.5]
        linear += [Linear(FIRST_GROUP + i, abs(rng.normal(0, s.l_scale))) for i in range(self.group_count)]
        components = tuple(self.component(B, self.draw_scales(len(B), rng)) for B in sets)
        return State(components, tuple(linear), self.draw_sigma(rng))
