"""A drawn component as a sum of products of one-column factors, whose averages over any columns are closed-form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import ColumnSet, Rows
from addgp.engines import Part
from addgp.interpret.marginals import Rule
from addgp.kernels import FourierDraw, SectionBasis


@dataclass(frozen=True)
class Products:
    """The real part of Σ_t weights[t] · Π_k factor(k, x_k)[t], over the columns of B. Factors may be complex."""

    B: ColumnSet
    weights: np.ndarray
    factor: Callable[[int, Tensor], Tensor]

    def along(self, j: int, values: np.ndarray) -> np.ndarray:
        """Predictor j's factor of every product: products × values."""
        return self.factor(self.B.index(j), torch.tensor(values)).numpy()


class Averaged:
    """Products with each factor split into its mean under a rule and a deviation from it.

    The ANOVA term of a set of columns takes the deviations of those columns and the means of the others.
    """

    def __init__(self, products: Products, rules: Mapping[int, Rule]) -> None:
        self.products, self.B = products, products.B
        at_nodes = {j: products.along(j, rules[j].nodes) for j in self.B}
        self.means = {j: values @ rules[j].weights for j, values in at_nodes.items()}
        self.deviations = {j: values - self.means[j][:, None] for j, values in at_nodes.items()}

    def weights_without(self, columns: ColumnSet) -> np.ndarray:
        """The weights once every column but these is averaged out."""
        weights = self.products.weights
        for j in self.B:
            if j not in columns:
                weights = weights * self.means[j]
        return weights

    def on_grid(self, factors: Mapping[int, np.ndarray]) -> np.ndarray:
        """The sum of products on the grid of one or two columns' factors, with the other columns averaged out."""
        weights = self.weights_without(tuple(factors))
        first, *second = factors.values()
        return ((first.T * weights) @ second[0] if second else weights @ first).real

    @property
    def mean(self) -> float:
        return float(self.weights_without(()).sum().real)


def drawn_products(part: Part, training: Rows, reached: Mapping[int, np.ndarray]) -> list[Products]:
    """A drawn component, valid at the values that each column takes in `reached`."""
    basis, component = part.basis, part.basis.component
    if isinstance(basis, SectionBasis):
        return [basis_products(part, part.weights, training), fourier_products(component.B, part.prior_draw())]
    columns = zip(basis.factors, component.B, component.A, strict=True)
    if all(factor.covers(reached[j], A).all() for factor, j, A in columns):
        return [basis_products(part, part.weights, training)]
    # Beyond the data, what truncation dropped comes back from the prior draw, as it does in prediction.
    draw = part.prior_draw()
    remainder = part.weights - basis.project(draw).numpy()
    return [basis_products(part, remainder, training), fourier_products(component.B, draw)]


def basis_products(part: Part, weights: np.ndarray, training: Rows) -> Products:
    """`weights @ features` for a part's basis."""
    basis, component = part.basis, part.basis.component
    if not isinstance(basis, SectionBasis):
        return Products(component.B, component.L * weights, basis.along)

    def section(k: int, values: Tensor) -> Tensor:
        points = basis.points(training.take(component.B[k : k + 1]))
        return component.factor(k, points, values[:, None], basis.axes[k])

    return Products(component.B, component.L**2 * weights, section)


def fourier_products(B: ColumnSet, draw: FourierDraw) -> Products:
    def rotation(k: int, values: Tensor) -> Tensor:
        phase = draw.phase(k, values)
        return torch.complex(phase.cos(), phase.sin()).T

    return Products(B, draw.amplitudes * np.exp(1j * draw.shifts), rotation)
