"""Survival curves with their bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from addgp._util.arguments import check_level
from addgp._util.text import printable
from addgp.data.rows import subset
from addgp.data.tables import as_frame
from addgp.interpret.findings import Findings
from addgp.plots import canvas
from addgp.posterior.prediction import encode_rows
from addgp.posterior.survival import curves, survival_law

RISKS = {"low risk (10th percentile)": 0.1, "median risk": 0.5, "high risk (90th percentile)": 0.9}


def plot_survival(findings: Findings, X: Any = None, level: float = 0.95, ax: Axes | canvas.Page | None = None) -> Axes:
    check_level(level)
    fit = findings.whole
    times = np.linspace(0, survival_law(fit).horizon, 150)
    if X is None:
        design = subset(fit.problem.design, canvas.shown_rows(findings, 500))
        order = np.argsort(fit.functions.mean(design))
        design, names = subset(design, order[(np.array(list(RISKS.values())) * len(order)).astype(int)]), list(RISKS)
    else:
        design = encode_rows(fit, X, None)[0]
        names = [canvas.shortened(f"row {printable(label)}") for label in as_frame(X)[0].index]
    if not 0 < len(names) <= len(canvas.PALETTE):
        raise ValueError(f"plot_survival draws from 1 to {len(canvas.PALETTE)} rows; got {len(names):,}.")
    ax, handles = canvas.one_panel(ax, 6.4, 4.2), []
    for colour, mean, lower, upper in zip(
        canvas.PALETTE, *curves(fit, design, np.zeros(len(names)), times, level), strict=False
    ):
        ax.fill_between(times, lower, upper, color=colour, alpha=0.18, lw=0)
        handles += ax.plot(times, mean, color=colour, lw=1.8)
    ax.set(xlim=(0, times[-1]), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, canvas.shortened(printable(findings.response.name)), f"without the event ({100 * level:g}% band)")
    canvas.legend(ax, handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax
