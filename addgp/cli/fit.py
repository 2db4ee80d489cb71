"""`addgp fit`: from a file to a saved model."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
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
from addgp.cli.rows import remembered
from addgp.cli.summary import present
from addgp.cli.target import as_spelled, cleaned, is_censored, likelihood_for, responses
from addgp.data.encoder import SOURCE, Encoder
from addgp.data.files import FileTable, find_column
from addgp.data.files.numerals import reading_of
from addgp.data.identifiers import is_named_as_identifier, numbers_rows
from addgp.data.response import check_length, check_weights, finite, subject_of
from addgp.data.spelling import tidy
from addgp.data.tables import listing

_SINGLE = ("target", "weights", "exposure", "status", "entry", "upper")
_SEVERAL = ("drop", "only", "categorical", "as_is", "always", "groups", "main_only", "linear_only")
_ROLES = ("always", "groups", "main_only", "linear_only")
_MEASURES = ("gaussian", "student", "negative_binomial", "positive", "survival")
_COMPATIBLE = {"always", "main_only", "linear_only"}


def run(arguments: Namespace) -> bool:
    outputs = {"--out": arguments.out, "--report": arguments.report, "--checkpoint": arguments.checkpoint}
    check_outputs(outputs, [arguments.table])
    frame, single, several, source = _read(arguments)
    y = frame[single["target"]]
    X = frame.drop(columns=list(single.values()))
    _describe(X)
    X.attrs[SOURCE] = source

    options: dict[str, Any] = {role: several[role] or None for role in _ROLES}
    options["as_is"] = [name for name in several["as_is"] if name in X] or None
    options["limits"] = _limits(arguments.limits, X) or None
    given = {"kernel": arguments.kernel, "transform_y": arguments.transform, "likelihood": likelihood_for(y, arguments)}
    given["event"] = None if "status" in single or arguments.event is None else as_spelled(arguments.event, y)
    rows = responses(frame, single, arguments)
    rows["weights"] = frame[single["weights"]] if "weights" in single else None
    rows["offset"] = log_exposure(frame[single["exposure"]]) if "exposure" in single else None
    _check(X, y, rows, options)

    options |= {setting: value for setting, value in given.items() if value is not None}
    turned_off = {"merge_copies": "keep_copies", "many_way": "components"}
    options |= {setting: False for setting, flag in turned_off.items() if getattr(arguments, flag)}
    make = addgp.AddGP.adaptive if arguments.prior == "adaptive" else addgp.AddGP
    posterior = make(**options).sample(X, **rows, checkpoint=arguments.checkpoint, **run_options(arguments))
    if not posterior.complete:
        arguments.out, arguments.report = (path and unused_name(path) for path in (arguments.out, arguments.report))
    posterior.save(arguments.out)
    say(f"Saved the model as {arguments.out}.")
    present(posterior, arguments)
    return posterior.complete


def run_options(arguments: Namespace) -> dict:
    """The keywords of `AddGP.sample` that the run flags set."""
    same_name = {name: getattr(arguments, name) for name in ("seed", "draws", "warmup", "chains", "device")}
    return same_name | {"n_jobs": arguments.jobs, "progress": not arguments.quiet}


def _read(arguments: Namespace) -> tuple[pd.DataFrame, dict[str, str], dict[str, list[str]], dict[str, Any]]:
    """The used columns of the rows that have a target, the columns that each flag names, and the model's `source`."""
    table = read_table(arguments)
    columns = table.cells.columns
    try:
        find_column(arguments.target, columns, "--target names")
    except ValueError as error:
        turn = "in columns, leave --transpose out" if arguments.transpose else "in rows, use --transpose"
        raise ValueError(f"{error} If the variables are {turn}.") from None
    given = {role: getattr(arguments, role) for role in _SINGLE if getattr(arguments, role) is not None}
    single = {role: find_column(name, columns, f"--{role} names") for role, name in given.items()}
    several = {role: find_columns(getattr(arguments, role), columns, _flag(role)) for role in _SEVERAL}
    claimed: dict[str, str] = {}
    for role in (*single, "drop", *_ROLES):
        for name in [single[role]] if role in single else several[role]:
            if claimed.setdefault(name, role) != role and not {claimed[name], role} <= _COMPATIBLE:
                raise ValueError(f"Column {name!r} is in both {_flag(claimed[name])} and {_flag(role)}. Keep one.")

    used = {*(several["only"] or columns), *several["as_is"], *claimed} - set(several["drop"])
    if len(used) == len(single):
        raise ValueError(f"No column is left to predict {single['target']!r} from. Add some, or drop fewer.")
    kinds = _bare_numbers(table, arguments, single, several)
    kinds |= dict.fromkeys(several["categorical"] + several["groups"], "category")
    kinds |= {name: "number" for role, name in single.items() if role not in ("target", "status")}
    kinds |= dict.fromkeys(named_values(arguments.limits, columns, "--limits"), "number")
    frame = table.typed([name for name in columns if name in used], kinds)
    if labelled := [name for name in table.labels if name in frame and frame[name].dtype == "category"]:
        say(f"Value labels name the levels of {listing(labelled, 5)}. With --as-is, a column's codes are numbers.")
    for name in (single[role] for role in ("target", "status") if role in single):
        frame[name] = frame[name] if name in several["as_is"] else cleaned(frame[name])
    chosen = {*claimed, *several["only"], *several["as_is"]}
    source = remembered(table, used) | {"exposure": single.get("exposure")}
    samples = columns[0] if arguments.transpose else None  # the file's header, whatever its first cell says
    source["counters"] = _counters(frame.drop(columns=list(single.values())), chosen, samples)
    lacking = frame[[single[role] for role in ("target", "upper") if role in single]].isna().all(axis=1)
    if lacking.any():
        say(
            f"Left out {lacking.sum():,} of {len(frame):,} rows that have no {single['target']!r}: "
            f"row {listing(frame.index[lacking].tolist(), 5)}."
        )
    return (frame[~lacking] if lacking.any() else frame), single, several, source


def _bare_numbers(
    table: FileTable, arguments: Namespace, single: dict[str, str], several: dict[str, list[str]]
) -> dict[str, str]:
    """The columns whose numbers the flags ask for, although they have value labels or look like dates."""
    is_measure = arguments.likelihood in _MEASURES or bool(single.keys() & {"exposure", "status", "entry", "upper"})
    named = [*several["linear_only"], *[single["target"]] * is_measure]
    names = [name for name in named if name in table.labels] + several["as_is"]
    cells = {name: table.cells[name] for name in names}
    return {name: "number" for name in names if cells[name].dtype.kind in "iuf" or _is_digits(cells[name])}


def _is_digits(cells: pd.Series) -> bool:
    return all(tidy(cell).isdecimal() or not tidy(cell) for cell in cells.unique())


def _counters(X: pd.DataFrame, chosen: set[str], samples: str | None) -> list[str]:
    """The columns that number the rows. They are judged before any row is left out, which would break their count."""
    found = []
    for name, column in X.items():
        if name in chosen or column.dtype.kind != "f":
            continue
        if numbers_rows("sample" if name == samples else name, column.to_numpy(), by_values=X.shape[1] > 1):
            found.append(name)
        elif is_named_as_identifier(name) and not np.nansum(column % 1):
            say(f"Column {name!r} is fitted as a number. If it names subjects or sites, use --groups or --categorical.")
    return found


def _check(X: pd.DataFrame, y: pd.Series, rows: dict[str, Any], options: dict[str, Any]) -> None:
    """Refuse now what the model would refuse after the seconds that importing torch takes."""
    check_length(y)
    check_weights(rows["weights"], X)
    if y.dtype.kind == "f" and "censored" not in rows:
        finite(y, subject_of(y))
    with warnings.catch_warnings(action="ignore"):  # the fit gives them
        Encoder.fit(X, **options)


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
