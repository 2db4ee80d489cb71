"""A straight line in every predictor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from addgp.data import Design
from addgp.data.rows import Domain
from addgp.terms.amplitudes import Amplitude, BetaPrime, LogUniform
from addgp.terms.main_effects import MainEffects

REACH = 5.0


@dataclass(eq=False)
class Slopes(MainEffects):
    """A line goes on for `reach` times the column's range and is then level, so that one wild cell cannot throw f."""

    amplitude: Amplitude
    centres: np.ndarray
    spread: float  # one for all numbers: by its own sd, a rare indicator would get a huge slope
    reach: float
    optional: bool = True
    df: float | None = None
    name, description, width = "linear", "The linear term over all predictors", 1

    @classmethod
    def fit(cls, domain: Domain, design: Design, df: float | None, optional: bool, separable: bool) -> Slopes:
        """Slopes that are always present can shrink to nothing. Either way they can be vast, as spectra need.

        Only the prior bounds the slopes between classes that do not overlap, so theirs has a lighter tail.
        """
        positions = domain.encoder.unwarped(design.unit)
        variances = np.nanvar(positions, 0)[domain.encoder.level_counts == 0]
        spread = math.sqrt(variances.mean()) if variances.any() else 1.0
        shrinking = BetaPrime(0.5, 1.0, 2.5) if separable else BetaPrime(0.5, 0.25, 0.2)
        amplitude = LogUniform(0.01, 300.0) if optional else shrinking
        return cls(amplitude, np.nanmean(positions, 0), spread, REACH, optional, df)

    def expand(self, domain: Domain, columns: Sequence[int], values: Tensor) -> Tensor:
        positions = domain.unwarped(columns, values).clamp(-self.reach, 1 + self.reach)
        return ((positions - values.new_tensor(self.centres[columns, None])) / self.spread).nan_to_num()[:, None]
