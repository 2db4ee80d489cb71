"""The files that the commands read and write."""

import os
import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import addgp
from addgp._util.atomic import replacing
from addgp.cli.console import say
from addgp.data import Encoder
from addgp.data.files import FileTable, ReadOptions, find_column
from addgp.data.spelling import tidy
from addgp.data.tables import listing
from addgp.storage.encoder_schema import stored_encoder

if TYPE_CHECKING:
    from addgp.result import Posterior


def check_outputs(outputs: dict[str, Path | None], inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace another of the files."""
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"{flag} {path} would overwrite {role}. Choose another name.")
        folder = path.resolve().parent
        if path.exists() and not path.is_file():
            raise ValueError(f"{flag} {path} is a folder or a device. Name a file.")
        if not folder.is_dir():
            raise ValueError(f"{flag} {path} is in a folder that does not exist. Create {folder} first.")
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"{flag} {path} is in a folder that you cannot write to. Choose another.")
        taken[path] = f"the file of {flag}"


def check_csv(path: Path, what: str) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv", ".dta", ".sav", ".gz", ".zip"):
        raise ValueError(
            f"{what} are written as CSV. Use --out {path.with_name(path.stem.removesuffix('.csv') + '.csv')}."
        )


def unused_name(path: Path) -> Path:
    """Where an interrupted run's output goes, so that it replaces nothing."""
    others = (path.with_name(f"{path.stem}.incomplete{k if k > 1 else ''}{path.suffix}") for k in count(1))
    return next(name for name in chain([path], others) if not os.path.lexists(name))


def load_model(path: Path) -> Posterior:
    _stored(path)
    return addgp.load(path)


def load_encoder(path: Path) -> Encoder:
    """A model's columns, so that a table can be checked against them before torch is imported."""
    return _stored(path) or addgp.load(path).encoder


def _stored(path: Path) -> Encoder | None:
    """It refuses a file that is not a model."""
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Make one with `addgp fit`.")
    return stored_encoder(path)


def as_asked(posterior: Posterior, arguments: Namespace) -> Posterior:
    """About the class or time that a flag names, if one does."""
    asked = {name: getattr(arguments, name) for name in ("label", "time", "horizon")}
    return posterior if set(asked.values()) == {None} else posterior.about(**asked)


def read_table(arguments: Namespace, row_names: Collection[str] = ()) -> FileTable:
    options = ReadOptions(**{field.name: getattr(arguments, field.name) for field in fields(ReadOptions)})
    pairs = [mark for mark in options.missing if re.search(r"\w.*=", mark)]  # which "<=0" is not
    options = replace(options, missing=[mark for mark in options.missing if mark not in pairs])
    table = FileTable.read(arguments.table, options, say, row_names)
    for pair in pairs:
        for name, mark in named_values([pair], table.cells.columns, "--missing").items():
            table.missing.setdefault(name, []).append(mark)
            if "," in mark and mark not in set(map(tidy, table.cells[name].unique())):
                say(f"No cell of {name!r} is {mark!r}. For several values, give --missing a COLUMN=VALUE for each.")
    return table


def find_columns(given: Sequence[str], columns: Collection[str], flag: str) -> list[str]:
    """The columns that a flag names, one by one or joined by commas."""
    names = [part for name in given for part in ([name] if name in columns else name.split(","))]
    return list(dict.fromkeys(find_column(name, columns, f"{flag} names") for name in names))


def named_values(given: Sequence[str], columns: Collection[str], flag: str) -> dict[str, str]:
    """A flag's COLUMN=VALUE pairs."""
    for pair in (pair for pair in given if "=" not in pair):
        raise ValueError(f"{flag} takes COLUMN=VALUE, as in lead=0.05; got {pair!r}.")
    return {find_column(name, columns, f"{flag} names"): value for name, value in (p.rsplit("=", 1) for p in given)}


def report_missing(frame: pd.DataFrame) -> None:
    counts = frame.isna().sum()
    if counts.any():
        columns = listing(counts.index[counts > 0].tolist(), 5)
        say(f"Missing values: {counts.sum():,}, in {columns}. Their rows are used.")


def log_exposure(values: pd.Series) -> np.ndarray:
    wrong = values[~(values > 0)]
    if len(wrong):
        raise ValueError(
            f"The exposure {values.name!r} must be above zero, but row {wrong.index[0]} has {wrong.iloc[0]:g}. "
            f"Correct it, or use --skip-rows {wrong.index[0]}."
        )
    return np.log(values.to_numpy())


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    texts = {name: column.map(_inert) for name, column in frame.items() if column.dtype.kind != "f"}
    safe = frame.assign(**texts).rename(columns=_inert)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] == "-" else f"'{cell}"
