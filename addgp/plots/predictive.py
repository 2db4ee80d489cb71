"""Predictions along one predictor or over two, with the other predictors at typical values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from addgp._util.arguments import check_level
from addgp.data import Design
from addgp.data.rows import subset
from addgp.data.tables import Label
from addgp.interpret.estimates import estimate, positions
from addgp.interpret.findings import Findings
from addgp.interpret.scenarios import typical_row, varied
from addgp.interpret.shapes import SURFACE_POINTS, Grid
from addgp.plots import canvas
from addgp.plots.canvas import Scale
from addgp.posterior.mixture import Mixture

LINE_POINTS = 120
DATA_CELLS = 2_000_000


def plot_predictive(
    findings: Findings, columns: Sequence[Label] = (), level: float = 0.95, ax: Axes | None = None
) -> Axes:
    check_level(level)
    chosen = [j for given in columns for j in positions(findings.encoder, given)] or findings.structure.leading(1)
    if len(chosen) > 2 or len(set(chosen)) < len(chosen):
        raise ValueError(f"plot_predictive takes one or two different predictors; got {list(columns)!r}.")
    ax, row = canvas.one_panel(ax, 6.4, 4.4), typical_row(findings.encoder, findings.sample.design)
    # η carries the baseline already. Rows are shown at the middle offset, so that counts stay of their usual size.
    offset = float(np.median(findings.problem.data.offset)) - findings.problem.baseline
    if findings.fit.is_several:
        if len(chosen) > 1:
            raise ValueError(
                "Two predictors are drawn for one class at a time, as in about(label=...).plot_predictive(...)."
            )
        _draw_classes(ax, Scale.of(findings, chosen[0], LINE_POINTS), row, level)
    elif len(chosen) == 1:
        _draw_line(ax, Scale.of(findings, chosen[0], LINE_POINTS), row, offset, level)
    else:
        across, up = (Scale.of(findings, j, SURFACE_POINTS) for j in chosen)
        grid = Grid({across.j: across.values, up.j: up.values})
        at = findings.fit.at(varied(findings.encoder, row, len(across.values) * len(up.values), grid.flat), offset)
        mean = findings.fit.to_user(at.eta, at.given).mean(0).reshape(grid.shape)
        drawn = canvas.surface(ax, across, up, mean, findings.shapes.supported(grid), cmap="viridis")
        canvas.colour_bar(ax, drawn, canvas.shortened(findings.outcome_name))
    if len(findings.encoder.needed) > len(chosen):
        ax.set_xlabel(f"{ax.get_xlabel()}  (other predictors at typical values)")
    return ax


def _draw_classes(ax: Axes, scale: Scale, row: Design, level: float) -> None:
    findings, fit = scale.findings, scale.findings.fit
    at, classes = (
        fit.at(varied(findings.encoder, row, len(scale.values), {scale.j: scale.values})),
        fit.response.classes or (),
    )
    laws = [fit.likelihood.of_class(classes.index(label)) for label in fit.response.labels]
    every = at.given._replace(others=(at.eta, *at.given.others))
    mean, *limits = estimate(np.stack([law.mean(at.eta, every) for law in laws], -1), level).values()
    canvas.class_bands(ax, scale, mean, np.array(limits))
    canvas.label(ax, y=f"probability ({100 * level:g}% band)")


def _draw_line(ax: Axes, scale: Scale, row: Design, offset: float, level: float) -> None:
    findings, fit, percent = scale.findings, scale.findings.fit, f"{100 * level:g}%"
    weights = fit.problem.data.weights
    noise = 1.0 if weights is None else np.median(weights) ** -0.5
    at = fit.at(varied(findings.encoder, row, len(scale.values), {scale.j: scale.values}), offset, noise)
    mean, *limits = estimate(fit.to_user(at.eta, at.given), level).values()
    handles, names = [canvas.band(ax, scale, mean, limits)], [f"mean, with {percent} band"]
    response = findings.response
    is_of_y = fit is findings.whole and response.periods is None  # and not a probability or a restricted mean
    for name, handle in (_draw_data(ax, scale, row, offset) if is_of_y else {}).items():
        handles.append(handle)
        names.append(name)
    if is_of_y and response.classes is None:
        quantiles = map(Mixture.of(fit.likelihood, at).quantile, ((1 - level) / 2, (1 + level) / 2))
        lower, upper = (response.above_floor(response.decode(values), noise=True) for values in quantiles)
        if scale.is_discrete:
            ax.vlines(scale.place(), lower, upper, color=canvas.SKY, alpha=0.25, lw=14, zorder=0)
        else:
            ax.fill_between(scale.place(), lower, upper, color=canvas.SKY, alpha=0.2, lw=0, zorder=0)
        handles.append(Patch(color=canvas.SKY, alpha=0.2, lw=0))
        names.append(f"{percent} of new responses")
    scale.mark(ax.xaxis)
    canvas.label(ax, y=canvas.shortened(findings.outcome_name))
    canvas.legend(
        ax, handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3 if len(names) < 4 else 2, borderaxespad=0.2
    )


def _draw_data(ax: Axes, scale: Scale, row: Design, offset: float) -> dict[str, object]:
    """Each response moved by what the model says its other predictors did. Classes stay where they are."""
    findings, problem = scale.findings, scale.findings.problem
    rows = canvas.shown_rows(findings, min(canvas.MOST_POINTS, DATA_CELLS // problem.domain.p + 1))
    design, y = subset(problem.design, rows), problem.data.y[rows]
    if findings.response.classes is None:
        moved = varied(findings.encoder, row, len(rows), {scale.j: design.unit[:, scale.j]})
        fit, offsets = findings.fit, problem.data.offset[rows] - problem.baseline
        typical, actual = fit.at(moved, offset), fit.at(design)
        if fit.likelihood.link:
            y = (
                y
                * fit.to_user(typical.eta, typical.given).mean(0)
                / fit.to_user(actual.eta + offsets, actual.given).mean(0)
            )
        else:
            y = y + typical.means.mean(0) - actual.means.mean(0) - offsets
    x = scale.place(design.unit[:, scale.j])
    if scale.is_discrete and len(scale.values) > 1:
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) * np.diff(scale.place()).min()
    y, censored = findings.response.decode(y), problem.data.censored[rows]
    adjusted = len(findings.encoder.needed) > 1 and findings.response.classes is None
    handles = {"adjusted data" if adjusted else "data": canvas.dots(ax, x[~censored], y[~censored], canvas.GREY)}
    if censored.any():
        handles["censored, at the bound"] = canvas.dots(ax, x[censored], y[censored], canvas.ORANGE)
    return handles
