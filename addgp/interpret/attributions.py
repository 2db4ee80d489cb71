"""Each term's and each column's part in a prediction."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count, check_fraction
from addgp.data import Design
from addgp.data.rows import ColumnSet, Rows, evenly_spaced, subset
from addgp.data.tables import Label, as_frame
from addgp.interpret.anova import rules_for
from addgp.interpret.estimates import label_index
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import Nodes, split_parts
from addgp.interpret.products import Averaged, basis_products
from addgp.interpret.shapley import shapley_values
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import encode_rows

MANY_WAY_DRAWS = 60  # for contributions, which cost each draw a kernel matrix for every column
MANY_WAY_SHAP_DRAWS = 30
CONTRIBUTION_SHARE = 0.001
CHUNK_CELLS = 2_000_000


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
        average, values = self._term_means(terms, design)
        parts: dict[Any, np.ndarray] = {"baseline": np.full(len(shift), average + fit.baseline)}
        parts |= {tuple(labels[j] for j in term): values[term] for term in terms}
        for label, means in self._adjustments(design):
            parts[label,] = parts.get((label,), 0.0) + means[0]
        if offset is not None:
            parts["offset"] = shift
        table = np.column_stack(list(parts.values())) * fit.unit
        table[:, 0] += fit.centre
        other = fit.centre + fit.unit * (fit.functions.mean(design) + shift + fit.baseline) - table.sum(1)
        return pd.DataFrame(np.column_stack([table, other]), as_frame(X)[0].index, label_index([*parts, "other"]))

    def shap_values(self, X: Any, *, draws: int | None = None, offset: Any = None) -> pd.DataFrame:
        """Interventional Shapley values of `predict(X, scale="link")`, with a column for each of the model's.

        A row adds up to that prediction less `frame.attrs["baseline"]`. Absent columns are independent, each with its
        training values. For unordered classes, `frame[label]` has one class's, and each has a baseline.
        Many-way terms use 30 `draws` by default, and what those miss of the prediction is shared out by size.
        """
        fit, encoder, (design, shift, _) = self.fit, self.encoder, encode_rows(self.fit, X, offset)
        draws = (MANY_WAY_SHAP_DRAWS if fit.prior.joint else len(fit.draws)) if draws is None else draws
        check_count("draws", draws, 1)
        chosen, unknown = evenly_spaced(len(fit.draws), draws), self._unknown(design)
        linear, values = LinearEffects(fit, chosen, means=True), np.zeros(design.unit.shape)
        average, mains = self._linear_means(linear, design)
        for j, main in mains.items():
            values[:, j] = np.where(unknown[:, j], 0.0, main)
        for piece in self._mean_pieces(linear, chosen):
            average += piece.mean
            if piece.B:
                values[:, piece.B] += shapley_values(piece, design.unit, unknown)
        where = {label: k for k, label in enumerate(encoder.columns)}
        table, average = np.zeros((len(values), len(where))), average / len(chosen)
        table[:, [where[label] for label in encoder.predictors]] = values / len(chosen)
        usual = self._adjustments(subset(fit.problem.design, fit.problem.share_rows))
        for (label, own), (_, training) in zip(self._adjustments(design), usual, strict=True):
            table[:, where[label]] += own[0] - training.mean()
            average += training.mean()
        missed, sizes = fit.functions.mean(design) - average - table.sum(1), np.abs(table)
        table += sizes * (missed / sizes.sum(1).clip(1e-300))[:, None]
        table, names = (table, [*where]) if offset is None else (np.column_stack([table, shift]), [*where, "offset"])
        frame = pd.DataFrame(table * fit.unit, as_frame(X)[0].index, label_index(names))
        frame.attrs["baseline"] = float(fit.centre + fit.unit * (average + fit.baseline))
        return frame

    def _term_means(self, terms: list[ColumnSet], design: Design) -> tuple[float, dict[ColumnSet, np.ndarray]]:
        """The posterior means of the average of f, and of each term at the rows."""
        fit, draws = self.fit, self.structure.anova.draws
        draws = draws[evenly_spaced(len(draws), MANY_WAY_DRAWS)] if fit.prior.joint else draws
        linear, unknown = LinearEffects(fit, draws, means=True), self._unknown(design)
        average, mains = self._linear_means(linear, design)
        values = {
            term: np.zeros(len(design.unit)) + (mains.get(term[0], 0.0) if len(term) == 1 else 0.0) for term in terms
        }
        for piece in self._mean_pieces(linear, draws):
            average += piece.mean
            held = list(filter(set(piece.B).issuperset, terms))
            step = max(1, CHUNK_CELLS // (len(piece.products.weights) * len(set().union(*held)) + 1))
            for rows in (slice(start, start + step) for start in range(0, len(design.unit), step)):
                deviations = {
                    j: piece.products.along(j, design.unit[rows, j]) - piece.means[j][:, None]
                    for j in set().union(*held)
                }
                for term in held:
                    values[term][rows] += piece.weights_without(term) @ math.prod(deviations[j] for j in term)
        for term, column in values.items():
            column[unknown[:, term].any(1)] = 0.0
            column /= len(draws)
        return average / len(draws), values

    def _unknown(self, design: Design) -> np.ndarray:
        """A missing value that training never had is averaged over, and every term of that column averages to zero."""
        unknown = np.isnan(design.unit)
        unknown[:, list(self.fit.domain.missing_at)] = False
        return unknown

    def _mean_pieces(self, linear: LinearEffects, draws: np.ndarray) -> Iterator[Averaged]:
        """The draws' conditional means, but for the main effects of linear terms."""
        fit, marginals = self.fit, self.structure.marginals
        for s, index in enumerate(draws):
            sparse, wide = split_parts(fit.drawn[index].parts)
            yield from (
                Averaged(basis_products(p, p.mean, fit.problem.rows), rules_for([p], marginals)) for p in sparse
            )
            yield from (piece for part in wide for piece in self._nodes.pieces(part, drawn=False))
            yield from self._linear_pieces(linear, s)

    def _linear_means(self, linear: LinearEffects, design: Design) -> tuple[float, dict[int, np.ndarray]]:
        """Those main effects' average, and each at the rows, summed over the draws."""
        average, mains = 0.0, {}
        for j, coefficients in linear.coefficients.items():
            rule = self.structure.marginals.distribution(j)
            average += coefficients.sum(0) @ linear.averages(j, rule)
            mains[j] = coefficients.sum(0) @ linear.deviations(j, design.unit[:, j], rule)
        return average, mains

    def _adjustments(self, design: Design, draws: np.ndarray | None = None) -> Iterator[tuple[Label, np.ndarray]]:
        """Each term's part in η for each confounder and grouping column: `draws` × rows, or one line for the mean."""
        rows = Rows.of(self.fit.domain, design)
        for kind, (means, drawn) in self.fit.functions.linear.items():
            for label, span in kind.spans(rows.domain)[1].items():
                weights = means.mean(0, keepdim=True) if draws is None else drawn[draws]
                yield label, (weights[:, span] @ kind.on(rows)[span]).numpy()

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.fit, self.structure.marginals)

    def _linear_pieces(self, linear: LinearEffects, s: int) -> list[Averaged]:
        joint, least = linear.products(s), max(kind.nodes for kind in self.fit.prior.linear)
        rules = rules_for([], self.structure.marginals, joint, least)
        return [Averaged(products, rules) for products in joint]
