"""The aggregate as a scikit-learn regressor."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from addgp._util.arguments import positive, whole
from addgp.compound.aggregation import atom_table, tally
from addgp.compound.bases import basis_named
from addgp.compound.chain import sample_models
from addgp.compound.features import ColumnBases, LeastSquares, Term
from addgp.compound.prior import AtomwisePrior, Prior
from addgp.compound.regression import RegressionProblem
from addgp.compound.search import climb
from addgp.data import Encoder
from addgp.data.estimator import TableEstimator
from addgp.likelihoods import Gaussian

_BLOCK_ENTRIES = 2**22
_HEADROOM = 0.25


class CompoundRegressor(RegressorMixin, TableEstimator):
    """An exponentially weighted average of least-squares fits, each a sum of functions of a few columns.

    Predictions are level beyond a column's training range, and stay within a quarter of the range of y beyond its ends.

    Args:
        basis: "legendre", "cosine", "trigonometric" or "volterra".
        sigma: The noise's standard deviation in the units of y. By default it is estimated from a pilot fit.
        max_size: The most columns in an atom.
        prior: "atomwise" charges each atom for its own size. "paper" is equation (13), with cut-offs up to n.
        steps: The length of the Metropolis chain.
        bounds: Known column ranges, as for `AddGP`.
        random_state: Seeds the chain.

    Attributes:
        atoms_: A frame with each `atom` (a tuple of column labels), its `weight` and its mean `cutoff`.
        sigma_: The noise level that set the temperature.
    """

    def __init__(
        self,
        basis: str = "legendre",
        *,
        sigma: float | None = None,
        max_size: int = 3,
        prior: str = "atomwise",
        steps: int = 3000,
        bounds: Any = None,
        random_state: Any = None,
    ) -> None:
        self.basis = basis
        self.sigma = sigma
        self.max_size = max_size
        self.prior = prior
        self.steps = steps
        self.bounds = bounds
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> CompoundRegressor:
        """Find the heavy models and average their projections."""
        basis, steps = basis_named(self.basis), int(whole("steps", self.steps))
        sigma = None if self.sigma is None else float(positive("sigma", self.sigma))
        if self.prior not in ("atomwise", "paper"):
            raise ValueError(f"prior must be 'atomwise' or 'paper', not {self.prior!r}.")
        X, y = self._checked(X, reset=True), self._target(y)
        response, values = Gaussian().read(y, X, standardize=True)
        encoder, design = Encoder.fit(X, bounds=self.bounds)
        bases = ColumnBases.fit(basis, design.unit, encoder.level_counts)
        least_squares = LeastSquares(bases, design.unit, values)

        paper = Prior(len(encoder.predictors), len(values), self.max_size)
        problem = RegressionProblem(least_squares, AtomwisePrior(paper.d, paper.max_cutoff, paper.largest_atom), None)
        pilot = climb(problem, {})[0]
        problem.variance = problem.residual_variance(pilot) if sigma is None else (sigma / response.scale) ** 2
        if self.prior == "paper":
            problem.prior = paper
        visits = sample_models(problem, steps, np.random.default_rng(self.random_state), pilot)

        coefficients: dict[Term, float] = defaultdict(float)
        for model, share in visits:
            projection = least_squares.project(model)
            for term, coefficient in zip(projection.terms, projection.coefficients.tolist(), strict=True):
                coefficients[term] += share * coefficient
        self.atoms_ = atom_table(tally(visits))
        self.atoms_["atom"] = [tuple(encoder.predictors[column] for column in atom) for atom in self.atoms_["atom"]]
        self.sigma_ = response.scale * problem.variance**0.5
        self._encoder, self._response, self._bases = encoder, response, bases
        self._terms, self._coefficients = list(coefficients), np.array(list(coefficients.values()))
        self._limits = values.min() - _HEADROOM * np.ptp(values), values.max() + _HEADROOM * np.ptp(values)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The aggregate at each row of X, in the units of y."""
        X = self._checked(X, reset=False)
        unit = self._encoder.transform(X).unit
        rows = max(1, _BLOCK_ENTRIES // len(self._terms))
        blocks = np.split(unit, range(rows, len(unit), rows))
        values = np.concatenate([self._coefficients @ self._bases.evaluate(self._terms, block) for block in blocks])
        return self._response.decode(values.clip(*self._limits))
