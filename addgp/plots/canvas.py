"""The look that the plots share. Nothing here changes Matplotlib's global settings."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from addgp._util.text import number, printable
from addgp._util.width import width as text_width
from addgp.data.rows import scattered
from addgp.interpret.findings import Findings
from addgp.plots.fonts import as_written

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY = PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9")
INK, GREY, PALE = "#222222", "#777777", "#E4E4E4"
MOST_POINTS = 2000
MOST_LEVELS = 15


class Page(Figure):
    """A figure outside pyplot, which takes the size that its plot asks for."""


class Sheets(list[Page]):
    """Stands for a figure, and gives each panel a page of its own, so that a browser can arrange them."""

    def add(self) -> Page:
        self.append(Page(layout="constrained"))
        return self[-1]


def one_panel(ax: Axes | Page | None, width: float, height: float) -> Axes:
    return tidy(ax if isinstance(ax, Axes) else _sized(ax, width, height).add_subplot())


def panels(figure: Figure | Sheets | None, count: int, across: int, width: float, height: float) -> np.ndarray:
    """`count` axes in rows of at most `across`, each of this size in inches unless `figure` has a size of its own."""
    if isinstance(figure, Sheets):
        return np.array([one_panel(figure.add(), width, height) for _ in range(count)])
    rows = math.ceil(count / across)
    across = math.ceil(count / rows)
    figure = _sized(figure, across * width, rows * height)
    grid = figure.add_gridspec(rows, across, hspace=0.08, wspace=0.04)
    return np.array([tidy(figure.add_subplot(grid[k])) for k in range(count)])


def _sized(figure: Figure | None, width: float, height: float) -> Figure:
    if figure is None:
        from matplotlib import pyplot  # it starts a window system, which a report must not

        return pyplot.figure(figsize=(width, height), layout="constrained")
    if isinstance(figure, Page):
        figure.set_size_inches(width, height)
    return figure


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    ax.locator_params(nbins=5)
    return ax


def shortened(text: str, most: int = 36) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    if text_width(text) <= most:
        return text
    half = max(2, most * len(text) // text_width(text) // 2)
    return f"{text[:half]}…{text[1 - half :]}"


def term_name(findings: Findings, term: tuple[Any, ...], most: int = 48) -> str:
    return " × ".join(shortened(findings.name_of(label), max(12, most // len(term))) for label in term)


def label(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    if x is not None:
        ax.set_xlabel(x, fontsize=10, **as_written(x))
    if y is not None:
        ax.set_ylabel(y, fontsize=10, **as_written(y))
    if title is not None:
        ax.set_title(title, loc="left", fontsize=10, color=INK, **as_written(title))


def legend(ax: Axes, handles: list[Any], names: list[str], title: str | None = None, **options: Any) -> None:
    box = ax.legend(handles, names, title=title, frameon=False, fontsize=8, title_fontsize=8, **options)
    for text in (*box.get_texts(), box.get_title()):
        text.set(**as_written(text.get_text()))


def name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, **as_written(*names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6)


def say(ax: Axes, text: str) -> None:
    """Text in place of a picture that would be empty."""
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes, **as_written(text))
    ax.set_axis_off()


def shown_rows(findings: Findings, most: int = MOST_POINTS) -> np.ndarray:
    return scattered(findings.problem.n, most)


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str = INK) -> Any:
    alpha = float(np.clip(8 / math.sqrt(len(x) + 1), 0.15, 0.6))
    return ax.plot(x, y, "o", ms=3, mew=0, color=colour, alpha=alpha, zorder=1.5)[0]


@dataclass(frozen=True)
class Scale:
    """How one predictor lies along an axis. `values`, on the cube, are those to evaluate."""

    findings: Findings
    j: int
    values: np.ndarray

    @classmethod
    def of(cls, findings: Findings, j: int, points: int, most_levels: int = MOST_LEVELS) -> Scale:
        if not findings.encoder.level_counts[j]:
            return cls(findings, j, findings.shapes.axis(j, points))
        levels = findings.encoder.types[findings.encoder.predictors[j]].levels
        counts = np.bincount(findings.problem.design.unit[:, j].astype(int))
        commonest = np.argsort(-counts, kind="stable")[:most_levels].tolist()
        numbers = all(isinstance(level, int | float) for level in levels)
        return cls(
            findings, j, np.array(sorted(commonest, key=lambda k: levels[k] if numbers else str(levels[k])), float)
        )

    @property
    def is_category(self) -> bool:
        return bool(self.findings.encoder.level_counts[self.j])

    @property
    def is_discrete(self) -> bool:
        """Whether `values` are all that the column takes, with nothing between them."""
        column = self.findings.problem.design.unit[:, self.j]
        return self.is_category or bool((np.isin(column, self.values) | np.isnan(column)).all())

    @property
    def kind(self) -> str:
        column = self.findings.encoder.types.get(self.findings.encoder.predictors[self.j])
        return "number" if column is None else column.kind

    @property
    def name(self) -> str:
        encoder = self.findings.encoder
        name, levels = shortened(self.findings.name_of(encoder.predictors[self.j])), encoder.level_counts[self.j]
        if levels > len(self.values):
            return f"{name} ({len(self.values)} commonest of {levels})"
        return f"{name} (days)" if self.kind == "duration" else name

    def place(self, unit: np.ndarray | None = None) -> np.ndarray:
        """Coordinates along the axis. Missing values, and levels that are not shown, are NaN."""
        unit = self.values if unit is None else unit
        if self.is_category:
            matches = unit[:, None] == self.values
            return np.where(matches.any(1), matches.argmax(1), np.nan)
        values = self.findings.encoder.from_unit(self.j, unit)
        if self.kind == "date":
            return dates.date2num(values)
        return values / np.timedelta64(1, "D") if self.kind == "duration" else values

    def texts(self) -> list[str]:
        if self.kind in ("number", "duration"):
            return [printable(None) if math.isnan(value) else number(value) for value in self.place()]
        values = self.findings.encoder.from_unit(self.j, self.values)
        return [shortened(printable(v), 18) for v in (values.astype("M8[D]") if self.kind == "date" else values)]

    def mark(self, axis: Axis) -> None:
        """Name the axis, and give it ticks that suit the column."""
        axis.set_label_text(self.name, fontsize=10, **as_written(self.name))
        if self.is_category:
            texts = self.texts()
            crowded = axis is axis.axes.xaxis and len(texts) * max(map(text_width, texts)) > 30
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            axis.set_ticks(self.place(), texts, **slant, **as_written(*texts))
            (axis.axes.set_xlim if axis is axis.axes.xaxis else axis.axes.set_ylim)(-0.5, len(texts) - 0.5)
        elif self.kind == "date":
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.is_discrete and np.allclose(self.place(), self.place().round()):
            axis.set_major_locator(ticker.MaxNLocator(5, integer=True))


def band(ax: Axes, scale: Scale, middle: np.ndarray, limits: Any, colour: str = BLUE, shift: float = 0.0) -> Any:
    """A line in a band, or for a column with few values, points with bars. Returns a handle for a legend."""
    x = scale.place()
    if not scale.is_discrete:
        ax.fill_between(x, *limits, color=colour, alpha=0.2, lw=0)
        return ax.plot(x, middle, color=colour, lw=1.8)[0]
    x = x + shift * (np.diff(x).min() if len(x) > 1 else 1.0)
    ax.vlines(x, *limits, color=colour, lw=2.5, alpha=0.5)
    return ax.plot(x, middle, "o", color=colour, ms=5)[0]


def class_bands(ax: Axes, scale: Scale, means: np.ndarray, limits: np.ndarray, named: bool = True) -> None:
    """A `band` for each class. They are the last axis."""
    response, handles = scale.findings.response, []
    for k in range(count := len(response.labels)):
        handles.append(
            band(ax, scale, means[:, k], limits[..., k], PALETTE[k % len(PALETTE)], (k - (count - 1) / 2) / count / 2)
        )
        handles[-1].set(
            **{"marker": "osD^v"[k // 6 % 5]} if scale.is_discrete else {"ls": ("-", "--", ":", "-.")[k // 6 % 4]}
        )
    scale.mark(ax.xaxis)
    if named:
        names = [shortened(printable(label), 18) for label in response.labels]
        legend(ax, handles, names, shortened(printable(response.name), 24), ncols=1 + count // 5)


def surface(ax: Axes, across: Scale, up: Scale, values: np.ndarray, supported: np.ndarray, **colours: Any) -> Any:
    """`values` is across × up. Points far from the data are left grey."""
    masked = np.ma.masked_where(~supported, values).T
    ax.set_facecolor(PALE)
    if across.is_discrete or up.is_discrete or not np.ptp(values):
        drawn: Any = ax.pcolormesh(across.place(), up.place(), masked, shading="nearest", **colours)
    else:
        low, high = colours.get("vmin", masked.min()), colours.get("vmax", masked.max())
        levels = ticker.MaxNLocator(14).tick_values(low, high)
        drawn = ax.contourf(across.place(), up.place(), masked, levels, cmap=colours["cmap"])
    across.mark(ax.xaxis)
    up.mark(ax.yaxis)
    if not (across.is_discrete or up.is_discrete):
        unit = across.findings.problem.design.unit[shown_rows(across.findings, 400)]
        ax.plot(across.place(unit[:, across.j]), up.place(unit[:, up.j]), "o", ms=1.3, mew=0, color=INK, alpha=0.45)
    return drawn


def colour_bar(ax: Axes, drawn: Any, name: str | None = None) -> None:
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.03, 0, 0.045, 1)), ticks=ticker.MaxNLocator(5))
    bar.ax.tick_params(labelsize=8, color=GREY)
    bar.ax.spines["outline"].set_visible(False)
    if name is not None:
        bar.set_label(name, **as_written(name))
