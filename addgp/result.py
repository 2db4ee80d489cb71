"""The object that `AddGP.sample` returns."""

import os
from dataclasses import replace
from numbers import Integral

from addgp.mcmc import advance
from addgp.posterior import storage
from addgp.posterior.exact_gp import DrawGP
from addgp.posterior.tables import Sampled
from addgp.prior import check_count


class Posterior(Sampled):
    """Draws from the posterior of an additive GP, and all that follows from them, in the user's units and labels."""

    def extend(self, draws: int, *, n_jobs: int | None = None, progress: bool | None = None) -> "Posterior":
        """A new posterior in which each chain has carried on for `draws` more draws."""
        check_count("draws", draws, 1)
        record = self.record
        longer = replace(record.run, wanted_draws=record.run.kept + draws)
        return Posterior(replace(record, run=advance(record.host, longer, n_jobs, progress, self.response.scale)))

    def to_gpytorch(self, draw: int = 0) -> DrawGP:
        """Row `draw` of `draws` as a GPyTorch `ExactGP`, in the user's units."""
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
