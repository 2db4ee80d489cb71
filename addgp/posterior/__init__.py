"""From kept draws to answers."""

from addgp.posterior.diagnostics import ConvergenceWarning
from addgp.posterior.posterior import Posterior, load

__all__ = ["ConvergenceWarning", "Posterior", "load"]
