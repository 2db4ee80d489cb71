"""σ and the scales of several terms as one vector of logarithms, with the posterior's derivatives in it."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from addgp.engines import Engine
from addgp.engines.gradient import Derivatives
from addgp.kernels import Component
from addgp.prior import Prior, State, Term

LARGEST_COORDINATE = 20.0  # no chain goes this far, and exponentials of it are still finite


def ever_present(prior: Prior, state: State) -> list[Term | None]:
    """σ, as None, and the terms with scales that no move adds or removes, in a fixed order."""
    found: dict[str, Term] = {t.kind.name: t for t in state.linear if t.kind.is_scaled and not t.kind.optional}
    found |= {term.kind.name: term for term in state.joint}
    sigma: list[Term | None] = [None] if prior.moves_sigma else []
    return sigma + [found[name] for name in prior.kinds if name in found]


def costly_components(engine: Engine) -> list[Component]:
    """Those that only a new factorisation can move, and that gradients can steer."""
    return [c for c in engine.state.components if c in engine.fit.dense and c.kernel.is_smooth_in_A]


class Point:
    """The engine's current state. Each of `terms` has a run of coordinates, whose last is its log amplitude."""

    def __init__(self, engine: Engine, prior: Prior, terms: Sequence[Term | None]) -> None:
        self.engine, self.prior, self.terms, self.fit = engine, prior, terms, engine.fit
        runs = [[math.log(engine.state.sigma)] if t is None else prior.law(t).coordinates(t) for t in terms]
        self.values = np.concatenate([[], *runs])
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, runs), initial=0))]
        self.log_density = engine.log_likelihood + prior.log_density(engine.state)

    def moved(self, values: np.ndarray) -> Point | None:
        """Move the engine there. None if the posterior is zero there, or cannot be computed."""
        state, prior, sigma = self.fit.state, self.prior, None
        if not np.abs(values - self.values).max() < LARGEST_COORDINATE:
            return None
        terms = [t and prior.law(t).moved(t, values[span]) for t, span in zip(self.terms, self.spans, strict=True)]
        if self.terms[0] is None:
            sigma = math.exp(values[0])
            if not prior.sigma_range[0] <= sigma <= prior.sigma_range[1]:
                return None
        leaving, entering = (tuple(term for term in each if term is not None) for each in (self.terms, terms))
        new = state.changed(leaving, entering, sigma)
        self.restore()
        if not prior.log_density(new) > -math.inf or (fit := self.engine.propose(leaving, entering, new)) is None:
            return None
        self.engine.commit(fit)
        return Point(self.engine, prior, terms)

    def restore(self) -> None:
        self.engine.commit(self.fit)

    def gradient(self) -> np.ndarray:
        """Of the log posterior density. The engine must be at this point."""
        derivatives, runs = Derivatives(self.engine), []
        for term in self.terms:
            found = derivatives.gradient(term)
            if term is None:
                runs.append(found + self.prior.sigma_power)
            else:
                runs.append(found @ self.prior.law(term).jacobian(term) + self.prior.law(term).log_gradient(term))
        return np.concatenate(runs)

    def information(self) -> np.ndarray:
        """The likelihood's. The engine must be at this point."""
        derivatives = Derivatives(self.engine)
        directions = [
            derivatives.directions(t) if t is None else self.prior.law(t).jacobian(t).T @ derivatives.directions(t)
            for t in self.terms
        ]
        return derivatives.information(np.vstack([np.empty((0, self.engine.n)), *directions]))

    def curvature(self) -> np.ndarray:
        """The posterior's, roughly. A precision of one keeps vague coordinates from running off."""
        precisions = self.prior_precisions()
        return self.information() + np.diag(np.where(precisions > 0, precisions, 1.0))

    def prior_precisions(self) -> np.ndarray:
        """Roughly. An amplitude's prior is vague, and counts as zero."""
        return np.concatenate([[], *([0.0] if t is None else self.prior.law(t).precisions(t) for t in self.terms)])
