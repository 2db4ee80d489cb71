"""Predictions in the user's units."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, overload

import numpy as np

from addgp.arguments import check_count, check_level
from addgp.inputs import Design, Encoder, Response, check_offset, check_weights
from addgp.inputs.transform import normal_mean
from addgp.likelihoods import GAUSSIAN, Likelihood
from addgp.posterior.functions import Functions
from addgp.posterior.mixture import Mixture, mirrored
from addgp.posterior.record import Record
from addgp.settings import Settings

INTERVAL_DRAWS = 200
SLOW_CDF_DRAWS = 64


class Predictor:
    """The part of `Posterior` that predicts.

    `scale="link"` gives log odds, log means or the transformed y in place of E[y | x]. `offset` and `weights`
    describe the new rows; they default to 0 and 1.
    """

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def settings(self) -> Settings:
        """Every setting of the model that was fitted."""
        return self.record.settings

    @property
    def encoder(self) -> Encoder:
        return self.record.problem.space.encoder

    @property
    def response(self) -> Response:
        return self.record.response

    @property
    def likelihood(self) -> Likelihood:
        return self.record.problem.likelihood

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
        design, shift = self._encode(X, offset)
        functions = self.record.functions
        if self._is_linear(scale) and not return_std:
            return self.to_user(functions.mean(design) + shift, scale)
        mean, sd = np.empty((2, len(shift)))
        for rows, means, draws in self._etas(functions, design, shift):
            if self._is_linear(scale):
                mean[rows] = self.to_user(means.mean(0), scale)
                sd[rows] = self.response.scale * np.sqrt(means.var(0) + np.square(draws - means).mean(0))
            else:
                values = self.to_user(mirrored(means, draws), scale)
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
        noise = self._has_noise(noise, scale)
        design, shift = self._encode(X, offset)
        limits = np.empty((2, len(shift)))
        most = SLOW_CDF_DRAWS if noise and self.likelihood is not GAUSSIAN else INTERVAL_DRAWS
        for rows, mixture in self._mixtures(design, shift, self._noise_factors(X, weights, len(shift)), noise, most):
            limits[:, rows] = mixture.quantile((1 - level) / 2), mixture.quantile((1 + level) / 2)
        lower, upper = self._responses_or_means(limits, noise, scale)
        return lower, upper

    def log_predictive_density(self, X: Any, y: Any, *, offset: Any = None, weights: Any = None) -> np.ndarray:
        """The log density of each response (for labels and counts, its log probability) given its row."""
        design, shift = self._encode(X, offset)
        values, result = self.response.encode(y, X), np.empty(len(shift))
        factors = self._noise_factors(X, weights, len(shift))
        for rows, mixture in self._mixtures(design, shift, factors, True, len(self.record.draws)):
            result[rows] = mixture.log_density(values[rows])
        return result - self.response.log_unit(values)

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

        Each kept function and its mirror image serve once before any is used again. Labels are drawn as 0 and 1.
        """
        record, kept = self.record, len(self.record.draws)
        draws = kept if draws is None else draws
        check_count("draws", draws, 1)
        noise, rng = self._has_noise(noise, scale), np.random.default_rng(seed)
        design, shift = self._encode(X, offset)
        factors = self._noise_factors(X, weights, len(shift))
        order = rng.permutation(kept) + kept * rng.integers(2, size=kept)
        chosen = np.resize(np.concatenate([order, (order + kept) % (2 * kept)]), draws)
        result = np.empty((draws, len(shift)))
        for rows, means, drawn in self._etas(record.functions, design, shift):
            eta = mirrored(means, drawn)[chosen]
            if noise:
                sigmas, shapes = record.sigmas[chosen % kept, None], record.shapes[chosen % kept, None]
                eta = self.likelihood.sample(eta, sigmas * factors[rows], shapes, rng)
            result[:, rows] = self._responses_or_means(eta, noise, scale)
        return result

    def sample_functions(self, seed: Any = None, *, scale: str = "response") -> Callable[..., np.ndarray]:
        """A callable from X (and optionally `offset=`) to E[y | x] under one function per row of `draws`.

        Without a seed these are the functions that the chains drew. A seed draws new ones given the same states,
        at the cost of one factorisation each.
        """
        self._is_linear(scale)
        record, functions = self.record, self.record.functions
        if seed is not None:
            rng = np.random.default_rng(seed)
            fresh = [record.conditional(s, rng).draw_function(rng)[0] for s in range(len(functions))]
            functions = record.arrange(fresh, int(rng.integers(2**62)))

        def evaluate(X: Any, offset: Any = None) -> np.ndarray:
            design, shift = self._encode(X, offset)
            result = np.empty((len(functions), len(shift)))
            for rows, _, draws in self._etas(functions, design, shift):
                result[:, rows] = self.to_user(draws, scale)
            return result

        return evaluate

    def to_user(self, eta: np.ndarray, scale: str) -> np.ndarray:
        """η, on the model's scale, in the user's units."""
        response = self.response
        if response.transform is not None and not self._is_linear(scale):
            return normal_mean(response.decode, eta, self.record.typical_sigma)
        link = response.centre + response.scale * eta
        return link if self._is_linear(scale) else self.likelihood.mean(link)

    def _responses_or_means(self, values: np.ndarray, noise: bool, scale: str) -> np.ndarray:
        return self.response.decode(values) if noise and scale == "response" else self.to_user(values, scale)

    def _is_linear(self, scale: str) -> bool:
        if scale not in ("response", "link"):
            raise ValueError(f'scale must be "response" or "link"; got {scale!r}.')
        return scale == "link" or (self.likelihood.has_sigma and self.response.transform is None)

    def _has_noise(self, noise: bool, scale: str) -> bool:
        """Labels and counts have no noise on the link scale."""
        return not (self._is_linear(scale) and not self.likelihood.has_sigma) and noise

    def _encode(self, X: Any, offset: Any) -> tuple[Design, np.ndarray]:
        design, offset = self.encoder.transform(X), check_offset(offset, X)
        self._refuse_if_transformed("offset", offset is not None and offset.any())
        known = np.zeros(len(design.unit)) if offset is None else offset / self.response.scale
        return design, known + self.record.baseline

    def _noise_factors(self, X: Any, weights: Any, rows: int) -> np.ndarray:
        weights = check_weights(weights, X, self.settings.likelihood)
        self._refuse_if_transformed("weights", weights is not None)
        return np.ones(rows) if weights is None else weights**-0.5

    def _refuse_if_transformed(self, name: str, given: bool) -> None:
        if given and self.response.transform is not None:
            raise ValueError(
                f"{name} has no meaning for a transformed y. Leave it out, or refit with transform_y=False."
            )

    def _etas(
        self, functions: Functions, design: Design, shift: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for rows, chunk in functions.chunks(design):
            means, draws = functions.means_and_draws(chunk)
            means += shift[rows]
            draws += shift[rows]
            yield rows, means, draws

    def _mixtures(
        self, design: Design, shift: np.ndarray, factors: np.ndarray, noise: bool, most: int
    ) -> Iterator[tuple[slice, Mixture]]:
        record = self.record
        for rows, means, draws in self._etas(record.functions, design, shift):
            sigmas = record.sigmas[:, None] * factors[rows] * noise
            likelihood = self.likelihood if noise else GAUSSIAN
            yield rows, Mixture.of(likelihood, means, draws, sigmas, record.shapes[:, None], most)
