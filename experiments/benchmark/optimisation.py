"""Regret and CPU seconds of whole optimisation loops: `python -m experiments.benchmark.optimisation`.

Every method starts from the same Sobol points. "addgp", "SingleTaskGP" and "SAAS" differ in the model alone, and
"suggest" is addgp with its own search. SAAS is BoTorch's ensemble of MAP fits, which costs far less than its NUTS one.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.map_saas import EnsembleMapSaasSingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.test_functions import Branin, Hartmann, StyblinskiTang
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from addgp import AddGP, Posterior
from addgp.botorch import AddGPModel
from experiments.benchmark.rows import collect

FIRST_POINTS, HIDDEN_IN = 20, 100
FUNCTIONS = {"hartmann6": Hartmann(dim=6), "branin": Branin(), "styblinski10": StyblinskiTang(dim=10)}
CASES = [f"{name}{suffix}" for suffix in ("-hidden", "") for name in FUNCTIONS]
PEERS = {"SingleTaskGP": SingleTaskGP, "SAAS": EnsembleMapSaasSingleTaskGP}
METHODS = ["Sobol", *PEERS, "addgp", "suggest"]


@dataclass(frozen=True)
class Objective:
    """A function to maximise on the unit cube. Its maximum is 0, so the best value is minus the regret."""

    name: str
    seed: int

    @property
    def function(self) -> Any:
        return FUNCTIONS[self.name.removesuffix("-hidden")]

    @property
    def dimensions(self) -> int:
        return HIDDEN_IN if self.name.endswith("-hidden") else self.function.dim

    @property
    def active(self) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(self.dimensions)[: self.function.dim]

    def __call__(self, X: Tensor) -> Tensor:
        low, high = self.function.bounds
        return self.function.optimal_value - self.function(low + (high - low) * X[:, self.active])

    def design(self, count: int) -> Tensor:
        engine = torch.quasirandom.SobolEngine(self.dimensions, scramble=True, seed=self.seed)
        return engine.draw(count, dtype=torch.float64)


def next_points(model: Any, X: Tensor, y: Tensor, count: int) -> Tensor:
    acquisition = qLogExpectedImprovement(model, y.max(), SobolQMCNormalSampler(torch.Size([128])))
    box = torch.stack([torch.zeros_like(X[0]), torch.ones_like(X[0])])
    options: dict[str, Any] = {"maxiter": 50, "sample_around_best": True}
    return optimize_acqf(
        acquisition, box, count, num_restarts=4, raw_samples=128, options=options, retry_on_optimization_warning=False
    )[0]


def optimise(
    function: str,
    method: str,
    seed: int,
    evaluations: int,
    batch: int,
    draws: int = 0,
    watch: Callable[[Any, Tensor, Tensor, float], None] | None = None,
) -> dict[str, float]:
    """`draws` is the length of two chains, or 0 for the defaults. `watch` sees each fit, its rows and its seconds."""
    torch.manual_seed(seed)  # BoTorch draws its starting points from torch's global generator
    objective, start, fitting = Objective(function, seed), time.process_time(), 0.0
    X = objective.design(evaluations if method == "Sobol" else FIRST_POINTS)
    lengths: dict[str, Any] = {"chains": 2, "draws": draws} if draws else {}
    fitted: Any = None
    while count := min(batch, evaluations - len(X)):
        y, before = objective(X), time.process_time()
        if method in PEERS:
            fitted = PEERS[method](X, y[:, None])
            fit_gpytorch_mll(ExactMarginalLogLikelihood(fitted.likelihood, fitted))
        else:
            model = AddGP.adaptive(bounds=(0, 1))
            fitted = model.sample(X, y, seed=[seed, len(X)], start=fitted, progress=False, **lengths)
        fitting += (seconds := time.process_time() - before)
        if watch:
            watch(fitted, X, y, seconds)
        if method == "suggest":
            new = torch.tensor(fitted.suggest(count, seed=[seed, len(X)]).to_numpy())
        else:
            new = next_points(AddGPModel(fitted) if isinstance(fitted, Posterior) else fitted, X, y, count)
        X = torch.cat([X, new])
    return {"regret": -float(objective(X).max()), "seconds": time.process_time() - start, "fit_seconds": fitting}


def describe(fitted: Any, X: Tensor, y: Tensor, seconds: float) -> None:
    line = f"  {len(X)} rows, regret {-y.max():.4g}, fit {seconds:.1f} s"
    if isinstance(fitted, Posterior):
        draws, ranks = fitted.draws, (-y).argsort().argsort() + 1
        line += f", {'many-way' if 'smooth' in draws else 'components'}, K {draws['K'].mean():.1f}"
        line += f", sigma / sd {draws['sigma'].median() / y.std():.2g}"
        line += f", gross errors at ranks {ranks[fitted.outliers().index.tolist()].tolist()}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--evaluations", type=int, default=100)
    parser.add_argument("--batch", type=int, default=1, help="evaluations between refits")
    parser.add_argument("--draws", type=int, default=16, help="in each of two chains; 0 for the default length")
    parser.add_argument("--steps", action="store_true", help="describe each fit")
    parser.add_argument("--out", type=Path, default=Path("results/optimisation.csv"), help="its rows are not run again")
    arguments = parser.parse_args()
    if arguments.evaluations < FIRST_POINTS or arguments.batch < 1:
        parser.error(f"--evaluations must be at least {FIRST_POINTS}, and --batch at least 1.")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # of short chains and of capped optimiser runs, both on purpose
    cases = (
        {"function": function, "method": method, "seed": seed}
        | {"evaluations": arguments.evaluations, "batch": arguments.batch}
        | {"draws": arguments.draws * (method in ("addgp", "suggest"))}
        for seed, function, method in product(arguments.seeds, arguments.functions, arguments.methods)
    )
    rows = collect(arguments.out, cases, lambda **case: optimise(**case, watch=describe if arguments.steps else None))
    by_case = rows.groupby(["evaluations", "batch", "function", "method", "draws"])
    print(by_case[["regret", "seconds", "fit_seconds"]].median().assign(seeds=by_case.size()).to_string())


if __name__ == "__main__":
    main()
