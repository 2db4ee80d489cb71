"""A mixture study's contrasts as plain values, and those as sentences and tables."""

from typing import Any

import pandas as pd

from addgp._util.text import number, printable
from addgp.data.tables import plain
from addgp.interpret.findings import Findings
from addgp.interpret.mixture import is_mixture_study, measure_name, mixture_contrasts, percentile, tied
from addgp.report.words import Table, counted, interval, listed, value_texts

MOST_EXPOSURES = 20
RATIOS = {
    "risk_ratio": "risk_ratio_",
    "rate_ratio": "ratio_",
    "mean_ratio": "ratio_",
    "hazard_ratio": "ratio_",
}  # with the prefix of their intervals


def mixture_facts(findings: Findings, level: float) -> dict[str, Any] | None:
    return contrast_facts(findings, None, MOST_EXPOSURES, level=level) if is_mixture_study(findings) else None


def contrast_facts(
    findings: Findings, columns: Any, most: int | None, start: float = 0.25, end: float = 0.75, **scope: Any
) -> dict[str, Any]:
    """`scope` has the keywords that all contrasts share."""
    frames, by = mixture_contrasts(findings, columns, most, start, end, **scope), scope.get("by")
    ends = findings.contrasts.contrast_ends(list(frames["single"].index.unique()), start, end)
    spans = {label: {"start": plain(a), "end": plain(b)} for label, a, b in ends.itertuples()}

    def records(kind: str, frame: pd.DataFrame) -> list[dict[str, Any]]:
        rows = (frame if by is None else frame.set_axis(["stratum", *frame.columns[1:]], axis=1)).to_dict("records")
        if kind == "overall":
            return rows
        labels = zip(frame.index, rows, strict=True)
        return [{"column": label, "name": findings.name_of(label), **spans[label], **row} for label, row in labels]

    moved = [label for label in findings.encoder.exposures if label != by] if columns is None else spans
    return {
        "measure": measure_name(findings),
        "event": findings.event,
        "exposures": len(moved),
        "quantiles": [start, end],
        "tied": list(map(findings.name_of, tied(findings, list(spans), start, end))),
        "level": scope["level"],
        "by": by,
        "versus": scope.get("versus"),
        **{
            kind: records(kind, frames[kind]) if kind in frames else [] for kind in ("overall", "single", "interaction")
        },
    }


def mixture_sentences(facts: dict[str, Any] | None) -> list[str]:
    if facts is None or facts["exposures"] < 2 or "class" in facts["overall"][0]:
        return []
    (overall,), (start, end) = facts["overall"], map(percentile, facts["quantiles"])
    return [
        f"With all {facts['exposures']:,} exposures at their {end} percentile rather than their {start}, the adjusted "
        f"{facts['measure']} is {number(overall['mean'])} ({facts['level']:.0%} interval {interval(overall)})."
    ]


def mixture_tables(facts: dict[str, Any] | None) -> list[Table]:
    if facts is None:
        return []
    start, end = map(percentile, facts["quantiles"])
    measure, together = facts["measure"], {"name": "all together"}
    if facts["versus"] is not None:
        measure += f", less that where {printable(facts['by'])} is {printable(facts['versus'])}"
    rows = [row | together for row in facts["overall"] if facts["exposures"] > 1] + facts["single"]
    shown = len({row["name"] for row in facts["single"]})
    footnote = (
        f"The {measure}, averaged over the confounders. While one exposure moves, the others are at their medians."
    )
    footnote += f" {counted(facts['exposures'] - shown, 'exposure')} not listed." * (shown < facts["exposures"])
    footnote += f" Tied percentiles give way to the median of the other values: {listed(facts['tied'])}." * bool(
        facts["tied"]
    )
    tables = [_table(f"Exposures, from their {start} to their {end} percentile", rows, facts, footnote, ends=True)]
    if facts["interaction"]:
        footnote = f"Each exposure's effect with the others at their {end} percentile, less that at their {start}."
        footnote += " A ratio is that of the two ratios." * any(key in facts["interaction"][0] for key in RATIOS)
        tables.append(_table("Interaction with the other exposures", facts["interaction"], facts, footnote, ends=False))
    return tables


def _table(title: str, entries: list[dict[str, Any]], facts: dict[str, Any], footnote: str, ends: bool) -> Table:
    span = f"{100 * facts['level']:g}% interval"
    order = {name: k for k, name in enumerate(dict.fromkeys(entry["name"] for entry in entries))}
    entries = sorted(entries, key=lambda entry: order[entry["name"]])  # an exposure's strata together
    columns = [("exposure", "<", [entry["name"] for entry in entries])]
    if facts["by"] is not None:
        columns.append((printable(facts["by"]), "<", [printable(entry["stratum"]) for entry in entries]))
    if "class" in entries[0]:
        columns.append(("class", "<", [printable(entry["class"]) for entry in entries]))
    if ends:
        texts = [value_texts([entry.get("start", ""), entry.get("end", "")]) for entry in entries]
        columns += [(heading, ">", [both[k] for both in texts]) for k, heading in enumerate(("from", "to"))]
    ratios = [(key.replace("_", " "), key, prefix) for key, prefix in RATIOS.items() if key in entries[0]]
    for heading, key, prefix in [("difference", "mean", ""), *ratios]:
        columns.append((heading, ">", [number(entry[key]) for entry in entries]))
        columns.append((span, ">", [interval(entry, prefix=prefix) for entry in entries]))
    header, alignment, cells = zip(*columns, strict=True)
    return Table(title, list(header), "".join(alignment), list(map(list, zip(*cells, strict=True))), footnote)
