"""The straight lines of the columns in `always`."""

from dataclasses import dataclass

from torch import Tensor

from addgp.data.rows import Domain, Rows
from addgp.data.tables import Label
from addgp.terms.amplitudes import Amplitude, Fixed
from addgp.terms.linear import LinearTerm

VAGUE = 25.0  # times the largest of the other priors' scales


@dataclass(eq=False)
class Confounders(LinearTerm):
    amplitude: Amplitude
    name = "confounders"

    def adjustments(self, domain: Domain) -> dict[Label, int]:
        return {confounder.label: len(confounder.names) for confounder in domain.encoder.confounders}

    def features(self, rows: Rows) -> Tensor:
        return rows.always


def confounder_terms(domain: Domain, scale: float) -> list[LinearTerm]:
    return [Confounders(Fixed(VAGUE * scale))] if domain.encoder.confounders else []
