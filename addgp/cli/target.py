"""The target of `addgp fit`: its likelihood, and the columns that say what is censored."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from addgp.cli.console import in_flags, say
from addgp.data.columns import Column, identifies_rows
from addgp.data.response import refuse
from addgp.data.spelling import Spellings, level
from addgp.data.tables import listing, plain

# The flags that only one likelihood has a use for.
IMPLIED = {
    "exposure": "negative_binomial",
    "status": "survival",
    "entry": "survival",
    "order": "ordinal",
}


def cleaned(y: pd.Series) -> pd.Series:
    """A target or status, cleaned as the model cleans a predictor: codes are missing, and a label has one spelling."""
    if y.dtype.kind == "f":
        column = Column.fit(y, y.name, clean=True)
    elif isinstance(y.dtype, pd.CategoricalDtype):
        column = Column.category(y, y.name, clean=True)
    else:
        return y
    if not (note := column.note(y, y.name)):
        return y
    say(in_flags(note))
    return y.mask(y.isin(column.codes)) if column.codes else y.astype(object).map(column.standard).astype("category")


def as_spelled(label: str, y: pd.Series) -> str:
    """A label that a flag names, as the column spells it."""
    return label if label in (known := y.dropna().unique().tolist()) else Spellings(known).standard(label)


def choose_likelihood(y: pd.Series) -> tuple[str | None, str]:
    """The likelihood that suits a target, and why. None leaves it to the model's default.

    Nothing here depends on the target's units, or a change of units would change the findings.
    """
    if is_censored(y):
        return None, "it is a measurement"
    if y.nunique() == 2:
        return "bernoulli", "it has two values"
    if y.dtype.kind == "f":
        return None, "it is a measurement"
    if not isinstance(y.dtype, pd.CategoricalDtype) or identifies_rows(y.cat.codes.to_numpy()):
        raise ValueError(
            f"The target {y.name!r} has {y.nunique():,} different values that are not numbers "
            f"({listing([plain(value) for value in y.unique()], 4)}). Choose numbers, or labels that rows share."
        )
    return "categorical", "it has several labels"


def likelihood_for(y: pd.Series, arguments: Namespace) -> str | None:
    likelihood, reason = arguments.likelihood, "--likelihood says so"
    for flag, implied in IMPLIED.items():
        if getattr(arguments, flag) and not (flag == "exposure" and likelihood == "positive"):
            if likelihood not in (None, implied):
                raise ValueError(f"--{flag} is for --likelihood {implied}, and does not go with {likelihood}.")
            likelihood, reason = implied, f"--{flag} is given"
    if likelihood is None:
        if y.nunique() < 2:
            raise ValueError(f"The target {y.name!r} is {'constant' if len(y) else 'empty'}. Choose another --target.")
        likelihood, reason = choose_likelihood(y)
        reason += " (--likelihood sets another)"
    say(f"Likelihood for {y.name!r}: {likelihood or 'the default'}, because {reason}.")
    if likelihood is None and y.dtype.kind == "f" and y.min() >= 0 and (y % 1 == 0).all():
        say("Its values are whole numbers. For counts use --likelihood negative_binomial, and for grades ordinal.")
    return likelihood


def responses(frame: pd.DataFrame, columns: dict[str, str], arguments: Namespace) -> dict[str, Any]:
    """The keywords of `AddGP.sample` that describe y. `columns` has those that the flags name."""
    y = frame[columns["target"]]
    found: dict[str, Any] = {"y": _ordered(y, arguments.order) if arguments.order else y}
    if "status" in columns and "upper" in columns:
        raise ValueError("--status and --upper both say what is censored. Keep one.")
    if "status" in columns:
        found["y"] = pd.concat([_happened(frame[columns["status"]], arguments.event), y], axis=1)
    if "upper" in columns:
        if y.dtype.kind != "f":
            raise ValueError(f"With --upper, the target {y.name!r} must hold plain numbers: the lower bounds.")
        found["censored"] = y.fillna(-np.inf), frame[columns["upper"]].fillna(np.inf)
    return found | ({"entry": frame[columns["entry"]]} if "entry" in columns else {})


def is_censored(column: pd.Series) -> bool:
    """Of a column that the file reader typed: it holds other text as categories."""
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def _happened(status: pd.Series, event: str | None) -> pd.Series:
    """Only 0 and 1, or False and True, say by themselves which is the event."""
    refuse(status.isna().to_numpy(), status, f"--status {status.name!r} must have a value", "Fill it in.")
    if event is None and status.astype(object).isin([0, 1]).all():
        happened = status.astype(bool)
        event = "1 or True"
    else:
        happened = status.astype(object).map(level) == level(as_spelled(event or "", status))
        if not happened.any():
            found = listing([plain(value) for value in status.unique()], 5)
            raise ValueError(f"--status {status.name!r} has the values {found}. Say which is the event with --event.")
    say(f"The event is {status.name!r} = {event}, in {happened.sum():,} rows. The others are censored.")
    return happened


def _ordered(y: pd.Series, order: list[str]) -> pd.Series:
    texts = y.astype(object).map(level)
    known = set(texts)
    parts = [part for name in order for part in ([name] if level(name) in known else name.split(","))]
    levels = [level(as_spelled(part, y)) for part in parts]
    if len(set(levels)) < len(levels):
        raise ValueError("--order names a label twice. List each once, from lowest to highest.")
    refuse(~texts.isin(levels).to_numpy(), y, f"--order must list every label of {y.name!r}", "Add it.")
    return texts.astype(pd.CategoricalDtype(levels, ordered=True))
