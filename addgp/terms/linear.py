"""The interface of a term with fixed features."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from addgp.data.rows import ColumnSet, Domain, Rows
from addgp.data.tables import Label
from addgp.terms.amplitudes import Amplitude, Fixed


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
    description = ""  # for the summary
    in_units_of_y = False  # whether `draws` shows L so
    bandwidth = 0.0  # the highest frequency that averages over a predictor must resolve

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

    def gram(self, rows: Rows) -> Tensor:
        """The covariance at L = 1, computed once for these rows."""
        return rows.cached((self.name, "gram"), lambda _: self.on(rows).T @ self.on(rows))


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """A linear term at one amplitude."""

    kind: LinearTerm
    L: float
