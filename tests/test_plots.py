"""Plots show the numbers that the tables give, in the user's names, for every kind of column and response."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, pyplot
from matplotlib.axes import Axes
from matplotlib.text import Text

from addgp import AddGP
from addgp.plots import fonts
from tests.findings_cases import LIKELIHOODS, fitted, noise_fit, quick, table

PLOTS = ["predictive", "effects", "inclusion", "interactions", "trace", "calibration", "residuals"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")


def drawn_texts(axes):
    """Render the figure. The fixtures' names are not valid mathematics, so this fails if one is read as such."""
    first = np.ravel(axes)[0]
    assert isinstance(first, Axes)
    first.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return {text.get_text() for text in first.figure.findobj(Text)}


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_each_plot_works_without_arguments(likelihood, name):
    settings = dict(matplotlib.rcParams)
    axes = getattr(fitted(likelihood), f"plot_{name}")()
    assert drawn_texts(axes)
    assert all(ax.has_data() for ax in np.ravel(axes))
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_works_when_nothing_was_found(name):
    assert drawn_texts(getattr(noise_fit(), f"plot_{name}")())


def test_names_and_levels_stay_plain_text():
    posterior = fitted("gaussian")
    axes = posterior.plot_effects("$x$", "a:b", ("Größe", "a:b"), ("<b>", "when"), ("flag", "a:b"), "<b>")
    assert drawn_texts(axes) >= {"$x$", "a:b", "Größe", "<b>", r"$\red$", "_green", "<i>blue", " missing"}
    assert {text.get_text() for text in axes[2].get_legend().get_texts()} == {r"$\red$", "_green", "<i>blue"}
    assert "a:b × Größe" in drawn_texts(posterior.plot_interactions())
    assert r"$\out$ <u>" in drawn_texts(posterior.plot_predictive("a:b", "when"))
    named = [text for text in posterior.plot_inclusion().get_yticklabels() if text.get_text() == "$x$"]
    assert [text.get_parse_math() for text in named] == [False]


def test_effect_lines_are_the_curves():
    posterior = fitted("gaussian")
    (ax,) = posterior.plot_effects("Größe")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), posterior.curve("Größe")[["Größe", "mean"]])
    (ax,) = posterior.plot_effects("$x$", given="Größe", quantiles=[0.2, 0.8])
    expected = posterior.curve("$x$", given="Größe", quantiles=[0.2, 0.8])["mean"].to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(np.transpose([line.get_ydata() for line in ax.lines[:2]]), expected)


def test_the_predictive_line_and_bands_are_the_predictions():
    rng = np.random.default_rng(0)
    x = rng.uniform(100, 200, 80)
    y = 50 + 10 * np.sin(x / 15) + rng.normal(size=80)
    posterior = quick(AddGP(), x[:, None], y)
    ax = posterior.plot_predictive(level=0.8)
    line, data = ax.lines
    grid = line.get_xdata()[:, None]
    np.testing.assert_allclose(line.get_ydata(), posterior.predict(grid))
    np.testing.assert_allclose(data.get_xydata(), np.column_stack([x, y]))
    heights, (lower, upper) = ax.collections[1].get_paths()[0].vertices[:, 1], posterior.interval(grid, 0.8)
    np.testing.assert_allclose([heights.min(), heights.max()], [lower.min(), upper.max()], atol=0.05)


@pytest.mark.parametrize("likelihood", ["gaussian", "student"])
def test_adjusted_data_lie_about_the_predictive_line(likelihood):
    line, data = fitted(likelihood).plot_predictive("Größe").lines
    residuals = data.get_ydata() - np.interp(data.get_xdata(), *line.get_data())
    assert abs(np.median(residuals)) < 0.1
    assert np.std(residuals) < 0.4 * table(likelihood)[1].std()


def test_rankings_stay_short_with_many_predictors():
    ax = noise_fit().plot_inclusion()
    assert len(ax.get_yticklabels()) == 20
    assert "other 280 predictors" in ax.get_xlabel()


def test_many_levels_durations_and_long_names():
    rng, long = np.random.default_rng(0), "a very long name " * 10
    X = pd.DataFrame({long: rng.integers(40, size=300), "wait": pd.to_timedelta(rng.uniform(0, 9, 300), "D")})
    y = X[long] % 2 + X["wait"].dt.days / 3 + 0.2 * rng.normal(size=300)
    posterior = quick(AddGP(), X.astype({long: "category"}), y, draws=10)
    levels, wait, both = axes = posterior.plot_effects(long, "wait", (long, "wait"))
    assert "wait (days)" in drawn_texts(axes)
    assert levels.get_xlabel().endswith("(15 commonest of 40)") and len(levels.get_xlabel()) < 60
    assert wait.lines[0].get_xdata().max() == pytest.approx(X["wait"].max() / pd.Timedelta(days=1))
    assert len(both.get_yticklabels()) == 15


def test_a_column_whose_only_information_is_its_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"seen": rng.choice([1, np.nan], 80), "x": rng.uniform(size=80)})
    posterior = quick(AddGP(), X, X["seen"].isna() * X["x"] + 0.05 * rng.normal(size=80), draws=10)
    assert "(missing)" in drawn_texts(posterior.plot_effects(("seen", "x")))
    assert "x" in drawn_texts(posterior.plot_predictive("seen", "x"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.plot_predictive("whem"), "Did you mean 'when'"),
        (lambda p: p.plot_predictive("when", "$x$", "<b>"), "one or two"),
        (lambda p: p.plot_effects(("when", "$x$", "<b>")), "one or two"),
        (lambda p: p.plot_effects("when", given="when"), "other predictor"),
        (lambda p: p.plot_inclusion(0), "top"),
    ],
)
def test_a_bad_request_opens_no_figure(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted("gaussian"))
    assert not pyplot.get_fignums()


@pytest.fixture
def installed_fonts(monkeypatch):
    """The files of a machine that has no font but Matplotlib's own, and those that a test adds."""
    manager, files = font_manager.fontManager, []
    monkeypatch.setattr(manager, "ttflist", [f for f in manager.ttflist if matplotlib.get_data_path() in f.fname])
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    fonts._installed.cache_clear()
    yield files
    fonts._installed.cache_clear()


def write_font(path, characters):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0)), pen.lineTo((500, 800)), pen.lineTo((900, 0)), pen.closePath()
    glyphs = dict.fromkeys([".notdef", "mark"], pen.glyph())
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "mark"))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": path.stem, "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


def test_other_scripts_take_any_installed_font_that_has_them(installed_fonts, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"气温": rng.uniform(size=60), "토양": rng.choice(["すな", "粘土"], 60)})
    y = (X["气温"] * (X["토양"] == "すな") + 0.05 * rng.normal(size=60)).rename("产量")
    posterior = quick(AddGP(), X, y, chains=1, draws=5)
    with pytest.warns(fonts.MissingFontWarning, match="Noto Sans CJK"):
        posterior.plot_inclusion()
    posterior.report(tmp_path / "report.html")  # which needs no font, and so does not warn

    installed_fonts += [
        write_font(tmp_path / "Han.ttf", "气温すな粘土产量"),
        write_font(tmp_path / "Hangul.ttf", "토양"),
    ]
    fonts._installed.cache_clear()
    # Matplotlib warns of each character that it cannot draw, and here a warning is an error.
    assert drawn_texts(posterior.plot_effects("토양", ("气温", "토양"))) >= {"气温", "토양", "すな", "effect on 产量"}
    assert "气温 × 토양" in drawn_texts(posterior.plot_interactions())
    assert "产量" in drawn_texts(posterior.plot_predictive("气温", "토양"))
