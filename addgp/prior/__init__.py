"""The model's settings, and the prior that they give for one table."""

from addgp.prior.prior import Prior
from addgp.prior.settings import Settings
from addgp.prior.state import State, Term

__all__ = ["Prior", "Settings", "State", "Term"]
