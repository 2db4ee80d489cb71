"""Priors on a term's amplitude L. Densities are those of log L."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def log_normal(value: float, mean: float, sd: float) -> float:
    return -0.5 * ((value - mean) / sd) ** 2 - math.log(sd) - LOG_ROOT_TWO_PI


class Amplitude(Protocol):
    def log_density(self, L: float) -> float: ...
    def draw(self, rng: np.random.Generator) -> float: ...


def log_slope(law: Amplitude, L: float) -> float:
    """The derivative of the log density in log L."""
    slope = (law.log_density(L * 1.0001) - law.log_density(L / 1.0001)) / (2 * math.log(1.0001))
    return slope if math.isfinite(slope) else 0.0


@dataclass(frozen=True)
class Fixed:
    value: float

    def log_density(self, L: float) -> float:
        return 0.0 if self.value == L else -math.inf

    def draw(self, rng: np.random.Generator) -> float:
        return self.value


@dataclass(frozen=True)
class HalfNormal:
    scale: float

    def log_density(self, L: float) -> float:
        return math.log(2) + log_normal(L, 0.0, self.scale) + math.log(L)

    def draw(self, rng: np.random.Generator) -> float:
        return abs(rng.normal(0, self.scale))


@dataclass(frozen=True)
class LogNormal:
    mean: float
    sd: float

    def log_density(self, L: float) -> float:
        return log_normal(math.log(L), self.mean, self.sd)

    def draw(self, rng: np.random.Generator) -> float:
        return math.exp(rng.normal(self.mean, self.sd))


@dataclass(frozen=True)
class LogUniform:
    low: float
    high: float

    def log_density(self, L: float) -> float:
        return -math.log(math.log(self.high / self.low)) if self.low <= L <= self.high else -math.inf

    def draw(self, rng: np.random.Generator) -> float:
        return math.exp(rng.uniform(math.log(self.low), math.log(self.high)))


@dataclass(frozen=True)
class BetaPrime:
    """(L / scale)² has the beta prime law: L's density goes as L^(2a − 1) near zero, and as L^(−2b − 1) far out."""

    a: float
    b: float
    scale: float

    def log_density(self, L: float) -> float:
        ratio, constant = (
            (L / self.scale) ** 2,
            math.lgamma(self.a + self.b) - math.lgamma(self.a) - math.lgamma(self.b),
        )
        return constant + math.log(2) + 2 * self.a * math.log(L / self.scale) - (self.a + self.b) * math.log1p(ratio)

    def draw(self, rng: np.random.Generator) -> float:
        return self.scale * math.sqrt(rng.gamma(self.a) / rng.gamma(self.b))
