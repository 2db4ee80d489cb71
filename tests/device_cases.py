"""A small fit for each engine, term and likelihood, for the simulated device and for a real one."""

import gpytorch
import numpy as np

from addgp import AddGP
from addgp.engines import plan
from addgp.prior import many_way
from tests.outcome_cases import SETTINGS, outcome, rows

ROWS = 90
SHORT = {"chains": 1, "warmup": 3, "draws": 2, "seed": 0}
SMALL_LIMITS = {(plan, "ALWAYS_DENSE_ROWS"): 0, (plan, "MOST_DENSE_ROWS"): 50, (plan, "SMALLEST_CELL"): 16}
PATHS = {
    "pilots, then dense": (AddGP.adaptive(always="c", groups="group"), "dense", {}),
    "lowrank": (AddGP.adaptive(many_way=False, curves=True), "lowrank", {}),
    "inducing rows": (AddGP(kernel=["matern12", "se"]), "auto", SMALL_LIMITS),
    "own kernel": (AddGP(kernel=gpytorch.kernels.RQKernel()), "lowrank", {}),
    "many-way": (AddGP.adaptive(many_way=True), "auto", {}),
    "many-way without relevances": (
        AddGP.adaptive(many_way=True, structure=[]),
        "auto",
        {(many_way, "MOST_RELEVANCES"): 2, (many_way, "MOST_SMOOTH_RELEVANCES"): 2},
    ),
    "cells": (AddGP.adaptive(many_way=True, structure=[]), "auto", SMALL_LIMITS),
}
LIKELIHOODS = [case for case in SETTINGS if case not in ("default", "positive")]


def path_call(path, monkeypatch):
    """The model, and the arguments of `sample`."""
    (model, engine, limits), plain = PATHS[path], rows(ROWS, 0)
    for (module, name), value in limits.items():
        monkeypatch.setattr(module, name, value)
    extra = {f"x{j}": np.random.default_rng(j).random(ROWS) for j in range(6)}
    X = plain.assign(b=plain.b.mask(plain.index % 9 == 0), group=plain.index % 5, **extra)
    return model, SHORT | {"X": X, "y": outcome("default", plain, 1)[0], "engine": engine, "weights": 1 + plain.c}


def likelihood_call(case):
    X, model = rows(ROWS, 0), AddGP.adaptive(many_way=True, structure=[("a",)], **SETTINGS[case])
    return model, SHORT | {"X": X, "y": outcome(case, X, 1)[0], "warmup": 1, "draws": 1}
