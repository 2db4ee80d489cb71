"""The constant μ."""

from dataclasses import dataclass

from addgp.data.rows import ColumnSet, Domain
from addgp.terms.amplitudes import Amplitude
from addgp.terms.linear import LinearTerm


@dataclass(eq=False)
class Intercept(LinearTerm):
    amplitude: Amplitude
    name = "intercept"

    def sets(self, domain: Domain) -> dict[ColumnSet, int]:
        return {(): 1}
