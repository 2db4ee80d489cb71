"""Laws of y given the model's additive functions, one file for each kind."""

from typing import Any

from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData
from addgp.likelihoods.bernoulli import Bernoulli
from addgp.likelihoods.categorical import Categorical
from addgp.likelihoods.gaussian import Gaussian
from addgp.likelihoods.measurement import Measurement
from addgp.likelihoods.negative_binomial import NegativeBinomial
from addgp.likelihoods.ordinal import Ordinal
from addgp.likelihoods.positive import Positive
from addgp.likelihoods.student import Student
from addgp.likelihoods.survival import Survival

__all__ = ["LIKELIHOODS", "Gaussian", "Given", "Likelihood", "Observations", "PseudoData", "likelihood_of"]

LIKELIHOODS: dict[str, Likelihood] = {
    law.name: law
    for law in (
        Gaussian(),
        Student(),
        Bernoulli(),
        NegativeBinomial(),
        Positive(),
        Ordinal(),
        Categorical(),
        Survival(),
    )
}


def likelihood_of(setting: Any) -> Likelihood:
    """The likelihood that the setting `likelihood` stands for."""
    if setting is None:
        return Measurement()
    if isinstance(setting, Likelihood):
        return setting
    if not isinstance(setting, str) or setting not in LIKELIHOODS:
        raise ValueError(f"likelihood must be one of {', '.join(map(repr, LIKELIHOODS))}; got {setting!r}.")
    return LIKELIHOODS[setting]
