"""A record's draws, arranged for questions."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from addgp.data import Design
from addgp.data.rows import subset
from addgp.data.transform import normal_mean
from addgp.engines import Conditional, Function, Part
from addgp.likelihoods import Given, Likelihood, PseudoData
from addgp.posterior.condensed import mean_parts
from addgp.posterior.functions import Functions
from addgp.posterior.thinning import thinned
from addgp.storage.files import Record
from addgp.terms import LinearTerm

THINNED_DRAWS, THINNED_PART = 200, 8
EXACT_ROWS = 2000
LARGEST_LOG = 300.0
BLOCK_CELLS = 2**17  # draws × rows that stay in the cache


@dataclass(frozen=True)
class Evaluated:
    """Each draw's conditional mean of η and its drawn η, draws × rows, and the rest of the law of y.

    `eta` and `given` have each draw twice: as it is, then reflected about its conditional mean, which is as likely.
    Several functions depend on each other, so no reflection of them is as likely, and each draw is repeated.
    """

    means: np.ndarray
    draws: np.ndarray
    given: Given

    @cached_property
    def eta(self) -> np.ndarray:
        return np.concatenate([self.draws, self.draws if self.given.others else 2 * self.means - self.draws])


class Fit:
    """All kept draws, chain after chain, on the CPU. `shown` is the function that `states` and `functions` describe.

    That function's link scale, in the user's units, is `centre` + `unit`·(f + `baseline`).
    """

    def __init__(self, record: Record, shown: int = 0) -> None:
        self.record, self.shown, self.run = record, shown, record.run
        self.problem = problem = replace(record.problem, device="cpu")
        self.settings, self.likelihood, self.response = problem.settings, problem.law, problem.response
        self.domain, self.encoder, self.prior = problem.domain, problem.domain.encoder, problem.priors[shown]
        first = self.response.centre, self.response.scale, problem.baseline
        self.centre, self.unit, self.baseline = (0.0, 1.0, 0.0) if shown else first
        self.draws = [draw for chain in record.run.draws for draw in chain]
        self.states = [draw.states[shown] for draw in self.draws]
        self.drawn = [draw.functions[shown] for draw in self.draws]
        self.sigmas = np.array([draw.sigma for draw in self.draws])
        self.parameters = tuple(np.array([draw.parameters for draw in self.draws]).T)

    def asking(self, law: Likelihood) -> Self:
        """The same draws, with the `mean` of this law for E[y | x]."""
        asked = copy(self)
        vars(asked).update(likelihood=law, functions=self.functions, row_by_row=self.row_by_row, further=self.further)
        return asked

    @property
    def is_several(self) -> bool:
        """Whether E[y | x] is a probability for each of several classes."""
        return self.likelihood.symmetric and not self.shown

    @cached_property
    def typical_sigma(self) -> float:
        """The root mean square of σ. It carries a transformed y's noise into E[y | x]."""
        return float(np.sqrt(np.square(self.sigmas).mean()))

    def amplitudes(self, kind: LinearTerm) -> np.ndarray:
        """A linear term's L in each draw, and 0 where it is off."""
        return np.array([sum(t.L for t in state.linear if t.kind.name == kind.name) for state in self.states], float)

    @cached_property
    def functions(self) -> Functions:
        """The functions that the chains drew."""
        return self.arrange(self.drawn, self.run.seed + self.shown)

    @cached_property
    def row_by_row(self) -> Functions:
        """The same for questions that take each row by itself."""
        return self.functions.condensed(self._noise_variance)

    def functions_for(self, design: Design) -> Functions:
        """For means. Those of a few rows are exactly the draws', as contrasts and curves have them."""
        return self.functions if len(design.unit) <= EXACT_ROWS else self.row_by_row

    @cached_property
    def many_way_means(self) -> list[Part]:
        """A few parts whose means add up to about the many-way terms' posterior mean."""
        return mean_parts(self.functions.joint, self._noise_variance)

    @property
    def _noise_variance(self) -> float:
        return self.typical_sigma**2 / self.problem.typical_weight

    @cached_property
    def _fewer(self) -> Fit | None:
        """As many draws as a quantile needs, and more from a very long run. None if that is all of them."""
        wanted = max(THINNED_DRAWS, len(self.draws) // THINNED_PART)
        return self.keeping(wanted) if wanted < len(self.draws) else None

    def keeping(self, draws: int) -> Fit:
        """About so many evenly spaced draws."""
        return Fit(thinned(self.record, draws), self.shown)

    @cached_property
    def further(self) -> list[Fit]:
        """The same draws, for each of the likelihood's functions after the first."""
        return [Fit(self.record, k) for k in range(1, len(self.likelihood.functions))]

    def arrange(self, functions: list[Function], seed: int) -> Functions:
        amplitudes = {kind: self.amplitudes(kind) for kind in self.prior.linear}
        return Functions(functions, amplitudes, self.problem.rows, seed, self.problem.cells)

    def evaluate(
        self, design: Design, offset: np.ndarray, noise: np.ndarray, functions: Functions | None = None
    ) -> Iterator[tuple[slice, Evaluated]]:
        """Chunk by chunk. Each row has its own offset, on the model's scale, and its own multiple of σ.

        By default the draws need not be joint ones.
        """
        functions = functions or self.functions_for(design)
        further = [fit.row_by_row if functions is self.row_by_row else fit.functions for fit in self.further]
        step = max(16, BLOCK_CELLS // len(self.draws))
        is_even = not len(noise) or not np.ptp(noise)
        for span, chunk in functions.chunks(design):
            (means, draws), others = functions.means_and_draws(chunk), [each.at(chunk)[1] for each in further]
            for start in range(0, len(chunk.unit), step):
                own = slice(start, min(start + step, len(chunk.unit)))
                rows = slice(span.start + own.start, span.start + own.stop)
                shift, factors = offset[rows] + self.baseline, noise[:1] if is_even else noise[rows]
                given = self._given(subset(chunk, own), factors, [values[:, own] for values in others])
                yield rows, Evaluated(means[:, own] + shift, draws[:, own] + shift, given)

    def for_quantiles(self, design: Design, offset: np.ndarray, noise: np.ndarray) -> Iterator[tuple[slice, Evaluated]]:
        """`evaluate` with every shortcut, however few the rows."""
        fit = self if self._fewer is None else self._fewer.asking(self.likelihood)
        return fit.evaluate(design, offset, noise, fit.row_by_row)

    def at(self, design: Design, offset: np.ndarray | float = 0.0, noise: float = 1.0) -> Evaluated:
        """`evaluate` for a few rows, all at once."""
        means, draws = (values + offset + self.baseline for values in self.functions.at(design))
        others = [fit.functions.at(design)[1] for fit in self.further]
        return Evaluated(means, draws, self._given(design, np.array([noise]), others))

    def to_user(self, eta: np.ndarray, given: Given, scale: str = "response") -> np.ndarray:
        """η, on the model's scale, as E[y | x] or on the link scale, in the user's units."""
        if self.is_linear(scale):
            linear = self.centre + self.unit * eta
            return linear if scale == "link" else self.response.above_floor(linear)
        if self.response.transform is not None:
            return self.response.above_floor(normal_mean(self.response.decode, eta, self.typical_sigma))
        return self.likelihood.mean(short_of_overflow(self.likelihood, self.centre + self.unit * eta), given)

    def is_linear(self, scale: str) -> bool:
        """Whether `to_user` is."""
        if scale not in ("response", "link"):
            raise ValueError(f'scale must be "response" or "link"; got {scale!r}.')
        return scale == "link" or not (self.likelihood.link or self.response.transform)

    @cached_property
    def fitted(self) -> np.ndarray:
        """The drawn functions at the training rows: draws × n."""
        return self.functions.at(self.problem.design)[1]

    @cached_property
    def at_share_rows(self) -> np.ndarray:
        """The same at the rows over which shares of variance are taken. The chains kept the first function's."""
        stored = [draw.fitted for draw in self.draws]
        if self.shown or any(values is None for values in stored):
            return self.functions.at(subset(self.problem.design, self.problem.share_rows))[1]
        return np.array(stored, dtype=float)

    def noise_factors(self, design: Design) -> np.ndarray:
        """Each row's multiple of σ, weights apart: draws × rows."""
        return self.problem.spread.at([draw.noise.curves for draw in self.draws], design.unit)

    @cached_property
    def gross_probabilities(self) -> np.ndarray:
        """That each training row is a gross error."""
        flagged = np.concatenate([draw.noise.gross for draw in self.draws])
        return np.bincount(flagged, minlength=self.problem.n) / len(self.draws)

    def training_law(self, index: int) -> Given:
        """All but η, in one draw's law of the training responses."""
        draw, others = self.draws[index], tuple(fit.fitted[index] for fit in self.further)
        return Given(draw.noise.row_sigma(self.problem, draw.sigma), draw.parameters, others)

    def pseudo_data(self, index: int, rng: np.random.Generator) -> PseudoData:
        """The first function's Gaussian problem. Latent variables are not stored, so they are redrawn."""
        draw, likelihood = self.draws[index], self.problem.likelihood
        data = draw.noise.seen(self.problem)
        eta = data.offset + (self.fitted[index] if likelihood.has_latents else 0.0)
        return likelihood.pseudo_data(data, eta, self.training_law(index), 0, rng)

    def conditional(self, index: int, rng: np.random.Generator) -> Conditional:
        """The Gaussian law of the first function given one draw's state. It costs one factorisation."""
        floor = self.run.chains[index // self.run.kept].positions[0].noise_floor
        return Conditional(self.problem.start_engine(self.pseudo_data(index, rng), self.states[index], floor))

    def _given(self, design: Design, noise: np.ndarray, further: list[np.ndarray]) -> Given:
        sigmas, *parameters = (np.tile(values, 2)[:, None] for values in (self.sigmas, *self.parameters))
        others = tuple(np.tile(values, (2, 1)) for values in further)
        if any(draw.noise.curves for draw in self.draws):
            noise = noise * np.tile(self.noise_factors(design), (2, 1))
        return Given(sigmas * noise, tuple(parameters), others)


def short_of_overflow(likelihood: Likelihood, eta: np.ndarray) -> np.ndarray:
    """Where η is a logarithm, it stops where the square of its exponential is still a number."""
    return eta.clip(max=LARGEST_LOG) if likelihood.link.startswith("log ") and not likelihood.symmetric else eta
