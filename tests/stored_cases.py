"""The calls behind the files in `stored/`, and the questions whose answers are stored beside them.

`python tests/stored_cases.py tests/stored/N` writes the files of format N with the addgp that is installed.
"""

import contextlib
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from addgp import AddGP

SHORT = {"chains": 2, "warmup": 30, "draws": 13, "seed": 0}
# The sweep after which each checkpoint's run was stopped: in warm-up, or with some draws kept.
STOPS = {"paper": 20, "mixed": 35, "skewed": 20, "counts": 35}


def table(n):
    # Only uniform draws and arithmetic, so that every platform builds the same table.
    u = np.random.RandomState(0).uniform(size=(n, 16))
    X = pd.DataFrame(u[:, :9], columns=list("abcdefghi")).assign(
        b=np.where(np.arange(n) % 7 == 0, np.nan, u[:, 1]),
        c=u[:, 2] * u[:, 2] * u[:, 2],
        kind=np.array(list("pqr"))[(3 * u[:, 9]).astype(int)],
        day=pd.date_range("2020-01-01", periods=n),
        age=20 + 50 * u[:, 10],
        site=np.arange(n) % 5,
        fixed=1.0,
    )
    f = 12 * u[:, 0] * (1 - u[:, 0]) + 3 * u[:, 3] * (X["kind"] == "p") + u[:, 4]
    return X, f, u[:, 11:].sum(1) - 2.5


def call(name):
    """The model, and the arguments of its `sample`."""
    X, f, noise = table({"paper": 200, "skewed": 120, "mixed": 100, "inducing": 2501}.get(name, 60))
    few, uneven = X[["a", "d", "kind", "age"]], 1 + X["e"]
    bends = (X[list("cfghi")] - 0.5).abs().sum(axis=1) * 4 + X[list("cfghi")].sum(axis=1)
    roles = {"always": ["age"], "groups": ["site"], "main_only": ["e"], "bounds": {"a": (0, 1)}}
    model, X, y, options = {
        "paper": (AddGP(D0=3), X[list("adef")].to_numpy(), f.to_numpy() + noise / 3, SHORT),
        "mixed": (
            AddGP.adaptive(likelihood="student", **roles),
            X,
            3 * f + bends + noise / 9,
            SHORT | {"weights": uneven},
        ),
        "skewed": (AddGP.adaptive(), X, f * f * f * (1 + noise / 3), {"chains": 2, "draws": 13, "seed": 0}),
        "labels": (AddGP.adaptive(likelihood="bernoulli"), few, np.where(f + noise > 3, "yes", "no"), SHORT),
        "counts": (
            AddGP(likelihood="negative_binomial", always="age"),
            few,
            (f * f * uneven * (1 + noise / 3)).round(),
            SHORT | {"offset": X["e"]},
        ),
        "inducing": (
            AddGP(structure=[("a", "d", "e")], log_a=(2.5, 0.02), log_l=(0.0, 0.02)),
            X[["a", "d", "e"]],
            f + noise / 3,
            SHORT | {"chains": 1, "warmup": 60, "draws": 2},
        ),
    }[name]
    return model, {"X": X, "y": y, **options}


def answers(posterior, name):
    """What the file alone fixes, as arrays."""
    arguments = call(name)[1]
    X, y = pd.DataFrame(arguments["X"]).iloc[:8], np.asarray(arguments["y"])[:8]
    first = X.columns[0]
    new = X.copy()
    new[first] = np.linspace(-0.5, 1.5, 8)
    found = {
        "predict": posterior.predict(new, return_std=True),
        "interval": posterior.interval(new, 0.9),
        "density": posterior.log_predictive_density(X, y),
        "functions": posterior.sample_functions()(new),
        "draws": posterior.draws,
        "amplitudes": posterior.components["L"],
        "inclusion": posterior.bayes_factors()["posterior"],
        "prior_inclusion": posterior.bayes_factors()["prior"],
        "sobol": posterior.sobol(),
        "curve": posterior.curve(first),
        "contrast": posterior.contrast(X.iloc[[0]], X.iloc[[1]]).iloc[:, :8],
        "coefficients": posterior.coefficients(),
    }
    return {key: np.asarray(value, float) for key, value in found.items()}


def write(folder):
    for name in (*STOPS, "labels", "inducing"):
        model, arguments = call(name)
        posterior = model.sample(**arguments)
        posterior.save(folder / f"{name}.addgp")
        np.savez(folder / f"{name}.npz", **answers(posterior, name))
    for name, stop in STOPS.items():
        model, arguments = call(name)

        def update(bar, sweeps, stop=stop):
            bar.n += sweeps
            if bar.n > stop and not bar.disable:
                raise KeyboardInterrupt

        # With the clock stopped, every round is written.
        with (
            mock.patch("tqdm.std.tqdm.update", update),
            mock.patch("time.monotonic", lambda: 0.0),
            contextlib.suppress(KeyboardInterrupt),
        ):
            model.sample(**arguments, checkpoint=folder / f"{name}.checkpoint", progress=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
