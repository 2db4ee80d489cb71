"""The check that a job fits in memory."""

import numpy as np
import pytest
import torch

from addgp import AddGP
from addgp._util import memory

MB = 10**6
VERSIONS = {
    "2": ("0::/jobs/7", "", "memory.max", "memory.current", "", "max"),
    "1": (
        "5:cpu:/\n4:memory:/jobs/7\n0::/",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_",
        2**63,
    ),
}


@pytest.fixture(params=VERSIONS)
def limit(request, tmp_path, monkeypatch):
    """A function that gives a control group a limit in MB, of which 100 are in use and 30 more hold cached files."""
    own, hierarchy, limit_file, use_file, prefix, unlimited = VERSIONS[request.param]
    (tmp_path / "own").write_text(own + "\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)

    def write(group, megabytes):
        (folder := tmp_path / hierarchy / group).mkdir(parents=True, exist_ok=True)
        (folder / limit_file).write_text(f"{megabytes * MB if megabytes else unlimited}\n")
        (folder / use_file).write_text(f"{130 * MB}\n")
        (folder / "memory.stat").write_text(f"anon 5\n{prefix}active_file {10 * MB}\n{prefix}inactive_file {20 * MB}\n")

    return write


@pytest.mark.parametrize("groups", [{"jobs/7": 300}, {"jobs/7": None, "jobs": 300, "": 900}, {"": 300}])
def test_the_tightest_group_above_the_process_sets_the_limit(limit, groups):
    for group, megabytes in groups.items():
        limit(group, megabytes)
    memory.require_memory(199 * MB, "This", "Do less.")
    with pytest.raises(ValueError, match="0.2 GB is available"):
        memory.require_memory(201 * MB, "This", "Do less.")


def test_a_fit_beyond_the_limit_is_refused(limit):
    limit("jobs/7", 200)
    with pytest.raises(ValueError, match="0.1 GB is available"):
        AddGP().sample(np.random.default_rng(0).random((2000, 2)), np.arange(2000.0))


def test_many_way_terms_count_their_distances_before_the_run_begins(limit):
    """The table and six n × n matrices take under 50 MB."""
    X = np.random.default_rng(0).random((1000, 50))
    limit("jobs/7", 500)
    with pytest.raises(ValueError, match=r"needs about 0\.[5-7] GB.*many_way=False"):
        AddGP.adaptive(many_way=True, structure=[], varying_noise=False).sample(X, X[:, 0])


def test_a_matrix_that_would_pass_the_limit_is_refused(limit):
    limit("jobs/7", 200)
    assert memory.empty(torch.zeros(1), 3000, 3000).shape == (3000, 3000)
    with pytest.raises(ValueError, match="The next matrix"):
        memory.empty(torch.zeros(1), 6000, 6000)
