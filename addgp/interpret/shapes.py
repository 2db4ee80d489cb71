"""The shapes of effects: curves and surfaces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy

from addgp._util.arguments import check_count, check_fraction
from addgp.data.rows import ColumnSet, evenly_spaced, subset
from addgp.data.tables import Label, plain
from addgp.interpret.anova import rules_for
from addgp.interpret.attributions import Attributions
from addgp.interpret.estimates import estimate, label_index, positions
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import Nodes, split_parts
from addgp.interpret.marginals import check_levels
from addgp.interpret.mean_function import averaged_linear
from addgp.interpret.products import Averaged, drawn_products
from addgp.interpret.scenarios import cannot_interact, may_interact, quantiles_of, varied

CURVE_DRAWS = 300
CURVE_POINTS, SURFACE_POINTS = 60, 30
FEW_POINTS = 8
# A point of a surface is supported if a training row is this near, with each column's range as the unit.
SUPPORT_RADIUS = 0.1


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


class Shapes(Attributions):
    """Effects add up on the link scale, and are on it."""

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
            pieces = averaged_linear(fit, self.structure.marginals, linear.products(s))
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
        return (scipy.spatial.KDTree(rows).query(coordinates(grid.flat))[0] <= radius).reshape(grid.shape)

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.fit, self.structure.marginals)

    def _requested(self, j: int, values: Any) -> np.ndarray:
        unit = self.encoder.to_unit(j, values)
        check_levels(self.encoder, j, unit)
        if not len(unit) or (np.isnan(unit).any() and j not in self.fit.problem.domain.missing_at):
            raise ValueError(
                f"at must give values of {self.encoder.predictors[j]!r}, and none missing: it had none in training."
            )
        return unit

    def _adjustment_effect(self, j: int, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """What a confounder's own line and curve add to its main effect: draws × values."""
        rule, row = self.structure.marginals.distribution(j), subset(self.fit.problem.design, slice(1))
        design = varied(self.encoder, row, len(values) + len(rule.nodes), {j: np.append(values, rule.nodes)})
        total = np.sum(
            [part for label, part in self._adjustments(design, draws) if label == self.encoder.predictors[j]], 0
        )
        return total[:, : len(values)] - (total[:, len(values) :] @ rule.weights)[:, None]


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
