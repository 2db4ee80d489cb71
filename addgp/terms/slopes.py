"""A straight line in every predictor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from addgp.data import Design
from addgp.data.rows import Domain
from addgp.terms.amplitudes import Amplitude, LogUniform
from addgp.terms.main_effects import MainEffects


@dataclass(eq=False)
class Slopes(MainEffects):
    amplitude: Amplitude
    centres: np.ndarray
    spread: float  # one for all numbers: by its own sd, a rare indicator would get a huge slope
    name, description, optional, width = "linear", "The linear term over all predictors", True, 1

    @classmethod
    def fit(cls, domain: Domain, design: Design) -> "Slopes":
        positions = domain.encoder.unwarped(design.unit)
        variances = np.nanvar(positions, 0)[domain.encoder.level_counts == 0]
        spread = math.sqrt(variances.mean()) if variances.any() else 1.0
        return cls(LogUniform(0.01, 300.0), np.nanmean(positions, 0), spread)

    def expand(self, domain: Domain, columns: Sequence[int], values: Tensor) -> Tensor:
        centres = values.new_tensor(self.centres[columns, None])
        return ((domain.unwarped(columns, values) - centres) / self.spread).nan_to_num()[:, None]
