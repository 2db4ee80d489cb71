"""A small, rough curve in every predictor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import Domain
from addgp.terms.amplitudes import Amplitude, LogUniform
from addgp.terms.main_effects import MainEffects

FEWEST_COSINES, MOST_COSINES, MOST_FEATURES = 2, 12, 3000


@dataclass(eq=False)
class Curves(MainEffects):
    """The first cosines of Brownian motion's series. They are level beyond the range."""

    amplitude: Amplitude
    width: int
    name, description, optional, nodes = "curves", "A small curve in every predictor", True, 12.0

    @classmethod
    def fit(cls, domain: Domain) -> Curves:
        return cls(LogUniform(0.1, 3.0), int(np.clip(MOST_FEATURES // domain.p, FEWEST_COSINES, MOST_COSINES)))

    def expand(self, domain: Domain, columns: Sequence[int], values: Tensor) -> Tensor:
        frequencies = math.pi * values.new_tensor(range(1, self.width + 1))[:, None]
        cosines = torch.cos(values.nan_to_num().clamp(0, 1)[:, None] * frequencies)
        return cosines * (math.sqrt(12) / frequencies) * ~values.isnan()[:, None]
