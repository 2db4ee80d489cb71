"""A random intercept for each level of a grouping column."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from addgp.data.rows import Domain, Rows
from addgp.data.tables import Label
from addgp.terms.amplitudes import Amplitude
from addgp.terms.linear import LinearTerm


@dataclass(eq=False)
class RandomIntercepts(LinearTerm):
    """Negative codes are new groups, and the code after the last group's stands for the average of the known ones."""

    amplitude: Amplitude
    index: int  # among the grouping columns
    heading: str = field()
    in_units_of_y = True

    def __post_init__(self) -> None:
        self.name = f"groups[{self.index}]"

    def adjustments(self, domain: Domain) -> dict[Label, int]:
        return {domain.encoder.group_labels[self.index]: domain.encoder.group_sizes[self.index]}

    def features(self, rows: Rows) -> Tensor:
        codes, size = rows.groups[self.index], self.size(rows.domain)
        indicators = (torch.arange(size, device=rows.device)[:, None] == codes).double()
        return indicators.add_((codes == size).double() / size)

    def new_levels(self, rows: Rows) -> Tensor:
        return rows.groups[self.index].neg().clamp(min=0)
