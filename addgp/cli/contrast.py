"""`addgp contrast`: the effects of a saved model's exposures, together and one by one."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import pandas as pd

import addgp
from addgp._util.atomic import replacing
from addgp._util.text import printable
from addgp.cli.console import say, show
from addgp.cli.files import as_asked, check_csv, check_outputs, find_columns, load_model, write_csv
from addgp.cli.rows import model_columns, read_like_training
from addgp.data.files import find_column
from addgp.data.tables import Label
from addgp.report.words import Table

if TYPE_CHECKING:
    from addgp.result import Posterior

MOST_EXPOSURES = 50
PICTURES = (".png", ".pdf", ".svg")


def run(arguments: Namespace) -> bool:
    inputs = [*arguments.model, *filter(None, [arguments.table])]
    check_outputs({"--out": arguments.out, "--plot": arguments.plot}, inputs)
    if arguments.out:
        check_csv(arguments.out, "Contrasts")
    if arguments.plot and arguments.plot.suffix.lower() not in PICTURES:
        raise ValueError(f"--plot {arguments.plot} must end in one of {', '.join(PICTURES)}.")
    if arguments.versus is not None and arguments.by is None:
        raise ValueError("--versus names a stratum, and needs --by: the column that has it.")
    members = list(map(load_model, arguments.model))
    _answer(as_asked(addgp.pool(members), arguments), arguments)
    return True


def _answer(posterior: Posterior, arguments: Namespace) -> None:
    from addgp.report.facts import plain_values
    from addgp.report.mixture import contrast_facts, mixture_tables

    labels = {str(label): label for label in posterior.encoder.columns}
    columns = [labels[name] for name in find_columns(arguments.exposures, labels, "--exposures")] or None
    scope = {name: getattr(arguments, name) for name in ("start", "end", "versus", "level")}
    scope["by"] = None if arguments.by is None else labels[find_column(arguments.by, labels, "--by names")]
    scope |= _population(arguments, posterior, scope["by"])

    facts = contrast_facts(posterior.findings, columns, MOST_EXPOSURES, **scope)
    facts["families"] = _families(arguments.family, posterior, labels)
    facts = plain_values(facts)
    tables = [*mixture_tables(facts), _family_table(facts["families"])]
    show("\n\n".join(str(table) for table in tables if table.rows), facts, arguments.json)
    if arguments.out:
        write_csv(_frame(facts), arguments.out)
        say(f"Saved the contrasts as {arguments.out}.")
    if arguments.plot:
        from addgp.plots.canvas import Page

        posterior.plot_mixture(columns, figure=(page := Page(layout="constrained")), **scope)
        with replacing(arguments.plot) as draft:
            page.savefig(draft, dpi=200, format=arguments.plot.suffix[1:].lower())
        say(f"Saved the plot as {arguments.plot}.")


def _population(arguments: Namespace, posterior: Posterior, by: Label) -> dict[str, Any]:
    if arguments.table is None:
        if arguments.survey_weights is not None:
            raise ValueError(
                "--survey-weights names a column of --over. For the study's own rows, give its table there."
            )
        return {}
    encoder = posterior.encoder
    table, held = read_like_training(arguments, encoder), {*encoder.exposures, *encoder.groups}
    found = {
        "over": model_columns(table, encoder, [label for label in encoder.needed if label not in held or label == by])
    }
    if arguments.survey_weights is not None:
        name = find_column(arguments.survey_weights, table.cells.columns, "--survey-weights names")
        found["survey_weights"] = table.typed([name], {name: "number"})[name]
    return found


def _families(given: list[str], posterior: Posterior, labels: dict[str, Label]) -> list[dict[str, Any]]:
    groups = {}
    for name, _, members in (text.partition("=") for text in given):
        if not members:
            raise ValueError(f"--family takes NAME=COLUMN,COLUMN, as in metals=lead,zinc; got {name!r}.")
        groups[name] = [labels[column] for column in find_columns([members], labels, "--family")]
    return posterior.families(groups).to_dict("records") if groups else []


def _family_table(families: list[dict[str, Any]]) -> Table:
    rows = [
        [printable(row["family"]), f"{row['family_probability']:.2f}", printable(row["predictor"])]
        + ["" if row["conditional_probability"] is None else f"{row['conditional_probability']:.2f}"]
        for row in families
    ]
    return Table("Families", ["family", "P(it matters)", "exposure", "P(it matters | family)"], "<><>", rows)


def _frame(facts: dict[str, Any]) -> pd.DataFrame:
    """A row per contrast. The overall one has no exposure, and no values of its own."""
    rows = [
        {"contrast": kind, "exposure": row.get("column"), "from": row.get("start"), "to": row.get("end")}
        | {key: value for key, value in row.items() if key not in ("column", "name", "start", "end")}
        for kind in ("overall", "single", "interaction")
        for row in facts[kind]
    ]
    frame = pd.DataFrame(rows).assign(**{} if facts["event"] is None else {"event": facts["event"]})
    return frame if facts["by"] in frame else frame.rename(columns={"stratum": facts["by"]})
