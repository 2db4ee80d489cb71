"""Main effects as curves, and interactions as surfaces or as one curve per value of the other predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from addgp._util.arguments import check_level
from addgp._util.text import percent
from addgp._util.width import wrapped
from addgp.data.rows import ColumnSet
from addgp.data.tables import Label
from addgp.interpret.estimates import estimate, positions
from addgp.interpret.findings import Findings
from addgp.interpret.shapes import CURVE_POINTS, SURFACE_POINTS, Grid
from addgp.interpret.whole import WholeStructure
from addgp.plots import canvas
from addgp.plots.canvas import Scale

MOST_PANELS = 9
MOST_LINES = len(canvas.PALETTE)
MISSING_LABEL: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "bottom", "fontsize": 8, "color": canvas.RED}


@dataclass(frozen=True)
class Panel:
    """One predictor along the axis. A second is either up the other axis, or `held` at a value for each line."""

    along: Scale
    other: Scale | None = None
    held: bool = False

    @property
    def has_missing(self) -> bool:
        return self.other is None and self.along.j in self.along.findings.problem.domain.missing_at

    @property
    def grid(self) -> Grid:
        if self.other is not None:
            return Grid({self.along.j: self.along.values, self.other.j: self.other.values})
        return Grid({self.along.j: np.append(self.along.values, [np.nan] * self.has_missing)})


def plot_effects(
    findings: Findings,
    terms: Sequence[Any] = (),
    given: Label = None,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    level: float = 0.95,
    figure: Figure | canvas.Sheets | None = None,
) -> np.ndarray:
    check_level(level)
    sets = [positions(findings.encoder, term) for term in terms]
    if any(len(columns) > 2 for columns in sets):
        raise ValueError("plot_effects draws one or two predictors in a panel. Pass each term as 'a' or ('a', 'b').")
    if (several := findings.fit.is_several) and (given is not None or any(len(columns) > 1 for columns in sets)):
        raise ValueError("Two predictors are drawn for one class at a time, as in about(label=...).plot_effects(...).")
    if given is None:
        chosen = [_panel(findings, columns) for columns in sets or _leading_terms(findings)]
    else:
        k = findings.encoder.position(given)
        sets = sets or _alone([j for j in findings.structure.leading(MOST_LINES + 1) if j != k][:MOST_LINES])
        if not sets or any(len(columns) > 1 or k in columns for columns in sets):
            raise ValueError(f"With given={given!r}, each term must be one other predictor.")
        held = Scale.of(findings, k, 2, MOST_LINES)
        held = held if held.is_category else replace(held, values=findings.shapes.slices(k, quantiles))
        chosen = [Panel(Scale.of(findings, j, CURVE_POINTS), held, True) for (j,) in sets]

    axes = canvas.panels(figure, len(chosen), 3, 3.5, 2.8)
    law = findings.whole.likelihood  # the curves are one function's, and the shares may count another's too
    counted = "\nin both functions together" * (isinstance(findings.structure, WholeStructure) and not law.symmetric)
    shares = dict(zip(findings.structure.anova.terms, findings.structure.mean_shares, strict=True))
    for ax, panel, draws in zip(
        axes, chosen, findings.shapes.effect_draws([panel.grid for panel in chosen]), strict=True
    ):
        mean, lower, upper = estimate(draws, level).values()
        if several:
            shown = len(panel.along.values)
            canvas.class_bands(ax, panel.along, mean[:shown], np.array([lower, upper])[:, :shown], ax is axes[0])
        elif panel.other is None:
            _draw_curve(ax, panel, mean, np.array([lower, upper]))
        elif panel.held:
            _draw_lines(ax, panel, mean, np.array([lower, upper]))
        else:
            supported = findings.shapes.supported(panel.grid)
            reach = np.abs(mean[supported]).max() or 1.0
            drawn = canvas.surface(
                ax, panel.along, panel.other, mean, supported, cmap="RdBu_r", vmin=-reach, vmax=reach
            )
            canvas.colour_bar(ax, drawn)
        share = percent(shares.get(tuple(sorted(panel.grid.axes)), 0.0))
        canvas.label(ax, title=f"{'Interaction' if panel.other else 'Main effect'}: {share} of variance{counted}")
    _share_heights(findings, axes[[panel.other is None for panel in chosen]])
    _share_heights(findings, axes[[panel.held for panel in chosen]])
    return axes


def _leading_terms(findings: Findings) -> list[ColumnSet]:
    """The largest probable main effects, then pairs. Failing those, the predictors that matter most."""
    effects = findings.structure.effects().query("probability > 0.5").sort_values("share", ascending=False)
    terms: list[ColumnSet] = [tuple(map(findings.encoder.position, term)) for term in effects["term"] if len(term) <= 2]
    pairs: list[ColumnSet] = [term for term in terms if len(term) == 2 and not findings.fit.is_several]
    mains: list[ColumnSet] = [term for term in terms if len(term) == 1]
    return (mains[: MOST_PANELS - min(len(pairs), 3)] + pairs)[:MOST_PANELS] or _alone(findings.structure.leading(3))


def _alone(columns: list[int]) -> list[ColumnSet]:
    return [(j,) for j in columns]


def _panel(findings: Findings, columns: ColumnSet) -> Panel:
    if len(columns) == 1:
        return Panel(Scale.of(findings, columns[0], CURVE_POINTS))
    scales = [Scale.of(findings, j, SURFACE_POINTS) for j in columns]
    along, other = sorted(scales, key=lambda scale: -len(scale.values))
    lines = np.append(other.values, [np.nan] * (other.j in findings.problem.domain.missing_at))
    return Panel(along, replace(other, values=lines), True) if len(lines) <= MOST_LINES else Panel(along, other)


def _draw_curve(ax: Axes, panel: Panel, mean: np.ndarray, limits: np.ndarray) -> None:
    scale, count = panel.along, len(panel.along.values)
    canvas.band(ax, scale, mean[:count], limits[:, :count])
    scale.mark(ax.xaxis)
    if not scale.is_discrete:
        column = scale.findings.problem.design.unit[canvas.shown_rows(scale.findings, 200), scale.j]
        x = scale.place(column)
        ax.plot(
            x, np.zeros(len(x)), "|", ms=8, mew=0.6, color=canvas.INK, alpha=0.4, transform=ax.get_xaxis_transform()
        )
    if panel.has_missing:
        x = scale.place()[-1] + 0.12 * (np.ptp(scale.place()) or 1.0)
        ax.vlines(x, *limits[:, -1], color=canvas.RED, lw=2.5, alpha=0.5)
        ax.plot(x, mean[-1], "D", color=canvas.RED, ms=4)
        ax.annotate(" missing", (x, limits[1, -1]), (0, 4), textcoords="offset points", **MISSING_LABEL)


def _draw_lines(ax: Axes, panel: Panel, mean: np.ndarray, limits: np.ndarray) -> None:
    assert panel.other is not None
    supported, count = panel.along.findings.shapes.supported(panel.grid), mean.shape[1]
    mean, limits = np.where(supported, mean, np.nan), np.where(supported, limits, np.nan)
    handles = [
        canvas.band(
            ax, panel.along, mean[:, k], limits[:, :, k], canvas.PALETTE[k % MOST_LINES], (k - (count - 1) / 2) / 9
        )
        for k in range(count)
    ]
    panel.along.mark(ax.xaxis)
    canvas.legend(ax, handles, panel.other.texts(), panel.other.name, ncols=1 + (count > 3))


def _share_heights(findings: Findings, axes: np.ndarray) -> None:
    """One vertical scale, so that a small effect looks small."""
    limits = [ax.get_ylim() for ax in axes]
    for ax in axes:
        ax.axhline(0, color=canvas.GREY, lw=0.6, zorder=0)
        ax.set_ylim(np.min(limits), np.max(limits))
        if (place := ax.get_subplotspec()) and place.is_first_col():
            canvas.label(ax, y=wrapped(f"effect on {canvas.shortened(findings.link_name, 48)}", 30))
