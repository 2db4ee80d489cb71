"""Predictions along one predictor or over two, with the other predictors at typical values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from addgp.arguments import check_level
from addgp.inputs import Design
from addgp.inputs.tables import Label
from addgp.interpret.estimates import estimate, positions
from addgp.interpret.findings import Findings
from addgp.interpret.scenarios import etas, typical_row, varied
from addgp.interpret.shapes import SURFACE_POINTS, Grid
from addgp.plots import canvas
from addgp.plots.canvas import Scale
from addgp.posterior.mixture import Mixture, mirrored
from addgp.posterior.prediction import SLOW_CDF_DRAWS
from addgp.rows import subset

LINE_POINTS = 120
DATA_CELLS = 2_000_000


def plot_predictive(fit: Findings, columns: Sequence[Label] = (), level: float = 0.95, ax: Axes | None = None) -> Axes:
    check_level(level)
    chosen = [j for given in columns for j in positions(fit.encoder, given)] or fit.leading(1)
    if len(chosen) > 2 or len(set(chosen)) < len(chosen):
        raise ValueError(f"plot_predictive takes one or two different predictors; got {list(columns)!r}.")
    ax, row = canvas.one_panel(ax, 6.4, 4.4), typical_row(fit.record)
    # η carries the baseline already. Rows are shown at the middle offset, so that counts stay of their usual size.
    offset = float(np.median(fit.record.problem.data.offset)) - fit.record.baseline
    if len(chosen) == 1:
        _draw_line(ax, Scale.of(fit, chosen[0], LINE_POINTS), row, offset, level)
    else:
        across, up = (Scale.of(fit, j, SURFACE_POINTS) for j in chosen)
        grid = Grid({across.j: across.values, up.j: up.values})
        eta = mirrored(*etas(fit.record, varied(row, len(across.values) * len(up.values), grid.flat))) + offset
        mean = fit.to_user(eta, "response").mean(0).reshape(grid.shape)
        drawn = canvas.surface(ax, across, up, mean, fit.supported(grid), cmap="viridis")
        canvas.colour_bar(ax, drawn, canvas.shortened(fit.outcome_name))
    if len(fit.encoder.needed) > len(chosen):
        ax.set_xlabel(f"{ax.get_xlabel()}  (other predictors at typical values)")
    return ax


def _draw_line(ax: Axes, scale: Scale, row: Design, offset: float, level: float) -> None:
    fit, record, percent = scale.fit, scale.fit.record, f"{100 * level:g}%"
    means, draws = (eta + offset for eta in etas(record, varied(row, len(scale.values), {scale.j: scale.values})))
    mean, *limits = estimate(fit.to_user(mirrored(means, draws), "response"), level).values()
    handles = [canvas.band(ax, scale, mean, limits), _draw_data(ax, scale, row, offset)]
    adjusted = len(fit.encoder.needed) > 1 and fit.response.classes is None
    names = [f"mean, with {percent} band", "adjusted data" if adjusted else "data"]
    if fit.response.classes is None:
        weights = record.problem.data.weights
        sigmas = record.sigmas[:, None] / (1.0 if weights is None else np.sqrt(np.median(weights)))
        mixture = Mixture.of(fit.likelihood, means, draws, sigmas, record.shapes[:, None], SLOW_CDF_DRAWS)
        lower, upper = (fit.response.decode(mixture.quantile(q)) for q in ((1 - level) / 2, (1 + level) / 2))
        if scale.is_discrete:
            ax.vlines(scale.place(), lower, upper, color=canvas.SKY, alpha=0.25, lw=14, zorder=0)
        else:
            ax.fill_between(scale.place(), lower, upper, color=canvas.SKY, alpha=0.2, lw=0, zorder=0)
        handles.append(Patch(color=canvas.SKY, alpha=0.2, lw=0))
        names.append(f"{percent} of new responses")
    scale.mark(ax.xaxis)
    canvas.label(ax, y=canvas.shortened(fit.outcome_name))
    canvas.legend(ax, handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)


def _draw_data(ax: Axes, scale: Scale, row: Design, offset: float) -> object:
    """Each response moved by what the model says its other predictors did. Labels stay at 0 and 1."""
    fit, problem = scale.fit, scale.fit.record.problem
    rows = canvas.shown_rows(fit, min(canvas.MOST_POINTS, DATA_CELLS // problem.prior.p + 1))
    design, y = subset(problem.design, rows), problem.data.y[rows]
    if fit.response.classes is None:
        moved = varied(row, len(rows), {scale.j: design.unit[:, scale.j]})
        typical, actual = (etas(fit.record, where)[0].mean(0) for where in (moved, design))
        change = typical + offset - actual - (problem.data.offset[rows] - fit.record.baseline)
        y = y + change if fit.likelihood.has_sigma else y * np.exp(change)
    x = scale.place(design.unit[:, scale.j])
    if scale.is_discrete and len(scale.values) > 1:
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) * np.diff(scale.place()).min()
    return canvas.dots(ax, x, fit.response.decode(y), canvas.GREY)
