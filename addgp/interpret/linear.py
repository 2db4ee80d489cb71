"""The ANOVA parts of the linear terms."""

from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import ColumnSet
from addgp.interpret.marginals import Rule
from addgp.interpret.products import Products
from addgp.posterior.fit import Fit
from addgp.terms import LinearTerm


class LinearEffects:
    """Main effects serve all draws at once: predictor j's is `coefficients[j] @ features(j, values)`, draws × values.

    Features on other sets of predictors come a draw at a time, from `products`. With `means` the coefficients are
    conditional means, not draws.
    """

    def __init__(self, fit: Fit, draws: np.ndarray, means: bool = False) -> None:
        self.domain = fit.domain
        self._kinds: dict[int, list[LinearTerm]] = defaultdict(list)
        self._joint: list[tuple[LinearTerm, ColumnSet, np.ndarray]] = []
        mains = defaultdict(list)
        for kind, both in fit.functions.linear.items():
            coefficients = both[0 if means else 1].numpy()[draws]
            for B, span in kind.spans(fit.domain)[0].items():
                if len(B) == 1:
                    self._kinds[B[0]].append(kind)
                    mains[B[0]].append(coefficients[:, span])
                else:
                    self._joint.append((kind, B, coefficients[:, span]))
        self.coefficients = {j: np.hstack(blocks) for j, blocks in mains.items()}

    def features(self, j: int, values: np.ndarray) -> np.ndarray:
        return torch.cat([kind.factor(self.domain, (j,), j, torch.tensor(values)) for kind in self._kinds[j]]).numpy()

    def averages(self, j: int, rule: Rule) -> np.ndarray:
        return self.features(j, rule.nodes) @ rule.weights

    def deviations(self, j: int, values: np.ndarray, rule: Rule) -> np.ndarray:
        """The features less their means under the rule."""
        features = self.features(j, values)
        return features - (features @ rule.weights if values is rule.nodes else self.averages(j, rule))[:, None]

    def products(self, s: int) -> list[Products]:
        """Of the s-th of the draws. The intercept is the one on no predictors."""
        return [
            Products(B, coefficients[s], partial(self._factor, kind, B))
            for kind, B, coefficients in self._joint
            if coefficients[s].any()
        ]

    def mean_products(self) -> list[Products]:
        """Of the average of the draws."""
        return [Products(B, each.mean(0), partial(self._factor, kind, B)) for kind, B, each in self._joint]

    def _factor(self, kind: LinearTerm, B: ColumnSet, k: int, values: Tensor) -> Tensor:
        return kind.factor(self.domain, B, B[k], values)
