"""What a row is worth, given the rows that the batch already has. Values are logarithms."""

from typing import Protocol

import torch
from botorch.acquisition import AcquisitionFunction, LogExpectedImprovement
from torch import Tensor

from addgp.posterior.gaussians import Gaussians, Located
from addgp.steering.model import MixtureModel

PROMISING_ROWS = 5


class Goal(Protocol):
    promising: Tensor  # the positions, among the rows that it was made with, of those worth searching near

    def acquisition(self, pending: Tensor) -> AcquisitionFunction: ...


class Improve:
    """Each draw's expected improvement on its own best mean at `rows`, which noise cannot inflate as it does y."""

    def __init__(self, gaussians: Gaussians, rows: Tensor, sign: int) -> None:
        self.gaussians, self.sign = gaussians, sign
        means = sign * torch.cat([gaussians.locate(chunk).mean for chunk in rows.split(1024)], -1)
        self.best, self.promising = (
            means.amax(-1, keepdim=True),
            means.mean(0).argsort(descending=True)[:PROMISING_ROWS],
        )

    def acquisition(self, pending: Tensor) -> AcquisitionFunction:
        """Each draw believes that the pending rows will come out exactly as it expects, and so looks elsewhere."""
        gaussians, best = self.gaussians, self.best
        if len(pending):
            expected = gaussians.locate(pending).mean
            gaussians = gaussians.given(pending, expected, torch.zeros_like(expected))
            best = torch.maximum(best, (self.sign * expected).amax(-1, keepdim=True))
        return LogExpectedImprovement(MixtureModel(gaussians), self.sign * best, maximize=self.sign > 0)


class Learn:
    """The fall in the variance of f, averaged over `rows`."""

    def __init__(self, gaussians: Gaussians, rows: Tensor) -> None:
        self.gaussians, self.rows, self.promising = gaussians, rows, torch.arange(0)

    def acquisition(self, pending: Tensor) -> AcquisitionFunction:
        return LogVarianceReduction(self.gaussians, self.rows, pending)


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
