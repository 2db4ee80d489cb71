"""Predictions in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count, check_level
from addgp.data import Design, check_offset
from addgp.data.tables import as_frame
from addgp.likelihoods import Gaussian, Given
from addgp.likelihoods.censored import observing
from addgp.likelihoods.reading import check_takes_offset, observations
from addgp.posterior.fit import Fit, short_of_overflow
from addgp.posterior.mixture import Mixture
from addgp.posterior.unfamiliar import warn_of_unfamiliar, within_reach

NOISE_DRAWS = 5


@dataclass(frozen=True)
class Predictor:
    """`scale="link"` gives log odds, log means or the transformed y in place of E[y | x].

    `offset` and `weights` describe the new rows; they default to 0 and to the median training weight.
    For unordered classes, means and their intervals have a last axis with the probability of each class.
    """

    fit: Fit
    whole: Fit  # which has the law of y, where `fit` asks about one class or one time

    @overload
    def predict(
        self, X: Any, return_std: Literal[False] = ..., *, scale: str = ..., offset: Any = ...
    ) -> np.ndarray: ...
    @overload
    def predict(
        self, X: Any, return_std: Literal[True], *, scale: str = ..., offset: Any = ...
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def predict(
        self, X: Any, return_std: bool = False, *, scale: str = "response", offset: Any = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior mean of E[y | x], and with `return_std` its posterior sd, which leaves out the noise."""
        fit, (design, shift, factors) = self.fit, encode_rows(self.fit, X, offset)
        if fit.is_linear(scale) and not return_std:
            return fit.to_user(fit.functions_for(design).mean(design) + shift + fit.baseline, Given(), scale)
        mean, sd = np.empty((2, len(shift)))
        for rows, at in fit.evaluate(design, shift, factors):
            if fit.is_linear(scale):
                mean[rows] = fit.to_user(at.means.mean(0), at.given, scale)
                sd[rows] = fit.unit * np.sqrt(at.means.var(0) + np.square(at.draws - at.means).mean(0))
            else:
                values = fit.to_user(at.eta, at.given)
                mean[rows], sd[rows] = values.mean(0), values.std(0)
        return (mean, sd) if return_std else mean

    def interval(
        self,
        X: Any,
        level: float = 0.95,
        noise: bool = True,
        *,
        scale: str = "response",
        offset: Any = None,
        weights: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The central interval for a new response, or for E[y | x] with `noise=False`."""
        check_level(level)
        fit, noise, levels = self.fit, self._has_noise(noise, scale), [(1 - level) / 2, (1 + level) / 2]
        design, shift, factors = encode_rows(fit, X, offset, weights)
        limits = np.empty((2, len(shift)))
        by_ranks = not (noise or fit.is_linear(scale)) and (fit.further or not fit.likelihood.mean_follows_link)
        for rows, at in (fit.evaluate if by_ranks else fit.for_quantiles)(design, shift, factors * noise):
            if by_ranks:
                limits[:, rows] = np.quantile(fit.to_user(at.eta, at.given), levels, axis=0)
                continue
            quantiles = np.array(list(map(Mixture.of(fit.likelihood if noise else Gaussian(), at).quantile, levels)))
            limits[:, rows] = self._responses_or_means(quantiles, at.given.map(np.mean), noise, scale)
        return limits[0], limits[1]

    def quantile(self, X: Any, q: Any, *, offset: Any = None, weights: Any = None) -> np.ndarray:
        """Rows × `q`: quantiles of a new response. For a discrete one, the least value that reaches each."""
        fit, levels = self._numeric("quantiles"), np.atleast_1d(q).tolist()
        if np.ndim(q) > 1 or not all(isinstance(level, float) and 0 < level < 1 for level in levels):
            raise ValueError(f"q must hold levels between 0 and 1, as in [0.1, 0.5, 0.9]; got {q!r}.")
        design, shift, factors = encode_rows(fit, X, offset, weights)
        result = np.empty((len(shift), len(levels)))
        for rows, at in fit.for_quantiles(design, shift, factors):
            for k, values in enumerate(map(Mixture.of(fit.likelihood, at).quantile, levels)):
                result[rows, k] = fit.response.above_floor(fit.response.decode(values), noise=True)
        return result

    def predict_proba(self, X: Any, *, offset: Any = None) -> pd.DataFrame:
        """The posterior probability of each class, in a column under its label."""
        fit, classes, labels = self.whole, self.whole.response.classes, self.whole.response.labels
        if classes is None:
            raise ValueError(f"predict_proba is for classes, and likelihood={fit.likelihood.name!r} has none.")
        design, shift, factors = encode_rows(fit, X, offset)
        result, order = np.empty((len(shift), len(classes))), list(map(classes.index, labels))
        for rows, at in fit.evaluate(design, shift, factors):
            result[rows] = fit.likelihood.probabilities(at.eta, at.given)[order].T
        return pd.DataFrame(result, as_frame(X)[0].index, pd.Index(labels, tupleize_cols=False))

    def noise(self, X: Any, *, offset: Any = None, weights: Any = None) -> np.ndarray:
        """The sd of a new response about E[y | x] at each row, in the units of y. Gross errors do not count."""
        fit, (design, shift, factors) = self._numeric("noise"), encode_rows(self.fit, X, offset, weights)
        variances, rng = np.empty(len(shift)), np.random.default_rng(fit.run.seed)
        for rows, at in fit.evaluate(design, shift, factors):
            if isinstance(fit.likelihood, Gaussian) and fit.response.transform is None:
                variances[rows] = fit.unit**2 * np.square(at.given.sigma).mean(0)
            else:  # a few responses from each draw serve for every law
                drawn = [fit.response.decode(_responses(fit, at.eta, at.given, rng)) for _ in range(NOISE_DRAWS)]
                variances[rows] = np.var(drawn, axis=0, ddof=1).mean(0)
        return np.sqrt(variances)

    def log_predictive_density(
        self, X: Any, y: Any, *, offset: Any = None, weights: Any = None, censored: Any = None, entry: Any = None
    ) -> np.ndarray:
        """The log density of each response given its row, or its log probability if it is discrete or censored."""
        fit, (design, shift, factors) = self.whole, encode_rows(self.fit, X, offset, weights)
        law, result = fit.likelihood, np.empty(len(shift))
        data = observations(law, fit.response, law.outcome(y, X, censored, entry))
        for rows, at in fit.evaluate(design, shift, factors):
            result[rows] = Mixture.of(observing(law, data.subset(rows)), at, len(fit.draws)).log_density(data.y[rows])
        return result - fit.response.log_unit(data.y) * ~data.censored

    def sample_predictive(
        self,
        X: Any,
        draws: int | None = None,
        noise: bool = True,
        seed: Any = None,
        *,
        scale: str = "response",
        offset: Any = None,
        weights: Any = None,
    ) -> np.ndarray:
        """Joint draws of new responses, or of E[y | x] with `noise=False`: draws × rows.

        Each kept function and its mirror image serve once before any is used again. Two classes are drawn as
        1 for the event and 0, and labels of more as their positions in `predict_proba`.
        """
        fit, kept = self.fit, len(self.fit.draws)
        draws = kept if draws is None else draws
        check_count("draws", draws, 1)
        noise, rng = self._has_noise(noise, scale), np.random.default_rng(seed)
        design, shift, factors = encode_rows(fit, X, offset, weights)
        order = rng.permutation(kept) + kept * rng.integers(2, size=kept)
        chosen = np.resize(np.concatenate([order, (order + kept) % (2 * kept)]), draws)
        result = np.empty((draws, len(shift)))
        for rows, at in fit.evaluate(design, shift, factors, fit.functions):
            eta, given = at.eta[chosen], at.given.map(lambda values: values[chosen])
            values = _responses(fit, eta, given, rng) if noise else eta
            result[:, rows] = self._responses_or_means(values, given, noise, scale)
        return result

    def sample_functions(self, seed: Any = None, *, scale: str = "response") -> Callable[..., np.ndarray]:
        """A callable from X (and optionally `offset=`) to E[y | x] under one function per row of `draws`.

        Without a seed these are the functions that the chains drew. A seed draws new ones given the same states,
        at the cost of one factorisation each.
        """
        fit, functions = self.fit, self.fit.functions
        fit.is_linear(scale)
        if seed is not None and fit.likelihood.symmetric:
            raise ValueError("The classes' functions cannot be redrawn one at a time. Leave seed out, or use extend().")
        if seed is not None:
            rng = np.random.default_rng(seed)
            fresh = [fit.conditional(s, rng).draw_function(rng)[0] for s in range(len(functions))]
            functions = fit.arrange(fresh, int(rng.integers(2**62)))

        def evaluate(X: Any, offset: Any = None) -> np.ndarray:
            design, shift, factors = encode_rows(fit, X, offset)
            result = np.empty((len(functions), len(shift)))
            for rows, at in fit.evaluate(design, shift, factors, functions):
                result[:, rows] = fit.to_user(at.draws, at.given.map(lambda values: values[: len(result)]), scale)
            return result

        return evaluate

    def _responses_or_means(self, values: np.ndarray, given: Given, noise: bool, scale: str) -> np.ndarray:
        fit = self.fit
        if noise and scale == "response":
            return fit.response.above_floor(fit.response.decode(values), noise=True)
        return fit.to_user(values, given, scale)

    def _numeric(self, wanted: str) -> Fit:
        if self.whole.is_several:
            raise ValueError(f"Unordered classes have no {wanted}. Use predict_proba.")
        return self.whole

    def _has_noise(self, noise: bool, scale: str) -> bool:
        """Behind a link there is no noise, and nor is there in the answer about one class or time."""
        return not (self.fit.is_linear(scale) and self.fit.likelihood.link) and noise and self.fit is self.whole


def _responses(fit: Fit, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
    return fit.likelihood.sample(short_of_overflow(fit.likelihood, eta), given, rng)


def encode_rows(fit: Fit, X: Any, offset: Any, weights: Any = None) -> tuple[Design, np.ndarray, np.ndarray]:
    """New rows, their offsets on the model's scale, and their multiples of σ."""
    design, offset, weighted = fit.encoder.transform(X), check_offset(offset, X), weights is not None
    weights = fit.likelihood.read_weights(weights, X)
    check_takes_offset(fit.likelihood, offset)
    warn_of_unfamiliar(fit.encoder, design, X)
    for name, given in (("offset", offset is not None and offset.any()), ("weights", weights is not None)):
        if given and fit.response.transform is not None:
            raise ValueError(
                f"{name} has no meaning for a transformed y. Leave it out, or refit with transform_y=False."
            )
    n = len(design.unit)
    weights = np.full(n, 1.0 if weighted else fit.problem.typical_weight) if weights is None else weights
    design = replace(design, always=within_reach(design.always, "A column in always or linear_only"))
    return design, np.zeros(n) if offset is None else within_reach(offset / fit.unit, "offset"), weights**-0.5
