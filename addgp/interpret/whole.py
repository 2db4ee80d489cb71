"""Which predictors matter to any of a likelihood's functions."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.rows import ColumnSet
from addgp.interpret.anova import FEWEST_DRAWS, Anova, affordable_draws, decompose
from addgp.interpret.structure import Structure
from addgp.posterior.combined import CombinedFit
from addgp.posterior.fit import Fit


class WholeStructure(Structure):
    """A term's variance is a weighted sum of its variances in the functions. Trends are those of the first."""

    @cached_property
    def _weighted(self) -> list[tuple[float, Fit]]:
        fits, law = [self.fit, *self.fit.further], self.fit.likelihood
        weighted = list(zip(law.function_weights, fits, strict=True))
        if not law.symmetric:
            return weighted
        # What all classes share changes no probability, and Σ (f − f̄)² is Σ f² − K f̄².
        return [*weighted, (-sum(law.function_weights), CombinedFit(fits, [1 / len(fits)] * len(fits)))]

    @cached_property
    def response_variances(self) -> np.ndarray:
        fit = self.fit
        explained = np.sum([weight * each.at_share_rows.var(1) for weight, each in self._weighted], 0)
        return np.asarray(fit.likelihood.total_variance(self._data, self._given, lambda: explained))

    def trends(self, columns: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        if self.fit.is_several:
            raise ValueError("Each class has trends of its own. Ask about one, as in about(label=...).trends().")
        return super().trends(columns, level=level)

    def bayes_factors(self, groups: Any = None) -> pd.DataFrame:
        """Each function may include a predictor."""
        frame = super().bayes_factors(groups)
        one, prior = frame["prior"], 1 - (1 - frame["prior"]) ** len(self.fit.likelihood.functions)
        return frame.assign(prior=prior, bayes_factor=frame["bayes_factor"] * one / (1 - one) * (1 - prior) / prior)

    def _membership(self, groups: Any) -> pd.Series:
        fits = [self.fit, *self.fit.further]
        return Structure(CombinedFit(fits, [1.0] * len(fits)))._membership(groups)

    def _decompose(self, inputs: Any, draws: int | None, with_rest: bool = False, observe: bool = False) -> Anova:
        if draws is None:  # as many from each chain
            chains = len(self.fit.run.chains)
            draws = chains * -(-max(affordable_draws(self.fit) // len(self._weighted), FEWEST_DRAWS) // chains)
        first = super()._decompose(inputs, draws, with_rest, observe)
        marginals = self.marginals if inputs is None else self.marginals.replaced(inputs)
        others = [decompose(fit, marginals, first.draws, with_rest, observe) for _, fit in self._weighted[1:]]
        return _summed([first, *others], [weight for weight, _ in self._weighted])


def _summed(anovas: list[Any], weights: list[float], least: float = 0.0) -> Anova:
    """`least` undoes the rounding in a difference of variances. Covariances may be negative."""
    first = anovas[0]
    by_term: dict[ColumnSet, Any] = defaultdict(float)
    for anova, weight in zip(anovas, weights, strict=True):
        for term, variances in zip(anova.terms, anova.variances, strict=True):
            by_term[term] += weight * variances
    terms = sorted(by_term, key=lambda term: (len(term), term))
    table = np.array([by_term[term] for term in terms]).reshape(len(terms), len(first.draws))
    changes: dict[str, Any] = {"terms": terms, "variances": table.clip(least)}
    for name in ("rest", "whole_rest", "uncertain"):
        found = zip((getattr(anova, name) for anova in anovas), weights, strict=True)
        changes[name] = np.sum(
            [weight * values for values, weight in found if len(values)] or [getattr(first, name)], 0
        )
    changes["rest"], changes["whole_rest"] = changes["rest"].clip(least), changes["whole_rest"].clip(least)
    for name, floor in (("observed", 0.0), ("parts", -np.inf)):
        if getattr(first, name):
            changes[name] = _summed([getattr(anova, name) for anova in anovas], weights, floor)
    return replace(first, **changes)
