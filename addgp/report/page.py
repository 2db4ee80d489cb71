"""The HTML report."""

import base64
import io
import os
import warnings
from collections.abc import Callable

from matplotlib import rc_context, style

from addgp import plots
from addgp._util.atomic import replacing
from addgp._util.text import printable
from addgp.interpret.findings import Findings, View
from addgp.plots.canvas import Page, Sheets
from addgp.plots.fonts import MissingFontWarning
from addgp.prior import Settings
from addgp.report.facts import FDR, counts_both_functions
from addgp.report.markup import render
from addgp.report.summary import Summary
from addgp.storage.settings import described

# Text stays text, so the browser supplies any script that Matplotlib's fonts lack. The salt keeps files identical.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "addgp"}


def write_report(findings: Findings, path: str | os.PathLike[str], title: str | None = None) -> None:
    def checks(sheets: Sheets) -> None:
        plots.plot_calibration(findings, sheets.add())
        plots.plot_residuals(findings, sheets.add())

    with replacing(path) as draft:
        summary, second = Summary.of(findings), _second_function(findings)
        wanted: dict[str, tuple[object, Callable[[Sheets], object]]] = {
            "effects": (True, lambda sheets: plots.plot_effects(findings, figure=sheets)),
            "second": (second, lambda sheets: plots.plot_effects(second or findings, figure=sheets)),
            "mixture": (summary.contrasts, lambda sheets: plots.plot_mixture(findings, figure=sheets)),
            "survival": (findings.response.periods, lambda sheets: plots.plot_survival(findings, ax=sheets.add())),
            "checks": (summary.facts["prediction"], checks),
            "trace": (True, lambda sheets: plots.plot_trace(findings, sheets)),
        }
        text = render(
            "report.html",
            title=summary.title if title is None else title,
            summary=summary,
            pictures={name: _pictures(draw) if applies else [] for name, (applies, draw) in wanted.items()},
            second=second and second.link_name,
            settings=_settings(findings.fit.settings),
        )
        draft.write_text(text, encoding="utf-8")


def _second_function(findings: Findings) -> Findings | None:
    """Its findings, if the summary counts a second function and something probably acts on that."""
    if not counts_both_functions(findings):
        return None
    second = findings.about(View(function=1))
    return second if second.structure.select(FDR) else None


def _pictures(draw: Callable[[Sheets], object]) -> list[tuple[str, str]]:
    """Each panel's data URL and its words."""
    with style.context("default"), rc_context(SVG_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        warnings.simplefilter("ignore", MissingFontWarning)
        draw(sheets := Sheets())
        return [(_url(page), _words(page)) for page in sheets]


def _url(page: Page) -> str:
    """As an image, the SVG can run no script and load nothing."""
    page.savefig(file := io.BytesIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _words(page: Page) -> str:
    ax = page.axes[0]
    return " ".join("; ".join(filter(None, [ax.get_title("left"), ax.get_xlabel(), ax.get_ylabel()])).split())


def _settings(settings: Settings) -> str:
    """The call that states the prior, with the keywords that differ from their defaults."""
    plain = Settings().values()
    changed = [f"{name}={value!r}" for name, value in described(settings).items() if value != plain[name]]
    return printable(f"AddGP({', '.join(changed)})")
