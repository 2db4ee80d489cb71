"""Pictures of fit and of convergence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import special, stats

from addgp._util.text import printable
from addgp.interpret.findings import PLAIN_VIEW, Findings
from addgp.plots import canvas

MOST_TRACES = 6
TRACE_NAMES = {
    "K": "components",
    "sigma": "noise σ",
    "df": "degrees of freedom",
    "linear": "scale of linear term",
    "curves": "scale of small curves",
    "smooth": "sd of smooth many-way term",
    "rough": "sd of rough many-way term",
}


def plot_trace(findings: Findings, figure: Figure | canvas.Sheets | None = None) -> np.ndarray:
    draws, chains = findings.tables.draws().drop(columns=["chain", "draw"]), len(findings.fit.run.draws)
    traces = {TRACE_NAMES.get(name, printable(name)): column.to_numpy() for name, column in draws.items()}
    traces = dict(list(traces.items())[: MOST_TRACES - 1])
    first_row = np.array([draw.probes[0] for draw in findings.fit.draws]) + findings.whole.baseline
    traces["f at the first row"] = findings.fit.centre + findings.fit.unit * first_row
    axes = canvas.panels(figure, len(traces), 3, 3.5, 2.3)
    for ax, (name, trace) in zip(axes, traces.items(), strict=True):
        ax.set_prop_cycle(color=canvas.PALETTE)
        ax.plot(trace.reshape(chains, -1).T, lw=0.8, alpha=0.8)
        canvas.label(ax, x=f"draw (a line for each of {chains} chains)" if chains > 1 else "draw")
        canvas.label(ax, title=canvas.shortened(name))
        if trace.dtype.kind == "i":
            ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return axes


def plot_calibration(findings: Findings, ax: Axes | canvas.Page | None = None) -> Axes:
    table, ax = findings.checks.quick, canvas.one_panel(ax, 4.6, 4.0)
    ax.plot([0, 1], [0, 1], color=canvas.GREY, lw=0.8)
    findings = findings.about(PLAIN_VIEW)
    if not findings.response.is_binary:
        levels, n = np.linspace(0, 1, 51), len(table)
        covered = (np.abs(2 * table["pit"].to_numpy() - 1)[:, None] <= levels).mean(0)
        ax.fill_between(levels, *np.divide(stats.binom.interval(0.95, n, levels), n), color=canvas.PALE, lw=0)
        ax.plot(levels, covered, color=canvas.BLUE, lw=1.8)
        canvas.label(ax, "level of the predictive interval", "left-out rows inside it", "Calibration")
    else:
        ordered = table.sort_values("mean")[["mean", "observed"]].to_numpy()
        bins = np.array_split(ordered, int(np.clip(len(table) // 25, 2, 10)))
        (predicted, observed), sizes = np.array([rows.mean(0) for rows in bins]).T, np.array(list(map(len, bins)))
        ax.vlines(predicted, *np.divide(stats.binom.interval(0.95, sizes, predicted), sizes), color=canvas.PALE, lw=6)
        ax.plot(predicted, observed, "o", color=canvas.BLUE, ms=5)
        canvas.label(
            ax, f"predicted {canvas.shortened(findings.outcome_name)}", "frequency in left-out rows", "Calibration"
        )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_residuals(findings: Findings, ax: Axes | canvas.Page | None = None) -> Axes:
    table, ax = findings.checks.quick, canvas.one_panel(ax, 4.6, 4.0)
    findings = findings.about(PLAIN_VIEW)
    if findings.fit.is_several:
        return _chances_by_class(findings, ax)
    if not findings.fit.likelihood.link and "censored" not in table:
        residuals, name = (table["observed"] - table["mean"]).to_numpy(), "observed − predicted"
    else:
        residuals, name = special.ndtri(table["pit"].to_numpy().clip(1e-6, 1 - 1e-6)), "normal quantile residual"
    ax.axhline(0, color=canvas.GREY, lw=0.8)
    canvas.dots(ax, table["mean"].to_numpy(), residuals, canvas.BLUE)
    canvas.label(ax, f"predicted {canvas.shortened(findings.outcome_name)}", name, "Residuals of left-out rows")
    return ax


def _chances_by_class(findings: Findings, ax: Axes) -> Axes:
    """Classes have no residual, so this shows how well each is recognised."""
    table = findings.checks.quick
    places = table["observed"].to_numpy() + np.random.default_rng(0).uniform(-0.25, 0.25, len(table))
    canvas.dots(ax, table["mean"].to_numpy(), places, canvas.BLUE)
    canvas.name_rows(ax, [canvas.shortened(printable(label), 18) for label in findings.response.labels])
    ax.set_xlim(-0.02, 1.02)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, "probability given to the row's own class", title="Left-out rows")
    return ax
