"""Every method by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from experiments.benchmark import peers
from experiments.benchmark.peers import Answer, Method
from experiments.benchmark.problems import Split, as_numbers


def addgp_method(adaptive: bool, likelihood: str | None = None, twice: bool = False, **options: Any) -> Method:
    from addgp import AddGP

    model = (AddGP.adaptive if adaptive else AddGP)(likelihood=likelihood)

    def run(split: Split, seed: int) -> Answer:
        posterior = model.sample(split.X, split.y, seed=seed, progress=False, **options)

        def details() -> dict[str, float]:
            table, y = posterior.diagnostics(), split.target
            if isinstance(split.X, np.ndarray):  # a synthetic target has no noise yet
                y = y + np.random.default_rng([seed, 1]).normal(size=len(y))
            lower, upper = posterior.interval(split.test_X, 0.9)
            drawn = posterior.sample_functions()(split.test_X[:100]).T
            return {
                "coverage": np.mean((lower <= y) & (y <= upper)),
                "log_density": posterior.log_predictive_density(split.test_X, y).mean(),
                "r_hat": table["r_hat"].drop("K").max(),
                "ess_sigma": table["ess"].get("sigma", np.nan),
                "ess_shares": table["ess"]["shares"],
                "probability_error": table["probability_error"]["shares"],
                "ess_f_training": table["ess"]["f"],
                "many_way": float("rough" in posterior.draws),
                "seed_difference": largest_difference(
                    posterior, model.sample(split.X, split.y, seed=seed + 1, progress=False)
                )
                if twice
                else np.nan,
                "ess_f": peers.median_ess(drawn.reshape(len(drawn), posterior.draws["chain"].nunique(), -1)),
            }

        return Answer(posterior.predict(split.test_X), details)

    return run


def largest_difference(first: Any, second: Any) -> float:
    """Between two fits, in any probability of `importance` or `effects`."""
    terms = [fit.effects().set_index("term")["probability"] for fit in (first, second)]
    predictors = first.importance()["probability"] - second.importance()["probability"]
    return float(np.max([0.0, *predictors.abs(), *terms[0].sub(terms[1], fill_value=0).abs()]))


def extra_trees_method() -> Method:
    def run(split: Split, seed: int) -> Answer:
        share = 0.15 if as_numbers(split).X.shape[1] >= 100 else 0.5
        trees = partial(ExtraTreesRegressor, 200, min_samples_leaf=2, max_features=share)
        return peers.estimator_method(lambda seed: trees(random_state=seed))(split, seed)

    return run


def compound_method() -> Method:
    from addgp.compound import CompoundRegressor

    return peers.estimator_method(lambda seed: CompoundRegressor(random_state=seed))


METHODS: dict[str, Callable[[], Method]] = {
    "addgp": lambda: addgp_method(False),
    "addgp 1×(10+5)": lambda: addgp_method(False, chains=1, warmup=10, draws=5),
    "addgp 1×(20+25)": lambda: addgp_method(False, chains=1, warmup=20, draws=25),
    "addgp 2×(30+60)": lambda: addgp_method(False, chains=2, warmup=30, draws=60),
    "adaptive": lambda: addgp_method(True),
    "adaptive 1×(10+10)": lambda: addgp_method(True, chains=1, warmup=10, draws=10),
    "adaptive, two seeds": lambda: addgp_method(True, twice=True),
    "adaptive, 2 jobs": lambda: addgp_method(True, n_jobs=2),
    "adaptive student": lambda: addgp_method(True, "student"),
    "adaptive bernoulli": lambda: addgp_method(True, "bernoulli"),
    "adaptive counts": lambda: addgp_method(True, "negative_binomial"),
    "compound": compound_method,
    "DART": peers.dart_method,
    "DART 250": lambda: peers.dart_method(250),
    "stochtree": peers.stochtree_method,
    "CatBoost": peers.catboost_method,
    "CatBoost classifier": lambda: peers.catboost_method(binary=True),
    "extra trees": extra_trees_method,
    "EBM": peers.ebm_method,
    "EBM classifier": lambda: peers.ebm_method(binary=True),
    "ARD GP": peers.ard_gp_method,
    "ridge": lambda: peers.linear_method("ridge"),
    "lasso": lambda: peers.linear_method("lasso"),
    "logistic": lambda: peers.linear_method("logistic"),
    "count GLM": peers.count_glm_method,
}
