"""The posterior mean of f as sums of products, from which its parts at any rows follow."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np
import torch
from torch import Tensor

from addgp.data import Design
from addgp.data.rows import ColumnSet
from addgp.engines import Part
from addgp.interpret.anova import rules_for
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import split_parts
from addgp.interpret.marginals import Marginals
from addgp.interpret.products import Averaged, Products, basis_products
from addgp.kernels import Component
from addgp.posterior.components import ComponentParts
from addgp.posterior.fit import Fit
from addgp.posterior.interpolation import TabulatedSum
from addgp.posterior.many_way import slices

BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Piece:
    averaged: Averaged
    component: Component | None  # a linear term has none

    @property
    def size(self) -> int:
        return len(self.averaged.products.weights)


class MeanFunction:
    """The average of these draws' conditional means, with `many_way` in place of their many-way terms.

    Confounders and groups are left out. A missing value that training never had is averaged over.
    """

    def __init__(self, fit: Fit, marginals: Marginals, draws: np.ndarray, many_way: list[Part]) -> None:
        self.fit, self.marginals, self.linear = fit, marginals, LinearEffects(fit, draws, means=True)
        training, sparse = fit.problem.rows, [(s, p) for s in draws for p in split_parts(fit.drawn[s].parts)[0]]
        shared = [each for members in ComponentParts(sparse, training).by_set.values() for each in members]
        weighted = [(each.parts[0], each.total_weights / len(draws)) for each in shared] + [
            (p, p.mean) for p in many_way
        ]
        self.pieces: dict[ColumnSet, list[Piece]] = defaultdict(list)
        for part, weights in weighted:
            averaged = Averaged(basis_products(part, weights, training), rules_for([part], marginals))
            self.pieces[averaged.B].append(Piece(averaged, part.basis.component))
        for averaged in averaged_linear(fit, marginals, self.linear.mean_products()):
            self.pieces[averaged.B].append(Piece(averaged, None))
        self.average = sum(piece.averaged.mean for pieces in self.pieces.values() for piece in pieces)
        for j, coefficients in self.linear.coefficients.items():
            self.average += coefficients.mean(0) @ self.linear.averages(j, marginals.distribution(j))
        self.pieces.pop((), None)

    def mains(self, design: Design) -> Iterator[tuple[int, np.ndarray]]:
        """The linear terms' main effects at the rows."""
        for j, coefficients in self.linear.coefficients.items():
            values = design.unit[:, j]
            main = coefficients.mean(0) @ self.linear.deviations(j, values, self.marginals.distribution(j))
            yield j, np.where(self._is_unknown(j, values), 0.0, main)

    def terms(self, terms: list[ColumnSet], design: Design) -> dict[ColumnSet, np.ndarray]:
        """These ANOVA terms at the rows."""
        values = {term: np.zeros(len(design.unit)) for term in terms}
        values |= {(j,): main for j, main in self.mains(design) if (j,) in values}
        for B in self.pieces:
            if held := list(filter(set(B).issuperset, terms)):
                for term, found in zip(held, self._held_terms(B, held, design), strict=True):
                    values[term] += found
        return values

    def summed(
        self,
        B: ColumnSet,
        design: Design,
        outputs: int,
        function: Callable[[Averaged, np.ndarray], np.ndarray],
        columns: ColumnSet | None = None,
    ) -> np.ndarray:
        """Outputs × rows: a function of each piece on B and of its factors' deviations along `columns`, summed."""
        used = columns or B

        def add(piece: Piece, x: Tensor, out: Tensor) -> None:
            for rows in slices(len(x), max(16, BLOCK_CELLS // piece.size // min(len(used), 4))):
                deviations = np.empty((len(used), piece.size, len(x[rows])))
                for j, place in zip(used, deviations, strict=True):
                    values, averaged = x[rows, B.index(j)].numpy(), piece.averaged
                    np.subtract(averaged.products.along(j, values), averaged.means[j][:, None], out=place)
                    place[:, self._is_unknown(j, values)] = 0.0
                out[:, rows] += torch.from_numpy(function(piece.averaged, deviations))

        x = torch.from_numpy(design.unit[:, B])
        total = x.new_zeros(outputs, len(x))
        TabulatedSum(B, self.pieces[B], add, self.fit.problem.rows).add_to(total, x)
        return total.numpy()

    def _held_terms(self, B: ColumnSet, terms: list[ColumnSet], design: Design) -> np.ndarray:
        columns = tuple(sorted(set().union(*terms)))

        def each(piece: Averaged, deviations: np.ndarray) -> np.ndarray:
            along = dict(zip(columns, deviations, strict=True))
            return np.array([piece.weights_without(term) @ reduce(mul, [along[j] for j in term]) for term in terms])

        return self.summed(B, design, len(terms), each, columns)

    def _is_unknown(self, j: int, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) & (j not in self.fit.domain.missing_at)


def averaged_linear(fit: Fit, marginals: Marginals, products: list[Products]) -> list[Averaged]:
    rules = rules_for([], marginals, products, max(kind.nodes for kind in fit.prior.linear))
    return [Averaged(each, rules) for each in products]
