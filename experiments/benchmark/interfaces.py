"""What the estimators, the command line and the BoTorch model cost, in CPU seconds.

Run a part with `python -m experiments.benchmark.interfaces {overhead,reading,refit,regret}`.
"""

import argparse
import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.fit import fit_fully_bayesian_model_nuts, fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
from botorch.optim import optimize_acqf
from botorch.test_functions import Hartmann
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from addgp import AddGP, AddGPRegressor, Posterior
from addgp.botorch import AddGPModel
from addgp.cli import main as command_line
from addgp.data.files import FileTable, ReadOptions
from experiments.benchmark.problems import friedman
from experiments.benchmark.questions import cpu_seconds

DIMENSIONS = 100
FIRST_POINTS = 20
EVALUATIONS = 100
METHODS = ("Sobol", "SingleTaskGP", "addgp")
HARTMANN = Hartmann(dim=6, negate=True)
MODEL = AddGP.adaptive(bounds=(0, 1), warp=False, linear=False)
REFIT: dict[str, Any] = {"chains": 2, "draws": 16, "progress": False}


def overhead(arguments: argparse.Namespace) -> None:
    """Each interface against `AddGP.sample`, on Friedman's function with 500 rows and 1,000 columns."""
    rng = np.random.default_rng(0)
    x = rng.random((500, 1000)).round(6)
    y = (friedman(x) + rng.standard_normal(500)).round(6)
    X = pd.DataFrame(x).add_prefix("x")
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model")
        X.assign(y=y).to_csv(table, index=False)

        def fit_file(*flags: str) -> None:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                code = command_line(["fit", str(table), "--target", "y", "--out", str(model), "--seed", "0", *flags])
            assert code == 0

        def sample() -> Posterior:
            return AddGP.adaptive().sample(X, y, seed=0, progress=False)

        def same_work() -> None:
            posterior = sample()
            posterior.save(model)
            str(posterior.summary())

        fit_file("--draws", "10", "--warmup", "10")  # start-up aside
        cases: dict[str, Callable[[], object]] = {
            "AddGP.sample": sample,
            "AddGPRegressor.fit": lambda: AddGPRegressor(random_state=0).fit(X, y),
            "AddGPModel(sample)": lambda: AddGPModel(sample()),
            "sample, save, summary": same_work,
            "addgp fit": fit_file,
        }
        rounds = [{name: cpu_seconds(work) for name, work in cases.items()} for _ in range(arguments.repeats)]
    seconds = pd.DataFrame(rounds).min()
    print(pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds["AddGP.sample"]}).round(3))


def reading(arguments: argparse.Namespace) -> None:
    """Files of about 100 MB, to typed frames."""
    rng = np.random.default_rng(0)
    tall = pd.DataFrame(rng.standard_normal((530_000, 20)).round(6)).add_prefix("x")
    mixed = tall.mask(rng.random(tall.shape) < 0.02).assign(
        x0=rng.choice(["north", "south", "east"], len(tall)),
        x1=pd.to_datetime(rng.integers(15_000, 20_000, len(tall)), unit="D"),
    )
    wide = pd.DataFrame(rng.standard_normal((530, 20_000)).round(6)).add_prefix("x")
    cases = {
        "numbers": (tall, {}),
        "numbers, gaps, text and dates": (mixed, {}),
        "decimal commas": (tall, {"sep": ";", "decimal": ","}),
        "wide": (wide, {}),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")

        def read() -> None:
            table = FileTable.read(path, ReadOptions(), print)
            table.typed(table.cells.columns, {})

        for name, (frame, spelling) in cases.items():
            frame.to_csv(path, index=False, **spelling)
            seconds = min(cpu_seconds(read) for _ in range(arguments.repeats))
            print(f"{name}, {frame.shape}, {path.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s", flush=True)


def hidden_hartmann(X: Tensor, seed: int) -> Tensor:
    return HARTMANN(X[:, np.random.default_rng(seed).permutation(DIMENSIONS)[:6]])


def sobol(count: int, seed: int) -> Tensor:
    return torch.quasirandom.SobolEngine(DIMENSIONS, scramble=True, seed=seed).draw(count, dtype=torch.float64)


def refit(arguments: argparse.Namespace) -> None:
    """One refit after the last of `--rows` evaluations, against SAAS at its defaults."""
    X = sobol(arguments.rows, 0)
    y = hidden_hartmann(X, 0)
    before = MODEL.sample(X[:-1], y[:-1], seed=0, progress=False)
    cases: dict[str, Callable[[], object]] = {
        "warm, as in the loop": lambda: AddGPModel(MODEL.sample(X, y, seed=1, start=before, **REFIT)),
        "warm, default length": lambda: AddGPModel(MODEL.sample(X, y, seed=1, start=before, progress=False)),
        "from scratch": lambda: AddGPModel(MODEL.sample(X, y, seed=1, progress=False)),
        "SAAS": lambda: fit_fully_bayesian_model_nuts(
            SaasFullyBayesianSingleTaskGP(X, y[:, None]), disable_progbar=True
        ),
    }
    for name, work in cases.items():
        print(f"{name}: {cpu_seconds(work):.2f} s", flush=True)


def optimise(method: str, seed: int, batch: int, regrets: list[float]) -> None:
    """Spend the evaluations, and add the simple regret to `regrets`."""
    torch.manual_seed(seed)  # BoTorch draws its starting points from torch's global generator
    X = sobol(EVALUATIONS if method == "Sobol" else FIRST_POINTS, seed)
    box = torch.tensor([[0.0] * DIMENSIONS, [1.0] * DIMENSIONS], dtype=torch.float64)
    posterior = None
    while len(X) < EVALUATIONS:
        y = hidden_hartmann(X, seed)
        model: Any
        if method == "addgp":
            posterior = MODEL.sample(X, y, seed=1000 * seed + len(X), start=posterior, **REFIT)
            model = AddGPModel(posterior, draws=8)
        else:
            model = SingleTaskGP(X, y[:, None])
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        new, _ = optimize_acqf(
            qLogExpectedImprovement(model, best_f=y.max()),
            box,
            q=min(batch, EVALUATIONS - len(X)),
            num_restarts=2,
            raw_samples=128,
            options={"maxiter": 30, "sample_around_best": True},
            retry_on_optimization_warning=False,
        )
        X = torch.cat([X, new])
    regrets.append(HARTMANN.optimal_value - float(hidden_hartmann(X, seed).max()))


def regret(arguments: argparse.Namespace) -> None:
    """Regret after 100 evaluations. Both models get the same first points and the same optimiser."""
    for method in arguments.methods:
        regrets: list[float] = []
        runs = [partial(optimise, method, seed, arguments.batch, regrets) for seed in range(arguments.repeats)]
        seconds = np.mean([cpu_seconds(run) for run in runs])
        print(f"{method}: mean {np.mean(regrets):.2f} of {np.round(regrets, 2)}, {seconds:.0f} s a run", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (overhead, reading, refit, regret)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int, default=3, help="timings to take the least of; seeds, for regret")
    parser.add_argument("--rows", type=int, default=50, help="evaluations so far, for refit")
    parser.add_argument("--batch", type=int, default=1, help="evaluations between refits, for regret")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS, help="for regret")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # of short chains and of capped optimiser runs, both on purpose
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
