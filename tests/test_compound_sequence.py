import math
from itertools import product

import numpy as np
import pytest
from pytest import approx

from addgp.compound import Prior, Series, WhiteNoise, aggregate, oracle_bound, sobolev_series, tensor_product_series
from addgp.compound import chain as moves
from addgp.compound.aggregation import atom_table, tally
from addgp.compound.bases import BASES
from addgp.compound.prior import AtomwisePrior
from addgp.compound.series import block_levels
from addgp.compound.white_noise import SequenceProblem
from addgp.rates import tensor_product_bound


def models(prior):
    for structure in prior.structures():
        for cutoffs in product(range(prior.max_cutoff + 1), repeat=len(structure)):
            yield dict(zip(structure, cutoffs, strict=True))


@pytest.mark.parametrize("name", BASES)
def test_bases_are_orthonormal_and_centred(name):
    nodes, weights = np.polynomial.legendre.leggauss(80)
    values = np.column_stack([np.ones(80), BASES[name].functions((nodes + 1) / 2, 8)])
    assert values.T * weights / 2 @ values == approx(np.eye(9), abs=1e-12)


def test_volterra_and_multilinear_systems_are_the_papers_polynomials():
    x = np.random.default_rng(0).random((9, 3))
    volterra = Series(3, "volterra", 0.0, {(0, 2): np.array([[0.0, 1.0], [0.0, 0.0]])})
    assert volterra(x) == approx(12**0.5 * (x[:, 0] - 0.5) * 180**0.5 * (x[:, 2] ** 2 - x[:, 2] + 1 / 6))
    multilinear = tensor_product_series(3, [(0, 1, 2)], basis="legendre")
    ends = [multilinear(np.column_stack([np.full(9, end), x[:, 1:]])) for end in (0, 1)]
    assert multilinear(x) == approx((1 - x[:, 0]) * ends[0] + x[:, 0] * ends[1])


def test_distance_between_series_is_the_l2_distance():
    first = tensor_product_series(3, [(0, 1), (1, 2)], k=2, basis="legendre")
    second = WhiteNoise(first, 0.5).project({(0, 1): 1, (2,): 3})
    nodes, weights = np.polynomial.legendre.leggauss(5)
    grid, mass = np.array(list(product((nodes + 1) / 2, repeat=3))), np.prod(list(product(weights / 2, repeat=3)), 1)
    assert first.squared_distance(second) == approx(mass @ (first(grid) - second(grid)) ** 2)


def test_a_sobolev_atom_is_on_the_boundary_of_its_ball():
    blocks = sobolev_series(5, [(1, 3)], beta=1.5, L=7).blocks.values()
    assert sum(np.sum(block_levels(b.ndim, len(b) // 2, 2) ** 3.0 * b**2) for b in blocks) == approx(7)


def test_noise_is_standard_normal_and_the_same_at_any_cutoff():
    observation = WhiteNoise(Series(10**6, "trigonometric", 0.0, {}), 0.5, seed=3)
    first, second = observation.blocks([(0, 999_999), (1, 999_999)], 50) / 0.5
    assert (first.mean(), first.std(), np.mean(first**4) / 3) == approx((0, 1, 1), abs=0.1)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first.T, 1)):
        assert abs(np.mean(first * other)) < 0.04
    assert observation.blocks([(0, 999_999)], 2)[0] / 0.5 == approx(first[:4, :4])


@pytest.mark.parametrize("prior", [Prior(1, 5), Prior(2, 4), Prior(3, 1), Prior(4, 2, max_size=2, max_atoms=2)])
def test_the_prior_sums_to_one(prior):
    probabilities = [math.exp(prior.log_probability(model)) for model in models(prior)]
    assert math.fsum(probabilities) == approx(1, abs=1e-12)
    assert math.log(len(probabilities)) == approx(prior.log_model_count())


def test_the_prior_by_hand():
    # For d = 2, H = 1 + (1/2 + 1/4 + 1/8) + (1/4 + … + 1/256), and three of the six pairs of atoms have s = 2.
    H = 1 + 7 / 8 + 85 / 256
    assert Prior(2, 4).log_probability({}) == approx(-math.log(H))
    assert Prior(2, 4).log_probability({(0,): 3, (0, 1): 1}) == approx(-math.log(16 * H * 25 * 3))
    assert WhiteNoise(Series(2, "cosine", 0.0, {}), 0.1).prior() == Prior(2, 100)


def test_the_atomwise_prior_sums_to_at_most_one():
    assert 0.85 < sum(math.exp(AtomwisePrior(2, 8, 2).log_probability(model)) for model in models(Prior(2, 8))) <= 1


def test_the_exact_aggregate_and_bound_match_the_formulas_model_by_model():
    eps, signal = 0.6, tensor_product_series(2, [(0, 1)], amplitude=0.9)
    observation = WhiteNoise(signal, eps, seed=1)
    prior, x = observation.prior(), np.random.default_rng(0).random((5, 2))
    everything = observation.project({(0, 1): prior.max_cutoff})
    weights, fits, bounds = [], [], []
    for model in models(prior):
        fit = observation.project(model)
        dimension = 1 + sum(block.size for block in fit.blocks.values())
        log_prior = prior.log_probability(model)
        weights.append(math.exp(log_prior - (fit.squared_distance(everything) + 2 * eps**2 * dimension) / (4 * eps**2)))
        fits.append(fit(x))
        bias = sum(np.sum(block**2) for support, block in signal.blocks.items() if support not in fit.blocks)
        bounds.append(bias + eps**2 * dimension - 4 * eps**2 * log_prior)
    assert aggregate(observation, exact=True).estimate(x) == approx(np.average(fits, axis=0, weights=weights))
    assert oracle_bound(signal, eps, prior) == approx(min(bounds))


SMALL = Prior(3, 2)
DOUBTFUL = WhiteNoise(tensor_product_series(3, [(0, 1), (1, 2)], amplitude=0.3, basis="cosine"), 0.1)


def worst_gap(sampled):
    exact = aggregate(DOUBTFUL, exact=True, prior=SMALL).atoms.set_index("atom")["weight"].to_dict()
    found = sampled.set_index("atom")["weight"].to_dict()
    return max(abs(weight - found.get(atom, 0)) for atom, weight in exact.items())


def sample(*chosen):
    visits = moves.sample_models(SequenceProblem(DOUBTFUL, SMALL), 40_000, np.random.default_rng(0), {}, chosen)
    return atom_table(tally(visits))


def test_the_chain_matches_enumeration():
    sampled, exact = aggregate(DOUBTFUL, prior=SMALL, steps=60_000), aggregate(DOUBTFUL, prior=SMALL, exact=True)
    assert worst_gap(sampled.atoms) < 0.05
    assert sampled.estimate.squared_distance(exact.estimate) < 0.01 * exact.estimate.squared_distance(DOUBTFUL.signal)


@pytest.mark.parametrize("pair", [(moves.birth, moves.death), (moves.split, moves.merge), (moves.regroup, moves.swap)])
def test_each_move_keeps_the_weights_and_a_broken_ratio_does_not(pair):
    def broken(move):
        return lambda *arguments: (candidate := move(*arguments)) and (candidate[0], 0.0)

    helpers = () if moves.birth in pair else (moves.birth, moves.death)
    right, wrong = (sample(*chosen, *helpers, moves.retune) for chosen in (pair * 3, map(broken, pair * 3)))
    assert worst_gap(right) < 0.05 < worst_gap(wrong)


def test_delayed_acceptance_keeps_the_weights_of_large_atoms():
    observation, prior = WhiteNoise(tensor_product_series(2, [(0, 1)], k=3, amplitude=0.125), 0.1), Prior(2, 5)
    sampled, exact = (aggregate(observation, prior=prior, exact=flag, steps=60_000).atoms for flag in (False, True))
    pair = [table[table["atom"] == (0, 1)][["weight", "cutoff"]].to_numpy() for table in (sampled, exact)]
    assert pair[0] == approx(pair[1], rel=0.1)


@pytest.mark.parametrize("amplitude", [0.02, 0.2, 1.0])
def test_the_oracle_inequality_holds_with_overlapping_atoms(amplitude):
    eps, prior = 0.1, Prior(3, 2, max_size=2, max_atoms=3)
    signal = tensor_product_series(3, [(0, 1), (1, 2)], amplitude=amplitude)
    estimates = (aggregate(WhiteNoise(signal, eps, seed), exact=True, prior=prior).estimate for seed in range(30))
    assert np.mean([estimate.squared_distance(signal) for estimate in estimates]) < oracle_bound(signal, eps, prior)


@pytest.mark.parametrize("basis", ["legendre", "volterra"])
def test_a_large_problem_finds_its_atoms_within_theorem_2(basis):
    atoms = [(3, 150), (20, 21), (77, 199)]
    signal = tensor_product_series(200, atoms, amplitude=0.1, basis=basis)
    result = aggregate(WhiteNoise(signal, 0.001), steps=1000)
    # Under (13) one atom of four variables can outweigh the two pairs that it holds.
    for atom in atoms:
        assert result.atoms["weight"][[set(atom) <= set(found) for found in result.atoms["atom"]]].sum() > 0.99
    assert result.estimate.squared_distance(signal) < tensor_product_bound(0.001, 200, 2, 3, 1)


def test_an_interaction_without_main_effects_is_found():
    signal = Series(40, "cosine", 1.0, {(4, 17, 31): np.ones((1, 1, 1))})
    assert aggregate(WhiteNoise(signal, 0.01), steps=500).estimate.squared_distance(signal) < 0.01


@pytest.mark.parametrize(
    ("d", "prior", "size"),
    [
        (3, None, r"about 10\^16.07 models"),
        (10**6, None, r"over 10\^\(10\^300\) models"),
        (2, Prior(2, 50), "7,311,565 models"),
        (3, Prior(3, 1000, max_atoms=1), "8,012,006,001 coefficients"),
    ],
)
def test_a_large_enumeration_is_refused_with_its_size(d, prior, size):
    with pytest.raises(ValueError, match=f"{size}.*exact=False"):
        aggregate(WhiteNoise(Series(d, "trigonometric", 0.0, {}), 0.1), exact=True, prior=prior)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WhiteNoise(DOUBTFUL.signal, 0.0), "eps must be positive"),
        (lambda: aggregate(DOUBTFUL, prior=Prior(4, 2)), "d = 4"),
        (lambda: aggregate(DOUBTFUL, steps=0), "steps must be positive"),
        (lambda: sobolev_series(3, [(1, 3)], 1), "distinct variables among 0 … 2"),
        (lambda: sobolev_series(3, [(1,)], 1, basis="haar"), "basis must be one of"),
        (lambda: Series(3, "trigonometric", 0.0, {(0,): np.ones(3)}), "divisible by 2"),
        (lambda: DOUBTFUL.project({(0, 1, 2): 1000}), "Lower the cut-offs"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
