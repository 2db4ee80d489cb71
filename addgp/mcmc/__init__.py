"""The collapsed reversible-jump sampler."""

from addgp.mcmc.chain import Draw
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run, advance

__all__ = ["Draw", "Problem", "Run", "advance"]
