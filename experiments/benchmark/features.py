"""python -m experiments.benchmark.features: each feature through each interface, beside a peer or the fit."""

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
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.models import SingleTaskGP
from scipy import special

import addgp
from addgp.botorch import AddGPModel
from addgp.compound import CompoundRegressor
from experiments.benchmark.peers import dart
from experiments.benchmark.problems import Split, as_numbers, mixed_table

SIZES = {"small": (250, 25), "large": (4000, 60)}
NEW_ROWS, MANY_ROWS = 1000, 50_000
FIT = "Python: fit, gaussian"


class Timings:
    """One table of one size, and the seconds of each call on it with the name of the call that it stands beside."""

    def __init__(self, n: int, p: int, folder: Path) -> None:
        self.folder, self.path, rng = folder, folder / "model.addgp", np.random.default_rng(12)
        (self.X, f), (self.new, self.new_f) = mixed_table(n, p, 10), mixed_table(NEW_ROWS, p, 11)
        self.many = mixed_table(MANY_ROWS, p, 13)[0]
        self.responses = {
            "student": f + 0.3 * rng.standard_t(3, n),
            "bernoulli": rng.random(n) < special.expit(2 * f),
            "negative_binomial": rng.negative_binomial(3, 3 / (3 + np.exp(f))),
            "gaussian": f + 0.3 * rng.normal(size=n),
        }
        self.y = self.responses["gaussian"]
        self.seconds: dict[str, float] = {}
        self.beside: dict[str, str] = {}

    def time(self, name: str, action: Callable[[], Any], beside: str = FIT) -> Any:
        start = time.perf_counter()
        result = action()
        self.seconds[name], self.beside[name] = time.perf_counter() - start, beside
        return result

    def fit(self, likelihood: str, beside: str = FIT) -> addgp.Posterior:
        sample = partial(addgp.AddGP.adaptive(likelihood=likelihood).sample, seed=0, progress=False)
        return self.time(f"Python: fit, {likelihood}", partial(sample, self.X, self.responses[likelihood]), beside)

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame({"seconds": self.seconds, "beside": self.beside})
        return table.assign(ratio=table["seconds"] / table["beside"].map(self.seconds))


def likelihoods(t: Timings) -> None:
    for likelihood in ("student", "bernoulli", "negative_binomial"):
        t.fit(likelihood)


def peer(t: Timings) -> None:
    X, y, new, _ = as_numbers(Split(t.X, t.y, t.new, None))
    fit = t.time("DART: fit", lambda: _finished(dart(X, y, X[:1], seed=0)))
    t.time("DART: predict", lambda: np.asarray(fit.predict(new)).mean(0))


def _finished(fit: Any) -> Any:
    """JAX returns before its work is done."""
    np.asarray(fit.yhat_test_mean)
    return fit


def python(t: Timings) -> None:
    actions: dict[str, tuple[Callable[[addgp.Posterior], Any], str]] = {
        "predict": (methodcaller("predict", t.new), "DART: predict"),
        "interval": (methodcaller("interval", t.new), "DART: predict"),
        "sample_predictive": (methodcaller("sample_predictive", t.new, 1000, seed=0), "DART: predict"),
        "log_predictive_density": (methodcaller("log_predictive_density", t.new, t.new_f), "DART: predict"),
    }
    plots = [name for name in dir(addgp.Posterior) if name.startswith("plot_")]
    actions |= {name: (methodcaller(name), FIT) for name in ["effects", *plots]}
    for name, (action, beside) in actions.items():
        fresh = t.time("Python: load", partial(addgp.load, t.path))  # so that no feature profits from another's cache
        t.time(f"Python: {name}", partial(action, fresh), beside)
    t.time("import torch", partial(_run, "-c", "import torch"))
    t.time("Python: import", partial(_run, "-c", "from addgp import AddGP"), "import torch")


def sklearn(t: Timings) -> None:
    regressor = t.time("scikit-learn: fit", partial(addgp.AddGPRegressor(random_state=0).fit, t.X, t.y))
    t.time("scikit-learn: predict", partial(regressor.predict, t.new), "Python: predict")
    t.time("scikit-learn: predict_interval", partial(regressor.predict_interval, t.new), "Python: interval")
    t.time("scikit-learn: feature_importances_", lambda: regressor.feature_importances_, "Python: effects")
    fit = partial(addgp.AddGPClassifier(random_state=0).fit, t.X, t.responses["bernoulli"])
    classifier = t.time("scikit-learn: classifier fit", fit, "Python: fit, bernoulli")
    t.time("scikit-learn: predict_proba", partial(classifier.predict_proba, t.new), "DART: predict")


def compound(t: Timings) -> None:
    fitted = t.time("compound: fit", partial(CompoundRegressor(random_state=0).fit, t.X, t.y), "DART: fit")
    t.time("compound: predict many", partial(fitted.predict, t.many), FIT)


def command_line(t: Timings) -> None:
    table, new, model = t.folder / "table.csv", t.folder / "new.csv", t.folder / "cli.addgp"
    t.X.assign(y=t.y).to_csv(table, index=False)
    t.new.to_csv(new, index=False)
    command = partial(partial, _run, "-m", "addgp")
    t.time("command line: fit", command("fit", table, "--target", "y", "--out", model, "--seed", "0"))
    t.time("command line: predict", command("predict", model, new, "--out", t.folder / "out.csv"), "Python: import")
    t.time("command line: summary", command("summary", model), "Python: import")


def botorch(t: Timings) -> None:
    """An acquisition's value and gradient at 100 points, beside the one GP of BoTorch's default model, not fitted."""

    def acquire(model: Any, points: torch.Tensor) -> None:
        acquisition = qLogExpectedImprovement(model, best_f=t.y.max())
        acquisition(points[:100, None].clone().requires_grad_()).sum().backward()

    X, y, new = map(torch.tensor, as_numbers(Split(t.X, t.y, t.new, None))[:3])
    t.time("SingleTaskGP: acquisition", lambda: acquire(SingleTaskGP(X, y[:, None]), new))
    model = t.time("BoTorch: model", partial(AddGPModel, addgp.load(t.path)))
    t.time("BoTorch: acquisition", partial(acquire, model, model.encode(t.new.dropna())), "SingleTaskGP: acquisition")


def _run(*arguments: Any) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


PARTS = {part.__name__: part for part in (likelihoods, peer, python, sklearn, compound, command_line, botorch)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    matplotlib.use("Agg")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for n, p in map(SIZES.__getitem__, arguments.sizes):
        with TemporaryDirectory() as folder:
            timings = Timings(n, p, Path(folder))
            timings.time("Python: save", partial(timings.fit("gaussian", "DART: fit").save, timings.path))
            for name in arguments.parts:
                PARTS[name](timings)
        print(f"\nn {n:,}, p {p}; {NEW_ROWS:,} new rows, or {MANY_ROWS:,} for many")
        print(timings.table().to_string(float_format="{:.2f}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
