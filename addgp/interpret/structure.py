"""Which predictors matter, and which interact."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count, check_fraction
from addgp.data.rows import ColumnSet, evenly_spaced
from addgp.data.tables import Label
from addgp.interpret.anova import Anova, affordable_draws, decompose
from addgp.interpret.estimates import estimate, label_index, positions
from addgp.interpret.marginals import Marginals, centred_positions
from addgp.likelihoods import Given, Observations
from addgp.posterior.fit import Fit
from addgp.terms.main_effects import MainEffects

MIN_SHARE = 0.01
LISTED_PROBABILITY = 0.1  # the summary lists effects from here
SMALLEST_SHARE = 1e-4
# A term counts from this many times what one degree of freedom fits of the noise: about what the best of many idle
# predictors gets by chance. Many-way terms leave no predictor out, so there the limit holds even above MIN_SHARE.
CHANCE_MULTIPLE, IDLE_MULTIPLE = 25, 10
VARIANCE_ROWS = 1000


class Structure:
    """Each drawn function is split by functional ANOVA over the training rows. Where that would cost more than the
    fit did, evenly spaced draws are used.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit, self.encoder = fit, fit.encoder

    @cached_property
    def members(self) -> list[Structure]:
        """One for each table that was fitted."""
        return [self]

    @property
    def weighted_fits(self) -> list[tuple[float, Fit]]:
        """The functions whose weighted variances add up to the one that is shared out."""
        return self._weighted

    @cached_property
    def _weighted(self) -> list[tuple[float, Fit]]:
        return [(1.0, self.fit)]

    @cached_property
    def marginals(self) -> Marginals:
        return Marginals(self.encoder, self.fit.problem.design.unit)

    @cached_property
    def anova(self) -> Anova:
        return self._decompose(None, None, observe=True)

    @cached_property
    def reported(self) -> np.ndarray:
        """Which of `anova.terms` are findings. Those within the confounders are only adjusted for."""
        return self._reported(self.anova)

    def shares(self, anova: Anova | None) -> np.ndarray:
        assert anova is not None
        return anova.variances / self.response_variances[anova.draws]

    @property
    def mean_shares(self) -> np.ndarray:
        """The posterior mean share of each of `anova.terms`."""
        return self.shares(self.anova.parts).mean(1) * self.reported

    def effects(self, min_share: float | None = None, *, level: float = 0.95, draws: int | None = None) -> pd.DataFrame:
        """A row per main effect or interaction, the surest first.

        `share` is the posterior mean of the term's part of the variance of y, with the interval `lower` to `upper`.
        The shares add up to the variance explained, however the predictors are correlated. `probability` is that of
        the term's own variance exceeding the share `min_share`, which by default is what the data can tell from
        chance. For classes and counts the variances are on the link scale.
        `draws` sets how many draws to use. Terms far below `min_share` in every draw are not listed.
        """
        min_share = self.min_share if min_share is None else min_share
        check_fraction("min_share", min_share)
        anova = self._decompose(None, draws, observe=True) if draws is not None else self.anova
        terms = pd.Series([tuple(self.encoder.predictors[j] for j in term) for term in anova.terms], dtype=object)
        frame = pd.DataFrame({"term": terms, **self._shares(anova, attrgetter("variances"), min_share, level)})
        frame = frame[self._reported(anova) & ((frame["probability"] > 0) | (frame["share"] > min_share / 100))]
        return frame.sort_values(["probability", "share"], ascending=False, ignore_index=True)

    def trends(self, columns: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """The straight line nearest to each numeric main effect, whether it comes from components or the linear term.

        `slope` is on the link scale per unit of the column (per day for dates), with the interval `lower` to `upper`.
        `linearity` is the part of the main effect's variance that the line explains. Categories, and predictors that
        no draw holds, have no row.
        """
        anova, domain = self.anova, self.fit.problem.domain
        wanted = sorted(anova.trends) if columns is None else positions(self.encoder, columns)
        columns, rows = [j for j in wanted if j in anova.trends], {term: row for row, term in enumerate(anova.terms)}
        slopes = np.array([anova.trends[j] for j in columns]).reshape(len(columns), len(anova.draws)).T
        rules = map(self.marginals.distribution, columns)
        spreads = [r.weights @ centred_positions(domain, j, r) ** 2 for j, r in zip(columns, rules, strict=True)]
        whole = anova.variances[[rows[j,] for j in columns]].mean(1)
        frame = pd.DataFrame(
            estimate(slopes * self.fit.unit / self.encoder.span[columns], level, "slope"),
            label_index(self.encoder.predictors[j] for j in columns),
        )
        return frame.assign(linearity=(np.square(slopes).mean(0) * spreads / whole.clip(1e-300)).clip(max=1))

    def importance(self, groups: Any = None, *, min_share: float | None = None, level: float = 0.95) -> pd.DataFrame:
        """For each predictor, or each named group of them, the `share` of all the terms that involve it.

        `probability` is the one probability that it matters: that the variance of those terms, of whatever kind,
        exceeds the share `min_share`. The default is that of `effects`.
        """
        min_share = self.min_share if min_share is None else min_share
        check_fraction("min_share", min_share)
        index, sets = self.sets(groups)
        return pd.DataFrame(self._shares(self.anova, lambda anova: anova.totals(sets), min_share, level), index)

    def select(self, fdr: float = 0.1, *, min_share: float | None = None) -> list[Label]:
        """The most predictors, surest first, among which the expected share of false ones is at most `fdr`.

        A predictor is false if it does not matter in the sense of `importance`. Each is more likely true than not.
        """
        check_fraction("fdr", fdr)
        ranked = self.importance(min_share=min_share).sort_values(["probability", "share"], ascending=False)
        doubt = 1 - ranked["probability"].to_numpy()
        # Without the second condition, many sure predictors would buy places for some that surely do nothing.
        return ranked.index[(doubt.cumsum() <= fdr * np.arange(1, len(doubt) + 1)) & (doubt < 0.5)].tolist()

    def independent_anova(self, inputs: Any, draws: int | None) -> Anova:
        """All of f's variance, under the distributions that `sobol` takes."""
        known = inputs is None and draws is None and not self.fit.prior.joint
        return self.anova if known else self._decompose(inputs, draws, with_rest=True)

    def inclusion(self, groups: Any = None) -> pd.Series:
        """The probability that each predictor is in some B, or that some column of each named group is.

        Slopes, curves and many-way terms hold every predictor, so beside them this is the probability in `importance`.
        Columns that were left out have 0. `groups` is a dict from a name to columns. Near copies split their
        probability, and a group reunites it.
        """
        if self.fit.prior.joint or any(isinstance(kind, MainEffects) for kind in self.fit.prior.linear):
            return self.importance(groups)["probability"].rename("inclusion")
        return self._membership(groups)

    def _membership(self, groups: Any) -> pd.Series:
        index, sets = self.sets(groups)
        holding = defaultdict(set)
        for s, state in enumerate(self.fit.states):
            for j in (j for component in state.components for j in component.B):
                holding[j].add(s)
        found = [len(set().union(*(holding[j] for j in group))) / len(self.fit.states) for group in sets]
        return pd.Series(found, index, name="inclusion")

    def bayes_factors(self, groups: Any = None) -> pd.DataFrame:
        """`prior` and `posterior` inclusion of each predictor or named group, and the ratio of their odds.

        Where every draw includes it, `bayes_factor` is a lower bound: it counts half a draw as an exception. With
        many-way terms nothing is left out, so there is no prior and no factor.
        """
        index, sets = self.sets(groups)
        prior = np.array([self.fit.prior.components.inclusion(group) for group in sets])
        prior *= np.nan if self.fit.prior.joint else 1.0
        posterior = (self.inclusion if self.fit.prior.joint else self._membership)(groups).to_numpy()
        capped = posterior.clip(max=1 - 0.5 / len(self.fit.draws))
        odds = np.divide(prior, 1 - prior, out=np.full(len(prior), np.nan), where=(prior > 0) & (prior < 1))
        factors = capped / (1 - capped) / odds
        return pd.DataFrame({"prior": prior, "posterior": posterior, "bayes_factor": factors}, index)

    def leading(self, count: int) -> list[int]:
        """The positions of the predictors with the largest total shares."""
        order = np.argsort(-self._totals(self.anova.parts).mean(1), kind="stable")
        return order[~self.encoder.is_confounder[order]][:count].tolist()

    @cached_property
    def response_variances(self) -> np.ndarray:
        """What each kept draw's shares are shares of, on the model's scale."""
        fit = self.fit

        def explained() -> np.ndarray:
            return fit.at_share_rows.var(1)

        total = explained() + 1 if fit.shown else fit.likelihood.total_variance(self._data, self._given, explained)
        return np.broadcast_to(total, len(fit.draws))

    @cached_property
    def _data(self) -> Observations:
        """Without the gross errors."""
        return self.fit.problem.data.subset(self.fit.gross_probabilities == 0)

    @property
    def _given(self) -> Given:
        return Given(self.fit.sigmas, self.fit.parameters)

    @cached_property
    def matters(self) -> np.ndarray:
        """Whether each predictor does, in each of `anova.draws`."""
        return (self._totals(self.anova.observed) > self.min_share) & ~self.encoder.is_confounder[:, None]

    @cached_property
    def min_share(self) -> float:
        """From where a term counts, and a predictor matters."""
        idle = min(IDLE_MULTIPLE * self._chance_share * bool(self.fit.prior.joint), 0.5)
        least = MIN_SHARE if self.fit.problem.cells else SMALLEST_SHARE  # terms are then read from few inducing rows
        return max(idle, float(np.clip(CHANCE_MULTIPLE * self._chance_share, least, MIN_SHARE)))

    @cached_property
    def _chance_share(self) -> float:
        """What one degree of freedom fits of the noise."""
        likelihood, data = self.fit.likelihood, self._data
        noise = 1.0 if self.fit.shown else likelihood.noise_variance(data, self._given)
        return float(np.mean(noise / self.response_variances)) / likelihood.effective_rows(data)

    def _decompose(self, inputs: Any, draws: int | None, with_rest: bool = False, observe: bool = False) -> Anova:
        chains, kept = len(self.fit.run.chains), self.fit.run.kept
        if draws is None:  # as many from each chain, so that the chains can be compared
            chosen = (
                kept * np.arange(chains)[:, None] + evenly_spaced(kept, -(-affordable_draws(self.fit) // chains))
            ).ravel()
        else:
            check_count("draws", draws, 1)
            chosen = evenly_spaced(len(self.fit.draws), draws)
        return decompose(self.fit, self.marginals.replaced(inputs), chosen, with_rest, observe)

    def _shares(
        self, anova: Anova, pick: Callable[[Any], np.ndarray], min_share: float, level: float
    ) -> dict[str, np.ndarray]:
        own, parts = ((pick(each) / self.response_variances[anova.draws]).T for each in (anova.observed, anova.parts))
        return {"probability": (own > min_share).mean(0), **estimate(parts, level, "share")}

    def _totals(self, anova: Anova | None) -> np.ndarray:
        """Each predictor's total share in each draw."""
        assert anova is not None
        return anova.totals([(j,) for j in range(self.fit.domain.p)]) / self.response_variances[anova.draws]

    def _reported(self, anova: Anova) -> np.ndarray:
        return np.array([not self.encoder.is_confounder[list(term)].all() for term in anova.terms], dtype=bool)

    def sets(self, groups: Any) -> tuple[pd.Index, list[ColumnSet]]:
        """The groups' names and predictors. Without groups, each column is its own; one that was left out is empty."""
        encoder = self.encoder
        if groups is None:
            apart = {confounder.label for confounder in encoder.confounders} | encoder.groups.keys()
            index = label_index(label for label in encoder.columns if label not in apart)
            return index, [() if label in encoder.left_out else (encoder.position(label),) for label in index]
        if not isinstance(groups, Mapping):
            raise ValueError(f'groups must map names to columns, as in {{"metals": ["lead", "zinc"]}}; got {groups!r}.')
        return label_index(groups), [positions(encoder, columns) for columns in groups.values()]
