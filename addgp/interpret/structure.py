"""Which predictors matter, and which interact."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_count, check_fraction
from addgp.data.rows import ColumnSet, evenly_spaced, scattered, subset
from addgp.data.tables import Label
from addgp.interpret.anova import Anova, affordable_draws, decompose
from addgp.interpret.estimates import estimate, label_index, positions
from addgp.interpret.marginals import Marginals, centred_positions
from addgp.likelihoods import Given
from addgp.posterior.fit import Fit

MIN_SHARE = 0.01
LISTED_PROBABILITY = 0.1  # the summary lists effects from here
SMALLEST_SHARE = 1e-4
# By chance, the best of many idle predictors fits about 25/n of the noise variance. One that matters fits twice that.
CHANCE_MULTIPLE = 50
# Many-way terms never leave a predictor out, so idle ones keep a few 1/n of the noise variance. These exceed that.
IDLE_TERM_MULTIPLE, IDLE_PREDICTOR_MULTIPLE = 8, 10
VARIANCE_ROWS = 1000


class Structure:
    """Each drawn function is split by functional ANOVA, with the predictors independent and distributed as their
    training columns. Where that would cost more than the fit did, evenly spaced draws are used.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit, self.encoder = fit, fit.encoder

    @cached_property
    def marginals(self) -> Marginals:
        return Marginals(self.encoder, self.fit.problem.design.unit)

    @cached_property
    def anova(self) -> Anova:
        return self._decompose(None, None)

    @property
    def mean_shares(self) -> np.ndarray:
        """The posterior mean share of each of `anova.terms`."""
        return (self.anova.variances / self.response_variances[self.anova.draws]).mean(1)

    def effects(self, min_share: float | None = None, *, level: float = 0.95, draws: int | None = None) -> pd.DataFrame:
        """A row per main effect or interaction, the surest first.

        `share` is the posterior mean of the term's variance over that of y, with the interval `lower` to `upper`.
        `probability` is that of the share exceeding `min_share`. For classes and counts both variances are on the
        link scale. `min_share` is by default 0.01, or more where many-way terms leave idle predictors that much.
        `draws` sets how many draws to use. Terms far below `min_share` in every draw are not listed.
        """
        min_share = self.min_share if min_share is None else min_share
        check_fraction("min_share", min_share)
        anova = self._decompose(None, draws) if draws is not None else self.anova
        terms = pd.Series([tuple(self.encoder.predictors[j] for j in term) for term in anova.terms], dtype=object)
        frame = pd.DataFrame({"term": terms, **self._shares(anova, anova.variances, min_share, level)})
        frame = frame[(frame["probability"] > 0) | (frame["share"] > min_share / 100)]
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

        Unlike `inclusion`, this counts the linear term and discounts components too small to matter. `probability` is
        that of the share exceeding `min_share`: by default 0.01, or less where the data resolve smaller effects.
        """
        min_share = self.resolvable_share if min_share is None else min_share
        check_fraction("min_share", min_share)
        index, sets = self._sets(groups)
        return pd.DataFrame(self._shares(self.anova, self.anova.totals(sets), min_share, level), index)

    def select(self, fdr: float = 0.1, *, min_share: float | None = None) -> list[Label]:
        """The most predictors, surest first, among which the expected share of false ones is at most `fdr`.

        A predictor is false if it does not matter in the sense of `importance`. Each is more likely true than not.
        """
        check_fraction("fdr", fdr)
        ranked = self.importance(min_share=min_share).sort_values(["probability", "share"], ascending=False)
        doubt = 1 - ranked["probability"].to_numpy()
        # Without the second condition, many sure predictors would buy places for some that surely do nothing.
        return ranked.index[(doubt.cumsum() <= fdr * np.arange(1, len(doubt) + 1)) & (doubt < 0.5)].tolist()

    def sobol(self, inputs: Any = None, *, level: float = 0.95, draws: int | None = None) -> pd.DataFrame:
        """Each predictor's first-order and total Sobol index, `first` and `total`, with intervals.

        They are shares of the variance of f on the link scale, for independent inputs. `inputs` replaces the training
        columns' distributions. It is a table of rows, one distribution for all columns, a list of one per column, or a
        dict for some columns. A distribution is a frozen one of `scipy.stats`, `(low, high)` for a uniform one, or, in
        a dict, a list of values.
        """
        known = inputs is None and draws is None and not self.fit.prior.joint
        anova = self.anova if known else self._decompose(inputs, draws, with_rest=True)
        index, sets = self._sets(None)
        mains, absent = dict(zip(anova.terms, anova.variances, strict=True)), np.zeros(len(anova.draws))
        whole = (anova.variances.sum(0) + anova.whole_rest).clip(1e-300)
        first, total = np.array([mains.get(one, absent) for one in sets]) / whole, anova.totals(sets) / whole
        columns = estimate(first.T, level, "first", "first_") | estimate(total.T, level, "total", "total_")
        return pd.DataFrame(columns, index)

    def inclusion(self, groups: Any = None) -> pd.Series:
        """The probability that each predictor is in some B, or that some column of each named group is.

        Many-way terms hold every predictor, so with them this is the probability that it
        matters. Columns that were left out have 0. `groups` is a dict from a name to columns.
        Near copies split their probability, and a group reunites it.
        """
        if self.fit.prior.joint:
            return self.importance(groups)["probability"].rename("inclusion")
        index, sets = self._sets(groups)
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
        index, sets = self._sets(groups)
        prior = np.array([self.fit.prior.components.inclusion(group) for group in sets])
        prior *= np.nan if self.fit.prior.joint else 1.0
        posterior = self.inclusion(groups).to_numpy()
        capped = posterior.clip(max=1 - 0.5 / len(self.fit.draws))
        odds = np.divide(prior, 1 - prior, out=np.full(len(prior), np.nan), where=(prior > 0) & (prior < 1))
        factors = capped / (1 - capped) / odds
        return pd.DataFrame({"prior": prior, "posterior": posterior, "bayes_factor": factors}, index)

    def leading(self, count: int) -> list[int]:
        """The positions of the predictors with the largest total shares."""
        totals = self.anova.totals([(j,) for j in range(len(self.encoder.predictors))]).mean(1)
        return np.argsort(-totals, kind="stable")[:count].tolist()

    @cached_property
    def response_variances(self) -> np.ndarray:
        """What each kept draw's shares are shares of, on the model's scale."""
        fit, problem = self.fit, self.fit.problem

        def explained() -> np.ndarray:
            return fit.functions.at(subset(problem.design, scattered(problem.n, VARIANCE_ROWS)))[1].var(1)

        total = explained() + 1 if fit.shown else fit.likelihood.total_variance(problem.data, self._given, explained)
        return np.broadcast_to(total, len(fit.draws))

    @property
    def _given(self) -> Given:
        return Given(self.fit.sigmas, self.fit.parameters)

    @cached_property
    def matters(self) -> np.ndarray:
        """Whether each predictor does, in each of `anova.draws`."""
        totals = self.anova.totals([(j,) for j in range(self.fit.domain.p)])
        return totals / self.response_variances[self.anova.draws] > self.resolvable_share

    @cached_property
    def min_share(self) -> float:
        """From where a term counts."""
        return float(np.clip(IDLE_TERM_MULTIPLE * self._chance_share * bool(self.fit.prior.joint), MIN_SHARE, 0.5))

    @cached_property
    def resolvable_share(self) -> float:
        """From where a predictor matters."""
        idle = min(IDLE_PREDICTOR_MULTIPLE * self._chance_share * bool(self.fit.prior.joint), 0.5)
        return max(idle, float(np.clip(CHANCE_MULTIPLE * self._chance_share, SMALLEST_SHARE, MIN_SHARE)))

    @cached_property
    def _chance_share(self) -> float:
        """What one degree of freedom fits of the noise."""
        likelihood, data = self.fit.likelihood, self.fit.problem.data
        noise = 1.0 if self.fit.shown else likelihood.noise_variance(data, self._given)
        return float(np.mean(noise / self.response_variances)) / likelihood.effective_rows(data)

    def _decompose(self, inputs: Any, draws: int | None, with_rest: bool = False) -> Anova:
        chains, kept = len(self.fit.run.chains), self.fit.run.kept
        if draws is None:  # as many from each chain, so that the chains can be compared
            chosen = (
                kept * np.arange(chains)[:, None] + evenly_spaced(kept, -(-affordable_draws(self.fit) // chains))
            ).ravel()
        else:
            check_count("draws", draws, 1)
            chosen = evenly_spaced(len(self.fit.draws), draws)
        marginals = self.marginals if inputs is None else self.marginals.replaced(inputs)
        return decompose(self.fit, marginals, chosen, with_rest)

    def _shares(self, anova: Anova, variances: np.ndarray, min_share: float, level: float) -> dict[str, np.ndarray]:
        shares = (variances / self.response_variances[anova.draws]).T
        return {"probability": (shares > min_share).mean(0), **estimate(shares, level, "share")}

    def _sets(self, groups: Any) -> tuple[pd.Index, list[ColumnSet]]:
        """The groups' names and predictors. Without groups, each column is its own; one that was left out is empty."""
        encoder = self.encoder
        if groups is None:
            apart = {confounder.label for confounder in encoder.confounders} | encoder.groups.keys()
            index = label_index(label for label in encoder.columns if label not in apart)
            return index, [() if label in encoder.left_out else (encoder.position(label),) for label in index]
        if not isinstance(groups, Mapping):
            raise ValueError(f'groups must map names to columns, as in {{"metals": ["lead", "zinc"]}}; got {groups!r}.')
        return label_index(groups), [positions(encoder, columns) for columns in groups.values()]
