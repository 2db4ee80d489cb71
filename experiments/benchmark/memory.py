"""python -m experiments.benchmark.memory: the peak memory of short fits, beside the estimate that `sample` checks."""

import argparse
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
import torch

from addgp import AddGP
from addgp.mcmc.footprint import needed_bytes
from experiments.benchmark.problems import synthetic

MANY_WAY, ROUGH = AddGP.adaptive(many_way=True, structure=[]), AddGP(kernel="matern12")
CASES = {
    "many-way": (MANY_WAY, 2000, 8),
    "many-way, wide": (MANY_WAY, 1500, 50),
    "cells": (MANY_WAY, 5000, 8),
    "cells, wide": (MANY_WAY, 3000, 40),
    "rough": (ROUGH, 2000, 8),
    "rough, inducing": (ROUGH, 10_000, 8),
    "smooth": (AddGP(), 50_000, 100),
}


def measure(name: str) -> str:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    model, n, p = CASES[name]
    split = synthetic("stairs", n, p, 0)
    AddGP().sample(split.X[:30], split.y[:30], warmup=1, draws=8, chains=1)  # imports aside
    before = psutil.Process().memory_info().rss
    posterior = model.sample(split.X, split.y, warmup=2, draws=2, chains=1, seed=0)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    estimate = needed_bytes(posterior.record.problem, draws=2, workers=1)
    return f"{name}, {n:,} × {p}: {peak / 1e6:,.0f} MB, estimated {estimate / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:  # a process has one peak
        for line in pool.map(measure, parser.parse_args().cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
