"""The closed-form ANOVA against averaging the drawn functions over every combination of training values."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from addgp import AddGP
from addgp.interpret import anova
from addgp.interpret.marginals import Marginals
from addgp.kernels import SectionBasis, TensorBasis
from addgp.mcmc import moves
from addgp.prior import binding
from tests.findings_cases import quick

DRAWS = 6


def brute_force(posterior, columns):
    """Every ANOVA term of every draw on the grid of the columns' distinct values, and the grid's weights."""
    counts = [column.value_counts(dropna=False, normalize=True, sort=False) for column in columns.values()]
    grid = pd.DataFrame(product(*(count.index for count in counts)), columns=list(columns))
    f = posterior.sample_functions()(grid).reshape(-1, *map(len, counts))
    every = range(len(counts))
    weights = [c.to_numpy().reshape([-1 if k == j else 1 for k in every]) for j, c in enumerate(counts)]
    terms = {}
    for term in (term for order in range(1, len(counts) + 1) for term in combinations(every, order)):
        effect = f
        for j in every:
            average = (effect * weights[j]).sum(j + 1, keepdims=True)
            effect = effect - average if j in term else average
        terms[term] = effect
    return terms, np.prod(np.broadcast_arrays(*weights), axis=0)


def variances_of(terms, weights):
    return {term: (effect**2 * weights).reshape(len(effect), -1).sum(1) for term, effect in terms.items()}


def switch_term(state, q, rng, switch=moves.switch_term):
    """It only ever switches a term on."""
    proposal = switch(state, q, rng)
    return proposal._replace(log_ratio=np.inf) if proposal.entering else None


@pytest.fixture(scope="module", params=["dense", "lowrank"])
def overlapping(request):
    """Components that share terms of every order, over every kind of column, with slopes and curves."""
    rng, n = np.random.default_rng(1), 90
    X = pd.DataFrame(
        {
            "long": rng.lognormal(sigma=0.5, size=n),
            "gapped": rng.choice([0.0, 0.3, 1.0, np.nan], n),
            "level": rng.choice(["a", "b", "c"], n),
            "few": rng.choice([1.0, 2.0, 4.0], n),
        }
    )
    y = 3 * X["long"] + 2 * X["few"] + X["gapped"].fillna(2) * (X["level"] == "a") + 0.7 * rng.normal(size=n)
    structure = [tuple(X), ("long", "gapped", "few"), ("long", "gapped", "few"), ("long", "level"), ("few",)]
    model = AddGP.adaptive(structure=structure, curves=True, kernel="se", log_l=(-2.0, 0.3), log_a=(0.0, 0.3))
    with pytest.MonkeyPatch.context() as patch:  # so that every draw has both
        patch.setattr(moves, "switch_term", switch_term)
        patch.setattr(binding, "FEWEST_CURVES", 1)
        posterior = quick(model, X, y, engine=request.param, chains=1, draws=DRAWS)
    kinds = {type(part.basis) for function in posterior.findings.fit.drawn for part in function.parts}
    assert {"dense": SectionBasis, "lowrank": TensorBasis}[request.param] in kinds
    assert posterior.draws[["linear", "curves"]].all(axis=None)
    return posterior, X, y, *brute_force(posterior, dict(X.items()))


def test_variances_match_brute_force(overlapping):
    posterior, _, _, terms, weights = overlapping
    found = posterior.findings.structure.anova
    assert len(found.terms) == 15
    for term, variance in variances_of(terms, weights).items():
        # The linear term has kinks on a warped column, so quadrature is not exact for that one main effect.
        tolerance = 5e-3 if term == (0,) else 1e-5
        ours = found.variances[found.terms.index(term)] * posterior.response.scale**2
        assert ours.mean() == pytest.approx(variance.mean(), rel=tolerance)


def test_shares_add_up_to_the_variance_explained(overlapping):
    posterior, X, y, *_ = overlapping
    explained = posterior.sample_functions()(X).var(1).mean() / np.var(y)
    assert posterior.effects(min_share=0)["share"].sum() == pytest.approx(explained, rel=1e-3)


def test_blocks_do_not_change_the_variances(overlapping, monkeypatch):
    structure = overlapping[0].findings.structure
    whole = structure.anova.variances
    monkeypatch.setattr(anova, "BLOCK_CELLS", 700)
    blocked = anova.decompose(structure.fit, structure.marginals, np.arange(DRAWS)).variances
    np.testing.assert_allclose(blocked, whole, rtol=1e-7, atol=1e-14)


def test_sobol_and_group_totals_match_brute_force(overlapping):
    posterior, X, _, terms, weights = overlapping
    variances, sobol = variances_of(terms, weights), posterior.sobol()
    whole = sum(variances.values())
    for j, name in enumerate(X):
        total = sum(variance for term, variance in variances.items() if j in term)
        assert sobol.loc[name, "first"] == pytest.approx((variances[j,] / whole).mean(), rel=5e-3)
        assert sobol.loc[name, "total"] == pytest.approx((total / whole).mean(), rel=5e-3)
    effects = posterior.effects(min_share=0)
    either = effects["share"][[bool({"gapped", "level"} & set(term)) for term in effects["term"]]].sum()
    assert posterior.importance({"both": ["gapped", "level"]}).loc["both", "share"] == pytest.approx(either)


def test_curves_match_brute_force(overlapping):
    posterior, X, _, terms, _ = overlapping
    at = {name: X[name].drop_duplicates().tolist() for name in ("long", "gapped")}
    main = posterior.curve("long", at=at["long"], level=0.5)
    np.testing.assert_allclose(main["long"], at["long"])
    np.testing.assert_allclose(main["mean"], terms[0,].mean(0).ravel(), atol=1e-6)
    np.testing.assert_allclose(main["upper"], np.quantile(terms[0,], 0.75, axis=0).ravel(), atol=1e-6)
    joint = (terms[0,] + terms[1,] + terms[0, 1]).mean(0).squeeze()
    np.testing.assert_allclose(posterior.curve("long", "gapped", at=at)["mean"], joint.ravel(), atol=1e-6)
    np.testing.assert_allclose(posterior.curve("gapped", "long", at=at)["mean"], joint.T.ravel(), atol=1e-6)
    pure = posterior.curve("long", "gapped", at=at, pure=True)["mean"]
    np.testing.assert_allclose(pure, terms[0, 1].mean(0).ravel(), atol=1e-6)


def test_all_contributions_leave_nothing_over(overlapping):
    posterior, X, *_ = overlapping
    parts = posterior.contributions(X, min_share=0)
    assert parts.shape == (len(X), 17)
    np.testing.assert_allclose(parts.drop(columns="other").sum(axis=1), posterior.predict(X), atol=1e-8)


def test_inputs_beyond_the_data_keep_the_variance_that_truncation_dropped():
    rng = np.random.default_rng(2)
    X = rng.uniform(size=(200, 2))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + 0.2 * rng.normal(size=200)
    posterior = quick(AddGP(structure=[(0, 1)]), X, y, engine="lowrank", chains=1, draws=DRAWS)
    values = {0: pd.Series(np.linspace(1.2, 3, 20)), 1: pd.Series(np.linspace(0, 1, 9))}
    variances = variances_of(*brute_force(posterior, values))
    sobol = posterior.sobol({j: column.tolist() for j, column in values.items()})
    assert sobol.loc[0, "first"] == pytest.approx((variances[0,] / sum(variances.values())).mean(), rel=1e-6)


@pytest.mark.parametrize("A", [0.5, 5, 30])
@pytest.mark.parametrize("law", [stats.uniform(), stats.lognorm(3), stats.cauchy()])
def test_quadrature_averages_as_the_whole_column_does(law, A):
    domain, design = binding.encode(AddGP(find_wild_cells=False), law.rvs((3000, 1), random_state=0))
    rule, column = (
        Marginals(domain.encoder, design.unit).rule(0, 3 * A),
        design.unit[:, 0],
    )
    assert len(rule.nodes) < 120
    for centre in np.quantile(column, [0, 0.3, 0.9, 1]):
        whole, few = (np.exp(-2 * (A * (x - centre)) ** 2) for x in (column, rule.nodes))
        assert few @ rule.weights == pytest.approx(whole.mean(), abs=1e-8)


@pytest.mark.parametrize("columns", [2, 3])
def test_bounds_written_as_lists_are_bounds(columns):
    X = np.random.default_rng(0).uniform(size=(60, columns))
    posterior = quick(AddGP(structure=[(0,), (1,)]), X, 2 * X[:, 0] + X[:, 1], chains=1, draws=5)
    assert posterior.sobol([[0, 1]] * columns)["first"][:2].tolist() == pytest.approx([0.8, 0.2], abs=0.01)
