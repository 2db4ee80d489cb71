"""The HTML report."""

import base64
import io
import os
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib import rc_context, style

from addgp import plots
from addgp._util.atomic import replacing
from addgp._util.text import number, printable
from addgp.interpret.checks import FEWEST_LOO_DRAWS
from addgp.interpret.findings import Findings
from addgp.plots.canvas import Page, panels
from addgp.prior import Settings
from addgp.report.markup import render
from addgp.report.summary import Summary
from addgp.report.words import Table
from addgp.storage.settings import described

RANKED_PREDICTORS, RANKED_INTERACTIONS = 12, 8
# Text stays text, so the browser supplies any script that Matplotlib's fonts lack. The salt keeps files identical.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "addgp"}


def write_report(findings: Findings, path: str | os.PathLike[str], title: str | None = None) -> None:
    def checks(page: Page) -> None:
        left, right = panels(page, 2, 2, 5.25, 3.3)
        plots.plot_calibration(findings, left)
        plots.plot_residuals(findings, right)

    with replacing(path) as draft:
        summary, checked = Summary.of(findings), len(findings.fit.draws) >= FEWEST_LOO_DRAWS
        pictures = {
            "predictors": _picture(lambda page: plots.plot_inclusion(findings, RANKED_PREDICTORS, page)),
            "interactions": _picture(lambda page: plots.plot_interactions(findings, RANKED_INTERACTIONS, ax=page)),
            "effects": _picture(lambda page: plots.plot_effects(findings, figure=page)),
            "mixture": _picture(lambda page: plots.plot_mixture(findings, figure=page)) if summary.contrasts else None,
            "survival": _picture(lambda page: plots.plot_survival(findings, ax=page))
            if findings.response.periods
            else None,
            "checks": _picture(checks) if checked else None,
            "trace": _picture(lambda page: plots.plot_trace(findings, page)),
        }
        text = render(
            "report.html",
            title=summary.title if title is None else title,
            summary=summary,
            pictures=pictures,
            scores=_scores(findings) if checked else None,
            settings=_settings(findings.fit.settings),
        )
        draft.write_text(text, encoding="utf-8")


def _picture(draw: Callable[[Page], object]) -> str:
    """A data URL. As an image, the SVG can run no script and load nothing."""
    with style.context("default"), rc_context(SVG_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        page, file = Page(layout="constrained"), io.BytesIO()
        draw(page)
        page.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _scores(findings: Findings) -> Table:
    table, n = findings.checks.quick, findings.problem.n
    errors, densities = table["observed"] - table["mean"], table["log_density"]
    covered = ["Rows inside their 90% interval", f"{((table['pit'] - 0.5).abs() <= 0.45).mean():.1%}"]
    if findings.whole.is_several:
        rows = [
            ["Rows whose class got more than half", f"{(table['mean'] > 0.5).mean():.1%}"],
            ["Rows of the commonest label", f"{table['observed'].value_counts(normalize=True).max():.1%}"],
        ]
    elif findings.response.periods or "censored" in table:
        rows = [covered]
    elif not findings.response.is_binary:
        rows = [
            ["Root mean squared error", number(float(np.sqrt(np.square(errors).mean())))],
            ["Variance explained (R²)", f"{1 - np.square(errors).mean() / table['observed'].var(ddof=0):.3f}"],
            covered,
        ]
    else:
        commoner = max(table["observed"].mean(), 1 - table["observed"].mean())
        rows = [
            ["Rows classified correctly", f"{(errors.abs() < 0.5).mean():.1%}"],
            ["Rows of the commoner label", f"{commoner:.1%}"],
            ["Brier score", number(float(np.square(errors).mean()))],
        ]
    rows += [
        ["Mean log predictive density", f"{densities.mean():.3f} ± {densities.sem():.3f}"],
        ["Rows too influential to check reliably", f"{(~table['reliable']).sum():,}"],
    ]
    footnote = f"From {len(table):,} scattered rows of {n:,}." if len(table) < n else ""
    return Table("Each row predicted from the others", ["measure", "value"], "<>", rows, footnote)


def _settings(settings: Settings) -> str:
    """The call that states the prior, with the keywords that differ from their defaults."""
    plain = Settings().values()
    changed = [f"{name}={value!r}" for name, value in described(settings).items() if value != plain[name]]
    return printable(f"AddGP({', '.join(changed)})")
