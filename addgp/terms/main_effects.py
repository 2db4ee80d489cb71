"""Terms that give every predictor a small main effect."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import ColumnSet, Domain, Rows
from addgp.terms.linear import LinearTerm


class MainEffects(LinearTerm):
    """A number has `width` features. A category has one for each level, and one for unseen levels."""

    width: int

    def expand(self, domain: Domain, columns: Sequence[int], values: Tensor) -> Tensor:
        """Numeric predictors' values, columns × rows, as columns × `width` × rows."""
        raise NotImplementedError

    def sets(self, domain: Domain) -> dict[ColumnSet, int]:
        return {(j,): size for j, size in enumerate(self._sizes(domain).tolist())}

    def size(self, domain: Domain) -> int:
        return int(self._sizes(domain).sum())

    def factor(self, domain: Domain, B: ColumnSet, j: int, values: Tensor) -> Tensor:
        if levels := int(domain.encoder.level_counts[j]):
            features = (values.new_tensor([*range(levels), -1])[:, None] == values).double()
        else:
            features = self.expand(domain, [j], values[None])[0]
        return features / math.sqrt(domain.p)

    def features(self, rows: Rows) -> Tensor:
        domain, levels = rows.domain, rows.domain.encoder.level_counts
        numeric = np.flatnonzero(levels == 0).tolist()
        expanded = self.expand(domain, numeric, rows.columns[numeric]).flatten(0, 1) / math.sqrt(domain.p)
        categories = np.flatnonzero(levels).tolist()
        runs = expanded.tensor_split([self.width * (j - k) for k, j in enumerate(categories)])
        indicators = [self.factor(domain, (j,), j, rows.columns[j]) for j in categories]
        return torch.cat([runs[0], *(piece for pair in zip(indicators, runs[1:], strict=True) for piece in pair)])

    def _sizes(self, domain: Domain) -> np.ndarray:
        levels = domain.encoder.level_counts
        return np.where(levels, levels + 1, self.width)
