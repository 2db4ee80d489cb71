"""A file's rows as a saved model reads them."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from addgp.cli.console import say
from addgp.cli.files import read_table, report_missing
from addgp.data import Encoder
from addgp.data.columns import NUMBER, Column
from addgp.data.dates import first_year_around
from addgp.data.files import FileTable, find_column
from addgp.data.spelling import level
from addgp.data.tables import Label, listing


def remembered(table: FileTable, names: Collection[str]) -> dict[str, Any]:
    """What the reading of a training file settled about these columns, for `read_like_training`."""
    by_column: dict[str, Any] = {"missing_in": table.missing, "labels": table.labels, "orders": table.orders}
    found = {key: {name: each[name] for name in each if name in names} for key, each in by_column.items()}
    return found | {key: getattr(table.options, key) for key in ("missing", "decimal", "transpose")}


def read_like_training(arguments: Namespace, encoder: Encoder) -> FileTable:
    """The table of a command, with the missing codes, value labels and order in dates that the model's file had."""
    source = encoder.source
    table = read_table(arguments, encoder.needed if source.get("transpose") else ())
    names = {name.casefold(): name for name in table.cells.columns}

    def learned(key: str) -> dict[str, Any]:
        pairs = source.get(key, {}).items()
        return {name if name in table.cells else names.get(name.casefold(), name): value for name, value in pairs}

    for name, marks in learned("missing_in").items():
        table.missing.setdefault(name, []).extend(marks)
    options = replace(table.options, missing=[*table.options.missing, *source.get("missing", ())])
    return replace(table, options=options, labels=learned("labels") | table.labels, orders=learned("orders"))


def model_columns(table: FileTable, encoder: Encoder, labels: list[Label]) -> pd.DataFrame:
    """Some of the model's columns, typed as they were in training and under the model's labels."""
    columns = table.cells.columns
    if encoder.named or all(str(label) in columns for label in labels):
        names = {label: find_column(str(label), columns, "The model needs the column") for label in labels}
    elif len(columns) == len(encoder.columns):
        names = {label: columns[label] for label in labels}
    else:
        raise ValueError(
            f"The model was fitted on {len(encoder.columns)} columns without names, and the table has {len(columns)}. "
            "Give it the same columns in the same order."
        )
    types, kinds = {label: encoder.column(label) for label in names}, {}
    confounders = {confounder.label for confounder in encoder.confounders}
    for label, name in names.items():
        column = types[label]
        # A confounder's number may be spelled True and False.
        if not (label in confounders and column == NUMBER and _is_truth(table.cells[name])):
            kinds[name] = column.kind
        if column.kind == "date":
            table.first_years[name] = first_year_around(encoder.ends(label))
            table.orders.update({name: column.order} if column.order else {})
        meanings, levels = table.labels.get(name, {}), set(map(level, column.levels)) - {None}
        if levels & meanings.keys() and levels.isdisjoint(meanings.values()):
            del table.labels[name]  # training had the bare codes
    frame = table.typed(names.values(), kinds, encoder.source.get("decimal"))
    for label, name in names.items():
        if kinds.get(name) == "category":
            frame[name] = _as_trained(frame[name], types[label], label in encoder.groups)
        elif kinds.get(name) == "duration" and frame[name].dtype.kind == "f":
            frame[name] = pd.to_timedelta(frame[name], unit="h")
    report_missing(frame)
    return frame.set_axis(pd.Index(list(names), tupleize_cols=False), axis=1)


def _is_truth(cells: pd.Series) -> bool:
    return next(filter(None, map(level, cells.array)), None) in ("True", "False")


def _as_trained(values: pd.Series, column: Column, is_group: bool) -> pd.Series:
    """A file's levels spelled as the model has them, which can differ if it was fitted in Python."""
    trained: dict[str | None, Label] = {level(known): known for known in column.levels if known is not None}
    trained |= {text: column.standard(text) for text in values.cat.categories if text not in trained}
    known = set(column.levels)
    if unseen := [text for text in values.cat.categories if trained[text] not in known]:
        say(
            f"Column {values.name!r} has {'groups' if is_group else 'levels'} unseen in training: {listing(unseen, 5)}."
        )
    return values.astype(object).map(lambda text: trained.get(text, text), na_action="ignore")
