"""The object that `AddGP.sample` returns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from addgp.arguments import check_count
from addgp.inputs.tables import Label
from addgp.interpret.findings import Findings
from addgp.mcmc import advance
from addgp.posterior import storage
from addgp.report.summary import Summary

# Matplotlib and GPyTorch are imported on first use, so that fitting does not wait for them.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addgp.posterior.exact_gp import DrawGP


class Posterior(Findings):
    """Draws from the posterior of an additive GP, and all that follows from them, in the user's units and labels."""

    def summary(self) -> Summary:
        """What was found, and whether the chains agree. Print it, show it in a notebook, or call its `to_dict()`."""
        return Summary.of(self)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one HTML file that needs nothing else: findings, curves, fit and convergence."""
        from addgp.report.page import write_report

        write_report(self, path, title)

    def plot_predictive(self, *columns: Label, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Data, mean and bands along one predictor, by default the leading one, or the mean over two.

        The other predictors sit at typical values, and the data are adjusted for them.
        """
        from addgp import plots

        return plots.plot_predictive(self, columns, level, ax)

    def plot_effects(
        self,
        *terms: Any,
        given: Label = None,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        level: float = 0.95,
        figure: "Figure | None" = None,
    ) -> np.ndarray:
        """A panel of `curve` for each term, as in `plot_effects("a", ("a", "b"))`. The default is the leading nine.

        A pair shows its joint effect, main effects included, and nothing where it is far from the data.
        """
        from addgp import plots

        return plots.plot_effects(self, terms, given, quantiles, level, figure)

    def plot_inclusion(self, top: int = 20, *, ax: "Axes | None" = None) -> "Axes":
        """The leading predictors' probabilities from `importance`, with their posterior and prior `inclusion`."""
        from addgp import plots

        return plots.plot_inclusion(self, top, ax)

    def plot_interactions(self, top: int = 12, *, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """The leading interactions of any order, each with its share, interval and probability."""
        from addgp import plots

        return plots.plot_interactions(self, top, level, ax)

    def plot_trace(self, *, figure: "Figure | None" = None) -> np.ndarray:
        """Each chain's draws of K, of the noise, and of f at one row."""
        from addgp import plots

        return plots.plot_trace(self, figure)

    def plot_calibration(self, *, ax: "Axes | None" = None) -> "Axes":
        """Leave-one-out coverage against level, or for labels frequency against probability. Grey is chance."""
        from addgp import plots

        return plots.plot_calibration(self, ax)

    def plot_residuals(self, *, ax: "Axes | None" = None) -> "Axes":
        """Leave-one-out residuals against predictions."""
        from addgp import plots

        return plots.plot_residuals(self, ax)

    def extend(
        self, draws: int, *, n_jobs: int | None = None, progress: bool | None = None, device: str = "cpu"
    ) -> "Posterior":
        """A new posterior in which each chain has carried on for `draws` more draws."""
        check_count("draws", draws, 1)
        record = self.record
        longer = replace(record.run, wanted_draws=record.run.kept + draws, most_draws=record.run.kept + draws)
        problem = replace(record.problem, device=device)
        return Posterior(replace(record, run=advance(problem, longer, n_jobs, progress, self.response.scale)))

    def to_gpytorch(self, draw: int = 0) -> "DrawGP":
        """Row `draw` of `draws` as a GPyTorch `ExactGP`, from the user's units to the link scale."""
        from addgp.posterior.exact_gp import DrawGP

        count = len(self.record.draws)
        if not (isinstance(draw, Integral) and -count <= draw < count):
            raise ValueError(f"draw must be a row number of `draws`, from 0 to {count - 1}; got {draw!r}.")
        return DrawGP(self.record, draw % count)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically. It holds the settings, the draws and the training rows, responses included."""
        storage.save_record(self.record, path)

    def __reduce__(self) -> tuple[type["Posterior"], tuple[object]]:
        return Posterior, (self.record,)

    def __repr__(self) -> str:
        run, problem = self.record.run, self.record.problem
        return (
            f"<Posterior: {problem.n:,} rows, {problem.prior.p:,} predictors, {self.settings.likelihood}, "
            f"{len(run.chains)} chains × {run.kept} draws{'' if run.complete else ', incomplete'}>"
        )


def load(path: str | os.PathLike[str]) -> Posterior:
    """Read a file that `Posterior.save` wrote. No code in the file is run."""
    return Posterior(storage.load_record(path))
