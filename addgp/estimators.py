"""The model as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from addgp.data.columns import numbers
from addgp.data.estimator import TableEstimator
from addgp.data.tables import as_frame, as_series, plain
from addgp.likelihoods import Bernoulli, likelihood_of
from addgp.model import AddGP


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
    warp: bool | None = None
    linear: bool | None = None
    many_way: bool | str | None = None
    curves: bool | None = None
    draws: int | None = None
    warmup: int | None = None
    chains: int | None = None
    engine: str = "auto"
    device: str = "cpu"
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
            return replace(self.prior, **given)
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
    transform_y: bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Sample the posterior. `sample_weight` holds precisions, and a row of weight zero is left out."""
        model = self._model()
        if isinstance(likelihood_of(model.likelihood), Bernoulli):
            raise ValueError('likelihood="bernoulli" is for two labels. Use AddGPClassifier.')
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


@dataclass(eq=False, repr=False)
class AddGPClassifier(ClassifierMixin, _Estimator):
    """Additive Gaussian process classification of two labels, with a logit link.

    It takes the keywords of `AddGPRegressor`, except those from `likelihood` to `transform_y`.

    Attributes:
        classes_: The two labels, sorted.
        posterior_: The fitted `Posterior`. It predicts the probability of `classes_[1]`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior."""
        model = self._model(likelihood="bernoulli")
        X, y = self._checked(X, reset=True), self._target(y)
        labels = np.asarray(y)
        if not pd.isna(labels).any():  # a missing value gets the model's own message, which names its row
            kind = type_of_target(labels, input_name="y", raise_unknown=True)
            if kind != "binary":
                raise ValueError(
                    f"Only binary classification is supported, and y is {kind}. Merge its values into two labels, "
                    "or use sklearn.multiclass.OneVsRestClassifier."
                )
        self._sample(model, X, y)
        originals = {plain(label): label for label in np.unique(labels)}
        self.classes_ = np.array([originals[label] for label in self.posterior_.response.classes], dtype=labels.dtype)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each of `classes_`: rows × 2."""
        X = self._checked(X, reset=False)
        probability = self.posterior_.predict(X)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> np.ndarray:
        """The more probable label."""
        more_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[more_probable]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
