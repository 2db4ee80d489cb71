"""The model as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from addgp.data import Response
from addgp.data.columns import numbers
from addgp.data.estimator import TableEstimator
from addgp.data.outcome import times
from addgp.data.tables import as_frame, as_series, plain
from addgp.likelihoods import Bernoulli, Categorical, Survival, likelihood_of
from addgp.model import AddGP
from addgp.prior.settings import ADAPTIVE, REPLACED


@dataclass(eq=False, repr=False)
class _Estimator(TableEstimator):
    prior: str | AddGP = "adaptive"
    _: KW_ONLY
    D0: int | None = None
    kernel: Any = None
    K0: int | None = None
    k_ratio: float | None = None
    a1: float | None = None
    a2: float | None = None
    l_scale: float | None = None
    mu_scale: float | None = None
    bounds: Any = None
    always: Any = None
    groups: Any = None
    main_only: Any = None
    linear_only: Any = None
    limits: Any = None
    as_is: Any = None
    warp: bool | str | None = None
    linear: bool | None = None
    many_way: bool | str | None = None
    curves: bool | None = None
    draws: int | None = None
    warmup: int | None = None
    chains: int | None = None
    engine: str = "auto"
    device: Any = "cpu"
    n_jobs: int | None = None
    progress: bool | None = False
    warm_start: bool = False
    random_state: Any = None

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column, the probability that it matters. Confounders and groups are always in, and have 1."""
        check_is_fitted(self)
        found = self.posterior_.importance()["probability"].to_dict()
        return np.array([found.get(label, 1.0) for label in self.posterior_.encoder.columns])

    def _model(self, **fixed: Any) -> AddGP:
        parameters = self.get_params(deep=False)
        given = {f.name: parameters[f.name] for f in fields(AddGP) if parameters.get(f.name) is not None} | fixed
        if isinstance(self.prior, AddGP):
            return replace(self.prior, **_turned_off(self.prior, given) | given)
        if self.prior not in ("adaptive", "paper"):
            raise ValueError(f'prior must be "adaptive", "paper" or an AddGP; got {self.prior!r}.')
        return AddGP.adaptive(**given) if self.prior == "adaptive" else AddGP(**given)

    def _sample(self, model: AddGP, X: Any, y: Any, **rows: Any) -> Self:
        seed = self.random_state
        self.posterior_: Any = model.sample(
            X,
            y,
            draws=self.draws,
            warmup=self.warmup,
            chains=self.chains,
            seed=int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed,
            n_jobs=self.n_jobs,
            progress=self.progress,
            engine=self.engine,
            device=self.device,
            start=getattr(self, "posterior_", None) if self.warm_start else None,
            **rows,
        )
        return self


def _turned_off(prior: AddGP, given: dict[str, Any]) -> dict[str, Any]:
    """What `AddGP.adaptive` would leave out of the preset for these keywords, and any law that stands in for one."""
    plain_prior, names = AddGP().values(), {name for keyword in given for name in REPLACED.get(keyword, ())}
    return {k: plain_prior[k] for k in names if plain_prior[k] is None or getattr(prior, k) == ADAPTIVE[k]}


@dataclass(eq=False, repr=False, kw_only=True)
class AddGPRegressor(RegressorMixin, _Estimator):
    """Additive Gaussian process regression. X may hold text, categories, dates and missing values.

    The keywords from `D0` to `curves` and from `likelihood` to `transform_y` are those of `AddGP`; None keeps the
    prior's value. Those from `draws` to `progress` are those of `AddGP.sample`.

    Attributes:
        prior: "adaptive", the preset for real tables; "paper"; or an `AddGP` with any settings.
        warm_start: Whether a new fit continues from the last states of the previous one.
        random_state: An integer, a NumPy `Generator` or a `RandomState`.
        posterior_: The fitted `Posterior`.
    """

    likelihood: Any = None
    sigma_range: tuple[float, float] | None = None
    standardize: bool | None = None
    merge_copies: bool | None = None
    floor_at_zero: bool | None = None
    transform_y: bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Sample the posterior. `sample_weight` holds precisions, and a row of weight zero is left out."""
        model = self._model()
        if isinstance(law := likelihood_of(model.likelihood), Bernoulli | Categorical | Survival):
            other = AddGPSurvival if isinstance(law, Survival) else AddGPClassifier
            raise ValueError(f"likelihood={law.name!r} is not for regression. Use {other.__name__}.")
        X, y = self._checked(X, reset=True), self._target(y)
        if sample_weight is not None:
            weights = as_series(sample_weight, "sample_weight", X)
            used = numbers(weights, "sample_weight") != 0
            if not used.any():
                raise ValueError("Every sample_weight is zero. Give some rows a weight above zero.")
            if not used.all():
                y, sample_weight = as_series(y, "y", X).to_numpy()[used], weights.to_numpy()[used]
                offset = None if offset is None else as_series(offset, "offset", X).to_numpy()[used]
                X = as_frame(X)[0][used] if hasattr(X, "columns") else X[used]
        return self._sample(model, X, y, weights=sample_weight, offset=offset)

    def predict(self, X: Any, return_std: bool = False, offset: Any = None) -> Any:
        """The posterior mean of E[y | x], and with `return_std` its posterior sd, which leaves out the noise."""
        X = self._checked(X, reset=False)
        return self.posterior_.predict(X, return_std, offset=offset)

    def predict_interval(self, X: Any, level: float = 0.95, noise: bool = True, offset: Any = None) -> Any:
        """`(lower, upper)` for a new response, or for E[y | x] with `noise=False`."""
        X = self._checked(X, reset=False)
        return self.posterior_.interval(X, level, noise, offset=offset)

    def predict_quantiles(self, X: Any, q: Any, offset: Any = None) -> np.ndarray:
        """Rows × `q`: quantiles of a new response."""
        X = self._checked(X, reset=False)
        return self.posterior_.quantile(X, q, offset=offset)


@dataclass(eq=False, repr=False, kw_only=True)
class AddGPClassifier(ClassifierMixin, _Estimator):
    """Additive Gaussian process classification, with a logit link for two labels and a softmax for more.

    It takes the keywords of `AddGPRegressor`, except those from `likelihood` to `transform_y`.

    Attributes:
        event: Of two labels, the one whose probability `posterior_` describes. The default is `classes_[1]`.
        ordered: Whether the labels have an order: that of an ordered categorical, or of whole numbers.
        classes_: The labels, sorted. The columns of `predict_proba` follow them, whatever `event` is.
        posterior_: The fitted `Posterior`.
    """

    event: Any = None
    ordered: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior."""
        X, y = self._checked(X, reset=True), self._target(y)
        labels = np.asarray(y)
        if not pd.isna(labels).any() and type_of_target(labels, "y", raise_unknown=True) == "continuous":
            raise ValueError("Unknown label type: y is continuous. Pass labels, or use AddGPRegressor.")
        classes = Response.of_classes(as_series(y, "y", X)).labels if len(labels) > 1 else [None]
        if self.ordered or len(classes) > 2:
            model = self._model(likelihood="ordinal" if self.ordered else "categorical")
        else:
            model = self._model(likelihood="bernoulli", event=classes[-1] if self.event is None else self.event)
        self._sample(model, X, y)
        originals = {plain(label): label for label in np.unique(labels)}
        self.classes_ = np.array([originals[label] for label in classes], dtype=labels.dtype)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each of `classes_`: rows × classes."""
        X = self._checked(X, reset=False)
        frame = self.posterior_.predict_proba(X)
        chances = frame.to_numpy()[:, [list(frame).index(plain(label)) for label in self.classes_]]
        return chances / chances.sum(1, keepdims=True)  # an ordered categorical may have levels that no row has

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


@dataclass(eq=False, repr=False)
class AddGPSurvival(_Estimator):
    """Additive Gaussian process survival analysis, with the methods of scikit-survival's estimators.

    It takes the keywords of `AddGPRegressor`, except those from `likelihood` to `transform_y`.

    Attributes:
        unique_times_: The distinct training times.
        posterior_: The fitted `Posterior`.
    """

    def fit(self, X: Any, y: Any, entry: Any = None) -> Self:
        """Sample the posterior. `y` is a structured array of (event, time), and `entry` has any late entry times."""
        self._sample(self._model(likelihood="survival"), self._checked(X, reset=True), y, entry=entry)
        self.unique_times_ = np.unique(self.posterior_.record.problem.data.y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A risk score: the expected time lost to the event before follow-up ends."""
        X = self._checked(X, reset=False)
        return self.posterior_.response.periods.end - self.posterior_.predict(X)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A function of time for each row, or with `return_array` their values at `unique_times_`."""
        X = self._checked(X, reset=False)
        return self._curves(self.posterior_.survival(X, self.unique_times_), return_array, start=1.0)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """The same for minus the logarithm of survival."""
        return self._curves(-np.log(self.predict_survival_function(X, True).clip(1e-300)), return_array, start=0.0)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance index: the share of comparable pairs whose earlier event has the higher risk."""
        risks, outcome = self.predict(X), times(y, X)
        when = outcome.values.to_numpy(dtype=float)
        happened = np.ones(len(when), dtype=bool) if outcome.bounds is None else np.isfinite(outcome.bounds[:, 1])
        right = pairs = 0.0
        for row in np.flatnonzero(happened):
            later = risks[(when > when[row]) | ((when == when[row]) & ~happened)]
            right, pairs = right + (np.sign(risks[row] - later) + 1).sum() / 2, pairs + len(later)
        if not pairs:
            raise ValueError("y has no event that another row outlives, so no pair of rows can be compared.")
        return float(right / pairs)

    def _curves(self, values: np.ndarray, as_array: bool, start: float) -> np.ndarray:
        return values if as_array else np.fromiter((_Curve(self.unique_times_, row, start) for row in values), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(frozen=True, eq=False)
class _Curve:
    """It has the attributes of scikit-survival's `StepFunction`, and is straight between its points."""

    x: np.ndarray
    y: np.ndarray
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, time: Any) -> Any:
        if not np.all((np.asarray(time) >= 0) & (np.asarray(time) <= self.x[-1])):
            raise ValueError(f"The time must lie from 0 to {self.x[-1]:g}. posterior_.survival goes further.")
        return np.interp(time, np.append(0.0, self.x), np.append(self.start, self.y))
