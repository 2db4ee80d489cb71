"""The kept draws as tables."""

from functools import cached_property

import numpy as np
import pandas as pd

from addgp.posterior import diagnostics
from addgp.posterior.prediction import Predictor
from addgp.state import BROAD, CONFOUNDERS


class Sampled(Predictor):
    """The part of `Posterior` that lists what the chains drew."""

    @property
    def complete(self) -> bool:
        """False if sampling was interrupted."""
        return self.record.run.complete

    @property
    def draws(self) -> pd.DataFrame:
        """A row per kept draw: `chain`, `draw`, `K`, and those of the model's other parameters that it has.

        These are `sigma`, `df` or `size`, `linear` and `curves` (that term's L, 0 when it is off) and
        `sd[group]`. `sigma` and `sd[group]` are in the units of y, or of the transformed y.
        """
        record, unit = self.record, self.response.scale
        chain, draw = np.divmod(np.arange(len(record.draws)), record.run.kept)
        columns = {"chain": chain, "draw": draw, "K": np.array([len(d.state.components) for d in record.draws])}
        if self.likelihood.has_sigma:
            columns["sigma"] = unit * record.sigmas
        if self.likelihood.shape_name:
            columns[self.likelihood.shape_name] = record.shapes
        for kind in record.problem.prior.broad_kinds:
            columns[BROAD[kind]] = record.amplitudes(kind)
        for label, scales in zip(self.encoder.group_labels, record.group_scales.T, strict=True):
            columns[f"sd[{label}]"] = unit * scales
        return pd.DataFrame(columns)

    @property
    def components(self) -> pd.DataFrame:
        """A row per component of each draw. `A` is a tuple, aligned with `B`, if each predictor has its own scale."""
        labels, separate = self.encoder.labels, self.settings.scale_per_predictor
        rows = [
            (*divmod(s, self.record.run.kept), tuple(labels[j] for j in c.B), c.A if separate else c.A[0], c.L)
            for s, draw in enumerate(self.record.draws)
            for c in draw.state.components
        ]
        return pd.DataFrame(rows, columns=["chain", "draw", "B", "A", "L"]).astype(
            {"chain": int, "draw": int, "L": float}
        )

    @cached_property
    def active_sets(self) -> list[set[int]]:
        """For each draw, the positions of the predictors that are in some B."""
        return [{j for component in draw.state.components for j in component.B} for draw in self.record.draws]

    def inclusion(self) -> pd.Series:
        """The probability that each predictor is in some B. Columns that were left out have 0."""
        encoder = self.encoder
        counts = np.bincount([j for active in self.active_sets for j in active], minlength=len(encoder.labels))
        found = dict(zip(encoder.labels, counts / len(self.active_sets), strict=True))
        labels = [label for label in encoder.columns if label in found or label in encoder.left_out]
        index = pd.Index(labels, tupleize_cols=False)
        return pd.Series([found.get(label, 0.0) for label in labels], index, name="inclusion")

    def coefficient_draws(self) -> pd.DataFrame:
        """The coefficients of the `always` columns, on the link scale per unit of the column: a row per draw."""
        names = pd.Index(self.encoder.always_names, tupleize_cols=False)
        if not len(names):
            return pd.DataFrame(index=range(len(self.record.draws)))
        drawn = self.record.functions.linear[CONFOUNDERS][1].numpy()
        return pd.DataFrame(drawn * self.response.scale / self.encoder.always_scales, columns=names)

    def diagnostics(self) -> pd.DataFrame:
        """Rank-normalised R-hat (`r_hat`) and bulk effective sample size (`ess`) of `sigma`, `K` and drawn `f`."""
        return diagnostics.convergence_table(self.record)
