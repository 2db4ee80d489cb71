"""The shapes of effects: curves, surfaces, and each term's part in a prediction."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from addgp._util.arguments import check_count, check_fraction
from addgp.data import Design
from addgp.data.rows import ColumnSet, Rows, evenly_spaced, subset
from addgp.data.tables import Label, as_frame, plain
from addgp.interpret.anova import rules_for
from addgp.interpret.estimates import estimate, label_index, positions
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import Nodes, split_parts
from addgp.interpret.marginals import check_levels
from addgp.interpret.products import Averaged, basis_products, drawn_products
from addgp.interpret.scenarios import cannot_interact, may_interact, quantiles_of, varied
from addgp.interpret.shapley import shapley_values
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import encode_rows

CURVE_DRAWS = 300
MANY_WAY_DRAWS = 60  # for contributions, which cost each draw a kernel matrix for every column
MANY_WAY_SHAP_DRAWS = 30
CURVE_POINTS, SURFACE_POINTS = 60, 30
FEW_POINTS = 8
# A point of a surface is supported if a training row is this near, with each column's range as the unit.
SUPPORT_RADIUS = 0.1
CONTRIBUTION_SHARE = 0.001
CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Grid:
    """Values on the cube for one or two predictors. `pure` leaves their main effects out."""

    axes: dict[int, np.ndarray]
    pure: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def flat(self) -> dict[int, np.ndarray]:
        """Each predictor's value at every point. The last predictor varies fastest."""
        meshes = np.meshgrid(*self.axes.values(), indexing="ij")
        return {j: mesh.ravel() for j, mesh in zip(self.axes, meshes, strict=True)}


class Shapes:
    """Effects add up on the link scale, and are on it."""

    def __init__(self, structure: Structure, fit: Fit | None = None) -> None:
        self.structure, self.fit, self.encoder = structure, fit or structure.fit, structure.encoder

    def curve(
        self,
        *columns: Label,
        given: Label = None,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        at: Any = None,
        points: int | None = None,
        pure: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect of one predictor or of two: f averaged over the other predictors, less its overall average.

        The frame has the predictors' values, `mean`, `lower` and `upper`. With two predictors it also has `supported`,
        which is False far from the training rows. Unordered classes have rows for each `class`.

        Args:
            columns: One predictor for its main effect, or two for their surface.
            given: A second predictor, held at each of `quantiles`, or at each of its levels.
            quantiles: See `given`.
            at: The values to evaluate: a list for one predictor, or a dict from predictor to list.
            points: The number of values per numeric predictor, where `at` gives none.
            pure: For two predictors, the interaction alone, without their main effects.
            level: The probability of the pointwise band.
        """
        named = [*columns, *([] if given is None else [given])]
        if not columns or len(named) > 2 or len(positions(self.encoder, named)) < len(named):
            raise ValueError(
                f"curve takes one or two different predictors, as in curve('a'), curve('a', 'b') or "
                f"curve('a', given='b'); got {named!r}."
            )
        if pure and len(named) == 2 and not may_interact(self.fit, [plain(named[0])], [plain(named[1])]):
            raise cannot_interact(named[:1], repr(named[1]))
        points = (CURVE_POINTS, SURFACE_POINTS)[len(columns) - 1] if points is None else points
        check_count("points", points, 2)
        axes = {j: self.axis(j, points) for j in positions(self.encoder, named)}
        if given is not None:
            axes[self.encoder.position(given)] = self.slices(self.encoder.position(given), quantiles)
        for label, values in ({} if at is None else at if isinstance(at, dict) else {columns[0]: at}).items():
            if (j := self.encoder.position(label)) not in axes:
                raise ValueError(f"at names {label!r}, which is not one of the curve's predictors {named!r}.")
            axes[j] = self._requested(j, values)
        grid = Grid(axes, pure)
        draws, classes = self.effect_draws([grid])[0], self.fit.response.labels if self.fit.is_several else []
        result: dict[str, Any] = {"class": label_index(classes).repeat(math.prod(grid.shape))} if classes else {}
        result |= estimate((np.moveaxis(draws, -1, 1) if classes else draws).reshape(len(draws), -1), level)
        if len(axes) == 2:
            result["supported"] = np.tile(self.supported(grid).ravel(), len(classes) or 1)
        labels = [self.encoder.predictors[j] for j in axes]
        names = [f"{label} (predictor)" if label in result else label for label in labels]
        values = [self.encoder.from_unit(j, np.tile(unit, len(classes) or 1)) for j, unit in grid.flat.items()]
        frame = pd.DataFrame(dict(enumerate([*values, *result.values()])))
        return frame.set_axis(label_index([*names, *result]), axis=1)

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

    def axis(self, j: int, points: int) -> np.ndarray:
        """Values on the cube that show a predictor: its levels, its few distinct values, or an even grid."""
        values = np.unique(self.fit.problem.design.unit[:, j])
        if self.encoder.level_counts[j]:
            return values
        values = values[~np.isnan(values)]
        if len(values) <= FEW_POINTS:
            return values
        low, high = self.encoder.unwarped_column(j, values[[0, -1]])
        return self.encoder.warped_column(j, np.linspace(low, high, points))

    def slices(self, j: int, quantiles: Sequence[float]) -> np.ndarray:
        """Values on the cube at which to hold a predictor: its levels, or its quantiles."""
        for quantile in np.atleast_1d(quantiles):
            check_fraction("quantiles", quantile)
        if self.encoder.level_counts[j]:
            return self.axis(j, 2)
        values = quantiles_of(
            self.encoder, self.fit.problem.design, self.encoder.predictors[j], np.atleast_1d(quantiles)
        )
        return np.unique(self.encoder.on_cube(j, values))

    def effect_draws(self, grids: list[Grid]) -> list[np.ndarray]:
        """For each grid, draws of the joint effect of its predictors in the units of the link: draws × its shape."""
        fit = self.fit
        draws = evenly_spaced(len(fit.draws), CURVE_DRAWS)
        results = [np.zeros((len(draws), *grid.shape)) for grid in grids]
        shown: dict[int, np.ndarray] = {}
        for j, values in (axis for grid in grids for axis in grid.axes.items()):
            shown[j] = np.append(shown.get(j, []), values)
        linear = LinearEffects(fit, draws)
        for s, index in enumerate(draws):
            pieces = self._linear_pieces(linear, s)
            sparse, wide = split_parts(fit.drawn[index].parts)
            pieces += [piece for part in wide for piece in self._nodes.pieces(part)]
            for part in sparse:
                if not shown.keys().isdisjoint(part.basis.component.B):
                    rules = rules_for([part], self.structure.marginals)
                    reached = {j: shown.get(j, rule.nodes) for j, rule in rules.items()}
                    pieces += [Averaged(each, rules) for each in drawn_products(part, fit.problem.rows, reached)]
            for piece, (grid, result) in product(pieces, zip(grids, results, strict=True)):
                if not grid.axes.keys().isdisjoint(piece.B):
                    result[s] += _effect_on(grid, piece)
        for grid, result in zip(grids, results, strict=True):
            for j in () if grid.pure and len(grid.axes) == 2 else grid.axes.keys() & linear.coefficients.keys():
                deviations = linear.deviations(j, grid.axes[j], self.structure.marginals.distribution(j))
                result += (linear.coefficients[j] @ deviations).reshape(len(draws), *_spread(grid, (j,)))
            for j in () if grid.pure and len(grid.axes) == 2 else grid.axes:
                if self.encoder.is_confounder[j]:
                    result += self._adjustment_effect(j, grid.axes[j], draws).reshape(len(draws), *_spread(grid, (j,)))
        return [result * fit.unit for result in results]

    def supported(self, grid: Grid) -> np.ndarray:
        """Whether each point of a grid has a training row near it. Levels of a category must match."""

        def coordinates(columns: dict[int, np.ndarray]) -> np.ndarray:
            plain = [self.encoder.unwarped_column(j, values) for j, values in columns.items()]
            return np.nan_to_num(np.column_stack(plain), nan=-1e6)  # missing values are near missing values alone

        rows = np.unique(coordinates({j: self.fit.problem.design.unit[:, j] for j in grid.axes}), axis=0)
        radius = max(SUPPORT_RADIUS, 1.5 / math.sqrt(self.fit.problem.n))  # few rows leave holes by chance
        return (KDTree(rows).query(coordinates(grid.flat))[0] <= radius).reshape(grid.shape)

    def _requested(self, j: int, values: Any) -> np.ndarray:
        unit = self.encoder.to_unit(j, values)
        check_levels(self.encoder, j, unit)
        if not len(unit) or (np.isnan(unit).any() and j not in self.fit.problem.domain.missing_at):
            raise ValueError(
                f"at must give values of {self.encoder.predictors[j]!r}, and none missing: it had none in training."
            )
        return unit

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

    def _adjustment_effect(self, j: int, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """What a confounder's own line and curve add to its main effect: draws × values."""
        rule, row = self.structure.marginals.distribution(j), subset(self.fit.problem.design, slice(1))
        design = varied(self.encoder, row, len(values) + len(rule.nodes), {j: np.append(values, rule.nodes)})
        total = np.sum(
            [part for label, part in self._adjustments(design, draws) if label == self.encoder.predictors[j]], 0
        )
        return total[:, : len(values)] - (total[:, len(values) :] @ rule.weights)[:, None]

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.fit, self.structure.marginals)

    def _linear_pieces(self, linear: LinearEffects, s: int) -> list[Averaged]:
        joint, least = linear.products(s), max(kind.nodes for kind in self.fit.prior.linear)
        rules = rules_for([], self.structure.marginals, joint, least)
        return [Averaged(products, rules) for products in joint]


def _effect_on(grid: Grid, piece: Averaged) -> np.ndarray | float:
    held = tuple(j for j in grid.axes if j in piece.B)
    if grid.pure and len(held) < len(grid.axes):
        return 0.0
    factors = {j: piece.products.along(j, grid.axes[j]) for j in held}
    if grid.pure:
        return piece.on_grid({j: factor - piece.means[j][:, None] for j, factor in factors.items()})
    return (piece.on_grid(factors) - piece.mean).reshape(_spread(grid, held))


def _spread(grid: Grid, held: ColumnSet) -> list[int]:
    """The shape that repeats a function of some of the grid's predictors along the others."""
    return [len(values) if j in held else 1 for j, values in grid.axes.items()]
