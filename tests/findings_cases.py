"""A table with every kind of column and awkward names, fitted once per likelihood for the tests of interpretation."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from addgp import AddGP, ConvergenceWarning

LIKELIHOODS = ["gaussian", "student", "bernoulli", "negative_binomial"]
AGE_SLOPE, FLAG_EFFECT = 0.04, 1.5


def quick(model, X, y, **options):
    """A short run. Its chains may disagree, which these tests allow for."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.sample(X, y, **({"chains": 2, "warmup": 40, "draws": 30, "seed": 0} | options))


@cache
def table(likelihood):
    """X, y, and the weights or offset that go with them."""
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "<b>": rng.uniform(0, 10, n),
            "$x$": rng.uniform(size=n),
            "a:b": rng.choice([r"$\red$", "_green", "<i>blue"], n),
            "Größe": rng.uniform(150, 190, n),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, n), "D"),
            "flag": rng.random(n) < 0.5,
            "fixed": 1.0,
            "age": rng.normal(50, 15, n),
            "site": rng.choice(list("ABCDEF"), n),
        },
        index=np.arange(n) + 1000,
    )
    sites = dict(zip("ABCDEF", np.linspace(-0.5, 0.5, 6), strict=True))
    f = 1.3 * np.sin(X["<b>"] / 1.5) + np.where(X["a:b"] == "_green", 1, -0.5) * (X["Größe"] - 170) / 8
    f += np.cos((X["when"] - X["when"].min()).dt.days / 300) + FLAG_EFFECT * (X["flag"] - 0.5)
    f += AGE_SLOPE * (X["age"] - 50) + X["site"].map(sites)
    X.loc[rng.random(n) < 0.08, "<b>"] = np.nan
    weights, offset = rng.uniform(20, 200, n), np.log(rng.uniform(1, 5, n))
    y, extras = {
        "gaussian": (100 + f + 3 * rng.normal(size=n) / np.sqrt(weights), {"weights": weights}),
        "student": (f + 5 * offset + 0.3 * rng.standard_t(3, n), {"offset": 5 * offset}),
        "bernoulli": (np.where(rng.random(n) < special.expit(f), "sick", "healthy"), {}),
        "negative_binomial": (rng.negative_binomial(8, 8 / (8 + np.exp(f + offset))), {"offset": offset}),
    }[likelihood]
    return X, pd.Series(y, X.index, name=r"$\out$ <u>"), extras


@cache
def fitted(likelihood):
    X, y, extras = table(likelihood)
    return quick(AddGP.adaptive(likelihood=likelihood, always="age", groups="site"), X, y, **extras)


@cache
def noise_fit():
    rng = np.random.default_rng(0)
    return quick(AddGP(), rng.uniform(size=(200, 300)), rng.normal(size=200))


def probable_terms(posterior):
    return set(posterior.effects().query("probability > 0.5")["term"])
