"""The error of Sobol indices from few runs: `python -m experiments.benchmark.emulation`.

The emulators get the same Latin hypercube. "ARD GP" is BoTorch's `SingleTaskGP` with its noise fixed near 0, and its
indices are those of its mean. SALib gets at least ten times the runs, in its own design. `error` is the root mean
square over all first-order and total indices, and `coverage` the share of them inside their 90% intervals.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy import stats

from addgp import AddGP, ConvergenceWarning
from experiments.benchmark.rows import collect
from experiments.benchmark.simulators import SIMULATORS, Simulator

LEVEL = 0.9
Estimate = tuple[np.ndarray, Any, dict[str, float]]  # the indices, their lower and upper limits if any, and details


def indices(function: Callable[[np.ndarray], np.ndarray], inputs: int, points: int) -> np.ndarray:
    """First-order, then total, by quasi-Monte Carlo."""
    found = stats.sobol_indices(
        func=lambda x: function(x.T), n=points, dists=[stats.uniform()] * inputs, rng=np.random.default_rng(0)
    )
    return np.concatenate([found.first_order, found.total_order])


@cache
def true_indices(name: str) -> np.ndarray:
    return indices(SIMULATORS[name].at, len(SIMULATORS[name].bounds), 2**18)


def design(simulator: Simulator, runs: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    unit = stats.qmc.LatinHypercube(len(simulator.bounds), rng=seed).random(runs)
    return unit, simulator.at(unit)


def by_addgp(simulator: Simulator, runs: int, seed: int) -> Estimate:
    X, y = design(simulator, runs, seed)
    with warnings.catch_warnings(record=True, action="always") as raised:
        posterior = AddGP.adaptive(bounds=(0, 1)).sample(X, y, seed=seed, progress=False)
    table, draws = posterior.sobol((0, 1), level=LEVEL), posterior.draws
    mean, *limits = (np.concatenate([table[f"first{end}"], table[f"total{end}"]]) for end in ("", "_lower", "_upper"))
    details = {
        "warned": float(any(issubclass(each.category, ConvergenceWarning) for each in raised)),
        "many_way": float("smooth" in draws),
        "sigma": draws["sigma"].median() / y.std(),
        "gross": len(posterior.outliers()),
    }
    return mean, limits, details


def by_gp(simulator: Simulator, runs: int, seed: int) -> Estimate:
    torch.manual_seed(seed)  # for the restarts of a fit that fails
    X, y = map(torch.tensor, design(simulator, runs, seed))
    model = SingleTaskGP(X, y[:, None], torch.full_like(y[:, None], 1e-6 * float(y.var())))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))

    @torch.no_grad()
    def mean(unit: np.ndarray) -> np.ndarray:
        return torch.cat([model.posterior(rows).mean[:, 0] for rows in torch.tensor(unit).split(256)]).numpy()

    return indices(mean, X.shape[1], 2**14), None, {}


def by_salib(simulator: Simulator, runs: int, seed: int) -> Estimate:
    from SALib.analyze.sobol import analyze
    from SALib.sample.sobol import sample

    count = len(simulator.bounds)
    problem = {"num_vars": count, "names": [f"x{j}" for j in range(count)], "bounds": [[0, 1]] * count}
    unit = sample(problem, -(-10 * runs // (count + 2)), calc_second_order=False, seed=seed)
    found = analyze(problem, simulator.at(unit), calc_second_order=False, conf_level=LEVEL, seed=seed + 1)
    mean, half = (np.concatenate([found[f"S1{part}"], found[f"ST{part}"]]) for part in ("", "_conf"))
    return mean, (mean - half, mean + half), {}


METHODS = {"addgp": by_addgp, "ARD GP": by_gp, "SALib": by_salib}


def measure(function: str, method: str, runs: int, seed: int) -> dict[str, float]:
    truth, start = true_indices(function), time.process_time()
    mean, limits, details = METHODS[method](SIMULATORS[function], runs, seed)
    result = {"error": float(np.sqrt(np.mean((mean - truth) ** 2))), "seconds": time.process_time() - start}
    if limits is not None:
        result["coverage"] = float(np.mean((limits[0] <= truth) & (truth <= limits[1])))
    return result | details


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=SIMULATORS, default=list(SIMULATORS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--runs", nargs="+", type=int, default=[100, 200])
    parser.add_argument("--out", type=Path, default=Path("results/emulation.csv"), help="its rows are not run again")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # of designs whose size is no power of two, and of the small noise
    cases = (
        {"function": function, "method": method, "runs": runs, "seed": seed}
        for seed, function, runs, method in product(
            arguments.seeds, arguments.functions, arguments.runs, arguments.methods
        )
    )
    by_case = collect(arguments.out, cases, measure).drop(columns="seed").groupby(["function", "runs", "method"])
    print(by_case.mean().assign(seeds=by_case.size()).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
