"""The shapes of effects on several unordered classes."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp.interpret.estimates import label_index
from addgp.interpret.shapes import Grid, Shapes
from addgp.posterior.combined import class_fits


class ClassShapes(Shapes):
    """Each is that of a class's function less the mean of all the classes'."""

    @cached_property
    def _raw(self) -> list[Shapes]:
        """Of the functions as they were sampled, in the order of the labels."""
        fits, classes = [self.fit, *self.fit.further], self.fit.response.classes or ()
        return [Shapes(self.structure, fits[classes.index(label)]) for label in self.fit.response.labels]

    def effect_draws(self, grids: list[Grid]) -> list[np.ndarray]:
        """The classes are a last axis."""
        stacked = (np.stack(each, -1) for each in zip(*(raw.effect_draws(grids) for raw in self._raw), strict=True))
        return [draws - draws.mean(-1, keepdims=True) for draws in stacked]

    def contributions(self, X: Any, **keywords: Any) -> pd.DataFrame:
        fits = class_fits(self.fit).values()
        return self._side_by_side([Shapes(self.structure, fit).contributions(X, **keywords) for fit in fits])

    def shap_values(self, X: Any, **keywords: Any) -> pd.DataFrame:
        frames = [raw.shap_values(X, **keywords) for raw in self._raw]
        mean = np.mean([frame.to_numpy() for frame in frames], 0)
        baselines = np.array([frame.attrs["baseline"] for frame in frames])
        baselines += [fit.baseline for fit in class_fits(self.fit).values()] - baselines.mean()
        joined = self._side_by_side([frame - mean for frame in frames])
        joined.attrs = {"baseline": tuple(baselines.tolist())}
        return joined

    def _side_by_side(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        """So that `frame[label]` is one class's."""
        levels = [label_index(self.fit.response.labels), frames[0].columns]
        columns = pd.MultiIndex(levels, np.indices(list(map(len, levels))).reshape(2, -1), names=["class", None])
        return pd.DataFrame(np.hstack([frame.to_numpy() for frame in frames]), frames[0].index, columns)
