"""Survival curves."""

import warnings
from typing import Any

import numpy as np

from addgp._util.arguments import check_level
from addgp.data import Design
from addgp.likelihoods import Survival
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import encode_rows
from addgp.posterior.unfamiliar import ExtrapolationWarning


def survival(fit: Fit, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
    """Rows × times: the posterior mean probability of outliving each time."""
    return curves(fit, *encode_rows(fit, X, offset)[:2], checked_times(fit, times, "times"))[0]


def survival_interval(
    fit: Fit, X: Any, times: Any, level: float = 0.95, *, offset: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pointwise band of `survival`: `(lower, upper)`."""
    check_level(level)
    _, lower, upper = curves(fit, *encode_rows(fit, X, offset)[:2], checked_times(fit, times, "times"), level)
    return lower, upper


def curves(fit: Fit, design: Design, shift: np.ndarray, times: np.ndarray, level: float | None = None) -> np.ndarray:
    """The mean, and with a `level` the two ends of its band: 1 or 3 × rows × times."""
    law, found = survival_law(fit), np.empty((3 if level else 1, len(shift), len(times)))
    for rows, at in fit.evaluate(design, shift, np.ones(len(shift))):
        for k, drawn in enumerate(law.curves(times, at.eta, at.given)):
            found[0, rows, k] = drawn.mean(0)
            if level:
                found[1:, rows, k] = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return found


def survival_law(fit: Fit) -> Survival:
    if not isinstance(fit.likelihood, Survival):
        raise ValueError(
            f"Questions about time need likelihood='survival', and this model's is {fit.likelihood.name!r}."
        )
    return fit.likelihood


def checked_times(fit: Fit, times: Any, name: str) -> np.ndarray:
    survival_law(fit)
    try:
        values = np.atleast_1d(np.asarray(times, dtype=float))
    except TypeError, ValueError:
        values = np.array([np.nan])
    if values.ndim > 1 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must hold finite times from 0, in the units of y; got {times!r}.")
    assert fit.response.periods is not None
    if values.max(initial=0) > (end := fit.response.periods.end):
        warnings.warn(
            f"Follow-up ended at {end:g}, so survival up to {values.max():g} assumes that the last hazard goes on.",
            ExtrapolationWarning,
            stacklevel=4,
        )
    return values
