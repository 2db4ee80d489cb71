"""Error against seconds."""

from pathlib import Path

import pandas as pd

COLOURS = {"addgp": "#0072B2", "DART": "#D55E00", "stochtree": "#009E73"}


def plot_race(summary: pd.DataFrame, path: Path) -> None:
    """A panel for each problem that has short and long runs of a method, and a line for each method."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    table = summary.reset_index().sort_values("seconds")
    table["family"] = table["method"].str.split().str[0]
    problems = sorted(set(table.loc[table.duplicated(["problem", "family"]), "problem"]))
    if not problems:
        return
    figure = Figure(figsize=(4.4 * len(problems), 3.4), layout="constrained")
    for axes, problem in zip(figure.subplots(1, len(problems), squeeze=False)[0], problems, strict=True):
        for (family, colour), marker in zip(COLOURS.items(), "os^", strict=True):
            runs = table[(table["problem"] == problem) & (table["family"] == family)]
            axes.loglog(runs["seconds"], runs["rmse"], marker=marker, color=colour, label=family)
        axes.set(title=problem, xlabel="seconds on one core", ylabel="RMSE against the true function")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)
