"""Predictors and interactions, ranked. Only the leading ones are drawn, so that any p is readable."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from addgp._util.arguments import check_count
from addgp.interpret.findings import Findings
from addgp.plots import canvas


def plot_inclusion(findings: Findings, top: int = 20, ax: Axes | None = None) -> Axes:
    check_count("top", top, 1)
    table = findings.structure.importance().join(findings.structure.bayes_factors())
    table = table[[label not in findings.encoder.left_out for label in table.index]]
    table = table.sort_values(["probability", "posterior", "share"], ascending=False)
    shown, rows = table.iloc[:top], np.arange(min(top, len(table)))
    ax = canvas.one_panel(ax, 7.2, 1.0 + 0.23 * len(shown))
    handles: list[Any] = [ax.barh(rows, shown["probability"], 0.66, color=canvas.SKY)]
    if shown["prior"].notna().all():
        handles += ax.plot(shown["posterior"], rows, "o", ms=4.5, color=canvas.INK, clip_on=False)
        handles += ax.plot(shown["prior"], rows, "|", ms=9, mew=1.8, color=canvas.RED, clip_on=False, zorder=3)
    canvas.name_rows(ax, [canvas.term_name(findings, (label,), 36) for label in shown.index])
    ax.set_xlim(0, 1)
    rest = table["probability"].iloc[top:]
    note = f" (the other {len(rest):,} predictors: at most {rest.max():.2f})" if len(rest) else ""
    canvas.label(ax, x=f"probability{note}")
    names = ["it matters", "it is in a component", "the same, a priori"][: len(handles)]
    canvas.legend(ax, handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax


def plot_interactions(findings: Findings, top: int = 12, level: float = 0.95, ax: Axes | None = None) -> Axes:
    check_count("top", top, 1)
    effects = findings.structure.effects(level=level)
    shown = effects.loc[[len(term) > 1 for term in effects["term"]]].iloc[:top]
    ax = canvas.one_panel(ax, 7.2, 0.9 + 0.26 * len(shown))
    if shown.empty:
        canvas.say(ax, "No sign of any interaction")
        return ax
    rows, colours = np.arange(len(shown)), np.where(shown["probability"] > 0.5, canvas.BLUE, canvas.GREY).tolist()
    ax.hlines(rows, shown["lower"], shown["upper"], colors=colours, lw=2.5, alpha=0.5)
    ax.scatter(shown["share"], rows, 26, colours, zorder=3, clip_on=False)
    ax.axvline(least := findings.structure.min_share, color=canvas.GREY, lw=0.8, ls=":")
    canvas.name_rows(ax, [canvas.term_name(findings, term) for term in shown["term"]])
    for row, probability in enumerate(shown["probability"]):
        ax.text(1.03, row, f"{probability:.2f}", va="center", fontsize=9, transform=ax.get_yaxis_transform())
    ax.text(1.01, 1.02, f"P(> {100 * least:.2g}%)", fontsize=9, color=canvas.GREY, transform=ax.transAxes)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    canvas.label(ax, x=f"share of variance, with {100 * level:g}% interval")
    return ax
