"""The Hamiltonian step's bookkeeping, on which its invariance rests and which a short chain cannot show."""

import math

import numpy as np
import pytest
from laws import problem_for, rough_metric, simulate

from addgp import AddGP
from addgp.likelihoods import PseudoData
from addgp.mcmc.hamiltonian import Hamiltonian, Momentum
from addgp.mcmc.tuning import TUNING


@pytest.mark.parametrize("seed", range(4))
def test_a_step_with_its_momentum_reversed_undoes_itself_and_a_refusal_reverses_it(seed, monkeypatch):
    monkeypatch.setattr(TUNING, "momentum_kept", 1.0)
    monkeypatch.setattr(TUNING, "uniform_turn", 0.0)
    rng = np.random.default_rng(seed)
    model = AddGP.adaptive(many_way=True, structure=[], linear=False, sigma_range=(0.01, 3))
    problem = problem_for(model, rng.random((20, 3)), np.zeros(20))
    prior, ((start,), _, _, y) = problem.priors[0], simulate(problem, rng)
    engine = problem.start_engine(PseudoData(y, None), start, 1.0)
    metric = rough_metric(prior, problem.domain)
    normals = rng.standard_normal(len(metric.root))

    def step(normals, uniform):
        chain = Hamiltonian(prior, metric, Momentum(normals, uniform))
        chain.step_size = 0.1
        return *chain.step(engine, rng), chain.momentum

    accepted, forth, there = step(normals, 1e-6)
    assert accepted and engine.state.sigma != start.sigma
    _, back, again = step(-there.normals, there.uniform)
    assert engine.state.sigma == pytest.approx(start.sigma, rel=1e-3)
    assert again.normals == pytest.approx(-normals, abs=1e-2)
    # The uniform variable times the density stays level, so it is scaled by the inverse of the ratio.
    assert math.log(there.uniform / 1e-6) == pytest.approx(-forth) and back == pytest.approx(-forth, abs=1e-3)

    state, (accepted, _, refused) = engine.state, step(1000 * normals, 0.9)
    assert not accepted and engine.state is state and refused.normals == pytest.approx(-1000 * normals)
