"""From kept draws to predictions."""

from addgp.posterior.diagnostics import ConvergenceWarning
from addgp.posterior.unfamiliar import ExtrapolationWarning

__all__ = ["ConvergenceWarning", "ExtrapolationWarning"]
