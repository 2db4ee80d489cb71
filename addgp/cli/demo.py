"""`addgp demo`: real predictors hidden among decoys."""

from argparse import Namespace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

from addgp._util.atomic import replacing
from addgp.cli.console import say, show
from addgp.cli.files import check_outputs
from addgp.cli.fit import run_options
from addgp.model import AddGP

DECOYS = 990
HELD_OUT = 100
LEVEL = 0.9


def hidden_diabetes(seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """The diabetes table in random order. Each decoy is a real column with its rows shuffled."""
    real, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    rng = np.random.default_rng(seed)
    decoys = rng.permuted(np.tile(real.to_numpy(), DECOYS // real.shape[1]), axis=0)
    X = real.join(pd.DataFrame(decoys, columns=[f"decoy{j + 1}" for j in range(DECOYS)]))
    rows = rng.permutation(len(X))
    return X.iloc[rows, rng.permutation(X.shape[1])], y.iloc[rows].rename("progression")


def run(arguments: Namespace) -> bool:
    check_outputs({"--plot": arguments.plot})
    X, y = hidden_diabetes(arguments.seed)
    say(f"Diabetes progression in {len(y)} patients: 10 real columns among {DECOYS} decoys. {HELD_OUT} are held out.")
    posterior = AddGP(D0=3).sample(X.iloc[HELD_OUT:], y.iloc[HELD_OUT:], **run_options(arguments))

    new, truth = X.iloc[:HELD_OUT], y.to_numpy()[:HELD_OUT]
    lower, upper = posterior.interval(new, LEVEL)
    held_out = {
        "rmse": float(np.sqrt(np.mean((posterior.predict(new) - truth) ** 2))),
        "rmse_of_mean": float(np.sqrt(np.mean((y.iloc[HELD_OUT:].mean() - truth) ** 2))),
        "coverage": float(np.mean((lower <= truth) & (truth <= upper))),
    }
    summary = posterior.summary()
    text = (
        f"{summary}\n\nHeld-out RMSE: {held_out['rmse']:.1f}, against {held_out['rmse_of_mean']:.1f} for the training "
        f"mean. The {LEVEL:.0%} intervals cover {held_out['coverage']:.0%} of the {HELD_OUT} held-out rows."
    )
    show(text, summary.to_dict() | {"held_out": held_out}, arguments.json)

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    posterior.plot_inclusion(ax=left)
    posterior.plot_predictive(ax=right)
    with replacing(arguments.plot) as draft:
        figure.savefig(draft, dpi=130, format=arguments.plot.suffix[1:] or "png")
    say(f"Saved the plot as {arguments.plot}.")
    return posterior.complete
