"""`addgp fit`: from a file to a saved model."""

from argparse import Namespace
from typing import Any

import pandas as pd

import addgp
from addgp.cli.console import say
from addgp.cli.files import (
    check_outputs,
    find_columns,
    log_exposure,
    named_values,
    read_table,
    report_missing,
    unused_name,
)
from addgp.cli.summary import present
from addgp.cli.target import is_censored, likelihood_for, responses
from addgp.data.encoder import SOURCE
from addgp.data.files import find_column
from addgp.data.files.numerals import reading_of
from addgp.data.tables import listing

_SINGLE = ("target", "weights", "exposure", "status", "entry", "upper")
_SEVERAL = ("drop", "only", "categorical", "always", "groups", "main_only", "linear_only")
_ROLES = ("always", "groups", "main_only", "linear_only")
_COMPATIBLE = {"always", "main_only", "linear_only"}


def run(arguments: Namespace) -> bool:
    outputs = {"--out": arguments.out, "--report": arguments.report, "--checkpoint": arguments.checkpoint}
    check_outputs(outputs, [arguments.table])
    frame, single, several = _read(arguments)
    y = frame[single["target"]]
    X = frame.drop(columns=list(single.values()))
    _describe(X)
    X.attrs[SOURCE] = {"missing": arguments.missing, "decimal": arguments.decimal, "exposure": single.get("exposure")}

    make = addgp.AddGP.adaptive if arguments.prior == "adaptive" else addgp.AddGP
    options: dict[str, Any] = {role: several[role] or None for role in _ROLES}
    options["limits"] = _limits(arguments.limits, X) or None
    given = {"kernel": arguments.kernel, "transform_y": arguments.transform, "likelihood": likelihood_for(y, arguments)}
    given["event"] = None if "status" in single else arguments.event
    options |= {setting: value for setting, value in given.items() if value is not None}
    turned_off = {"merge_copies": "keep_copies", "many_way": "components"}
    options |= {setting: False for setting, flag in turned_off.items() if getattr(arguments, flag)}
    posterior = make(**options).sample(
        X,
        **responses(frame, single, arguments),
        weights=frame[single["weights"]] if "weights" in single else None,
        offset=log_exposure(frame[single["exposure"]]) if "exposure" in single else None,
        checkpoint=arguments.checkpoint,
        **run_options(arguments),
    )
    if not posterior.complete:
        arguments.out, arguments.report = (path and unused_name(path) for path in (arguments.out, arguments.report))
    posterior.save(arguments.out)
    say(f"Saved the model as {arguments.out}.")
    present(posterior, arguments)
    return posterior.complete


def run_options(arguments: Namespace) -> dict:
    """The keywords of `AddGP.sample` that the run flags set."""
    lengths = {name: getattr(arguments, name) for name in ("seed", "draws", "warmup", "chains")}
    return lengths | {"n_jobs": arguments.jobs, "progress": not arguments.quiet}


def _read(arguments: Namespace) -> tuple[pd.DataFrame, dict[str, str], dict[str, list[str]]]:
    """The rows that have a target, in the columns that are used, and the columns that each flag names."""
    table = read_table(arguments)
    columns = table.cells.columns
    given = {role: getattr(arguments, role) for role in _SINGLE if getattr(arguments, role) is not None}
    single = {role: find_column(name, columns, f"--{role} names") for role, name in given.items()}
    several = {role: find_columns(getattr(arguments, role), columns, _flag(role)) for role in _SEVERAL}
    claimed: dict[str, str] = {}
    for role in (*single, "drop", *_ROLES):
        for name in [single[role]] if role in single else several[role]:
            if claimed.setdefault(name, role) != role and not {claimed[name], role} <= _COMPATIBLE:
                raise ValueError(f"Column {name!r} is in both {_flag(claimed[name])} and {_flag(role)}. Keep one.")

    used = {*(several["only"] or columns), *claimed} - set(several["drop"])
    if len(used) == len(single):
        raise ValueError(f"No column is left to predict {single['target']!r} from. Add some, or drop fewer.")
    kinds = dict.fromkeys(several["categorical"] + several["groups"], "category")
    kinds |= {name: "number" for role, name in single.items() if role not in ("target", "status")}
    kinds |= dict.fromkeys(named_values(arguments.limits, columns, "--limits"), "number")
    frame = table.typed([name for name in columns if name in used], kinds)
    lacking = frame[[single[role] for role in ("target", "upper") if role in single]].isna().all(axis=1)
    if lacking.any():
        say(
            f"Left out {lacking.sum():,} of {len(frame):,} rows that have no {single['target']!r}: "
            f"row {listing(frame.index[lacking].tolist(), 5)}."
        )
    return (frame[~lacking] if lacking.any() else frame), single, several


def _describe(X: pd.DataFrame) -> None:
    say(f"Using {len(X):,} rows and {X.shape[1]:,} columns besides the target.")
    censored = [name for name, column in X.items() if is_censored(column)]
    for title, kinds in (("Categories", "Ob"), ("Dates", "M")):
        if names := [name for name, dtype in X.dtypes.items() if dtype.kind in kinds and name not in censored]:
            say(f"{title}: {listing(names)}.")
    if censored:
        say(f"Numbers with cells beyond a detection limit: {listing(censored)}.")
    report_missing(X)


def _limits(given: list[str], X: pd.DataFrame) -> dict[str, float]:
    limits = {}
    for name, text in named_values(given, X.columns, "--limits").items():
        if not (found := reading_of(text)):
            raise ValueError(f"--limits gives {text!r} for {name!r}. A detection limit is a number.")
        limits[name] = float(next(iter(found.values()))[0])
    return limits


def _flag(role: str) -> str:
    return "--" + role.replace("_", "-")
