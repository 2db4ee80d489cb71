"""The benchmark's problems. Each gives training X and y, test X, and the target that error is measured against."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

TEST_ROWS = 1000


class Split(NamedTuple):
    X: Any
    y: Any
    test_X: Any
    target: Any


def friedman(x: np.ndarray) -> np.ndarray:
    """Friedman's (1991) first function."""
    a, b, c, d, e = x.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def pure(x: np.ndarray) -> np.ndarray:
    """Two pairs without main effects, and one main effect."""
    a, b, c, d, e = 2 * x.T[:5] - 1
    return 6 * a * b + 4 * np.sin(np.pi * c / 1.3) * d + 2 * np.sin(3 * e)


def _waves(x: np.ndarray, mains: int, pairs: int, growth: float, heights: tuple[float, float]) -> np.ndarray:
    z, k, first = 2 * x[:, : mains + 2 * pairs] - 1, np.arange(mains), np.arange(mains, mains + 2 * pairs, 2)
    main_effects = np.sin((1.5 + growth * k) * z[:, k] + k).sum(1)
    return heights[0] * main_effects + heights[1] * np.cos(1.5 * z[:, first] + 1.2 * z[:, first + 1] + first).sum(1)


TRUTHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "friedman": friedman,
    "pure": pure,
    "many": lambda x: _waves(x, 10, 5, 0.2, (1.5, 2)),
    "crowd": lambda x: _waves(x, 40, 10, 0.05, (1, 1.5)),
    "stairs": lambda x: (
        1.5 * np.floor(3 * x[:, 0]) + 4 * (x[:, 1] > 0.55) * (x[:, 2] > 0.3) + 8 * (x[:, 3] - 0.6).clip(0)
    ),
}


def synthetic(name: str, n: int, p: int, seed: int) -> Split:
    """Uniform predictors and noise of sd 1. The target is the true function."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(n + TEST_ROWS, p))
    f = TRUTHS[name](x)
    return Split(x[:n], f[:n] + rng.normal(size=n), x[n:], f[n:])


def mixed_table(n: int, p: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated, skewed columns with a category and gaps, and f."""
    rng = np.random.default_rng(seed)
    z = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, p))
    kind = rng.integers(4, size=n)
    f = np.tanh(z[:, 0]) * (1 + (kind == 1)) + 0.5 * z[:, 1] * special.expit(z[:, 2]) + 0.4 * np.cos(2 * z[:, 3])
    table = pd.DataFrame(np.exp(z / 2), columns=[f"x{j}" for j in range(p)]).assign(kind=np.array(list("abcd"))[kind])
    return table.assign(x5=table["x5"].mask(rng.random(n) < 0.05)), f


def table(folder: Path, name: str, seed: int, most_rows: int | None = 2000) -> Split:
    """A random 80/20 split of `folder/name.csv`, whose last column is the response."""
    frame = pd.read_csv(folder / f"{name}.csv")
    train, test = np.split(np.random.default_rng(seed).permutation(len(frame)), [int(0.8 * len(frame))])
    return _split(frame, train[:most_rows], test[: most_rows and 2000])


def published_split(folder: Path, name: str, number: int) -> Split:
    """The split whose test rows are on line `number` of `folder/splits/name.txt`."""
    frame, test = pd.read_csv(folder / f"{name}.csv"), np.loadtxt(folder / "splits" / f"{name}.txt", dtype=int)[number]
    return _split(frame, np.setdiff1d(frame.index, test), test)


def with_outliers(split: Split, seed: int) -> Split:
    """One response in twenty is moved by 5 to 10 standard deviations."""
    rng, y = np.random.default_rng(seed), np.array(split.y)
    rows = rng.permutation(len(y))[: len(y) // 20]
    y[rows] += y.std() * rng.uniform(5, 10, len(rows)) * rng.choice([-1, 1], len(rows))
    return split._replace(y=y)


def as_numbers(split: Split) -> Split:
    """One-hot columns, and training medians in the gaps, for peers that take numbers only."""
    if not isinstance(split.X, pd.DataFrame):
        return split
    coded = pd.get_dummies(pd.concat([split.X, split.test_X]), dtype=float)
    X, test_X = np.split(coded.fillna(coded[: len(split.X)].median()).to_numpy(float), [len(split.X)])
    return Split(X, np.asarray(split.y), test_X, split.target)


def _split(frame: pd.DataFrame, train: np.ndarray, test: np.ndarray) -> Split:
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    if not pd.api.types.is_numeric_dtype(y):
        y = (y == y.max()).astype(int)
    return Split(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test].to_numpy())
