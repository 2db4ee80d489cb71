"""`addgp predict`: a mean and an interval for each row of a file."""

import json
from argparse import Namespace

import pandas as pd

from addgp.cli.console import say
from addgp.cli.files import check_outputs, find_columns, load_model, log_exposure, read_table, report_missing, write_csv
from addgp.data import Encoder
from addgp.data.columns import NUMBER, Column
from addgp.data.files import FileTable, find_column
from addgp.data.files.cells import level, tidy
from addgp.data.tables import Label, listing

_RESULTS = ("mean", "lower", "upper")


def run(arguments: Namespace) -> bool:
    check_outputs({"--out": arguments.out}, [arguments.model, arguments.table])
    if arguments.out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv"):
        raise ValueError(f"Predictions are written as CSV. Use --out {arguments.out.with_suffix('.csv')}.")
    posterior = load_model(arguments.model)
    source, classes = posterior.encoder.source, posterior.response.classes
    table = read_table(arguments, source.get("missing", ()))
    kept = find_columns(arguments.keep, table.cells.columns, "--keep")
    if clashes := [name for name in kept if name in _RESULTS]:
        raise ValueError(f"--keep {clashes[0]} has the name of an output column. Rename it in the table.")
    X = _predictors(table, posterior.encoder)
    offset = None
    if source.get("exposure") is not None:
        exposure = find_column(source["exposure"], table.cells.columns, "The model needs the exposure")
        offset = log_exposure(table.typed([exposure], {exposure: "number"})[exposure])

    noise = classes is None and not arguments.no_noise
    results = posterior.predict(X, offset=offset), *posterior.interval(X, arguments.level, noise, offset=offset)
    columns = dict(zip(_RESULTS, results, strict=True)) | {name: table.cells[name].map(tidy) for name in kept}
    write_csv(pd.DataFrame(columns, index=X.index), arguments.out)

    of = f"the probability of {classes[1]!r}" if classes else "a new value" if noise else "the mean"
    say(f"Saved {len(X):,} predictions as {arguments.out}, with {100 * arguments.level:g}% intervals for {of}.")
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), "rows": len(X), "level": arguments.level, "interval_for": of}))
    return True


def _predictors(table: FileTable, encoder: Encoder) -> pd.DataFrame:
    """The columns that the model needs, typed as they were in training and under the model's labels."""
    columns = table.cells.columns
    if encoder.named or all(str(label) in columns for label in encoder.needed):
        names = {label: find_column(str(label), columns, "The model needs the column") for label in encoder.needed}
    elif len(columns) == len(encoder.columns):
        names = {label: columns[label] for label in encoder.needed}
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
