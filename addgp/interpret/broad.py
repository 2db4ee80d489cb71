"""The main effects that the broad terms give to each predictor."""

import numpy as np

from addgp.interpret.marginals import Rule
from addgp.posterior.record import Record
from addgp.state import BROAD


class BroadEffects:
    """Predictor j's effect is `coefficients[j] @ features(j, values)`: draws × values.

    `coefficients` is empty if no draw has a broad term. With `means` it holds conditional means, not draws.
    """

    def __init__(self, record: Record, draws: np.ndarray, means: bool = False) -> None:
        self.space, linear = record.problem.space, record.functions.linear
        self.kinds = [kind for kind in BROAD if kind in linear]
        by_kind = [
            np.split(linear[kind][0 if means else 1].numpy()[draws], self.space.broad_sizes(kind).cumsum()[:-1], axis=1)
            for kind in self.kinds
        ]
        self.coefficients = dict(enumerate(map(np.hstack, zip(*by_kind, strict=True))))

    def features(self, j: int, values: np.ndarray) -> np.ndarray:
        return np.vstack([self.space.broad_features(kind, j, values) for kind in self.kinds])

    def averages(self, j: int, rule: Rule) -> np.ndarray:
        return self.features(j, rule.nodes) @ rule.weights

    def deviations(self, j: int, values: np.ndarray, rule: Rule) -> np.ndarray:
        """The features less their means under the rule."""
        features = self.features(j, values)
        return features - (features @ rule.weights if values is rule.nodes else self.averages(j, rule))[:, None]
