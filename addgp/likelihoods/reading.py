"""A user's responses as a likelihood's observations."""

from typing import Any

import numpy as np

from addgp.data import Response
from addgp.data.events import with_event
from addgp.data.outcome import Outcome
from addgp.data.response import check_length
from addgp.data.tables import Label
from addgp.likelihoods.base import Likelihood, Observations
from addgp.likelihoods.bernoulli import Bernoulli


def training_observations(
    law: Likelihood, outcome: Outcome, standardize: bool, event: Label = None
) -> tuple[Response, Observations]:
    """How the response goes to the model's scale, and its rows there. They have no offset or weights yet."""
    check_length(outcome.values)
    response = law.describe(outcome.values, standardize)
    if isinstance(law, Bernoulli):
        response = with_event(response, event)
    data = observations(law, response, outcome)
    return law.studied(response, data), data


def observations(law: Likelihood, response: Response, outcome: Outcome) -> Observations:
    values, bounds = law.encode(response, outcome.values), outcome.bounds
    if bounds is not None:
        bounds = np.where(np.isfinite(bounds), response.scaled(np.nan_to_num(bounds, posinf=0, neginf=0)), bounds)
    return Observations(values, np.zeros(len(values)), None, bounds, outcome.entry)


def check_takes_offset(law: Likelihood, offset: Any) -> None:
    if offset is not None and law.symmetric:
        raise ValueError("An offset would favour one of the classes. Leave it out, or make it a column of X.")
