"""An experiment's log-log figure."""

import math
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from experiments.harness.design import Experiment
from experiments.harness.slopes import fit_slope, means, theory_curves

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_STYLES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#E69F00", "v")]
_AXIS_LABELS = {
    "risk": "squared $L_2$ risk",
    "radius": r"95% radius in $\|\cdot\|_n + |\sigma - \sigma^*|$",
    "cpu_seconds": "CPU seconds to fit and predict",
    "eps": "noise level ε",
}


def draw(experiment: Experiment, table: pd.DataFrame) -> Figure:
    """A panel per setting: means with two standard errors, fitted slopes, and theory with its constants set to 1."""
    panels = table["panel"].unique()
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(6.5, 4.2 * columns), 4.3 * rows + 0.3), layout="constrained")
    figure.suptitle(experiment.title)
    styles = dict(zip(table["series"].unique(), cycle(_STYLES)))
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1, xscale="log", yscale="log")
        for series, part in table[table["panel"] == panel].groupby("series", sort=False):
            _draw_series(axes, str(series), means(part, experiment.x, experiment.y), *styles[series])
        for (name, heights), dashes in zip(theory_curves(experiment, panel).items(), cycle(["--", ":", "-."])):
            axes.plot(heights.index, heights, dashes, color="0.3", linewidth=1.2, label=name)
        exponent = experiment.exponents.get(panel)
        axes.set_title(panel if exponent is None else f"{panel}; theory {_signed(exponent)}", fontsize=10)
        axes.set_xlabel(_AXIS_LABELS.get(experiment.x, experiment.x))
        axes.set_ylabel(_AXIS_LABELS.get(experiment.y, experiment.y) if index % columns == 0 else "")
        _tidy(axes)
    return figure


def _draw_series(axes: Axes, name: str, curve: pd.DataFrame, colour: str, marker: str) -> None:
    slope, lower, upper = fit_slope(curve)
    if not math.isnan(slope):
        name += f": slope {_signed(slope)}" + ("" if math.isnan(lower) else f" [{_signed(lower)}, {_signed(upper)}]")
    # Two standard errors of the log of the mean, so that a bar never reaches zero.
    factor = math.e ** (2 * curve["sem"].fillna(0) / curve["mean"])
    errors = [curve["mean"] * (1 - 1 / factor), curve["mean"] * (factor - 1)]
    axes.errorbar(curve.index, curve["mean"], errors, c=colour, marker=marker, ms=4, lw=1.2, capsize=2, label=name)


def _tidy(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        steps = (1,) if high > 300 * low else (1, 2, 5) if high > 6 * low else (1, 1.5, 2, 3, 4, 5, 7)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), fontsize=8, frameon=False)


def _signed(value: float) -> str:
    return f"{value:.2f}".replace("-", "−")
