"""Differences in E[y | x] between settings of the predictors, averaged over a population."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_fraction, check_level
from addgp.data.tables import Label, as_frame, labels_of, plain
from addgp.interpret.averages import Setting, average
from addgp.interpret.estimates import estimate, label_index, named_columns, signed_estimate
from addgp.interpret.scenarios import cannot_interact, may_interact, spread_quantiles
from addgp.interpret.strata import Sample, Strata, known_values
from addgp.interpret.structure import Structure
from addgp.posterior.combined import class_fits
from addgp.posterior.fit import Fit
from addgp.posterior.tables import Tables

MOST_SINGLE_CONTRASTS = 50
# Where a draw holds none of the predictors that moved, the difference is zero but for rounding, and has no sign.
ROUNDING = 1e-10


@dataclass(frozen=True)
class Scope:
    """The keywords that all contrasts share."""

    by: Label
    versus: Any
    over: Any
    survey_weights: Any
    level: float
    scale: str


class Contrasts:
    """Each frame has `mean`, `lower`, `upper`, `probability_positive` and `probability_negative`. The two probabilities
    leave over that of no effect at all. Binary outcomes also get `odds_ratio`, and counts `rate_ratio`, with
    `ratio_lower` and `ratio_upper`. Binary outcomes then have `risk_difference` and `risk_ratio`, each with its
    `_lower` and `_upper`. Differences of counts are at offset 0. Unordered classes have rows for each `class`.

    A numeric predictor that a setting leaves open sits at the quantile `rest`, or with `rest=None` stays as each row
    has it. Confounders and categories are averaged over the training rows, or those of `over`, with
    `survey_weights` if given. The group is an average one. `by` names a column, and gives a result for each of its
    strata; with `versus`, each other stratum's less that one's.
    """

    def __init__(self, fit: Fit, structure: Structure, tables: Tables, sample: Sample) -> None:
        self.fit, self.structure, self.tables, self.sample, self.encoder = fit, structure, tables, sample, fit.encoder

    def contrast(
        self,
        start: Any,
        end: Any,
        *,
        minus: tuple[Any, Any] | None = None,
        rest: float | None = 0.5,
        by: Label = None,
        versus: Any = None,
        over: Any = None,
        survey_weights: Any = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """E[y | end] − E[y | start]. With `minus=(start2, end2)`, the difference of two such contrasts.

        A setting is a row or a table of rows, or a dict of some columns. One row is compared with each of many.
        """
        _check_quantiles(rest=[0.5 if rest is None else rest])
        if minus is not None and not (isinstance(minus, tuple | list) and len(minus) == 2):
            raise ValueError("minus must be a pair (start, end): the contrast to subtract.")
        blocks = [self._block(setting) for setting in (start, end, *(minus or ()))]
        settings = [Setting([block], rest) for block in blocks]
        if len({setting.count for setting in settings} - {1}) > 1:
            counts = " and ".join(str(setting.count) for setting in settings)
            raise ValueError(f"The settings have {counts} rows. Give each the same number of rows, or one row.")
        moved, scope = _differing(*blocks[:2]), Scope(by, versus, over, survey_weights, level, scale)
        if minus is not None:
            context = _differing(blocks[0], blocks[2])
            same_move = set(context) == set(_differing(blocks[1], blocks[3])) and set(context).isdisjoint(moved)
            same_move &= set(moved) == set(_differing(*blocks[2:]))
            if same_move and moved and context and not may_interact(self.fit, moved, context):
                raise cannot_interact(moved, repr(context[0]))
        self._check_strata(scope, [label for block in blocks for label in block], moved)
        return self._compare(settings, pd.RangeIndex(max(setting.count for setting in settings)), scope)

    def joint_contrast(
        self,
        columns: Any = None,
        start: float = 0.25,
        end: float | Sequence[float] = 0.75,
        *,
        rest: float | None = 0.5,
        by: Label = None,
        versus: Any = None,
        over: Any = None,
        survey_weights: Any = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """The overall effect of moving all `columns` together from the quantile `start` to each quantile in `end`.

        By default every numeric predictor moves, except the confounders and `by`.
        """
        ends, scope = np.atleast_1d(end).tolist(), Scope(by, versus, over, survey_weights, level, scale)
        _check_quantiles(start=[start], end=ends, rest=[0.5 if rest is None else rest])
        moved = self._movable(columns, by)
        self._check_strata(scope, moved, moved)
        values = {label: self._ends(label, [start, *ends], len(moved) == len(ends) == 1) for label in moved}
        settings = [Setting([{k: v[part] for k, v in values.items()}], rest) for part in (slice(1), slice(1, None))]
        return self._compare(settings, pd.Index(ends, name="quantile"), scope)

    def single_contrasts(
        self,
        columns: Any = None,
        start: float = 0.25,
        end: float = 0.75,
        *,
        rest: float | tuple[float, float] | None = 0.5,
        by: Label = None,
        versus: Any = None,
        over: Any = None,
        survey_weights: Any = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """A row per column: the effect of moving it alone from the quantile `start` to `end`.

        With `rest=(low, high)` it is that effect with the other predictors at `high`, less that with them at `low`,
        which is zero on the link scale unless the column interacts. The default is the 50 leading numeric predictors,
        less those of which the model cannot answer the question.
        """
        rests: list[Any] = [None] if rest is None else np.atleast_1d(rest).tolist()
        _check_quantiles(start=[start], end=[end], rest=[0.5] if rest is None else rests)
        if len(rests) not in (1, 2):
            raise ValueError(f"rest must be one quantile or a pair of them; got {rest!r}.")
        moved, scope = self._movable(columns, by), Scope(by, versus, over, survey_weights, level, scale)
        if columns is None and len(moved) > MOST_SINGLE_CONTRASTS:
            moved = list(filter(set(moved).__contains__, self.leading_exposures()))[:MOST_SINGLE_CONTRASTS]
        refusals = {}
        for label in moved:
            try:
                self._check_strata(scope, [label], [label])
                if len(rests) == 2 and not may_interact(self.fit, [label], self.encoder.exposures):
                    raise cannot_interact([label], "the other exposures")
            except ValueError as refusal:
                refusals[label] = refusal
        if refusals and (columns is not None or len(refusals) == len(moved)):
            raise next(iter(refusals.values()))
        values = {label: self._ends(label, [start, end], True) for label in moved if label not in refusals}
        settings = [
            Setting([{label: ends[k : k + 1]} for label, ends in values.items()], quantile)
            for quantile in reversed(rests)
            for k in (0, 1)
        ]
        return self._compare(settings, label_index(values), scope)

    def contrast_ends(self, columns: Any = None, start: float = 0.25, end: float = 0.75) -> pd.DataFrame:
        """The values, `start` and `end`, between which `single_contrasts` moves each column.

        They are its quantiles, unless those tie: a column of mostly zeros goes from zero to the median of the rest.
        """
        _check_quantiles(start=[start], end=[end])
        moved = self._movable(columns, None)
        ends = [pd.Series(self.encoder.column(k).restore(self._ends(k, [start, end], True))).tolist() for k in moved]
        return pd.DataFrame(ends, label_index(moved), ["start", "end"])

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each `always` or `linear_only` column's slope, averaged over the training rows, on the link scale per unit of
        the column (per day for dates). A category has each level's average difference from its first."""
        draws = self.tables.coefficient_draws()
        values = draws.to_numpy(dtype=float)
        return pd.DataFrame(signed_estimate(values, values, level, self.fit.likelihood.ratio), draws.columns)

    def leading_exposures(self) -> list[Label]:
        """The numeric columns that are not adjusted for: the straight lines, then the others by their shares."""
        encoder = self.encoder
        ranks = {encoder.predictors[j]: rank for rank, j in enumerate(self.structure.leading(len(encoder.predictors)))}
        return sorted(encoder.exposures, key=lambda label: ranks.get(label, -1))

    def _compare(self, settings: list[Setting], index: pd.Index, scope: Scope) -> pd.DataFrame:
        check_level(scope.level)
        if not self.fit.is_several:
            return self._difference(self.fit, settings, index, scope)
        frames = {label: self._difference(fit, settings, index, scope) for label, fit in class_fits(self.fit).items()}
        joined = pd.concat(frames.values())
        joined.insert(int(scope.by is not None), "class", label_index(frames).repeat(len(joined) // len(frames)), True)
        return joined

    def _difference(self, fit: Fit, settings: list[Setting], index: pd.Index, scope: Scope) -> pd.DataFrame:
        """The second setting less the first, less the same difference of any further two."""
        linear, risks = fit.is_linear(scope.scale), fit.likelihood.mean_is_risk
        strata = None if scope.by is None else Strata(self.sample, plain(scope.by))
        reference = None if strata is None or scope.versus is None else strata.index(scope.versus)
        found = average(fit, self.sample, settings, strata, scope.over, scope.survey_weights, linear and not risks)

        def difference(values: list[np.ndarray], least: float = 0.0) -> np.ndarray:
            start, end, *other = values
            change = end - start - (other[1] - other[0] if other else 0.0)
            if reference is not None:
                change = np.delete(change - change[:, reference, None], reference, axis=1)
            size = np.max([np.abs(each).max((1, 2), initial=least) for each in values], axis=0)[:, None, None]
            return np.where(np.abs(change) > ROUNDING * size, change, 0.0).reshape(len(change), -1)

        links = difference(found.links, 1.0) * fit.unit
        means = links if found.means is None else difference(found.means)
        columns = signed_estimate(links if linear else means, links, scope.level, fit.likelihood.ratio)
        if risks and found.means is not None:
            logs = difference([np.log(each.clip(1e-300)) for each in found.means], 1.0)
            columns |= estimate(means, scope.level, "risk_difference", "risk_difference_")
            columns |= {k: np.exp(v) for k, v in estimate(logs, scope.level, "risk_ratio", "risk_ratio_").items()}
        if strata is None:
            return pd.DataFrame(columns, index)
        names = [name for k, name in enumerate(strata.names) if k != reference]
        frame = pd.DataFrame(columns, index.take(np.tile(np.arange(len(index)), len(names))))
        heading = (
            f"{strata.label} (stratum)"
            if strata.label in (*columns, *["class"] * self.fit.is_several)
            else strata.label
        )
        frame.insert(0, heading, label_index(names).repeat(len(index)))
        order = sorted(range(len(names)), key=lambda k: strata.rank(names[k]))
        return frame.iloc[np.arange(len(frame)).reshape(len(names), -1)[order].ravel()]

    def _check_strata(self, scope: Scope, fixed: list[Label], moved: list[Label]) -> None:
        if scope.by is None:
            if scope.versus is not None:
                raise ValueError("versus names a stratum, and needs by: the column that has it.")
            return
        self.encoder.column(by := plain(scope.by))
        if by in fixed:
            raise ValueError(f"The contrast sets {by!r}, so it cannot also be taken by {by!r}. Leave it out of one.")
        # Through a link, strata differ on the scale of y even where they share one effect.
        if (scope.versus is not None or self.fit.is_linear(scope.scale)) and not may_interact(self.fit, moved, [by]):
            raise cannot_interact(moved, repr(by))

    def _ends(self, label: Label, quantiles: list[float], alone: bool) -> np.ndarray:
        return spread_quantiles(self.encoder, self.sample.design, label, quantiles, alone)

    def _block(self, setting: Any) -> dict[Label, np.ndarray]:
        encoder = self.encoder
        if isinstance(setting, pd.Series):
            setting = setting.to_dict()
        if not isinstance(setting, Mapping) and np.ndim(setting) < 2 and len(encoder.columns) > 1:
            setting = [setting]
        frame, named = as_frame([setting] if np.isscalar(setting) else setting, "A setting")
        if not len(frame):
            raise ValueError("A setting has no rows. Give it at least one.")
        where = {label: k for k, label in enumerate(labels_of(frame))}
        if not named or where.keys() >= set(encoder.needed):
            frame, where = encoder.match(frame if named else frame.to_numpy())
            where = {label: where[label] for label in encoder.needed}
        return {label: known_values(encoder, label, frame.iloc[:, k]) for label, k in where.items()}

    def _movable(self, columns: Any, by: Label) -> list[Label]:
        encoder = self.encoder
        numeric = [label for label in encoder.exposures if by is None or label != plain(by)]
        fallback = [encoder.predictors[int(np.argmin(encoder.is_confounder))]]  # which gets the advice below
        moved = numeric or fallback if columns is None else named_columns(encoder, columns)
        for label in moved:
            if levels := encoder.column(label).levels:
                raise ValueError(
                    f"Column {label!r} is a category and has no quantiles. Compare two of its levels, as in "
                    f"contrast({ {label: levels[0]}!r}, { {label: levels[-1]}!r})."
                )
        return moved


def _differing(first: dict[Label, np.ndarray], second: dict[Label, np.ndarray]) -> list[Label]:
    def same(label: Label) -> bool:
        both = label in first and label in second
        return both and bool(np.isclose(first[label], second[label], rtol=0, atol=0, equal_nan=True).all())

    return [label for label in first | second if not same(label)]


def _check_quantiles(**arguments: list[Any]) -> None:
    for name, values in arguments.items():
        for value in values or [None]:
            check_fraction(name, value)
