"""Predictions for several unordered classes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from addgp.posterior.combined import class_fits
from addgp.posterior.prediction import Predictor


class ClassPredictor(Predictor):
    """What would be one number for a row is one for each class, in a last axis ordered as in `predict_proba`."""

    @cached_property
    def _each(self) -> list[Predictor]:
        return [Predictor(fit, self.fit) for fit in class_fits(self.fit).values()]

    def predict(self, X: Any, return_std: bool = False, *, scale: str = "response", offset: Any = None) -> Any:
        if scale == "response" and not return_std:
            return self.predict_proba(X, offset=offset).to_numpy(copy=True)
        found = np.stack([each.predict(X, return_std, scale=scale, offset=offset) for each in self._each], -1)  # type: ignore[call-overload]
        return tuple(found) if return_std else found

    def interval(self, *given: Any, **named: Any) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.stack([each.interval(*given, **named) for each in self._each], -1)
        return lower, upper

    def sample_predictive(
        self, X: Any, draws: int | None = None, noise: bool = True, seed: Any = None, **named: Any
    ) -> np.ndarray:
        if self._has_noise(noise, named.get("scale", "response")):
            return super().sample_predictive(X, draws, noise, seed, **named)
        shared = int(np.random.default_rng(seed).integers(2**62))  # so that a draw's probabilities add up to one
        return np.stack([each.sample_predictive(X, draws, False, shared, **named) for each in self._each], -1)

    def sample_functions(self, seed: Any = None, *, scale: str = "response") -> Callable[..., np.ndarray]:
        functions = [each.sample_functions(seed, scale=scale) for each in self._each]
        return lambda X, offset=None: np.stack([function(X, offset) for function in functions], -1)
