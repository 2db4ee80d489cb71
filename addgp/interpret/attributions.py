"""Each term's and each column's part in a prediction."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count, check_fraction
from addgp.data import Design
from addgp.data.rows import Rows, evenly_spaced, subset
from addgp.data.tables import Label, as_frame
from addgp.interpret.estimates import label_index
from addgp.interpret.many_way import split_parts
from addgp.interpret.mean_function import MeanFunction
from addgp.interpret.shapley import shapley_values
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import encode_rows

CONTRIBUTION_SHARE = 0.001


class Attributions:
    """Parts of `fit`, by default the function that `structure` describes. They add up on the link scale."""

    def __init__(self, structure: Structure, fit: Fit | None = None) -> None:
        self.structure, self.fit, self.encoder = structure, fit or structure.fit, structure.encoder

    def contributions(self, X: Any, *, min_share: float = CONTRIBUTION_SHARE, offset: Any = None) -> pd.DataFrame:
        """Columns that add up, in each row, to `predict(X, scale="link")`.

        They are "baseline", a tuple of labels for each term whose share is at least `min_share` and for each
        confounder and grouping column, "offset" if there is one, and "other" for the rest.
        """
        check_fraction("min_share", min_share)
        anova, fit, labels = self.structure.anova, self.fit, self.encoder.predictors
        shares = self.structure.mean_shares
        terms = [anova.terms[row] for row in np.argsort(-shares) if shares[row] >= min_share]
        terms += [(j,) for j in np.flatnonzero(self.encoder.is_confounder).tolist() if (j,) not in terms]
        design, shift, _ = encode_rows(fit, X, offset)
        average, values = self._posterior_mean.average, self._posterior_mean.terms(terms, design)
        parts: dict[Any, np.ndarray] = {"baseline": np.full(len(shift), average + fit.baseline)}
        parts |= {tuple(labels[j] for j in term): values[term] for term in terms}
        for label, means in self._adjustments(design):
            parts[label,] = parts.get((label,), 0.0) + means[0]
        if offset is not None:
            parts["offset"] = shift
        table = np.column_stack(list(parts.values())) * fit.unit
        table[:, 0] += fit.centre
        other = fit.centre + fit.unit * (fit.functions_for(design).mean(design) + shift + fit.baseline) - table.sum(1)
        return pd.DataFrame(np.column_stack([table, other]), as_frame(X)[0].index, label_index([*parts, "other"]))

    def shap_values(self, X: Any, *, draws: int | None = None, offset: Any = None) -> pd.DataFrame:
        """Interventional Shapley values of `predict(X, scale="link")`, with a column for each of the model's.

        A row adds up to that prediction less `frame.attrs["baseline"]`. Absent columns are independent, each with its
        training values. For unordered classes, `frame[label]` has one class's, and each has a baseline.
        By default all `draws` count, and many-way terms enter through their average kernel. What that misses of the
        prediction is shared out by size.
        """
        fit, encoder, (design, shift, _) = self.fit, self.encoder, encode_rows(self.fit, X, offset)
        mean = self._posterior_mean if draws is None else self._mean_of(draws)
        average, values = mean.average, np.zeros(design.unit.shape, order="F")
        for j, main in mean.mains(design):
            values[:, j] = main
        for B in mean.pieces:
            values[:, B] += mean.summed(B, design, len(B), shapley_values).T
        where = {label: k for k, label in enumerate(encoder.columns)}
        table = np.zeros((len(values), len(where)), order="F")
        table[:, [where[label] for label in encoder.predictors]] = values
        usual = self._adjustments(subset(fit.problem.design, fit.problem.share_rows))
        for (label, own), (_, training) in zip(self._adjustments(design), usual, strict=True):
            table[:, where[label]] += own[0] - training.mean()
            average += training.mean()
        missed, sizes = fit.functions_for(design).mean(design) - average - table.sum(1), np.abs(table)
        table += sizes * (missed / sizes.sum(1).clip(1e-300))[:, None]
        table, names = (table, [*where]) if offset is None else (np.column_stack([table, shift]), [*where, "offset"])
        frame = pd.DataFrame(table * fit.unit, as_frame(X)[0].index, label_index(names))
        frame.attrs["baseline"] = float(fit.centre + fit.unit * (average + fit.baseline))
        return frame

    @cached_property
    def _posterior_mean(self) -> MeanFunction:
        return MeanFunction(self.fit, self.structure.marginals, np.arange(len(self.fit.draws)), self.fit.many_way_means)

    def _mean_of(self, draws: int) -> MeanFunction:
        check_count("draws", draws, 1)
        chosen = evenly_spaced(len(self.fit.draws), draws)
        wide = [part for index in chosen for part in split_parts(self.fit.drawn[index].parts)[1]]
        wide = [replace(part, mean=part.mean / len(chosen)) for part in wide]
        return MeanFunction(self.fit, self.structure.marginals, chosen, wide)

    def _adjustments(self, design: Design, draws: np.ndarray | None = None) -> Iterator[tuple[Label, np.ndarray]]:
        """Each term's part in η for each confounder and grouping column: `draws` × rows, or one line for the mean."""
        rows = Rows.of(self.fit.domain, design)
        for kind, (means, drawn) in self.fit.functions.linear.items():
            for label, span in kind.spans(rows.domain)[1].items():
                weights = means.mean(0, keepdim=True) if draws is None else drawn[draws]
                yield label, (weights[:, span] @ kind.on(rows)[span]).numpy()
