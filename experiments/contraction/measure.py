"""Simulate one data set, fit one method to it, and measure the error."""

import time
import warnings
from typing import Any

import numpy as np

from addgp import AddGP, ConvergenceWarning
from addgp.compound import CompoundRegressor
from addgp.truths import Truth, make_truth
from experiments.harness.design import stream

ADD_GP, ORACLE, ORDINARY, SINGLE = "add-GP", "oracle GP", "GP on all predictors", "one GP on the true predictors"
AGGREGATE = "aggregate"
TEST_ROWS = 2000


def measure(
    *,
    seed: int,
    replicate: int,
    method: str,
    n: int,
    p: int,
    alpha: list[float],
    d: list[int],
    lam: list[float],
    sigma: float,
    kind: str,
    D0: int,
    K0: int,
    sweeps: int,
    engine: str,
) -> dict[str, float]:
    """The squared L2 `risk` of the posterior mean under uniform predictors, and the posterior's `radius`.

    The function depends on the seed alone, so a curve follows one function. Every method sees the same data.
    """
    truth = make_truth(p, alpha, d, lam, kind=kind, norm="l2", seed=seed)
    rng = stream(seed, replicate, n, p, alpha, d, lam, sigma, kind)
    X, test = rng.random((n, p)), rng.random((TEST_ROWS, p))
    f, target = truth(X), truth(test)
    y = f + sigma * rng.standard_normal(n)

    start = time.process_time()
    if method == AGGREGATE:
        estimate = CompoundRegressor(max_size=D0, bounds=(0, 1), random_state=rng).fit(X, y).predict(test)
        return {"risk": np.mean((estimate - target) ** 2), "cpu_seconds": time.process_time() - start}
    model = AddGP(D0=D0, K0=K0, bounds=(0, 1), standardize=False, structure=_structure(method, truth))
    with warnings.catch_warnings():
        # A mean needs far fewer draws than the diagnostics ask for. The `causes` experiment checks that these suffice.
        warnings.simplefilter("ignore", ConvergenceWarning)
        posterior = model.sample(X, y, draws=sweeps, warmup=sweeps, chains=1, seed=rng, engine=engine, progress=False)
    risk = np.mean((posterior.predict(test) - target) ** 2)
    seconds = time.process_time() - start
    errors = posterior.sample_functions(int(rng.integers(2**31)))(X) - f
    distances = np.sqrt(np.mean(errors**2, axis=1)) + np.abs(posterior.draws["sigma"].to_numpy() - sigma)
    return {
        "risk": risk,
        "radius": np.quantile(distances, 0.95),
        "mean_K": posterior.draws["K"].mean(),
        "cpu_seconds": seconds,
    }


def _structure(method: str, truth: Truth) -> Any:
    used = tuple(sorted(set().union(*truth.structure)))
    return {ADD_GP: None, ORACLE: truth.structure, SINGLE: [used], ORDINARY: [tuple(range(truth.p))]}[method]
