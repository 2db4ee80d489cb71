"""From kept draws to predictions."""

from addgp.posterior.diagnostics import ConvergenceWarning

__all__ = ["ConvergenceWarning"]
