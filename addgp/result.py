"""The object that `AddGP.sample` returns."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count
from addgp._util.delegation import delegate
from addgp._util.devices import device_name
from addgp.data import Encoder, Response
from addgp.data.events import class_code
from addgp.data.tables import Label
from addgp.interpret.checks import Checks
from addgp.interpret.contrasts import Contrasts
from addgp.interpret.convergence import Convergence
from addgp.interpret.credible_sets import credible_sets
from addgp.interpret.explanation import shap_explanation
from addgp.interpret.families import families
from addgp.interpret.findings import PLAIN_VIEW, Findings, View
from addgp.interpret.outliers import outliers
from addgp.interpret.pooled import PooledFindings
from addgp.interpret.shapes import Shapes
from addgp.interpret.shapley_effects import shapley_effects
from addgp.interpret.sobol import sobol, sobol_pairs
from addgp.interpret.structure import Structure
from addgp.mcmc.run import advance
from addgp.posterior.exact_gp import DrawGP
from addgp.posterior.prediction import Predictor
from addgp.posterior.survival import checked_times, survival, survival_interval
from addgp.posterior.tables import Tables
from addgp.posterior.unfamiliar import unfamiliar
from addgp.prior import Settings
from addgp.report.summary import Summary
from addgp.steering import needing_botorch
from addgp.storage.files import Record, load_records, save_records

# Matplotlib is imported on first use, so that fitting does not wait for it.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Posterior:
    """Draws from the posterior of an additive GP, and all that follows from them, in the user's units and labels.

    One that `addgp.pool` made has several `records`, and `record` is the first.
    """

    def __init__(self, record: Record, view: View = PLAIN_VIEW, others: Sequence[Record] = ()) -> None:
        self.record, self.records = record, [record, *others]
        self.findings = PooledFindings(self.records, view) if others else Findings(record, view)

    predict: Callable[..., Any] = delegate("findings.predictor", Predictor.predict)
    interval = delegate("findings.predictor", Predictor.interval)
    quantile = delegate("findings.predictor", Predictor.quantile)
    predict_proba = delegate("findings.predictor", Predictor.predict_proba)
    survival = delegate("findings.whole", survival)
    survival_interval = delegate("findings.whole", survival_interval)
    noise = delegate("findings.predictor", Predictor.noise)
    unfamiliar = delegate("findings.fit", unfamiliar)
    log_predictive_density = delegate("findings.predictor", Predictor.log_predictive_density)
    sample_predictive = delegate("findings.predictor", Predictor.sample_predictive)
    sample_functions = delegate("findings.predictor", Predictor.sample_functions)

    draws = property(delegate("findings.tables", Tables.draws))
    components = property(delegate("findings.tables", Tables.components))
    coefficient_draws = delegate("findings.tables", Tables.coefficient_draws)
    diagnostics = delegate("findings.convergence", Convergence.diagnostics)
    moves = delegate("findings.tables", Tables.moves)

    effects = delegate("findings.structure", Structure.effects)
    trends = delegate("findings.structure", Structure.trends)
    importance = delegate("findings.structure", Structure.importance)
    select = delegate("findings.structure", Structure.select)
    credible_sets = delegate("findings.structure", credible_sets)
    families = delegate("findings.structure", families)
    sobol = delegate("findings.structure", sobol)
    sobol_pairs = delegate("findings.structure", sobol_pairs)
    shapley_effects = delegate("findings.structure", shapley_effects)
    inclusion = delegate("findings.structure", Structure.inclusion)
    bayes_factors = delegate("findings.structure", Structure.bayes_factors)
    leading = delegate("findings.structure", Structure.leading)
    mean_shares = property(attrgetter("findings.structure.mean_shares"))
    response_variances = property(attrgetter("findings.structure.response_variances"))

    curve = delegate("findings.shapes", Shapes.curve)
    contributions = delegate("findings.shapes", Shapes.contributions)
    shap_values = delegate("findings.shapes", Shapes.shap_values)
    shap_explanation = delegate("findings.shapes", shap_explanation)
    axis = delegate("findings.shapes", Shapes.axis)
    slices = delegate("findings.shapes", Shapes.slices)
    effect_draws = delegate("findings.shapes", Shapes.effect_draws)
    supported = delegate("findings.shapes", Shapes.supported)

    contrast = delegate("findings.contrasts", Contrasts.contrast)
    joint_contrast = delegate("findings.contrasts", Contrasts.joint_contrast)
    single_contrasts = delegate("findings.contrasts", Contrasts.single_contrasts)
    contrast_ends = delegate("findings.contrasts", Contrasts.contrast_ends)
    coefficients = delegate("findings.contrasts", Contrasts.coefficients)

    outliers = delegate("findings.whole", outliers)
    loo = delegate("findings.checks", Checks.loo)
    leave_one_out = delegate("findings.checks", Checks.leave_one_out)
    to_arviz = delegate("findings.checks", Checks.to_arviz)

    @property
    def settings(self) -> Settings:
        """Every setting of the model that was fitted."""
        return self.record.problem.settings

    @property
    def encoder(self) -> Encoder:
        return self.findings.encoder

    @property
    def response(self) -> Response:
        return self.findings.response

    @property
    def event(self) -> Label:
        """The label whose probability `predict` gives, or None if it gives something else."""
        return self.findings.event

    @property
    def complete(self) -> bool:
        """False if sampling was interrupted."""
        return all(record.run.complete for record in self.records)

    def function(self, name: str) -> Posterior:
        """The same posterior, with draws, effects and curves that describe another of its likelihood's functions."""
        names = self.record.problem.law.functions
        if self.findings.whole.is_several:
            return self.about(label=name)
        if name not in names:
            raise ValueError(f"The model's functions are {', '.join(map(repr, names))}; got {name!r}.")
        return self._viewed(self.findings.view._replace(function=names.index(name)))

    def about(self, *, label: Label = None, time: float | None = None, horizon: float | None = None) -> Posterior:
        """The same posterior, with predictions, intervals, contrasts and plots about one quantity.

        Args:
            label: The probability of this class. For unordered classes, effects are then those on it alone.
            time: The probability of outliving this time.
            horizon: The restricted mean: the expected time without the event, up to this time.
        """
        whole, view = self.findings.whole, View(self.findings.view.function)
        if sum(given is not None for given in (label, time, horizon)) != 1:
            raise ValueError("about takes one of label, time and horizon.")
        if label is not None:
            if whole.response.classes is None or whole.response.is_binary:
                raise ValueError("label is for ordered or several classes. Of two, event= chooses one when fitting.")
            return self._viewed(view._replace(code=class_code(whole.response, label, "label")))
        name, value = ("horizon", horizon) if time is None else ("time", time)
        if np.iterable(value):
            raise ValueError(f"{name} must be one number; got {value!r}. survival(X, times) takes several.")
        return self._viewed(view._replace(**{name: float(checked_times(whole, value, name)[0])}))  # type: ignore[arg-type]

    def restricted_mean(self, X: Any, horizon: float, *, offset: Any = None) -> np.ndarray:
        """Each row's expected time without the event, up to `horizon`. `about(horizon=...)` has its intervals."""
        return self.about(horizon=horizon).predict(X, offset=offset)

    def _viewed(self, view: View) -> Posterior:
        other = object.__new__(Posterior)
        vars(other).update(vars(self), findings=self.findings.about(view))
        return other

    def suggest(self, n: int = 1, goal: str = "maximize", bounds: Any = None, seed: Any = None) -> pd.DataFrame:
        """`n` different new rows at which to run the experiment next, the most promising first. It needs BoTorch.

        Args:
            n: How many rows. Each is chosen knowing that the earlier ones will be run.
            goal: "maximize" or "minimize" for the greatest expected improvement in E[y | x], or "learn" for the
                greatest fall in its variance over the box.
            bounds: The box: one `(low, high)` for all numbers, a pair per column, or a dict from some columns to a
                pair, to one value, or to a list of levels. By default it has the model's `bounds` or else the training
                ranges, all levels, and confounders and groups at typical values. A column of whole numbers gets
                whole numbers.
            seed: An integer or a NumPy generator.
        """
        with needing_botorch("suggest"):
            from addgp.steering.suggestions import suggest

        return suggest(self.findings, n, goal, bounds, seed)

    def summary(self) -> Summary:
        """What was found, and whether the chains agree. Print it, show it in a notebook, or call its `to_dict()`."""
        return Summary.of(self.findings)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one HTML file that needs nothing else: findings, curves, fit and convergence."""
        from addgp.report.page import write_report

        write_report(self.findings, path, title)

    def plot_predictive(self, *columns: Label, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Data, mean and bands along one predictor, by default the leading one, or the mean over two.

        The other predictors sit at typical values, and the data are adjusted for them.
        """
        from addgp import plots

        return plots.plot_predictive(self.findings, columns, level, ax)

    def plot_effects(
        self,
        *terms: Any,
        given: Label = None,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        level: float = 0.95,
        figure: Figure | None = None,
    ) -> np.ndarray:
        """A panel of `curve` for each term, as in `plot_effects("a", ("a", "b"))`. The default is the leading nine.

        A pair shows its joint effect, main effects included, and nothing where it is far from the data.
        """
        from addgp import plots

        return plots.plot_effects(self.findings, terms, given, quantiles, level, figure)

    def plot_joint_contrast(
        self, columns: Any = None, *, start: float = 0.5, ax: Axes | None = None, **keywords: Any
    ) -> Axes:
        """The overall effect as all `columns` move together from the quantile `start` along the others.

        It takes the other keywords of `joint_contrast`, and has a series for each stratum of `by`.
        """
        from addgp import plots

        return plots.plot_joint_contrast(self.findings, columns, start, ax, **keywords)

    def plot_single_contrasts(
        self, columns: Any = None, *, rest: Any = 0.5, ax: Axes | None = None, **keywords: Any
    ) -> Axes:
        """A forest plot of `single_contrasts`, whose other keywords it takes. The default is the leading 20 columns.

        It has a series for each quantile in `rest`, as in `rest=[0.25, 0.5, 0.75]`, or for each stratum of `by`.
        """
        from addgp import plots

        return plots.plot_single_contrasts(self.findings, columns, rest, ax, **keywords)

    def plot_mixture(self, columns: Any = None, *, figure: Figure | None = None, **keywords: Any) -> np.ndarray:
        """The four figures of a mixture study, with the keywords that the contrasts share.

        They are the overall effect, each exposure's own, the same at low and high levels of the rest, and the leading
        exposure's curve at three quantiles of the next.
        """
        from addgp import plots

        return plots.plot_mixture(self.findings, columns, figure, **keywords)

    def plot_inclusion(self, top: int = 20, *, ax: Axes | None = None) -> Axes:
        """The leading predictors' probabilities from `importance`, with their posterior and prior `inclusion`."""
        from addgp import plots

        return plots.plot_inclusion(self.findings, top, ax)

    def plot_interactions(self, top: int = 12, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The leading interactions of any order, each with its share, interval and probability."""
        from addgp import plots

        return plots.plot_interactions(self.findings, top, level, ax)

    def plot_survival(self, X: Any = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The survival curves of up to six rows. The default is training rows of low, median and high risk."""
        from addgp import plots

        return plots.plot_survival(self.findings, X, level, ax)

    def plot_trace(self, *, figure: Figure | None = None) -> np.ndarray:
        """Each chain's draws of K, of the noise, and of f at one row."""
        from addgp import plots

        return plots.plot_trace(self.findings, figure)

    def plot_calibration(self, *, ax: Axes | None = None) -> Axes:
        """Leave-one-out coverage against level, or for classes frequency against probability. Grey is chance."""
        from addgp import plots

        return plots.plot_calibration(self.findings, ax)

    def plot_residuals(self, *, ax: Axes | None = None) -> Axes:
        """Leave-one-out residuals against predictions."""
        from addgp import plots

        return plots.plot_residuals(self.findings, ax)

    def extend(
        self, draws: int, *, n_jobs: int | None = None, progress: bool | None = None, device: Any = "cpu"
    ) -> Posterior:
        """A new posterior in which each chain has carried on for `draws` more draws."""
        check_count("draws", draws, 1)
        device = device_name(device)

        def extended(record: Record) -> Record:
            longer = replace(record.run, wanted_draws=record.run.kept + draws, most_draws=record.run.kept + draws)
            return replace(record, run=advance(replace(record.problem, device=device), longer, n_jobs, progress))

        return _posterior(list(map(extended, self.records)), self.findings.view)

    def to_gpytorch(self, draw: int = 0) -> DrawGP:
        """Row `draw` of `draws` as a GPyTorch `ExactGP`, from the user's units to the link scale."""
        count = len(self.findings.fit.draws)
        if not (isinstance(draw, Integral) and -count <= draw < count):
            raise ValueError(f"draw must be a row number of `draws`, from 0 to {count - 1}; got {draw!r}.")
        member, index = divmod(draw % count, count // len(self.records))
        return DrawGP(self.findings.members[member].whole, index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically. It holds the settings, the draws and the training rows, responses included."""
        save_records(self.records, path)

    def __reduce__(self) -> tuple[type[Posterior], tuple[Record, View, list[Record]]]:
        return Posterior, (self.record, self.findings.view, self.records[1:])

    def __repr__(self) -> str:
        run, problem = self.findings.fit.run, self.record.problem
        pooled = f", pooled from {len(self.records)} tables" * (len(self.records) > 1)
        event = f" for {self.findings.outcome_name}" * (self.event is not None)
        return (
            f"<Posterior: {problem.n:,} rows, {problem.domain.p:,} predictors, {problem.law.name}{event}, "
            f"{len(run.chains)} chains × {run.kept} draws{pooled}{'' if self.complete else ', incomplete'}>"
        )


def load(path: str | os.PathLike[str], *, kernel: Any = None, likelihood: Any = None, terms: Any = None) -> Posterior:
    """Read a file that `Posterior.save` wrote. It holds no code, so pass your own kernel, likelihood or terms again."""
    return _posterior(load_records(path, {"kernel": kernel, "likelihood": likelihood, "terms": terms}))


def pool(posteriors: Iterable[Posterior]) -> Posterior:
    """One posterior from fits of one model to multiply imputed copies of a table: their equal mixture.

    Each gives as many draws as the shortest has, so intervals hold the uncertainty of the imputations too.
    """
    members = list(posteriors) if np.iterable(posteriors) else []
    if not members or not all(isinstance(member, Posterior) for member in members):
        raise ValueError("pool takes a list of posteriors, one for each imputed table, as AddGP.sample returns them.")
    return _posterior([record for member in members for record in member.records])


def _posterior(records: list[Record], view: View = PLAIN_VIEW) -> Posterior:
    return Posterior(records[0], view, records[1:])
