"""On a tiny problem the posterior can be computed without the sampler, in NumPy, and both engines must match it."""

from functools import cache

import numpy as np
import pytest
from laws import LARGEST_Z, z_scores
from scipy import special, stats

from addgp import AddGP

RNG = np.random.default_rng(3)
X, NEW = RNG.uniform(size=(12, 3)), np.array([[0.2, 0.9, 0.5], [0.6, 0.1, 0.3], [1.6, -0.4, 0.5]])
Y = np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * RNG.normal(size=12)
NEW_Y = np.array([1.0, 0.4, -0.5])
MODEL = AddGP(D0=2, K0=3, sigma_range=(0.2, 1.0), bounds=(0, 1), standardize=False)


@cache
def exact():
    """Posterior expectations and their standard errors, by weighting prior draws with the marginal likelihood."""
    rng, count = np.random.default_rng(4), 120_000
    sets = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
    odds = 0.5 ** sets.sum(1)
    K = rng.choice(4, count, p=0.5 ** np.arange(4) / 1.875)
    B = sets[rng.choice(6, (count, 3), p=odds / odds.sum())] * (np.arange(3) < K[:, None])[..., None]
    A = rng.exponential(size=(count, 3)) ** (1 / B.sum(2).clip(1))
    L = np.abs(rng.normal(size=(count, 3))) * B.any(2)
    sigma = np.exp(rng.uniform(np.log(0.2), 0, count))
    rows = np.vstack([X, NEW])
    squares, logs, values = np.square(rows[:, None] - rows), [], []
    for i in np.split(np.arange(count), 24):
        kernel = 1 + np.einsum(
            "sk,skab->sab", L[i] ** 2, np.exp(-np.einsum("sk,skj,abj->skab", A[i] ** 2, B[i], squares, optimize=True))
        )
        train, cross = kernel[:, :12, :12] + sigma[i, None, None] ** 2 * np.eye(12), kernel[:, :12, 12:]
        inverse = np.linalg.inv(train)
        logs.append(-(Y @ inverse @ Y + np.linalg.slogdet(train)[1]) / 2)
        mean = np.einsum("sa,sab->sb", inverse @ Y, cross)
        variance = np.einsum("sbb->sb", kernel[:, 12:, 12:]) - np.sum(cross * (inverse @ cross), 1)
        density = stats.norm.pdf(NEW_Y, mean, np.sqrt(variance + sigma[i, None] ** 2))
        structure = [K[i], sigma[i], B[i].any(1), (B[i].sum(2) == 2).sum(1), L[i].sum(1), (A[i] * B[i].any(2)).sum(1)]
        values.append(np.column_stack([*structure, mean, mean**2 + variance, density]))
    weights, values = special.softmax(np.concatenate(logs)), np.vstack(values)
    expected = weights @ values
    return expected, np.sqrt(weights**2 @ np.square(values - expected))


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_the_sampler_matches_the_exact_posterior(engine):
    posterior = MODEL.sample(X, Y, draws=1500, warmup=40, chains=2, seed=0, engine=engine)
    draws, table = posterior.draws, posterior.components
    table = table.assign(pair=table.B.map(len) == 2, **{f"x{j}": [j in B for B in table.B] for j in range(3)})
    totals = draws.join(table.drop(columns="B").groupby(["chain", "draw"]).sum(), on=["chain", "draw"]).fillna(0)
    f = posterior.sample_functions()(NEW)
    density = stats.norm.pdf(NEW_Y, f, draws.sigma.to_numpy()[:, None])
    series = np.column_stack(
        [totals[["K", "sigma"]], totals[["x0", "x1", "x2"]] > 0, totals[["pair", "L", "A"]], f, f**2, density]
    )
    expected, reference_error = exact()
    difference = series.mean(0) - expected
    error = np.hypot(difference / z_scores(series, expected), reference_error)
    assert np.abs(difference / error).max() < LARGEST_Z

    mean, sd = posterior.predict(NEW, return_std=True)
    summarised = np.concatenate([mean, mean**2 + sd**2, np.exp(posterior.log_predictive_density(NEW, NEW_Y))])
    assert np.abs((summarised - expected[8:]) / error[8:]).max() < LARGEST_Z
    assert posterior.inclusion().to_numpy() == pytest.approx(series[:, 2:5].mean(0))
