"""Every question that the draws answer with numbers, in one class for plots and reports to draw on."""

from functools import cached_property

import pandas as pd

from addgp.inputs.tables import Label
from addgp.interpret.checks import Checks
from addgp.interpret.contrasts import Contrasts
from addgp.interpret.shapes import Shapes

QUICK_DRAWS, QUICK_ROWS = 100, 2000
LINK_NAMES = {"bernoulli": "log odds", "negative_binomial": "log rate"}


class Findings(Shapes, Contrasts, Checks):
    """`Posterior` without its presentation."""

    @cached_property
    def quick_check(self) -> pd.DataFrame:
        """`leave_one_out` on as many draws and rows as a picture needs."""
        return self.leave_one_out(draws=QUICK_DRAWS, rows=QUICK_ROWS)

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
        name, classes = printable(self.response.name), self.response.classes
        if self.settings.likelihood not in LINK_NAMES:
            return name if self.response.transform is None else f"transformed {name}"
        return f"{LINK_NAMES[self.settings.likelihood]} of {name}" + (f" = {printable(classes[1])}" if classes else "")


def printable(value: object) -> str:
    """A label or level without the control characters that would break a line or command a terminal."""
    text = "(missing)" if value is None else str(value)
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones of an everyday number. None is one that overflowed."""
    if value is None:
        return "inf"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
