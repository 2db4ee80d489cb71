"""A file's rows as a saved model reads them."""

import pandas as pd

from addgp.cli.console import say
from addgp.cli.files import report_missing
from addgp.data import Encoder
from addgp.data.columns import NUMBER, Column
from addgp.data.files import FileTable, find_column
from addgp.data.files.cells import level
from addgp.data.tables import Label, listing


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
    types = encoder.types | encoder.groups | {c.label: c.column for c in encoder.confounders if c.column != NUMBER}
    free = {c.label for c in encoder.confounders} - types.keys()  # numbers, which a file may spell True and False
    kinds = {name: types.get(label, NUMBER).kind for label, name in names.items() if label not in free}
    frame = table.typed(names.values(), kinds, encoder.source.get("decimal"))
    for label, name in names.items():
        if kinds.get(name) == "category":
            frame[name] = _as_trained(frame[name], types[label], label in encoder.groups)
        elif kinds.get(name) == "duration" and frame[name].dtype.kind == "f":
            frame[name] = pd.to_timedelta(frame[name], unit="h")
    report_missing(frame)
    return frame.set_axis(pd.Index(list(names), tupleize_cols=False), axis=1)


def _as_trained(values: pd.Series, column: Column, is_group: bool) -> pd.Series:
    """A file's levels spelled as the model has them, which can differ if it was fitted in Python."""
    trained: dict[str | None, Label] = {level(known): known for known in column.levels if known is not None}
    if unseen := [text for text in values.cat.categories if text not in trained]:
        say(
            f"Column {values.name!r} has {'groups' if is_group else 'levels'} unseen in training: {listing(unseen, 5)}."
        )
    return values.astype(object).map(lambda text: trained.get(text, text), na_action="ignore")
