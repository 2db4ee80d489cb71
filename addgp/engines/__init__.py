"""Marginal likelihood and the conditional law of f, dense and low-rank."""

from addgp.engines.bases import Coefficients, Function, Part, SectionBasis, TensorBasis
from addgp.engines.conditional import Conditional
from addgp.engines.engine import Engine
from addgp.engines.plan import Plan

__all__ = ["Coefficients", "Conditional", "Engine", "Function", "Part", "Plan", "SectionBasis", "TensorBasis"]
