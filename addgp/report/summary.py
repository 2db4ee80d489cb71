"""The summary in words and tables, for a terminal and for a notebook."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from addgp._util.text import number, percent, printable
from addgp.interpret.findings import Findings
from addgp.report.answers import Answer, how_well, probable_terms, what_interacts, what_matters, whether_to_trust
from addgp.report.facts import STRAIGHT_SHAPES, gather
from addgp.report.markup import render
from addgp.report.mixture import mixture_tables
from addgp.report.scores import COVERAGE
from addgp.report.words import Table, counted, interval, listed, paragraph

MOST_ROWS = 20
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
    def of(cls, findings: Findings) -> Summary:
        return cls(gather(findings))

    def to_dict(self) -> dict[str, Any]:
        """Lists, dicts, text and numbers, ready for `json.dumps`. A figure that is undefined is None."""
        return deepcopy(self.facts)

    def __repr__(self) -> str:
        def answered(answer: Answer) -> str:
            heading, *rest = answer.sentences
            bullets = set(map(str, answer.sizes))
            lines = (paragraph(text, *("  - ", "    ") if text in bullets else ("  ", "  ")) for text in rest)
            return "\n".join([heading, *lines])

        def listing(heading: str, sentences: list[str]) -> str:
            return "\n".join([heading, *(paragraph(text, "  ", "  ") for text in sentences)]) * bool(sentences)

        def tables(*some: Table) -> list[str]:
            return [str(table) for table in some if table.rows]

        blocks = [
            f"{self.title}\n{paragraph(self.subtitle)}",
            *map(answered, self.answers),
            *tables(*self.contrasts, self.coefficients, self.effects),
            listing("Notes", self.notes),
            *tables(self.parameters),
            listing("The model and its sampler", self.technical),
        ]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        return render("summary.html", summary=self)

    @property
    def title(self) -> str:
        event = self.facts["event"]
        return f"What predicts {printable(self.facts['response'])}" + f" = {printable(event)}" * (event is not None)

    @property
    def subtitle(self) -> str:
        f = self.facts
        return (
            f"{f['table_rows']:,} rows, {counted(f['predictors'], 'predictor')}"
            + f", pooled from {f['imputations']} imputed tables" * (f["imputations"] > 1)
            + f", adjusted for {listed(f['adjusted_for'], last=' and ')}" * bool(f["adjusted_for"])
            + ("" if f["complete"] else " (incomplete)")
        )

    @property
    def answers(self) -> list[Answer]:
        f = self.facts
        return [what_matters(f), what_interacts(f), how_well(f), whether_to_trust(f, len(self.notes))]

    @property
    def findings(self) -> list[str]:
        """The conclusions, as sentences."""
        return [sentence for answer in self.answers for sentence in answer.sentences]

    @property
    def technical(self) -> list[str]:
        f = self.facts
        return [
            f"Additive Gaussian process, {f['likelihood'].replace('_', ' ')} likelihood; "
            f"{counted(f['chains'], 'chain')} of {counted(f['draws_per_chain'], 'draw')}.",
            f"{len(f['selected']):,} of {counted(f['predictors'], 'predictor')} selected at a false discovery rate of "
            f"{f['fdr']:.0%}.",
            *(
                f"{term['description']} is present with probability {term['probability']:.2f}, and effects count it."
                for term in probable_terms(f)
            ),
            self.convergence,
        ]

    @property
    def effects(self) -> Table:
        f = self.facts
        rows = [
            [e["name"], f"{e['probability']:.2f}", percent(e["share"]), interval(e, percent), _shape(e)]
            for e in f["effects"][:MOST_ROWS]
        ]
        footnote = f"A term's share of the variation in {f['effects_on']}, and the probability that it is big enough "
        footnote += f"to count: above {100 * f['min_share']:.2g}% by itself."
        footnote += _more(f["effects"], "effects()")
        header = ["term", "probability", "share", self._interval, "shape"]
        return Table(f"Effects on {f['effects_on']}", header, "<>>><", rows, footnote)

    @property
    def predictors(self) -> Table:
        f = self.facts
        rows = [
            [p["name"], f"{p['probability']:.2f}", percent(p["share"]), interval(p, percent)] for p in f["importance"]
        ]
        footnote = "The probability that each matters, alone or with others, and its share with its interactions. An "
        footnote += "interaction counts for each of its predictors."
        footnote += f" The other {f['predictors'] - len(rows):,} are in importance()." * (f["predictors"] > len(rows))
        return Table("Predictors", ["predictor", "probability", "share", self._interval], "<>>>", rows, footnote)

    @property
    def scores(self) -> Table:
        """For a fit that has enough draws to check."""
        s, total = self.facts["prediction"], self.facts["table_rows"]
        measures: list[tuple[str, Any, Any, Any]] = [
            ("Typical error (RMSE)", number, s["rmse"], s["baseline_rmse"]),
            ("Variation explained (R²)", "{:.1%}".format, s["r_squared"], 0.0),
            ("Rows classified correctly", "{:.1%}".format, s["accuracy"], s["baseline_accuracy"]),
            ("Pairs ranked correctly (concordance, AUC)", "{:.1%}".format, s["concordance"], 0.5),
            (f"Rows inside their {COVERAGE:.0%} interval", "{:.1%}".format, s["coverage"], None),
            ("Mean log predictive density", "{:.3f}".format, s["log_density"], None),
            ("Its standard error", "{:.3f}".format, s["log_density_error"], None),
            ("Rows too influential to check reliably", "{:,}".format, s["unreliable_rows"], None),
        ]
        rows = [
            [name, form(own), "" if plain is None else form(plain)]
            for name, form, own, plain in measures
            if own is not None
        ]
        footnote = f"From {s['rows']:,} scattered rows of {total:,}. " * (s["rows"] < total)
        footnote += "A count or a censored value at the edge of its interval is inside by lot." * s["by_lot"]
        return Table("Each row predicted from the others", ["measure", "model", "plain guess"], "<>>", rows, footnote)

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
        footnote = f"The change in {self.facts['effects_on']} for each unit.{_more(every, 'coefficients()')}"
        return Table("Confounders", header, "<>>>>>"[: len(header)], rows, footnote)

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
            return "Convergence: there are too few draws for R-hat and ESS."
        figures = "".join(f"{d['name']}: R-hat {d['r_hat']:.2f}, ESS {d['ess']:,.0f}; " for d in known)
        error = max(d["probability_error"] or 0.0 for d in self.facts["diagnostics"])
        figures += f"probabilities: Monte Carlo error at most {error:.2f}"
        subject = "the chains" if self.facts["chains"] > 1 else "the halves of the chain"
        return f"Convergence: {subject} {'agree' if self.facts['converged'] else 'DISAGREE'} ({figures})."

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
