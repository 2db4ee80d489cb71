"""The summary in words and tables, for a terminal and for a notebook."""

import textwrap
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from addgp._util.text import number, percent, printable
from addgp.interpret.findings import Findings
from addgp.report.facts import STRAIGHT_SHAPES, gather
from addgp.report.markup import render
from addgp.report.mixture import mixture_sentences, mixture_tables
from addgp.report.words import WIDTH, Table, counted, interval, listed

MOST_ROWS, MOST_SETS = 20, 5
CANCELLING_SHARE = 2.0
FEWEST_EFFECTIVE_DRAWS = 100
PARAMETER_NAMES = {
    "K": "components (K)",
    "sigma": "noise (sigma)",
    "df": "degrees of freedom",
    "smooth": "smooth many-way term",
    "rough": "rough many-way term",
    "linear": "slopes",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """What a user reads first. `to_dict()` has the numbers."""

    facts: dict[str, Any]

    @classmethod
    def of(cls, findings: Findings) -> "Summary":
        return cls(gather(findings))

    def to_dict(self) -> dict[str, Any]:
        """Lists, dicts, text and numbers, ready for `json.dumps`. A figure that is undefined is None."""
        return deepcopy(self.facts)

    def __repr__(self) -> str:
        def paragraph(sentences: list[str]) -> str:
            return "\n".join(textwrap.fill(text, WIDTH, break_long_words=False) for text in sentences)

        tables = [self.effects, *self.contrasts, self.coefficients, self.parameters]
        blocks = [f"{self.title}\n{self.subtitle}", paragraph(self.findings), *(str(t) for t in tables if t.rows)]
        return "\n\n".join([*blocks, paragraph([self.convergence, *(f"Note: {note}" for note in self.notes)])])

    def _repr_html_(self) -> str:
        return render("summary.html", summary=self)

    @property
    def title(self) -> str:
        event = self.facts["event"]
        return f"Additive Gaussian process for {printable(self.facts['response'])}" + f" = {printable(event)}" * (
            event is not None
        )

    @property
    def subtitle(self) -> str:
        f = self.facts
        return (
            f"{f['rows']:,} rows, {counted(f['predictors'], 'predictor')}, {f['likelihood'].replace('_', ' ')} "
            f"likelihood; {counted(f['chains'], 'chain')} of {counted(f['draws_per_chain'], 'draw')}"
            + f", pooled from {f['imputations']} imputed tables" * (f["imputations"] > 1)
            + ("" if f["complete"] else " (incomplete)")
        )

    @property
    def findings(self) -> list[str]:
        """The conclusions, as sentences."""
        f = self.facts
        selected = [predictor["name"] for predictor in f["selected"]]
        probable = [effect for effect in f["effects"] if effect["probability"] > 0.5]
        rate = f"at a false discovery rate of {f['fdr']:.0%}"
        sentences = [
            f"{len(selected):,} of {counted(f['predictors'], 'predictor')} selected {rate}: {listed(selected)}."
            if selected
            else f"No predictor is selected {rate}."
        ]
        for found in [found for found in f["credible_sets"] if len(found["names"]) > 1][:MOST_SETS]:
            sentences.append(
                f"One of these {len(found['names'])} matters, with probability {found['probability']:.2f}, and they "
                f"are too alike to say which: {listed(found['names'])}."
            )
        sentences += self._interactions(probable, bool(selected))
        for term in (term for key, term in f.items() if key.endswith("_term")):
            if term["probability"] > 0.5:
                sentences.append(
                    f"{term['description']} is present with probability {term['probability']:.2f}, "
                    "and the effects count it."
                )
                if term["share"] > 0.05 + (sum(effect["share"] for effect in probable) if selected else 0.0):
                    sentences.append(
                        f"It carries {percent(term['share'])} of the variance over the training rows, much of it "
                        "spread thinly over many predictors."
                    )
        if f["total_own_share"] > CANCELLING_SHARE:
            sentences.append(
                f"The terms' own variances add up to {f['total_own_share']:,.0%}: predictors are so correlated that "
                "their effects cancel. Single terms say little here, so rely on predictions and on contrasts between "
                "real rows."
            )
        return sentences + mixture_sentences(f["mixture"]) + self._noise()

    def _noise(self) -> list[str]:
        sentences, noise, wrong = [], self.facts["noise"], self.facts["outliers"]
        if noise:
            along = f" with {listed(noise['names'])}" * bool(noise["names"])
            sentences.append(
                f"The noise varies{along}: its sd runs from {number(noise['low'])} to {number(noise['high'])}."
            )
        if wrong:
            rows = [
                f"row {printable(row['name'])} has {number(row['observed'])}, not about {number(row['expected'])}"
                for row in wrong[:MOST_SETS]
            ]
            more = f" {len(wrong) - MOST_SETS:,} more are in outliers()." * (len(wrong) > MOST_SETS)
            sentences.append(f"Set aside as {counted(len(wrong), 'probable gross error')}: {'; '.join(rows)}.{more}")
        return sentences

    def _interactions(self, probable: list[dict[str, Any]], any_selected: bool) -> list[str]:
        f, names = self.facts, [effect["name"] for effect in probable if len(effect["term"]) > 1]
        found = [f"{counted(len(names), 'probable interaction')}: {listed(names)}."] if names else []
        if (unnamed := f["unnamed_share"]) is None:
            found.append("There are too many predictors to tell which of them interact.")
        elif unnamed > 2 * f["min_share"]:
            found.append(f"Interactions of three or more, and small pairs, carry {percent(unnamed)} of the variance.")
        if found or not any_selected:
            return found
        if probable and all(effect["shape"] in STRAIGHT_SHAPES for effect in probable):
            return ["Every probable effect is close to linear, and no interaction is probable."]
        return ["No interaction is probable."] * (f["predictors"] > 1)

    @property
    def effects(self) -> Table:
        f = self.facts
        rows = [
            [e["name"], f"{e['probability']:.2f}", percent(e["share"]), interval(e, percent), _shape(e)]
            for e in f["effects"][:MOST_ROWS]
        ]
        whole = "y" if f["effects_on"] == printable(f["response"]) else "the response on the link scale"
        footnote = f"Share of the variance of {whole}, and the probability that the term's own variance exceeds "
        footnote += f"{100 * f['min_share']:.2g}%."
        footnote += _more(f["effects"], "effects()")
        header = ["term", "probability", "share", self._interval, "shape"]
        return Table(f"Effects on {f['effects_on']}", header, "<>>><", rows, footnote)

    @property
    def contrasts(self) -> list[Table]:
        return mixture_tables(self.facts["mixture"])

    @property
    def coefficients(self) -> Table:
        ratio, every = self.facts["ratio"], self.facts["coefficients"]
        rows = [
            [printable(c["name"]), number(c["mean"]), interval(c), f"{c['probability_positive']:.2f}"]
            + ([number(c[ratio]), interval(c, prefix="ratio_")] if ratio else [])
            for c in every[:MOST_ROWS]
        ]
        header = ["confounder", "average slope", self._interval, "P(> 0)"]
        header += [ratio.replace("_", " "), self._interval] if ratio else []
        return Table("Confounders", header, "<>>>>>"[: len(header)], rows, _more(every, "coefficients()").strip())

    @property
    def parameters(self) -> Table:
        rows = [
            [PARAMETER_NAMES.get(p["name"], printable(p["name"])), number(p["mean"]), interval(p)]
            for p in self.facts["parameters"]
        ]
        return Table("Parameters", ["parameter", "mean", self._interval], "<>>", rows)

    @property
    def convergence(self) -> str:
        known = [d for d in self.facts["diagnostics"] if d["r_hat"] is not None and d["ess"] is not None]
        if self.facts["converged"] is None:
            return "Convergence: there are too few draws for R-hat and ESS. Sample more draws."
        figures = "; ".join(f"{d['name']}: R-hat {d['r_hat']:.2f}, ESS {d['ess']:,.0f}" for d in known)
        error = max(d["probability_error"] or 0.0 for d in self.facts["diagnostics"])
        figures += f"; probabilities: Monte Carlo error at most {error:.2f}"
        subject = "the chains" if self.facts["chains"] > 1 else "the halves of the chain"
        if not self.facts["converged"]:
            return (
                f"Convergence: {subject} DISAGREE ({figures}). Probabilities and intervals are rough. "
                "Run longer, with more warmup and draws."
            )
        few = any(d["ess"] < FEWEST_EFFECTIVE_DRAWS for d in known if d["name"] != "K")
        return f"Convergence: {subject} agree ({figures})." + " More draws would steady the intervals." * few

    @property
    def notes(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for column in self.facts["left_out"]:
            by_reason.setdefault(column["reason"], []).append(column["name"])
        left_out = [f"Left out because {reason}: {listed(names)}." for reason, names in by_reason.items()]
        return self.facts["notes"] + left_out

    @property
    def _interval(self) -> str:
        return f"{self.facts['level']:.0%} interval"


def _shape(effect: dict[str, Any]) -> str:
    if effect["shape"] not in STRAIGHT_SHAPES:
        return effect["shape"]
    trend = effect["trend"]
    slope = "sign unsure" if trend["lower"] < 0 < trend["upper"] else f"slope {number(trend['slope'])}"
    return f"{effect['shape']}, {slope}"


def _more(entries: list[Any], call: str) -> str:
    return f" {len(entries) - MOST_ROWS:,} more are in {call}." if len(entries) > MOST_ROWS else ""
