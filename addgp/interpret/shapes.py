"""The shapes of effects: curves, surfaces, and each term's part in a prediction."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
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
from addgp.interpret.structure import Structure
from addgp.posterior.prediction import encode_rows

CURVE_DRAWS = 300
MANY_WAY_DRAWS = 60  # for contributions, which cost each draw a kernel matrix for every column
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

    def __init__(self, structure: Structure) -> None:
        self.structure, self.fit, self.encoder = structure, structure.fit, structure.encoder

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
        which is False far from the training rows.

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
        result = estimate(self.effect_draws([grid])[0].reshape(-1, math.prod(grid.shape)), level)
        if len(axes) == 2:
            result["supported"] = self.supported(grid).ravel()
        labels = [self.encoder.predictors[j] for j in axes]
        names = [f"{label} (predictor)" if label in result else label for label in labels]
        values = [self.encoder.from_unit(j, unit) for j, unit in grid.flat.items()]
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
        fit, domain, draws = self.fit, self.fit.problem.domain, self.structure.anova.draws
        draws = draws[evenly_spaced(len(draws), MANY_WAY_DRAWS)] if fit.prior.joint else draws
        values, average = {term: np.zeros(len(design.unit)) for term in terms}, 0.0
        linear, parts = LinearEffects(fit, draws, means=True), [split_parts(fit.drawn[s].parts) for s in draws]
        for piece in chain(
            (
                Averaged(basis_products(p, p.mean, fit.problem.rows), rules_for([p], self.structure.marginals))
                for sparse, _ in parts
                for p in sparse
            ),
            (piece for _, wide in parts for part in wide for piece in self._nodes.pieces(part, drawn=False)),
            (piece for s in range(len(draws)) for piece in self._linear_pieces(linear, s)),
        ):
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
        for j, coefficients in linear.coefficients.items():
            rule = self.structure.marginals.distribution(j)
            average += coefficients.sum(0) @ linear.averages(j, rule)
            if (j,) in values:
                values[j,] += coefficients.sum(0) @ linear.deviations(j, design.unit[:, j], rule)
        for term, column in values.items():
            # A missing value that training never had is averaged over, and every term of that column averages to zero.
            column[np.isnan(design.unit[:, [j for j in term if j not in domain.missing_at]]).any(1)] = 0.0
            column /= len(draws)
        return average / len(draws), values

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
