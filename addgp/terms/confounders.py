"""The straight lines of the columns in `always` and `linear_only`, and the curves about them."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from addgp.data.rows import Domain, Rows
from addgp.data.tables import Label
from addgp.terms.amplitudes import Amplitude, BetaPrime, Fixed
from addgp.terms.linear import LinearTerm

COSINES = 12
VAGUE = 25.0  # times the largest of the other priors' scales


@dataclass(eq=False)
class Confounders(LinearTerm):
    amplitude: Amplitude
    name = "confounders"

    def adjustments(self, domain: Domain) -> dict[Label, int]:
        return {confounder.label: len(confounder.names) for confounder in domain.encoder.confounders}

    def features(self, rows: Rows) -> Tensor:
        return rows.always


@dataclass(eq=False)
class ConfounderCurve(LinearTerm):
    """A smoothing spline's prior: a parabola, and cosines whose sds fall as 1/k². It is level beyond the range.

    It is never left out, since what a confounder's line misses would go to the exposures that follow its curve.
    """

    amplitude: Amplitude
    index: int  # among the confounders
    heading: str = field()
    in_units_of_y = True

    def __post_init__(self) -> None:
        self.name = f"confounder curve[{self.index}]"

    def adjustments(self, domain: Domain) -> dict[Label, int]:
        return {domain.encoder.confounders[self.index].label: 2 + COSINES}

    def features(self, rows: Rows) -> Tensor:
        confounders = rows.domain.encoder.confounders
        values = rows.always[sum(len(confounder.names) for confounder in confounders[: self.index])]
        knots = values.new_tensor(confounders[self.index].knots)
        values = values.clamp(knots[0], knots[-1])
        left = (torch.searchsorted(knots, values.detach().contiguous()) - 1).clamp(0, len(knots) - 2)
        position = (left + (values - knots[left]) / knots.diff()[left].clamp(min=1e-300)) / (len(knots) - 1)
        centred, k = 2 * position - 1, values.new_tensor(range(1, COSINES + 1))[:, None]
        return torch.vstack([centred, centred**2 - 1 / 3, 2 * torch.cos(math.pi * k * position) / k**2])


def confounder_terms(domain: Domain, scale: float) -> list[LinearTerm]:
    confounders = domain.encoder.confounders
    curves = [
        ConfounderCurve(BetaPrime(0.5, 1.0, 0.5 * scale), index, f"curve[{confounder.label}]")
        for index, confounder in enumerate(confounders)
        if confounder.knots is not None
    ]
    return [Confounders(Fixed(VAGUE * scale)), *curves] if confounders else []
