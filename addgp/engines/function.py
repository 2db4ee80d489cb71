"""One additive function given one state: its conditional mean and one draw, which can be evaluated anywhere."""

from dataclasses import dataclass

import numpy as np

from addgp.kernels import FourierDraw, SectionBasis, TensorBasis


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """A component: the weights of its conditional mean and of a drawn function, and the seed of its prior draw."""

    basis: TensorBasis | SectionBasis
    mean: np.ndarray
    weights: np.ndarray
    seed: int

    def prior_draw(self) -> FourierDraw:
        return FourierDraw.of(self.basis.component, self.basis.axes, self.seed)


@dataclass(frozen=True, slots=True, eq=False)
class Coefficients:
    """A linear term's coefficients: their conditional mean and one draw."""

    mean: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    parts: tuple[Part, ...]
    linear: dict[str, Coefficients]  # by the term's name
    local: Coefficients | None = None  # cells × points: what the many-way terms add within each cell
