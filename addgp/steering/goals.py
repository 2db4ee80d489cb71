"""What a row is worth, given the rows that the batch already has. Values are logarithms."""

import math

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, LogExpectedImprovement
from scipy.stats import qmc
from torch import Tensor

from addgp.posterior.gaussians import Gaussians, Located
from addgp.steering.box import Box
from addgp.steering.model import MixtureModel

PROMISING_ROWS, PROBED_ROWS, AVERAGED_ROWS = 5, 64, 256


class Improve:
    """Each draw's expected improvement on its own best mean at the rows so far, which noise cannot inflate.

    A posterior that knows little of f sends its rows to the corners of the box, where they teach nothing. So it is
    trusted only near the best run, and the farther the more it knows.
    """

    def __init__(self, gaussians: Gaussians, box: Box, sign: int, rng: np.random.Generator) -> None:
        self.gaussians, self.box, self.sign, self.rng = gaussians, box, sign, rng
        rows, fit = box.nearest(box.placed(gaussians.inputs.numpy())), gaussians.fit
        means = sign * torch.cat([gaussians.locate(chunk).mean for chunk in box.inputs(rows).split(1024)], -1)
        self.best, merits = means.amax(-1, keepdim=True), means.mean(0).numpy()
        self.promising = rows[np.argsort(-merits, kind="stable")[:PROMISING_ROWS]]
        if fit.likelihood.has_sigma:  # what it takes for noise may be f
            merits = np.where(
                fit.gross_probabilities > 0.5, -np.inf, sign * (fit.problem.data.y - fit.problem.data.offset)
            )
        self.centre = rows[merits.argmax()]
        at = gaussians.locate(box.inputs(box.random(PROBED_ROWS, rng))[:, None])
        shapes = at.mean[..., 0] - at.mean[..., 0].mean(0)
        unknown = gaussians.between(at, at).mean() + shapes.var(1, correction=0).mean()
        # A share of each range. With nothing known, the step to a corner of the region is one range long.
        self.radius = float(1 + shapes.mean(1).square().mean() / unknown) ** 2 / math.sqrt((box.span > 0).sum() or 1)

    def region(self) -> tuple[Box, np.ndarray]:
        """Where to seek the next row, and some rows to start from. Now and then it reaches much farther."""
        box = self.box.around(self.centre, min(self.radius / math.sqrt(1 - self.rng.random()), 1.0))
        return box, box.nearest(self.promising)

    def acquisition(self, pending: Tensor) -> AcquisitionFunction:
        """Each draw believes that the pending rows will come out exactly as it expects, and so looks elsewhere."""
        gaussians, best = self.gaussians, self.best
        if len(pending):
            expected = gaussians.locate(pending).mean
            gaussians = gaussians.given(pending, expected, torch.zeros_like(expected))
            best = torch.maximum(best, (self.sign * expected).amax(-1, keepdim=True))
        return LogExpectedImprovement(MixtureModel(gaussians), self.sign * best, maximize=self.sign > 0)


class Learn:
    """The fall in the variance of f, averaged over the box."""

    def __init__(self, gaussians: Gaussians, box: Box, rng: np.random.Generator) -> None:
        self.gaussians, self.box = gaussians, box
        self.rows = box.uniform(qmc.LatinHypercube(len(box.low), rng=rng).random(AVERAGED_ROWS))

    def region(self) -> tuple[Box, np.ndarray]:
        return self.box, self.rows[:0]

    def acquisition(self, pending: Tensor) -> AcquisitionFunction:
        return LogVarianceReduction(self.gaussians, self.box.inputs(self.rows), pending)


class LogVarianceReduction(AcquisitionFunction):
    """For the Gaussian with the mixture's moments.

    BoTorch's `qNegIntegratedPosteriorVariance` looks within each draw, and would not see that the draws disagree.
    """

    def __init__(self, gaussians: Gaussians, rows: Tensor, pending: Tensor) -> None:
        super().__init__(MixtureModel(gaussians))
        self.gaussians, self.sizes = gaussians, [len(pending), len(rows)]
        self.known, at = gaussians.locate(torch.cat([pending, rows])), gaussians.locate(pending)
        self.factor = torch.linalg.cholesky(self._between(at, at) + torch.diag(self._noise(at)))
        self.white = self._whitened(self._between(at, self.known)[:, len(pending) :])

    def forward(self, X: Tensor) -> Tensor:
        """For batch × 1 × d."""
        at = self.gaussians.locate(X)
        with_pending, with_rows = self._between(at, self.known)[:, 0].split(self.sizes, -1)
        white = self._whitened(with_pending.T).T
        variance = (self._between(at, at)[:, 0] + self._noise(at))[:, 0] - white.square().sum(-1)
        gain = (with_rows - white @ self.white).square().mean(-1) / variance.clamp(min=1e-300)
        return gain.clamp(min=1e-300).log()

    def _between(self, left: Located, right: Located) -> Tensor:
        u, v = (at.mean - at.mean.mean(-2, keepdim=True) for at in (left, right))
        return self.gaussians.between(left, right).mean(-3) + u.mT @ v / self.gaussians.count

    def _noise(self, at: Located) -> Tensor:
        return self.gaussians.noise(at).mean(-2)

    def _whitened(self, covariances: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor, covariances, upper=False)
