"""The kinds of term that add up to f: components, and linear terms on fixed features."""

from addgp.terms.amplitudes import Amplitude, Fixed, HalfNormal, LogUniform
from addgp.terms.linear import Linear, LinearTerm

__all__ = ["Amplitude", "Fixed", "HalfNormal", "Linear", "LinearTerm", "LogUniform"]
