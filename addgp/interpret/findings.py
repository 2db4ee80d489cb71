"""The parts that answer questions about one fit, and the words for what they answer."""

from addgp._util.text import printable
from addgp.data.tables import Label
from addgp.interpret.checks import Checks
from addgp.interpret.contrasts import Contrasts
from addgp.interpret.convergence import Convergence
from addgp.interpret.shapes import Shapes
from addgp.interpret.strata import Sample
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import Predictor
from addgp.posterior.tables import Tables
from addgp.storage.files import Record


class Findings:
    """`tables`, `structure` and `shapes` describe the function numbered `shown`, and the other parts describe y."""

    def __init__(self, record: Record, shown: int = 0) -> None:
        self.fit = first = Fit(record)
        described = first.further[shown - 1] if shown else first
        self.encoder, self.response, self.problem = first.encoder, first.response, first.problem
        self.tables, self.structure = Tables(described), Structure(described)
        self.sample = Sample.of(first.problem)
        self.shapes, self.contrasts = Shapes(self.structure), Contrasts(first, self.structure, self.tables, self.sample)
        self.predictor, self.checks = Predictor(first), Checks(first)
        self.convergence = Convergence(self.structure)

    @property
    def members(self) -> list["Findings"]:
        """One for each table that was fitted."""
        return [self]

    def name_of(self, *labels: Label) -> str:
        """A column or a term as one line of text."""
        return " × ".join(printable(label) if self.encoder.named else f"column {label}" for label in labels)

    @property
    def outcome_name(self) -> str:
        """What `predict` returns."""
        name, classes = printable(self.response.name), self.response.classes
        return name if classes is None else f"P({name} = {printable(classes[1])})"

    @property
    def link_name(self) -> str:
        """What effects add to."""
        name, classes, likelihood = printable(self.response.name), self.response.classes, self.fit.likelihood
        if shown := self.structure.fit.shown:
            return f"{likelihood.functions[shown]} of {name}"
        if not likelihood.link:
            return name if self.response.transform is None else f"transformed {name}"
        return f"{likelihood.link} of {name}" + (f" = {printable(classes[1])}" if classes else "")
