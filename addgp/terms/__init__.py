"""The kinds of term that add up to f: components, many-way terms, and linear terms on fixed features."""

from addgp.terms.amplitudes import Amplitude, BetaPrime, Fixed, HalfNormal, LogUniform
from addgp.terms.linear import Linear, LinearTerm

__all__ = ["Amplitude", "BetaPrime", "Fixed", "HalfNormal", "Linear", "LinearTerm", "LogUniform"]
