"""Follow-up time, cut into periods in each of which the whole table has one hazard."""

from dataclasses import dataclass

import numpy as np

MOST_PERIODS = 12


@dataclass(frozen=True)
class Periods:
    starts: tuple[float, ...]  # the first is 0, and the last period never ends
    rates: tuple[float, ...]  # events per unit of time at risk
    places: tuple[float, ...]  # from -1 to 1, by the share of the events that come earlier
    end: float  # of follow-up

    @classmethod
    def fit(cls, times: np.ndarray, events: np.ndarray, entry: np.ndarray) -> Periods:
        """The first and last periods have the fewest events, because hazards change fastest there."""
        happened = times[events]
        even = np.linspace(0, 1, int(np.clip(0.8 * np.sqrt(len(happened)), 1, MOST_PERIODS)) + 1)[1:-1]
        cuts = np.unique(np.quantile(happened, (even + np.sin(np.pi * even / 2) ** 2) / 2, method="inverted_cdf"))
        starts = np.append(0.0, cuts[(cuts > 0) & (cuts < happened.max())])
        counts = np.bincount(period_of(starts, happened), minlength=len(starts))
        rates = counts / (time_within(starts, times) - time_within(starts, entry)).sum(0)
        places = (2 * counts.cumsum() - counts) / counts.sum() - 1
        return cls(tuple(starts.tolist()), tuple(rates.tolist()), tuple(places.tolist()), float(times.max()))


def period_of(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A time on a border belongs to the earlier period."""
    return np.searchsorted(starts[1:], times)


def time_within(starts: np.ndarray, times: np.ndarray | float) -> np.ndarray:
    """How much of each period has passed at each time. Periods are the last axis."""
    return (np.asarray(times)[..., None] - starts).clip(0, np.diff(starts, append=np.inf))
