"""The marginal likelihood, its gradient and the conditional law of f, dense and low-rank."""

from addgp.engines.conditional import Conditional
from addgp.engines.engine import Engine
from addgp.engines.function import Coefficients, Function, Part
from addgp.engines.plan import Plan

__all__ = ["Coefficients", "Conditional", "Engine", "Function", "Part", "Plan"]
