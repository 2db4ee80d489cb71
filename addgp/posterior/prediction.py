"""Predictions in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from addgp._util.arguments import check_count, check_level
from addgp.data import Design, check_offset
from addgp.data.tables import as_series
from addgp.likelihoods import Gaussian, Given
from addgp.posterior.fit import Fit
from addgp.posterior.mixture import Mixture
from addgp.posterior.unfamiliar import warn_of_unfamiliar

NOISE_DRAWS = 5


@dataclass(frozen=True)
class Predictor:
    """`scale="link"` gives log odds, log means or the transformed y in place of E[y | x].

    `offset` and `weights` describe the new rows; they default to 0 and to the median training weight.
    """

    fit: Fit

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
            return fit.centre + fit.unit * (fit.functions.mean(design) + shift + fit.baseline)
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
        for rows, at in fit.evaluate(design, shift, factors * noise):
            if not (noise or fit.is_linear(scale)) and fit.further:  # the mean is then not a function of η alone
                limits[:, rows] = np.quantile(fit.to_user(at.eta, at.given), levels, axis=0)
                continue
            quantiles = np.array(list(map(Mixture.of(fit.likelihood if noise else Gaussian(), at).quantile, levels)))
            limits[:, rows] = self._responses_or_means(quantiles, at.given.map(np.mean), noise, scale)
        return limits[0], limits[1]

    def noise(self, X: Any, *, offset: Any = None, weights: Any = None) -> np.ndarray:
        """The sd of a new response about E[y | x] at each row, in the units of y. Gross errors do not count."""
        fit, (design, shift, factors) = self.fit, encode_rows(self.fit, X, offset, weights)
        variances, rng = np.empty(len(shift)), np.random.default_rng(fit.run.seed)
        for rows, at in fit.evaluate(design, shift, factors):
            if isinstance(fit.likelihood, Gaussian) and fit.response.transform is None:
                variances[rows] = fit.unit**2 * np.square(at.given.sigma).mean(0)
            else:  # a few responses from each draw serve for every law
                drawn = [fit.response.decode(fit.likelihood.sample(at.eta, at.given, rng)) for _ in range(NOISE_DRAWS)]
                variances[rows] = np.var(drawn, axis=0, ddof=1).mean(0)
        return np.sqrt(variances)

    def log_predictive_density(self, X: Any, y: Any, *, offset: Any = None, weights: Any = None) -> np.ndarray:
        """The log density of each response (for classes and counts, its log probability) given its row."""
        fit, (design, shift, factors) = self.fit, encode_rows(self.fit, X, offset, weights)
        values, result = fit.likelihood.encode(fit.response, as_series(y, "y", X)), np.empty(len(shift))
        for rows, at in fit.evaluate(design, shift, factors):
            result[rows] = Mixture.of(fit.likelihood, at, len(fit.draws)).log_density(values[rows])
        return result - fit.response.log_unit(values)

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

        Each kept function and its mirror image serve once before any is used again. Classes are drawn as 0 and 1.
        """
        fit, kept = self.fit, len(self.fit.draws)
        draws = kept if draws is None else draws
        check_count("draws", draws, 1)
        noise, rng = self._has_noise(noise, scale), np.random.default_rng(seed)
        design, shift, factors = encode_rows(fit, X, offset, weights)
        order = rng.permutation(kept) + kept * rng.integers(2, size=kept)
        chosen = np.resize(np.concatenate([order, (order + kept) % (2 * kept)]), draws)
        result = np.empty((draws, len(shift)))
        for rows, at in fit.evaluate(design, shift, factors):
            eta, given = at.eta[chosen], at.given.map(lambda values: values[chosen])
            values = fit.likelihood.sample(eta, given, rng) if noise else eta
            result[:, rows] = self._responses_or_means(values, given, noise, scale)
        return result

    def sample_functions(self, seed: Any = None, *, scale: str = "response") -> Callable[..., np.ndarray]:
        """A callable from X (and optionally `offset=`) to E[y | x] under one function per row of `draws`.

        Without a seed these are the functions that the chains drew. A seed draws new ones given the same states,
        at the cost of one factorisation each.
        """
        fit, functions = self.fit, self.fit.functions
        fit.is_linear(scale)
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
        return fit.response.decode(values) if noise and scale == "response" else fit.to_user(values, given, scale)

    def _has_noise(self, noise: bool, scale: str) -> bool:
        """Behind a link there is no noise."""
        return not (self.fit.is_linear(scale) and self.fit.likelihood.link) and noise


def encode_rows(fit: Fit, X: Any, offset: Any, weights: Any = None) -> tuple[Design, np.ndarray, np.ndarray]:
    """New rows, their offsets on the model's scale, and their multiples of σ."""
    design, offset, weighted = fit.encoder.transform(X), check_offset(offset, X), weights is not None
    weights = fit.likelihood.read_weights(weights, X)
    warn_of_unfamiliar(fit.encoder, design, X)
    for name, given in (("offset", offset is not None and offset.any()), ("weights", weights is not None)):
        if given and fit.response.transform is not None:
            raise ValueError(
                f"{name} has no meaning for a transformed y. Leave it out, or refit with transform_y=False."
            )
    n = len(design.unit)
    weights = np.full(n, 1.0 if weighted else fit.problem.typical_weight) if weights is None else weights
    return design, np.zeros(n) if offset is None else offset / fit.unit, weights**-0.5
