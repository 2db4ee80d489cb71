"""Times to an event, by a hazard that is level within each period."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import legendre
from scipy import special

from addgp.data import Response
from addgp.data.outcome import Outcome, times
from addgp.data.periods import Periods, period_of, time_within
from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import polya_gamma

# The link is softplus about this value, which has Pólya–Gamma latents. It is within 5% of the exponential up to a
# hazard ratio of 4. A smaller one would be closer, and would mix more slowly.
USUAL = 0.03
CENTRE = math.log(math.expm1(USUAL))
CELLS_AT_ONCE = 200_000
EVEN_PERIODS = Periods((0.0, 0.3, 0.7, 1.4), (1.0, 0.8, 1.2, 1.0), (-0.75, -0.25, 0.25, 0.75), 3.0)


class Survival(Likelihood):
    """The log hazard is the whole table's in that period, plus η, plus a second function times the period's place.

    With that function, effects may grow, fade or reverse over time. Its level and the parameters `bend` and `twist`
    let the hazard of a given row differ in shape from the table's. `mean` is the mean time up to `horizon`, or with
    `time` the probability of outliving that.
    """

    name, link, ratio = "survival", "log hazard", "hazard_ratio"
    functions, function_weights = ("hazard", "change"), (1.0, 1 / 3)  # the variance of the places
    has_sigma, starts_at_zero = False, True

    def __init__(self, periods: Periods = EVEN_PERIODS) -> None:
        self.starts, self.places = np.array(periods.starts), np.array(periods.places)
        self.paces, self.horizon = np.array(periods.rates) / USUAL, periods.end
        self.time: float | None = None
        names = ("bend", "twist")[: max(len(self.starts) - 2, 0)]
        self.parameters = dict.fromkeys(names, (0.02, 50.0))
        self._shapes = legendre.legvander(self.places, 3).T[2 : 2 + len(names)]
        self._rows: _Rows | None = None

    def suited_to(self, response: Response) -> Survival:
        return Survival(response.periods) if response.periods else self

    def observing(self, data: Observations) -> Survival:
        observed = copy(self)
        observed._rows = _Rows(self, data)
        return observed

    def over_time(self, time: float | None, horizon: float | None) -> Survival:
        asked = copy(self)
        asked.time, asked.horizon = time, self.horizon if horizon is None else horizon
        return asked

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        rows = self._rows or _Rows(self, Observations(np.asarray(y), np.zeros(1), None))
        hazard = self.paces[rows.periods] * _softplus(self._link(rows.periods, eta, given))
        densities = np.where(rows.exact, np.log(hazard), 0.0) - self._accumulated(rows.survived, eta, given)
        if rows.bracketed.any():
            within = self._accumulated(rows.bracket, eta, given)
            densities += np.log(np.where(rows.bracketed, -np.expm1(-within), 1.0).clip(1e-300))
        return densities

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return -np.expm1(-self._accumulated(time_within(self.starts, y), eta, given))

    def pit(self, y: np.ndarray, eta: np.ndarray, given: Given, uniform: np.ndarray) -> np.ndarray:
        """Given that the row lived to its entry."""
        if (rows := self._rows) is None:
            return self.cdf(y, eta, given)
        after = np.where(rows.exact | rows.bracketed, np.exp(-self._accumulated(rows.bracket, eta, given)), 0.0)
        return 1 - np.exp(-self._accumulated(rows.survived, eta, given)) * (1 - uniform * (1 - after))

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return self._time_at(rng.standard_exponential(eta.shape), eta, given)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        """Time at risk gives powers of 1 / (1 + e^ψ). An event gives softplus(ψ) = ∫ expit(ψ − s) over s > 0."""
        rows = self._completed(data, eta, given, rng)
        links = self._link(slice(None), eta[:, None], given.map(_widened))
        counts, events = rows.survived * self.paces, np.flatnonzero(rows.exact)
        precisions, pulls, at_risk = np.zeros_like(links), -counts / 2, counts > 0
        precisions[at_risk] = polya_gamma(counts[at_risk], links[at_risk], rng)
        cells = events, rows.periods[events]
        shifted = np.log(np.expm1((1 - rng.random(len(events))) * _softplus(links[cells])).clip(1e-300, 1e300))
        own = polya_gamma(np.ones(len(events)), shifted, rng)
        pulls -= precisions * links
        pulls[cells] += 0.5 - own * shifted
        precisions[cells] += own
        return self._problem(pulls, precisions, (eta - data.offset, *given.others)[function], function)

    def surrogate(self, data: Observations, eta: np.ndarray, given: Given) -> PseudoData | None:
        """The latent precisions are several times a row's information."""
        rows, links = self._rows or _Rows(self, data), self._link(slice(None), eta[:, None], given.map(_widened))
        if rows.bracketed.any():
            return None
        chances, counts, events = special.expit(links), rows.survived * self.paces, np.flatnonzero(rows.exact)
        pulls, cells = -counts * chances, (events, rows.periods[events])
        pulls[cells] += chances[cells] / _softplus(links[cells])
        slope = pulls.sum(1)
        precision = np.maximum((counts * chances * (1 - chances)).sum(1), np.abs(slope) / 4).clip(1e-12)
        return PseudoData(eta - data.offset + slope / precision, precision)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        if self.time is not None:
            return 1 - self.cdf(self.time, eta, given)
        total, alive = np.zeros_like(eta), 1.0
        for span, hazard in zip(time_within(self.starts, self.horizon), self._hazards(eta, given), strict=True):
            dying = -np.expm1(-span * hazard)
            total, alive = total + alive * dying / hazard, alive * (1 - dying)
        return total

    def curves(self, when: np.ndarray, eta: np.ndarray, given: Given) -> Iterator[np.ndarray]:
        """The probability of outliving each time in turn. Each period's hazard is computed once."""
        hazards = np.array(list(self._hazards(eta, given)))
        return (np.exp(-np.tensordot(spans, hazards, 1)) for spans in time_within(self.starts, when))

    def outcome(self, y: Any, X: Any, censored: Any = None, entry: Any = None) -> Outcome:
        return times(y, X, censored, entry)

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        return Response.named_as(y)

    def studied(self, response: Response, data: Observations) -> Response:
        events = np.ones(len(data.y), dtype=bool) if data.bounds is None else np.isfinite(data.bounds[:, 1])
        if not events.any():
            raise ValueError(
                f"{response.subject} has no events: all {len(events):,} rows are censored, from the first row on. "
                "Check that True or 1 marks an event."
            )
        if not data.y[events].any():
            raise ValueError(f"{response.subject} has every event at time 0, from the first row on. Check its units.")
        entry = np.zeros(len(events)) if data.entry is None else data.entry
        upper = data.y if data.bounds is None else data.bounds[:, 1]
        # A time below a limit stands halfway there.
        guesses = data.y if data.bounds is None else np.where(data.bounds[:, 0] < 0, (entry + upper) / 2, data.y)
        periods = Periods.fit(guesses, events, entry)
        return replace(response, periods=replace(periods, end=float(np.where(events, upper, data.y).max())))

    def baseline(self, data: Observations) -> float:
        return -float(data.offset.mean())

    def noise_variance(self, data: Observations, given: Given) -> Values:
        """That of the log of an exponential variable."""
        return math.pi**2 / 6

    def effective_rows(self, data: Observations) -> float:
        events = len(data.y) if data.bounds is None else np.isfinite(data.bounds[:, 1]).sum()
        return float(events * math.pi**2 / 6)

    def _link(self, periods: Any, eta: Values, given: Given) -> np.ndarray:
        bent = sum(shape[periods] * np.log(value) for shape, value in zip(self._shapes, given.parameters, strict=False))
        return eta + sum(given.others) * self.places[periods] + (CENTRE + bent)

    def _hazards(self, eta: Values, given: Given) -> Iterator[np.ndarray]:
        return (pace * _softplus(self._link(k, eta, given)) for k, pace in enumerate(self.paces))

    def _accumulated(self, spans: np.ndarray, eta: Values, given: Given) -> np.ndarray:
        """The hazard over these spans of the periods. Many draws take a period at a time, to spare memory."""
        if np.size(eta) * len(self.paces) > CELLS_AT_ONCE:
            return sum(spans[..., k] * hazard for k, hazard in enumerate(self._hazards(eta, given)))  # type: ignore[return-value]
        return (spans * _softplus(self._link(slice(None), _widened(eta), given.map(_widened)))) @ self.paces

    def _time_at(self, accumulated: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        time = np.zeros_like(accumulated)
        for width, hazard in zip(np.diff(self.starts, append=np.inf), self._hazards(eta, given), strict=True):
            spent = np.minimum(accumulated / hazard, width)
            time, accumulated = time + spent, (accumulated - spent * hazard).clip(0)
        return time

    def _completed(self, data: Observations, eta: np.ndarray, given: Given, rng: np.random.Generator) -> _Rows:
        """With a drawn time for each event that is known only between two."""
        rows = self._rows or _Rows(self, data)
        if not rows.bracketed.any():
            return rows
        before = self._accumulated(time_within(self.starts, rows.lower), eta, given)
        within = -np.log1p(rng.random(len(eta)) * np.expm1(-self._accumulated(rows.bracket, eta, given)))
        y = np.where(rows.bracketed, self._time_at(before + within, eta, given), rows.lower)
        return _Rows(
            self, replace(data, y=y, bounds=np.column_stack([y, np.where(rows.exact | rows.bracketed, y, np.inf)]))
        )

    def _problem(self, pulls: np.ndarray, precisions: np.ndarray, f: Values, function: int) -> PseudoData:
        """From each cell's slope and curvature in ψ."""
        loadings = self.places if function else np.ones(len(self.places))
        precision = (precisions @ loadings**2).clip(1e-12)
        return PseudoData(f + pulls @ loadings / precision, precision)


class _Rows:
    """Each row's time in each period: `survived` since its entry, and the `bracket` in which its event fell."""

    def __init__(self, law: Survival, data: Observations) -> None:
        lower, upper = (data.y, data.y) if data.bounds is None else data.bounds.T
        entry = 0.0 if data.entry is None else data.entry
        self.exact, self.bracketed = lower == upper, (lower < upper) & np.isfinite(upper)
        self.lower = np.maximum(lower, entry)
        self.periods, passed = period_of(law.starts, self.lower), time_within(law.starts, self.lower)
        self.survived = passed - time_within(law.starts, entry)
        self.bracket = time_within(law.starts, np.where(self.bracketed, upper, self.lower)) - passed


def _softplus(links: np.ndarray) -> np.ndarray:
    """Several times quicker than `logaddexp`."""
    return np.log1p(np.exp(links.clip(-300, 300)))


def _widened(values: Values) -> np.ndarray:
    return np.asarray(values)[..., None]
