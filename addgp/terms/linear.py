"""The interface of a term with fixed features."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import ColumnSet, Domain, Rows
from addgp.data.tables import Label
from addgp.terms.amplitudes import Amplitude, Fixed, log_slope


class LinearTerm:
    """Fixed features with independent N(0, L²) coefficients.

    A term that describes predictors defines `sets` and `factor`: for each set of columns, some features, each a
    product of one factor per column. Its features and its ANOVA parts follow. A term that adjusts for other columns
    defines `adjustments` and `features`.
    """

    name: str  # unique in a model
    heading = ""  # of its column in `draws`, if that is not its name
    amplitude: Amplitude  # the prior of L
    optional = False  # if so, it is present with prior probability one half
    df: float | None = None  # if given, the coefficients are L times Student variables, and not normal ones
    description = ""  # for the summary
    in_units_of_y = False  # whether `draws` shows L so
    nodes = 0.0  # how many quadrature nodes its features need over a predictor's range, beyond those of a smooth curve

    def sets(self, domain: Domain) -> dict[ColumnSet, int]:
        """How many features lie on each sorted set of predictors. `domain.encoder.position` numbers them."""
        return {}

    def factor(self, domain: Domain, B: ColumnSet, j: int, values: Tensor) -> Tensor:
        """Predictor j's factor in each feature on B, at its values on the cube: features × values."""
        raise NotImplementedError

    def adjustments(self, domain: Domain) -> dict[Label, int]:
        """How many features, after those on sets, belong to each column that is not a predictor."""
        return {}

    def features(self, rows: Rows) -> Tensor:
        """Features × rows, differentiable in the rows."""
        domain, one = rows.domain, rows.columns.new_ones(1, rows.n)
        factors = ([self.factor(domain, B, j, rows.columns[j]) for j in B] for B in self.sets(domain))
        return torch.cat([math.prod(each, start=one) for each in factors])  # type: ignore[arg-type, misc]

    def new_levels(self, rows: Rows) -> Tensor | None:
        """Codes of rows whose feature training did not see, and 0 for others. Each code has its own coefficient."""
        return None

    @property
    def is_scaled(self) -> bool:
        """Whether its amplitude is sampled."""
        return not isinstance(self.amplitude, Fixed)

    def size(self, domain: Domain) -> int:
        return sum(self.sets(domain).values()) + sum(self.adjustments(domain).values())

    def spans(self, domain: Domain) -> tuple[dict[ColumnSet, slice], dict[Label, slice]]:
        """Where the features of each set, and those of each adjustment, lie."""
        sets, adjustments = self.sets(domain), self.adjustments(domain)
        spans = [slice(*ends) for ends in pairwise(accumulate([*sets.values(), *adjustments.values()], initial=0))]
        return dict(zip(sets, spans, strict=False)), dict(zip(adjustments, spans[len(sets) :], strict=True))

    def on(self, rows: Rows) -> Tensor:
        """`features`, computed once for these rows."""
        return rows.cached(self.name, self.features)

    def draw(self, domain: Domain, rng: np.random.Generator) -> Linear:
        local = None if self.df is None else rng.gamma(self.df / 2, 2 / self.df, self.size(domain)) ** -0.5
        return Linear(self, self.amplitude.draw(rng), local)

    def coordinates(self, term: Linear) -> np.ndarray:
        return np.log([term.L])

    def moved(self, term: Linear, point: np.ndarray) -> Linear:
        return replace(term, L=math.exp(point[0]))

    def log_density(self, term: Linear) -> float:
        """That of log L. An optional term is as likely present as absent, and no ratio needs the local scales'."""
        return self.amplitude.log_density(term.L)

    def log_gradient(self, term: Linear) -> np.ndarray:
        return np.array([log_slope(self.amplitude, term.L)])

    def precisions(self, term: Linear) -> np.ndarray:
        return np.zeros(1)

    def jacobian(self, term: Linear) -> np.ndarray:
        return np.eye(1)


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """A linear term at one amplitude. Given `local`, each coefficient's sd is L times its own entry."""

    kind: LinearTerm
    L: float
    local: np.ndarray | None = None

    @property
    def sds(self) -> np.ndarray | float:
        return self.L if self.local is None else self.L * self.local

    def features(self, rows: Rows) -> Tensor:
        """Times their coefficients' sds."""
        design = self.kind.on(rows)
        return design * (self.L if self.local is None else design.new_tensor(self.sds)[:, None])

    def with_new_local_scales(self, standardised: np.ndarray, rng: np.random.Generator) -> Linear:
        """A Gibbs draw, given each coefficient over its sd."""
        df, local = self.kind.df, self.local
        assert df is not None and local is not None
        return replace(self, local=rng.gamma((df + 1) / 2, 2 / (df + np.square(standardised * local))) ** -0.5)
