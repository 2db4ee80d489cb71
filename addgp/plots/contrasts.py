"""The figures of a mixture study: the overall effect, forest plots, and one exposure's curve at levels of another."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from addgp._util.text import number, printable
from addgp._util.width import wrapped
from addgp.data.tables import Label
from addgp.interpret.estimates import named_columns
from addgp.interpret.findings import Findings
from addgp.interpret.mixture import measure_name, modifiable, percentile, shown_exposures, tied
from addgp.interpret.scenarios import quantiles_of
from addgp.interpret.shapes import FEW_POINTS
from addgp.plots import canvas
from addgp.plots.canvas import Page, Sheets

MOST_EXPOSURES = 20
ALONG = [step / 100 for step in range(10, 91, 10)]
RESTS, GIVEN = (0.25, 0.5, 0.75), [0.1, 0.5, 0.9]
CURVE_POINTS = 21


def plot_joint_contrast(
    findings: Findings, columns: Any = None, start: float = 0.5, ax: Axes | Page | None = None, **scope: Any
) -> Axes:
    frame = findings.contrasts.joint_contrast(columns, start, scope.pop("end", ALONG), **scope)
    ax, series = canvas.one_panel(ax, 5.6, 4.0), _strata(frame)
    handles = [
        _points(ax, 100 * each.index.to_numpy(float) + 5 * _shift(k, len(series)), each, k, upright=True)
        for k, each in enumerate(series.values())
    ]
    ax.axhline(0, color=canvas.GREY, lw=0.8, zorder=0)
    title = f"Overall effect, against all at their {percentile(start)} percentile"
    moved = findings.encoder.exposures if columns is None else named_columns(findings.encoder, columns)
    spread = "\n(for one with tied quartiles, of its other values)" * bool(tied(findings, moved, 0.25, 0.75))
    canvas.label(ax, f"percentile of all exposures{spread}", _axis_name(findings, scope, 40), title)
    _legend(ax, handles, list(series), scope.get("by"))
    return ax


def plot_single_contrasts(
    findings: Findings, columns: Any = None, rest: Any = 0.5, ax: Axes | Page | None = None, **scope: Any
) -> Axes:
    by, rests = scope.get("by"), np.atleast_1d(rest).tolist()
    labels = shown_exposures(findings, columns, by, MOST_EXPOSURES)
    if by is not None and len(rests) > 1:
        raise ValueError("A forest plot has a series for each of rest, or for each stratum of by. Pass one of the two.")
    if findings.fit.is_several and len(rests) > 1:
        raise ValueError("A forest plot has a series for each class. For several of rest, use about(label=...).")
    if columns is None and (by is not None or len(rests) > 1):
        labels = modifiable(findings, labels, findings.encoder.exposures if by is None else [by]) or labels
    frames = [findings.contrasts.single_contrasts(labels, rest=each, **scope) for each in rests]
    series = _strata(frames[0])
    if len(rests) > 1:
        series = {percentile(each): frame for each, frame in zip(rests, frames, strict=True)}
    ax, rows = canvas.one_panel(ax, 6.4, 1.3 + len(labels) * (0.14 + 0.1 * len(series))), np.arange(len(labels))
    handles = [_points(ax, rows + 0.7 * _shift(k, len(series)), each, k) for k, each in enumerate(series.values())]
    ax.axvline(0, color=canvas.GREY, lw=0.8, zorder=0)
    canvas.name_rows(ax, [canvas.term_name(findings, (label,), 24) for label in labels])
    start, end = percentile(scope.get("start", 0.25)), percentile(scope.get("end", 0.75))
    canvas.label(ax, x=_axis_name(findings, scope, 56), title=f"Each exposure from its {start} to its {end} percentile")
    _legend(ax, handles, list(series), "others at" if len(rests) > 1 else by, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_mixture(
    findings: Findings, columns: Any = None, figure: Figure | Sheets | None = None, **scope: Any
) -> np.ndarray:
    """The panels on interactions are left out where the model has none or has several classes. They ignore strata."""
    labels = shown_exposures(findings, columns, scope.get("by"), MOST_EXPOSURES)
    interacting = [] if findings.fit.is_several else modifiable(findings, labels, labels)
    axes = canvas.panels(figure, 4 if interacting else 2, 2, 5.4, max(3.5, 1.2 + 0.26 * len(labels)))
    quantiles = {key: scope.pop(key) for key in ("start", "end") if key in scope}
    plot_joint_contrast(findings, columns, ax=axes[0], **scope)
    plot_single_contrasts(findings, columns, ax=axes[1], **quantiles, **scope)
    if interacting:
        whole = scope | {"by": None, "versus": None}
        plot_single_contrasts(findings, interacting, RESTS, axes[2], **quantiles, **whole)
        ranks = {label: rank for rank, label in enumerate(findings.contrasts.leading_exposures())}
        first, second, *_ = sorted(interacting, key=lambda label: ranks.get(label, len(ranks)))
        _draw_curves(axes[3], findings, first, second, whole)
    return axes


def _draw_curves(ax: Axes, findings: Findings, label: Label, given: Label, scope: dict[str, Any]) -> None:
    """Each against the exposure's median at the same level of the other, so that parallel curves coincide."""
    encoder, rows = findings.encoder, findings.sample.design
    low, middle, high = quantiles_of(encoder, rows, label, [0.025, 0.5, 0.975])
    seen = np.unique(encoder.floats(rows, label))
    seen = seen[~np.isnan(seen)]
    low, high = (low, high) if low < high else seen[[0, -1]]
    along = encoder.column(label).restore(seen if len(seen) <= FEW_POINTS else np.linspace(low, high, CURVE_POINTS))
    levels, firsts = np.unique(quantiles_of(encoder, rows, given, GIVEN), return_index=True)
    held, median = encoder.column(given).restore(levels), encoder.column(label).restore(np.array([middle]))
    handles = []
    x = along / np.timedelta64(1, "D") if encoder.column(label).kind == "duration" else along
    for k, colour in enumerate(canvas.PALETTE[: len(held)]):
        start, end = ({label: values, given: held[[k] * len(values)]} for values in (median, along))
        part = findings.contrasts.contrast(start, end, **scope)
        ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.15, lw=0)
        handles += ax.plot(x, part["mean"], color=colour, lw=1.8)
    ax.axhline(0, color=canvas.GREY, lw=0.8, zorder=0)
    name, other = (canvas.term_name(findings, (each,), 20) for each in (label, given))
    canvas.label(ax, name, _axis_name(findings, scope, 40), f"{name} against its median, at levels of {other}")
    values = [f" ({number(value)})" * (encoder.column(given).kind == "number") for value in levels]
    names = [f"{percentile(GIVEN[k])} percentile{value}" for k, value in zip(firsts, values, strict=True)]
    _legend(ax, handles, names, given)


def _strata(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    keys = frame.iloc[:, : list(frame).index("mean")]  # the stratum and the class, if there are any
    names = np.array(
        [", ".join(printable(None if pd.isna(key) else key) for key in row) for row in keys.to_numpy(object)]
    )
    return {str(name): frame[names == name] for name in dict.fromkeys(names)}


def _shift(k: int, count: int) -> float:
    return (k - (count - 1) / 2) / count


def _points(ax: Axes, places: np.ndarray, frame: pd.DataFrame, k: int, upright: bool = False) -> Any:
    colour, marker = canvas.PALETTE[k % len(canvas.PALETTE)], "osD^v"[k % 5]  # shapes survive a print in grey
    (ax.vlines if upright else ax.hlines)(places, frame["lower"], frame["upper"], color=colour, lw=1.6)
    x, y = (places, frame["mean"]) if upright else (frame["mean"], places)
    return ax.plot(x, y, marker, color=colour, ms=4)[0]


def _axis_name(findings: Findings, scope: dict[str, Any], width: int) -> str:
    name = canvas.shortened(measure_name(findings, scope.get("scale", "response")), 56)
    if scope.get("versus") is not None:
        name += f", less that in {canvas.shortened(printable(scope['versus']), 18)}"
    return f"{wrapped(name, width)}\n({100 * scope.get('level', 0.95):g}% interval)"


def _legend(ax: Axes, handles: list[Any], names: list[str], title: Label, **place: Any) -> None:
    if names != [""]:
        canvas.legend(
            ax,
            handles,
            [canvas.shortened(name) for name in names],
            title and canvas.shortened(printable(title), 24),
            **place,
        )
