"""One table for each kind of outcome. In each, "a" and "b" matter, and "c" and "site" do not."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from addgp import AddGP

SHORT = {"chains": 1, "warmup": 20, "draws": 40, "seed": 0}
GRADES = ["low", "fair", "good", "=top"]
SETTINGS = {
    "default": {},
    "gaussian": {"likelihood": "gaussian"},
    "student": {"likelihood": "student"},
    "censored": {},
    "bernoulli": {"likelihood": "bernoulli", "event": "case"},
    "negative_binomial": {"likelihood": "negative_binomial"},
    "positive": {"likelihood": "positive"},
    "zeros": {"likelihood": "positive"},
    "ordinal": {"likelihood": "ordinal"},
    "categorical": {"likelihood": "categorical"},
    "survival": {"likelihood": "survival"},
}


def rows(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((n, 3)), columns=list("abc")).assign(site=rng.choice(["north", "south"], n))


def events_and_times(events, times):
    return np.array(list(zip(events, times, strict=True)), [("event", bool), ("time", float)])


def outcome(case, X, seed):
    """y, and the true value of what `predict` gives. It rises with "a", and for classes that of the last one does."""
    rng, n = np.random.default_rng(seed), len(X)
    first, second = 4 * (X["a"].to_numpy() - 0.5), 1.3 * np.sin(6 * X["b"].to_numpy())
    f = first + second
    if case in ("default", "gaussian", "student"):
        return f + rng.normal(0, 0.5, n), f
    if case == "censored":
        y = f + rng.normal(0, 0.5, n)
        return np.where(y < -1, "<-1", np.where(y > 2, ">2", y.astype(object))), f
    if case == "bernoulli":
        # Each site gets the same spread of noise, since labels say too little to show that a chance gap is chance.
        levels = pd.Series(rng.random(n)).groupby(X["site"].to_numpy()).transform(lambda u: (u.rank() - 0.5) / len(u))
        return np.where(special.logit(levels) < 1.5 * f, "case", "control"), special.expit(1.5 * f)
    if case == "negative_binomial":
        return rng.negative_binomial(10, 10 / (10 + np.exp(1 + f / 2))), np.exp(1 + f / 2)
    if case == "positive":
        return rng.gamma(4, np.exp(5 + f / 2) / 4), np.exp(5 + f / 2)
    if case == "zeros":  # "b" acts on the zeros alone
        chance, amount = special.expit(2 * second), np.exp(first / 2)
        return rng.gamma(4, amount / 4) * (rng.random(n) < chance), chance * amount
    if case == "ordinal":
        cuts = np.array([-2.0, 0.0, 2.5])
        codes = cuts.searchsorted(rng.logistic(1.5 * f))
        return pd.Categorical.from_codes(codes, GRADES, ordered=True), special.expit(1.5 * f[:, None] - cuts).sum(1)
    if case == "categorical":  # "b" acts on the rarest class alone
        scores = np.column_stack([-first, 2 * second - 1, first])
        return np.array(["<x>", "y", "z"])[rng.gumbel(scores).argmax(1)], special.softmax(scores, 1)
    times, ends = rng.exponential(np.exp(f)), np.minimum(rng.exponential(8, n), 3.0)
    return events_and_times(times < ends, np.minimum(times, ends)), np.exp(f) * -np.expm1(-3 * np.exp(-f))


@cache
def fitted(case):
    X = rows(250, 0)
    return AddGP(**SETTINGS[case]).sample(X, outcome(case, X, 1)[0], **SHORT)
