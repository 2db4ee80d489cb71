"""The kept draws as tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from addgp.posterior.coefficients import average_slopes
from addgp.posterior.combined import class_fits
from addgp.posterior.fit import Fit


@dataclass(frozen=True)
class Tables:
    fit: Fit

    def draws(self) -> pd.DataFrame:
        """A row per kept draw: `chain`, `draw`, `K`, and those of the model's other parameters that it has.

        These are `sigma`, `df` or `size`, `linear` and `curves` (that term's L, 0 when it is off),
        `curve[confounder]` and `sd[group]`. Those two and `sigma` are in the units of y, or of the transformed y.
        """
        fit = self.fit
        chain, draw = np.divmod(np.arange(len(fit.draws)), fit.run.kept)
        counts = np.array([len(state.components) for state in fit.states])
        columns: dict[str, np.ndarray] = {"chain": chain, "draw": draw, "K": counts}
        if fit.likelihood.has_sigma:
            columns["sigma"] = fit.response.scale * fit.sigmas
        columns |= dict(zip(fit.likelihood.parameters, fit.parameters, strict=True))
        for kind in (kind for kind in fit.prior.linear if kind.is_scaled or kind.optional):
            columns[kind.heading or kind.name] = fit.amplitudes(kind) * (fit.unit if kind.in_units_of_y else 1.0)
        for joint in fit.prior.joint:
            found = [sum(np.exp(t.point[-1]) for t in state.joint if t.kind.name == joint.name) for state in fit.states]
            columns[joint.name] = np.array(found, float)
        return pd.DataFrame(columns)

    def components(self) -> pd.DataFrame:
        """A row per component of each draw. `A` is a tuple, aligned with `B`, if each predictor has its own scale."""
        fit, separate = self.fit, self.fit.settings.scale_per_predictor
        rows = [
            (*divmod(s, fit.run.kept), tuple(fit.encoder.predictors[j] for j in c.B), c.A if separate else c.A[0], c.L)
            for s, state in enumerate(fit.states)
            for c in state.components
        ]
        frame = pd.DataFrame(rows, columns=["chain", "draw", "B", "A", "L"])
        if len(fit.prior.components.kernels) > 1:
            frame["kernel"] = [c.kernel.name for state in fit.states for c in state.components]
        return frame.astype({"chain": int, "draw": int, "L": float})

    def coefficient_draws(self) -> pd.DataFrame:
        """The draws behind `coefficients`: a row per draw."""
        return self._coefficients.copy()

    @cached_property
    def _coefficients(self) -> pd.DataFrame:
        fit, names = self.fit, pd.Index(self.fit.encoder.always_names, tupleize_cols=False)
        if fit.is_several and len(names):
            each = {label: Tables(one)._coefficients for label, one in class_fits(fit).items()}
            return pd.concat([frame.add_suffix(f": {label}") for label, frame in each.items()], axis=1)
        slopes = [average_slopes(fit, confounder) for confounder in fit.encoder.confounders]
        return pd.DataFrame(np.hstack([np.empty((len(fit.draws), 0)), *slopes]), columns=names)

    def moves(self) -> pd.DataFrame:
        """A row per move after warm-up: how often it was `proposed`, its `acceptance` rate and share of `work`."""
        tally = [(move, *counts) for chain in self.fit.run.chains for move, counts in chain.moves.items()]
        total = (
            pd.DataFrame(tally, columns=["move", "proposed", "accepted", "work"]).groupby("move").sum().astype(float)
        )
        rates = {
            "acceptance": total["accepted"] / total["proposed"],
            "work": total["work"] / (total["work"].sum() or 1),
        }
        return total[["proposed"]].astype(int).assign(**rates).sort_values("work", ascending=False)
