"""The parts that answer questions about one fit, and the words for what they answer."""

from copy import copy
from typing import NamedTuple, Self

from addgp._util.text import printable
from addgp.data.tables import Label
from addgp.interpret.checks import Checks
from addgp.interpret.classes import ClassShapes
from addgp.interpret.contrasts import Contrasts
from addgp.interpret.convergence import Convergence
from addgp.interpret.shapes import Shapes
from addgp.interpret.strata import Sample
from addgp.interpret.structure import Structure
from addgp.interpret.whole import WholeStructure
from addgp.likelihoods import Survival
from addgp.posterior.classes import ClassPredictor
from addgp.posterior.combined import class_fit
from addgp.posterior.fit import Fit
from addgp.posterior.prediction import Predictor
from addgp.posterior.survival import survival_law
from addgp.posterior.tables import Tables
from addgp.storage.files import Record


class View(NamedTuple):
    """What questions are about, where a model has more than one thing to tell."""

    function: int | None = None  # that effects describe
    code: int | None = None  # of the class whose probability stands for E[y | x]
    time: float | None = None  # or the probability of outliving this
    horizon: float | None = None  # or the mean time up to this


PLAIN_VIEW = View()


class Findings:
    """`whole` is the fit as it was sampled, and `fit` is the same for the quantity that `view` asks about."""

    def __init__(self, record: Record, view: View = PLAIN_VIEW) -> None:
        self.whole, self.sample = Fit(record), Sample.of(record.problem)
        self.checks = Checks(self.whole)
        self._take(view)

    def about(self, view: View) -> Self:
        """The same draws under another view. What does not depend on the view is not computed again."""
        other = copy(self)
        other._take(view, self)
        return other

    def _take(self, view: View, before: Findings | None = None) -> None:
        self.view, self.fit = view, _asked(self.whole, view)
        fit, whole = self.fit, self.whole
        self.encoder, self.response, self.problem = whole.encoder, whole.response, whole.problem
        described = whole.further[view.function - 1] if view.function else fit if fit.shown else whole
        self.tables: Tables = Tables(described)
        self.structure: Structure
        self.shapes: Shapes
        if before and before.view.function == view.function and not (fit.shown or before.fit.shown):
            self.structure, self.shapes = before.structure, before.shapes
        else:
            is_whole = view.function is None and described is whole and bool(whole.likelihood.function_weights)
            self._describe(described, is_whole)
        self.contrasts = Contrasts(fit, self.structure, self.tables, self.sample)
        self.predictor = (ClassPredictor if fit.is_several else Predictor)(fit, whole)

    def _describe(self, described: Fit, is_whole: bool) -> None:
        self.structure = (WholeStructure if is_whole else Structure)(described)
        self.shapes = (ClassShapes if described.is_several else Shapes)(self.structure)
        self.convergence = Convergence(self.structure)

    @property
    def members(self) -> list[Findings]:
        """One for each table that was fitted."""
        return [self]

    def name_of(self, *labels: Label) -> str:
        """A column or a term as one line of text."""
        return " × ".join(printable(label) if self.encoder.named else f"column {label}" for label in labels)

    @property
    def event(self) -> Label:
        """The label whose probability is predicted, if there is one."""
        code = 1 if self.view.code is None and self.response.is_binary else self.view.code
        return None if code is None or self.response.classes is None else self.response.classes[code]

    @property
    def outcome_name(self) -> str:
        """What `predict` returns."""
        name, law, response = printable(self.response.name), self.fit.likelihood, self.response
        if self.event is not None:
            return f"P({name} = {printable(self.event)})"
        if self.fit.is_several:
            return f"P({name} = each class)"
        if isinstance(law, Survival):
            return f"{name} up to {law.horizon:g}" if law.time is None else f"P({name} > {law.time:g})"
        return name if response.classes in (None, response.values) else f"position of {name} in its order"

    @property
    def link_name(self) -> str:
        """What effects add to."""
        name, likelihood = printable(self.response.name), self.fit.likelihood
        if shown := self.view.function:
            return f"{likelihood.functions[shown]} of {name}"
        if not likelihood.link:
            return name if self.response.transform is None else f"transformed {name}"
        named = self.event is not None and (self.response.is_binary or likelihood.symmetric)
        return f"{likelihood.link} of {name}" + f" = {printable(self.event)}" * named


def _asked(fit: Fit, view: View) -> Fit:
    if view.code is not None:
        return class_fit(fit, view.code)
    if view.time is None and view.horizon is None:
        return fit
    return fit.asking(survival_law(fit).over_time(view.time, view.horizon))
