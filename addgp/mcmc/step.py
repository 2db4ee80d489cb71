"""Metropolis–Hastings steps on one additive function, with f integrated out."""

import math
import weakref
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from addgp.engines import Conditional, Engine
from addgp.engines.engine import CALL_COST, FLOP_COST, Factorisation
from addgp.likelihoods import PseudoData
from addgp.mcmc.chain import Position
from addgp.mcmc.hamiltonian import Hamiltonian, Metric, Momentum
from addgp.mcmc.metropolis import accept
from addgp.mcmc.moves import Move, Proposals, move_weights
from addgp.mcmc.problem import Problem
from addgp.mcmc.proposals import ScaleProposal, SetProposal, Weighted
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.tuning import TUNING
from addgp.prior import State


class Outcome(NamedTuple):
    move: str
    accepted: bool
    gain: float = 0.0  # in log posterior


def step(engine: Engine, move: Move, proposals: Proposals, rng: np.random.Generator) -> Outcome | None:
    """Try one move. None if it had nothing to propose."""
    state, prior = engine.state, proposals.prior
    proposal = move(state, proposals, rng)
    if proposal is None:
        return None
    name, leaving, entering, log_proposal_ratio, sigma, log_ratio_after = proposal
    new = state.changed(leaving, entering, sigma)
    gain = prior.components.log_count(len(new.components)) - prior.components.log_count(len(state.components))
    gain += sum(map(prior.log_term, entering)) - sum(map(prior.log_term, leaving))
    gain += prior.log_sigma(new.sigma) - prior.log_sigma(state.sigma)
    if not gain + log_proposal_ratio > -math.inf or (fit := engine.propose(leaving, entering, new)) is None:
        return Outcome(name, False)
    gain += fit.log_likelihood - engine.log_likelihood
    if not accept(gain + log_proposal_ratio + (log_ratio_after(fit) if log_ratio_after else 0.0), rng):
        return Outcome(name, False)
    engine.commit(fit)
    return Outcome(name, True, gain)


class FunctionSampler:
    """One function's engine and moves, and the tally of those moves. It knows the likelihood only as pseudo-data."""

    def __init__(
        self,
        problem: Problem,
        index: int,
        start: Position,
        pseudo: PseudoData,
        shortlist: Shortlist,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.index, self.prior, self.rng = problem, index, problem.priors[index], rng
        self.noise_floor, self.failures = start.noise_floor, 0
        self.engine = problem.start_engine(pseudo, start.state, start.noise_floor)
        self.moves = Weighted(move_weights(self.prior))
        self.tally: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
        self._counted_work = 0.0
        self.follow(shortlist)
        self.hamiltonian: Hamiltonian | None
        self.use(start.metric, start.momentum)

    @property
    def noise_sd(self) -> float:
        """The noise sd of a typical row in the Gaussian problem that the engine sees."""
        precision = 1.0 if self.engine.pseudo.precision is None else self.engine.pseudo.precision.mean()
        return math.sqrt(self.engine.state.sigma**2 / precision + self.engine.fit.missed)

    @property
    def has_other_moves(self) -> bool:
        """False if the Hamiltonian steps move all that there is."""
        return not self.hamiltonian or self.prior.components.structure != () or bool(self.prior.optional)

    @property
    def leapfrogs(self) -> int:
        """Per sweep. Steps are shorter among more coordinates."""
        return 1 + bool(self.hamiltonian and len(self.hamiltonian.metric.root) > TUNING.few_coordinates)

    @property
    def local_scale_rate(self) -> float:
        """Each update costs a gradient, so it comes every sweep only where they are most of the unknowns."""
        return TUNING.interruptions if self.leapfrogs > 1 else 1.0

    def follow(self, shortlist: Shortlist) -> None:
        components, n, self.shortlist = self.prior.components, self.problem.n, shortlist
        scales = ScaleProposal(components, shortlist, self.noise_floor, n)
        self.proposals = Proposals(
            self.prior,
            SetProposal(components, shortlist),
            scales,
            self.problem.lookalikes,
            self.problem.domain,
            n,
            partial(FunctionSampler.column_scores, weakref.proxy(self)),  # a cycle would keep old engines in memory
        )

    def column_scores(self, fit: Factorisation | None) -> np.ndarray:
        """Log probabilities of columns. A faint term with features φ has the score (φᵀCov⁻¹y)², so one solve does."""
        screen, residual = self.problem.screen, Conditional(self.engine, fit).scaled_residual
        chi_squares = screen.column_scores(residual[None, self.problem.screened_rows])[0].double().cpu().numpy()
        self.engine.work += CALL_COST + 30 * FLOP_COST * screen.p * screen.n
        return special.log_softmax(chi_squares.clip(max=TUNING.largest_score) / 2)

    def use(self, metric: Metric | None, momentum: Momentum | None = None) -> None:
        self.hamiltonian = None
        if metric is not None:
            self.hamiltonian = Hamiltonian(self.prior, metric, momentum or Momentum.draw(metric, self.rng))

    def paused(self, start: Position, fitted: np.ndarray | None) -> Position:
        metric, momentum = (self.hamiltonian.metric, self.hamiltonian.momentum) if self.hamiltonian else (None, None)
        return replace(start, state=self.engine.state, fitted=fitted, metric=metric, momentum=momentum)

    def restart(self, state: State, noise_floor: float | None = None) -> None:
        """Jump to another state or truncation. Only warm-up may do this."""
        self.failures += self.engine.failures
        self.noise_floor, pseudo = noise_floor or self.noise_floor, self.engine.pseudo
        del self.engine  # its features can be most of the memory in use
        self.engine = self.problem.start_engine(pseudo, state, self.noise_floor)

    def step(self, move: Move | None = None) -> float:
        """Try `move`, or a random one. Returns the gain in log posterior."""
        if move is None and not self.has_other_moves:
            return 0.0
        outcome = step(self.engine, move or self.moves.draw(self.rng), self.proposals, self.rng)
        if outcome is None:
            return 0.0
        self.count(outcome.move, outcome.accepted)
        return outcome.gain

    def leapfrog(self, reversible: bool = False) -> float | None:
        """One Hamiltonian step, if there is any to make. Returns its error in energy.

        A `reversible` one has a momentum of its own, and leaves the chain's as it is.
        """
        hamiltonian = self.hamiltonian
        if hamiltonian and reversible:
            hamiltonian = Hamiltonian(self.prior, hamiltonian.metric, Momentum.draw(hamiltonian.metric, self.rng))
        if hamiltonian is None or (outcome := hamiltonian.step(self.engine, self.rng)) is None:
            return None
        self.count("hamiltonian", outcome[0])
        return outcome[1]

    def update_local_scales(self) -> None:
        for old in [term for term in self.engine.state.linear if term.local is not None]:
            new = Conditional(self.engine).redraw_local_scales(old, TUNING.local_scale_steps, self.rng)
            if fit := self.engine.propose((old,), (new,), self.engine.state.changed((old,), (new,))):
                self.engine.commit(fit)
            self.count("local scales", fit is not None)

    def count(self, move: str, accepted: bool) -> None:
        """Enter a move in the tally, with all the work since the last one."""
        self.tally[move] += 1, accepted, self.engine.work - self._counted_work
        self._counted_work = self.engine.work
