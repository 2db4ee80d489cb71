"""python -m experiments.benchmark.features: the time of each feature, beside the fit's own."""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from scipy import special

import addgp

SIZES = {"small": (300, 12), "large": (5000, 40)}


def mixed_table(n: int, p: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated, skewed columns with a category and gaps, and f. No default was tuned on it."""
    rng = np.random.default_rng(seed)
    z = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, p))
    kind = rng.integers(4, size=n)
    f = np.tanh(z[:, 0]) * (1 + (kind == 1)) + 0.5 * z[:, 1] * special.expit(z[:, 2]) + 0.4 * np.cos(2 * z[:, 3])
    table = pd.DataFrame(np.exp(z / 2), columns=[f"x{j}" for j in range(p)]).assign(kind=np.array(list("abcd"))[kind])
    return table.assign(x5=table["x5"].mask(rng.random(n) < 0.05)), f


def time_features(n: int, p: int, folder: Path) -> dict[str, float]:
    seconds = {}

    def timed(name: str, action: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = action()
        seconds[name] = time.perf_counter() - start
        return result

    (X, f), (new, new_f), rng = mixed_table(n, p, 0), mixed_table(n, p, 1), np.random.default_rng(2)
    responses = {
        "student": f + 0.3 * rng.standard_t(3, n),
        "bernoulli": rng.random(n) < special.expit(2 * f),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + np.exp(f))),
        "gaussian": f + 0.3 * rng.normal(size=n),
    }
    for likelihood, y in responses.items():
        model = addgp.AddGP.adaptive(likelihood=likelihood)
        posterior = timed(f"fit, {likelihood}", partial(model.sample, X, y, seed=0, progress=False))
    path, million = folder / "model.addgp", new.sample(1_000_000, replace=True, random_state=0)
    timed("save", lambda: posterior.save(path))
    actions: dict[str, Callable[[addgp.Posterior], Any]] = {
        "predict n rows": lambda fit: fit.predict(new),
        "predict 1,000,000 rows": lambda fit: fit.predict(million),
        "interval": lambda fit: fit.interval(new),
        "log_predictive_density": lambda fit: fit.log_predictive_density(new, new_f),
        "sample_predictive": lambda fit: fit.sample_predictive(new, 200, seed=0),
        "report": lambda fit: fit.report(folder / "report.html"),
    }
    for name in ["effects", "loo", "summary", *(name for name in dir(posterior) if name.startswith("plot_"))]:
        actions[name] = methodcaller(name)
    for name, action in actions.items():
        fresh = timed("load", lambda: addgp.load(path))  # so that no feature profits from another's cache
        timed(name, partial(action, fresh))
    timed("import", lambda: subprocess.run([sys.executable, "-c", "from addgp import AddGP"], check=True))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    sizes = parser.parse_args().sizes
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder:
        table = {"n {:,}, p {}".format(*SIZES[size]): time_features(*SIZES[size], Path(folder)) for size in sizes}
    print(pd.DataFrame(table).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
