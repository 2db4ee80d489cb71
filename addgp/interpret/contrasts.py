"""Differences in E[y | x] between settings of the predictors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_fraction
from addgp.data import Design
from addgp.data.rows import ColumnSet
from addgp.data.tables import as_frame, labels_of
from addgp.interpret.estimates import label_index, positions, signed_estimate
from addgp.interpret.marginals import check_levels
from addgp.interpret.scenarios import quantiles_of, stacked, typical_row, varied
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.tables import Tables

MOST_SINGLE_CONTRASTS = 50
# Where a draw holds none of the predictors that moved, the difference is zero but for rounding, and has no sign.
ROUNDING = 1e-10


class Contrasts:
    """Each frame has `mean`, `lower`, `upper`, `probability_positive` and `probability_negative`. The two probabilities
    leave over that of no effect at all. Binary outcomes also get `odds_ratio`, and counts `rate_ratio`, with
    `ratio_lower` and `ratio_upper`. Differences of counts are at offset 0.

    A numeric predictor that a setting leaves open sits at the quantile `rest`, a category at its commonest level, a
    confounder at its mean, and the group is an average one.
    """

    def __init__(self, fit: Fit, structure: Structure) -> None:
        self.fit, self.structure, self.encoder = fit, structure, fit.encoder

    def contrast(
        self,
        start: Any,
        end: Any,
        *,
        minus: tuple[Any, Any] | None = None,
        rest: float = 0.5,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """E[y | end] − E[y | start]. With `minus=(start2, end2)`, the difference of two such contrasts.

        A setting is a row or a table of rows, or a dict of some columns. One row is compared with each of many.
        """
        check_fraction("rest", rest)
        if minus is not None and not (isinstance(minus, tuple | list) and len(minus) == 2):
            raise ValueError("minus must be a pair (start, end): the contrast to subtract.")
        base = typical_row(self.fit, rest)
        designs = [self._setting(setting, base) for setting in (start, end, *(minus or ()))]
        if len({len(design.unit) for design in designs} - {1}) > 1:
            counts = " and ".join(str(len(design.unit)) for design in designs)
            raise ValueError(f"The settings have {counts} rows. Give each the same number of rows, or one row.")
        return self._compare(designs, level, scale)

    def joint_contrast(
        self,
        columns: Any = None,
        start: float = 0.25,
        end: float | Sequence[float] = 0.75,
        *,
        rest: float = 0.5,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """The overall effect of moving all `columns` together from the quantile `start` to each quantile in `end`.

        By default every numeric predictor moves.
        """
        ends = np.atleast_1d(end).tolist()
        self._check_quantiles(start=[start], end=ends, rest=[rest])
        values = {j: quantiles_of(self.fit, j, [start, *ends]) for j in self._movable(columns)}
        base = typical_row(self.fit, rest)
        before = varied(base, 1, {j: column[:1] for j, column in values.items()})
        after = varied(base, len(ends), {j: column[1:] for j, column in values.items()})
        return self._compare([before, after], level, scale).set_axis(pd.Index(ends, name="quantile"))

    def single_contrasts(
        self,
        columns: Any = None,
        start: float = 0.25,
        end: float = 0.75,
        *,
        rest: float | tuple[float, float] = 0.5,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """A row per column: the effect of moving it alone from the quantile `start` to `end`.

        With `rest=(low, high)` it is that effect with the other predictors at `high`, less that with them at `low`,
        which is zero on the link scale unless the column interacts. The default is the 50 leading numeric predictors.
        """
        rests = np.atleast_1d(rest).tolist()
        self._check_quantiles(start=[start], end=[end], rest=rests)
        if len(rests) not in (1, 2):
            raise ValueError(f"rest must be one quantile or a pair of them; got {rest!r}.")
        moved = self._movable(columns)
        if columns is None and len(moved) > MOST_SINGLE_CONTRASTS:
            ranked = self.structure.leading(len(self.encoder.predictors))
            moved = tuple(j for j in ranked if not self.encoder.level_counts[j])[:MOST_SINGLE_CONTRASTS]
        designs = [
            stacked([varied(base, 1, {j: quantiles_of(self.fit, j, [quantile])}) for j in moved])
            for base in (typical_row(self.fit, quantile) for quantile in reversed(rests))
            for quantile in (start, end)
        ]
        return self._compare(designs, level, scale).set_axis(label_index(self.encoder.predictors[j] for j in moved))

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of the `always` columns, on the link scale per unit of the column (per day for dates)."""
        draws = Tables(self.structure.fit).coefficient_draws()
        values = draws.to_numpy(dtype=float)
        return pd.DataFrame(signed_estimate(values, values, level, self.fit.likelihood.ratio), draws.columns)

    def _compare(self, designs: list[Design], level: float, scale: str) -> pd.DataFrame:
        """The second design less the first, less the same difference of any further two."""
        self.fit.is_linear(scale)
        cuts = np.cumsum([len(design.unit) for design in designs[:-1]])
        at = self.fit.at(stacked(designs))

        def difference(values: np.ndarray) -> np.ndarray:
            start, end, *other = np.split(values, cuts, axis=1)
            return end - start - (other[1] - other[0] if other else 0.0)

        links = difference(at.eta)
        links = np.where(np.abs(links) > ROUNDING * max(1.0, np.abs(at.eta).max()), links, 0.0) * self.fit.unit
        draws = links
        if not self.fit.is_linear(scale):
            means = self.fit.to_user(at.eta, at.given)
            draws = difference(means)
            draws = np.where(np.abs(draws) > ROUNDING * np.abs(means).max(1, keepdims=True), draws, 0.0)
        return pd.DataFrame(signed_estimate(draws, links, level, self.fit.likelihood.ratio))

    def _setting(self, setting: Any, base: Design) -> Design:
        encoder = self.encoder
        if isinstance(setting, pd.Series):
            setting = setting.to_dict()
        if not isinstance(setting, Mapping) and np.ndim(setting) < 2 and len(encoder.columns) > 1:
            setting = [setting]
        frame, named = as_frame([setting] if np.isscalar(setting) else setting, "A setting")
        if not len(frame):
            raise ValueError("A setting has no rows. Give it at least one.")
        labels = labels_of(frame)
        if not named or set(encoder.needed) <= set(labels):
            design = encoder.transform(frame if named else frame.to_numpy())
        else:
            design = varied(base, len(frame), {})
            for k, label in enumerate(labels):
                self._fill(design, label, frame.iloc[:, k])
        for j in np.flatnonzero(encoder.level_counts).tolist():
            check_levels(encoder, j, design.unit[:, j])
        return design

    def _fill(self, design: Design, label: Any, values: pd.Series) -> None:
        encoder, start = self.encoder, 0
        for confounder in encoder.confounders:
            span = slice(start, start := start + len(confounder.names))
            if confounder.label == label:
                design.always[:, span] = confounder.encode(values)
                return
        if label in encoder.groups:
            design.groups[:, encoder.group_labels.index(label)] = encoder.groups[label].read_groups(values, label)
        else:
            design.unit[:, encoder.position(label)] = encoder.to_unit(encoder.position(label), values)

    def _movable(self, columns: Any) -> ColumnSet:
        encoder = self.encoder
        numeric = tuple(np.flatnonzero(encoder.level_counts == 0).tolist())
        moved = positions(encoder, columns) if columns is not None else numeric or (0,)
        for label in (encoder.predictors[j] for j in moved if encoder.level_counts[j]):
            levels = encoder.types[label].levels
            raise ValueError(
                f"Column {label!r} is a category and has no quantiles. Compare two of its levels, as in "
                f"contrast({ {label: levels[0]}!r}, { {label: levels[-1]}!r})."
            )
        return moved

    @staticmethod
    def _check_quantiles(**arguments: list[Any]) -> None:
        for name, values in arguments.items():
            for value in values or [None]:
                check_fraction(name, value)
