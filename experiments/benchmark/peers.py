"""The peers. Each imports its library when it is set up, so that only fitting and predicting are timed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from experiments.benchmark.problems import Split, as_numbers


class Answer(NamedTuple):
    """Predictions, and what else can be asked once the clock has stopped."""

    mean: np.ndarray
    details: Callable[[], dict[str, float]] = dict


Method = Callable[[Split, int], Answer]


def median_ess(draws: np.ndarray) -> float:
    """The median bulk ESS over 100 rows, from rows × chains × draws."""
    from arviz_stats.base import array_stats

    return float(np.median(array_stats.ess(np.asarray(draws[:100], float))))


def dart(X: np.ndarray, y: np.ndarray, test_X: np.ndarray, seed: int, sweeps: int = 1000) -> Any:
    """One chain of bartz's DART, with `sweeps` discarded and as many kept."""
    from bartz.BART import gbart

    sigest = float(y.std()) if X.shape[1] >= len(y) else None
    options = {"sparse": True, "nskip": sweeps, "ndpost": sweeps, "printevery": None}
    return gbart(X, np.asarray(y, float), x_test=test_X, sigest=sigest, seed=seed, **options)


def dart_method(sweeps: int = 1000) -> Method:
    import bartz.BART  # noqa: F401

    def run(split: Split, seed: int) -> Answer:
        fit = dart(*as_numbers(split)[:3], seed=seed, sweeps=sweeps)
        return Answer(
            np.asarray(fit.yhat_test_mean), lambda: {"ess_f": median_ess(np.asarray(fit.yhat_test).T[:, None])}
        )

    return run


def stochtree_method() -> Method:
    from stochtree import BARTModel

    def run(split: Split, seed: int) -> Answer:
        X, y, test_X, _ = as_numbers(split)
        model = BARTModel()
        model.sample(X, y, X_test=test_X, general_params={"random_seed": seed, "num_threads": 1})
        return Answer(model.y_hat_test.mean(1), lambda: {"ess_f": median_ess(model.y_hat_test[:, None])})

    return run


def estimator_method(build: Callable[[int], Any]) -> Method:
    """A scikit-learn estimator, built from a seed. A classifier answers with the probability of a 1."""

    def run(split: Split, seed: int) -> Answer:
        X, y, test_X, _ = as_numbers(split)
        model = build(seed).fit(X, y)
        return Answer(model.predict_proba(test_X)[:, 1] if hasattr(model, "predict_proba") else model.predict(test_X))

    return run


def catboost_method(binary: bool = False) -> Method:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if binary else CatBoostRegressor
    return estimator_method(lambda seed: kind(random_seed=seed, verbose=0, thread_count=1, allow_writing_files=False))


def ebm_method(binary: bool = False) -> Method:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if binary else ExplainableBoostingRegressor
    return estimator_method(lambda seed: kind(random_state=seed, n_jobs=1))


def linear_method(penalty: str) -> Method:
    from sklearn import linear_model
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = {
        "ridge": linear_model.RidgeCV(np.logspace(-4, 4, 33)),
        "lasso": linear_model.LassoCV(),
        "logistic": linear_model.LogisticRegressionCV(scoring="neg_log_loss", max_iter=2000),
    }[penalty]
    return estimator_method(lambda seed: make_pipeline(StandardScaler(), model))


def ard_gp_method() -> Method:
    import torch
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def run(split: Split, seed: int) -> Answer:
        X, y, test_X = (torch.tensor(values, dtype=torch.float64) for values in as_numbers(split)[:3])
        model = SingleTaskGP(X, y[:, None], input_transform=Normalize(X.shape[1]))
        fit_gpytorch_mll_scipy(ExactMarginalLogLikelihood(model.likelihood, model), options={"maxiter": 60})
        return Answer(model.posterior(test_X).mean.detach().numpy()[:, 0])

    return run


def count_glm_method() -> Method:
    from scipy import stats
    from statsmodels.discrete.discrete_model import NegativeBinomial

    def run(split: Split, seed: int) -> Answer:
        X, y, test_X, target = as_numbers(split)
        _, values, directions = np.linalg.svd(X, full_matrices=False)
        basis = directions[values > 1e-8 * values[0]].T  # one-hot columns are collinear, and span the intercept
        fit = NegativeBinomial(y, X @ basis).fit(disp=0, maxiter=500)
        mean, size = fit.predict(test_X @ basis), 1 / fit.params[-1]
        return Answer(mean, lambda: {"log_density": stats.nbinom.logpmf(target, size, size / (size + mean)).mean()})

    return run
