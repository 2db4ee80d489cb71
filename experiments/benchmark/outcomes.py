"""python -m experiments.benchmark.outcomes [STUDY ...]: the other outcomes, beside their peers in one run."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn import datasets
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from addgp import AddGP, AddGPClassifier, AddGPSurvival
from experiments.benchmark.problems import friedman, synthetic

Row = dict[str, Any]
SURVIVAL_TABLES = ["veterans_lung_cancer", "whas500", "gbsg2", "aids", "breast_cancer"]
BUNDLED_TABLES = {"iris": datasets.load_iris, "wine": datasets.load_wine}
CLASS_TARGETS = {"autompg": "origin", "meuse": "ffreq", "cps_wages": "occupation"}
ORDERED_TARGETS = {"wine_red": "quality", "student_por": "G3"}


@dataclass(frozen=True)
class Options:
    data: Path
    folds: int  # how many of the five are run
    rows: int | None
    tables: list[str] | None
    skip: list[str]
    lengths: dict[str, Any]

    def splits(self, name: str, n: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        folds = KFold(5, shuffle=True, random_state=0).split(np.arange(n))
        for fold, (train, test) in enumerate(islice(folds, self.folds if name in (self.tables or [name]) else 0)):
            yield fold, np.random.default_rng(fold).permutation(train)[: self.rows], test


def survival(options: Options) -> Iterator[Row]:
    """The integrated Brier score, from the 10th to the 80th percentile of the times."""
    import sksurv.datasets
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
    from sksurv.metrics import integrated_brier_score

    for name in SURVIVAL_TABLES:
        X, y = getattr(sksurv.datasets, f"load_{name}")()
        first, last = np.quantile(y[y.dtype.names[1]], [0.1, 0.8])
        times = np.linspace(first, last, 30)
        for fold, train, test in options.splits(name, len(y)):
            methods = {
                "addgp": AddGPSurvival(random_state=fold, **options.lengths),
                "Coxnet": _Coxnet(),
                "forest": RandomSurvivalForest(random_state=fold),
                "boosting": GradientBoostingSurvivalAnalysis(random_state=fold),
            }
            for method, model, rows, seconds in _fitted(methods, X, y, train, options):
                curves = np.array([curve(times) for curve in model.predict_survival_function(rows.iloc[test])])
                score = integrated_brier_score(y, y[test], curves, times)
                yield {"table": name, "method": method, "score": score, "seconds": seconds}


def classes(options: Options) -> Iterator[Row]:
    """Log loss. A test row whose class no training row has is left out, for every method."""
    from catboost import CatBoostClassifier
    from interpret.glassbox import ExplainableBoostingClassifier

    for name in (*BUNDLED_TABLES, *CLASS_TARGETS, *ORDERED_TARGETS):
        if name in BUNDLED_TABLES:
            X, y = BUNDLED_TABLES[name](return_X_y=True, as_frame=True)
        else:
            X = pd.read_csv(options.data / f"{name}.csv")
            y = X.pop((CLASS_TARGETS | ORDERED_TARGETS)[name])
        y = np.asarray(y)
        for fold, train, test in options.splits(name, len(y)):
            logistic = LogisticRegressionCV(cv=KFold(5), scoring=_log_score, max_iter=1000)
            methods = {
                "addgp": AddGPClassifier(ordered=name in ORDERED_TARGETS, random_state=fold, **options.lengths),
                "CatBoost": CatBoostClassifier(verbose=0, random_seed=fold, thread_count=1, allow_writing_files=False),
                "EBM": ExplainableBoostingClassifier(random_state=fold, n_jobs=1),
                "logistic": make_pipeline(StandardScaler(), logistic),
            }
            known = test[np.isin(y[test], y[train])]
            for method, model, rows, seconds in _fitted(methods, X, y, train, options):
                score = log_loss(y[known], model.predict_proba(rows.iloc[known]), labels=np.unique(y[train]))
                yield {"table": name, "method": method, "score": score, "seconds": seconds}


def censoring(options: Options) -> Iterator[Row]:
    """RMSE against Friedman's function with 30% of y censored, and whether the same terms are found."""
    for seed in range(options.folds):
        X, y, new, truth = synthetic("friedman", options.rows or 500, 20, seed)
        low, lowest, highest, high = np.quantile(y, [0.3, 0.15, 0.85, 0.7])
        limits = {"none": (-np.inf, np.inf), "left": (low, np.inf), "right": (-np.inf, high), "both": (lowest, highest)}
        found = {}
        for side, (floor, ceiling) in limits.items():
            bounds = np.where(y < floor, -np.inf, y.clip(max=ceiling)), np.where(y > ceiling, np.inf, y.clip(floor))
            posterior, seconds = _timed(
                partial(AddGP.adaptive().sample, X, y, censored=bounds, seed=seed, **options.lengths)
            )
            found[side] = set(posterior.effects().query("probability > 0.5")["term"])
            error = np.sqrt(np.mean((posterior.predict(new) - truth) ** 2))
            yield {
                "table": "friedman",
                "method": side,
                "score": error,
                "seconds": seconds,
                "same terms": found[side] == found["none"],
            }


def speed(options: Options) -> Iterator[Row]:
    """Seconds for each latent function, over those of the Gaussian fit to the same signal."""
    for seed in range(options.folds):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(n := options.rows or 500, 20))
        f = stats.zscore(friedman(X))
        noisy, times = f + rng.normal(0, 0.5, n), rng.exponential(np.exp(f))
        outcomes = {
            "gaussian": ("gaussian", noisy),
            "censored": (None, np.where(noisy < -0.6, "<-0.6", noisy.astype(object))),
            "positive": ("positive", rng.gamma(4, np.exp(f))),
            "with zeros": ("positive", rng.gamma(4, np.exp(f)) * (rng.random(n) < special.expit(1 + f))),
            "ordinal": ("ordinal", np.digitize(noisy, [-1, -0.3, 0.3, 1])),
            "categorical": ("categorical", rng.gumbel(np.outer(f, [-2, 0, 2])).argmax(1)),
            "survival": ("survival", pd.DataFrame({"event": times < 2, "time": times.clip(max=2)})),
        }
        each = {}
        for name, (likelihood, y) in outcomes.items():
            posterior, seconds = _timed(
                partial(AddGP.adaptive(likelihood=likelihood).sample, X, y, seed=seed, **options.lengths)
            )
            each[name] = seconds / len(posterior.record.problem.priors)
            yield {"table": "friedman", "method": name, "score": each[name] / each["gaussian"], "seconds": seconds}


class _Coxnet:
    """With its penalty chosen by three-fold cross-validation."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        from sksurv.linear_model import CoxnetSurvivalAnalysis

        self.scaler = StandardScaler().fit(X)
        rows, model = self.scaler.transform(X), CoxnetSurvivalAnalysis(n_alphas=12, alpha_min_ratio=0.02)
        grid = {"alphas": [[alpha] for alpha in model.fit(rows, y).alphas_]}
        self.search = GridSearchCV(model.set_params(fit_baseline_model=True), grid, cv=3, error_score=0.5).fit(rows, y)

    def predict_survival_function(self, X: pd.DataFrame) -> np.ndarray:
        return self.search.best_estimator_.predict_survival_function(self.scaler.transform(X))


def _log_score(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """scikit-learn's own refuses a fold that lacks a class."""
    chances = (model.predict_proba(X) * (model.classes_ == y[:, None])).sum(1)
    return float(np.log(chances.clip(1e-6)).mean())


def _fitted(
    methods: dict[str, Any], X: pd.DataFrame, y: np.ndarray, train: np.ndarray, options: Options
) -> Iterator[tuple[str, Any, pd.DataFrame, float]]:
    """Each method with the table as it reads it. Peers get one-hot columns and the training medians."""
    coded = pd.get_dummies(X, dtype=float)
    coded = pd.DataFrame(SimpleImputer(strategy="median").fit(coded.iloc[train].to_numpy()).transform(coded.to_numpy()))
    for method, model in methods.items():
        if method not in options.skip:
            rows = X if method == "addgp" else coded
            yield method, model, rows, _timed(partial(model.fit, rows.iloc[train], y[train]))[1]


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


STUDIES = {study.__name__: study for study in (survival, classes, censoring, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.outcomes", description=__doc__)
    add = parser.add_argument
    add("studies", nargs="*", default=list(STUDIES), help=f"any of {', '.join(STUDIES)}")
    add("--data", type=Path, default=Path("data"), help="the folder of the real tables")
    add("--folds", type=int, default=5, help="how many of the five folds, or how many seeds")
    add("--rows", type=int, help="at most this many training rows")
    add("--tables", nargs="+", help="only these tables")
    add("--skip", nargs="+", default=[], help="leave these methods out")
    for name in ("chains", "warmup", "draws"):
        add(f"--{name}", type=int, help="in place of addgp's default")
    args = parser.parse_args()
    if unknown := set(args.studies) - STUDIES.keys():
        parser.error(f"there is no study {min(unknown)!r}; choose from {', '.join(STUDIES)}")
    lengths = {name: getattr(args, name) for name in ("chains", "warmup", "draws")}
    options = Options(args.data, args.folds, args.rows, args.tables, args.skip, lengths)
    warnings.simplefilter("ignore")
    for name in args.studies:
        rows = []
        for row in STUDIES[name](options):
            rows.append(row)
            print(*row.values(), sep="\t", file=sys.stderr)  # a whole study takes long
        means = pd.DataFrame(rows).groupby(["table", "method"], sort=False).mean()
        print(f"\n{STUDIES[name].__doc__}\n{means.to_string(float_format='{:.4g}'.format)}", flush=True)
        if "addgp" in (scores := means["score"].unstack()):
            ratios = scores.pop("addgp") / scores.min(axis=1)
            print(f"addgp over the best peer for each table: {stats.gmean(ratios):.3f}, at worst {ratios.max():.3f}")


if __name__ == "__main__":
    main()
