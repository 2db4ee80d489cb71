"""One regression problem, and the points that it puts on a figure."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from addgp.rates import components, estimation_term, minimax_bounds
from experiments.contraction.measure import ADD_GP, ORACLE, ORDINARY, measure
from experiments.harness.design import Point

SWEEPS = 40
# A GP on all predictors needs an n × n factorisation for every proposal.
ORDINARY_MOST_ROWS, ORDINARY_MOST_PREDICTORS, ORDINARY_REPLICATES = 400, 100, 4


@dataclass(frozen=True)
class Setting:
    """`alpha`, `d` and `lam` have an entry per component. `lam` is the component's standard deviation."""

    n: int
    p: int
    alpha: list[float]
    d: list[int]
    lam: list[float]
    sigma: float = 1.0
    kind: str = "series"

    @classmethod
    def of(cls, n: int, p: int, alpha: Any, d: Any, lam: Any = 1.0, **others: Any) -> Setting:
        """Takes one number for all components, or lists."""
        alpha, d, lam = (part.tolist() for part in components(alpha, d, lam))
        return cls(n, p, alpha, d, lam, **others)

    @property
    def exponent(self) -> float:
        """−2α/(2α+d) of the hardest component."""
        return max(-2 * alpha / (2 * alpha + d) for alpha, d in zip(self.alpha, self.d, strict=True))

    @property
    def prior(self) -> dict[str, int]:
        return {"D0": max(3, *self.d), "K0": len(self.d) + 5}

    def theory(self) -> dict[str, float]:
        lower, upper = minimax_bounds(self.n, self.p, self.alpha, self.d, self.lam, self.sigma)
        estimation = estimation_term(self.n, self.alpha, self.d, self.lam, self.sigma)
        return {"minimax upper bound": upper, "estimation term": estimation, "minimax lower bound": lower}

    def point(self, panel: str, x: float, method: str, replicates: int, effort: int = 1, engine: str = "auto") -> Point:
        """One method on this problem. A method that is told the structure has less to find, and a shorter chain."""
        sweeps = effort * (SWEEPS + 4 * (len(self.d) - 1)) // (1 if method == ADD_GP else 2)
        settings = {"method": method, **asdict(self), **self.prior, "sweeps": sweeps, "engine": engine}
        return Point(panel, method, x, measure, settings, replicates, self.theory())

    def points(self, panel: str, x: float, replicates: int) -> list[Point]:
        """The add-GP beside the oracle GP and, where it is affordable, the GP on all predictors."""
        points = [self.point(panel, x, method, replicates) for method in (ADD_GP, ORACLE)]
        if self.n <= ORDINARY_MOST_ROWS and self.p <= ORDINARY_MOST_PREDICTORS:
            points.append(self.point(panel, x, ORDINARY, min(replicates, ORDINARY_REPLICATES)))
        return points

    def at(self, n: int) -> Setting:
        return replace(self, n=n)
