"""Model files and checkpoints: they keep everything, refuse damage, and stay readable."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_cases import SHORT, STOPS, answers, call

import addgp
from addgp import AddGP
from addgp._util.atomic import replacing
from addgp.data.warp import Warp
from addgp.mcmc import run as runs
from addgp.prior.settings import ADAPTIVE
from addgp.storage import archive, format2
from addgp.storage.settings import described

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
STORED = Path(__file__).parent / "stored"
MODELS = sorted(STORED.glob("*/*.addgp"))
CHECKPOINTS = sorted(STORED.glob("*/*.checkpoint"))


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.fixture(scope="module")
def mixed():
    model, arguments = call("mixed")
    return model, arguments["X"], model.sample(**arguments | {"draws": 3, "warmup": 10})


def test_saving_keeps_every_setting_and_uses_no_pickle(mixed, tmp_path):
    (model, X, posterior), path = mixed, tmp_path / "model.addgp"
    posterior.save(path)
    for copy in (addgp.load(path), pickle.loads(pickle.dumps(posterior))):
        pd.testing.assert_frame_equal(copy.extend(2).draws, posterior.extend(2).draws, check_exact=True)
        pd.testing.assert_frame_equal(copy.moves(), posterior.moves())
        assert np.array_equal(copy.sample_predictive(X, 20, seed=0), posterior.sample_predictive(X, 20, seed=0))
        assert vars(copy.settings) == vars(model)
    with np.load(path, allow_pickle=False) as arrays:
        assert arrays["y.float64"].shape == (len(X),)
        json.loads(arrays["header"].tobytes(), parse_constant=pytest.fail)
    assert [file.name for file in tmp_path.iterdir()] == ["model.addgp"]


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["", "$", "é"])
TREES = st.recursive(LEAVES, lambda t: st.lists(t) | st.tuples(t, t) | st.dictionaries(LEAVES | st.tuples(LEAVES), t))


@given(TREES)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_any_tree_of_plain_values_comes_back(tmp_path_factory, tree):
    path = tmp_path_factory.getbasetemp() / "tree"
    archive.write(path, "model", tree)
    with archive.reading(path, "model") as (header, arrays):
        found = archive.unpack(header["content"], arrays)
    assert repr(found) == repr(tree)


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_a_released_model_gives_its_answers_again(path, tmp_path):
    addgp.load(path).save(tmp_path / "again")
    for posterior in map(addgp.load, (path, tmp_path / "again")):
        with np.load(path.with_suffix(".npz")) as expected:
            for question, answer in answers(posterior, path.stem).items():
                np.testing.assert_allclose(answer, expected[question], rtol=1e-6, atol=1e-8, err_msg=question)


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_a_released_model_answers_every_question_and_extends_under_its_own_prior(path, tmp_path):
    posterior, X = addgp.load(path), call(path.stem)[1]["X"]
    posterior.report(tmp_path / "report.html")
    gp, mean = posterior.to_gpytorch(0), posterior.predict(X[:20], scale="link")
    assert np.corrcoef(gp(gp.encode(X[:20])).mean.detach(), mean)[0, 1] > 0.7
    assert list(posterior.moves()) == ["proposed", "acceptance", "work"]
    longer = posterior.extend(2)
    assert len(longer.draws) > len(posterior.draws) and longer.moves().proposed.sum() > 0
    assert longer.settings == posterior.settings and list(longer.draws) == list(posterior.draws)


@pytest.fixture(params=["today's defaults", "other defaults"])
def defaults(request, monkeypatch):
    if request.param == "other defaults":
        monkeypatch.setitem(ADAPTIVE, "log_l", (0.0, 2.0))
        monkeypatch.setitem(ADAPTIVE, "warp", False)


def round_as_stored(stored, monkeypatch):
    """The hash of format 2 holds the warp's last bits, and those depend on the processor."""
    fit = Warp.fit

    def fitted(unit):
        if (warp := fit(unit)).knots.shape != stored.knots.shape:  # a confounder's, or under today's defaults
            return warp
        assert np.abs([warp.knots - stored.knots, warp.ranks - stored.ranks]).max() < 1e-15
        return stored

    monkeypatch.setattr(Warp, "fit", fitted)


def test_a_checkpoint_resumes_where_the_last_bits_differ(tmp_path, monkeypatch):
    (model, arguments), fit = call("skewed"), Warp.fit
    first = model.sample(**arguments, checkpoint=tmp_path / "run")
    monkeypatch.setattr(runs.Run, "begin", None)
    monkeypatch.setattr(Warp, "fit", lambda unit: replace(fit(unit), ranks=fit(unit).ranks * (1 + 2e-16)))
    again = model.sample(**arguments, checkpoint=tmp_path / "run")
    assert not np.array_equal(*(each.record.problem.design.unit for each in (first, again)), equal_nan=True)
    pd.testing.assert_frame_equal(again.draws, first.draws)


@pytest.mark.parametrize("path", CHECKPOINTS, ids=name_of)
def test_a_released_checkpoint_resumes_under_its_own_prior(path, defaults, tmp_path, monkeypatch):
    (model, arguments), copy = call(path.stem), shutil.copy(path, tmp_path)
    whole = addgp.load(path.with_suffix(".addgp"))
    monkeypatch.setattr(runs.Run, "begin", None)
    if warp := whole.record.problem.domain.encoder.warp:
        round_as_stored(warp, monkeypatch)
    for _ in range(2):  # the second time, from the file that the first rewrote
        resumed = model.sample(**arguments, checkpoint=copy)
        assert resumed.complete and resumed.settings == whole.settings and resumed.response == whole.response
        kept = resumed.draws["draw"] < STOPS[path.stem] - 30
        pd.testing.assert_frame_equal(resumed.draws[kept], whole.draws[kept])


@pytest.mark.parametrize("path", CHECKPOINTS, ids=name_of)
def test_a_released_checkpoint_refuses_another_call(path, tmp_path):
    (model, arguments), copy = call(path.stem), shutil.copy(path, tmp_path)
    y = np.asarray(arguments["y"])
    for changed, options in [({"K0": 9}, {}), ({"kernel": "matern32"}, {}), ({}, {"seed": 1}), ({}, {"y": y + 1})]:
        with pytest.raises(ValueError, match="other data or settings"):
            AddGP(**model.values() | changed).sample(**arguments | options, checkpoint=copy)
    assert Path(copy).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["paper", "labels"])
def test_a_released_model_can_start_the_call_that_made_it(name):
    (model, arguments), start = call(name), addgp.load(STORED / f"2/{name}.addgp")
    assert model.sample(**arguments | {"warmup": 2}, start=start).complete
    with pytest.raises(ValueError, match="start must be"):
        AddGP(**model.values() | {"K0": 9}).sample(**arguments, start=start)


def test_the_priors_of_format_2_can_still_be_stated():
    assert described(addgp.load(STORED / "2/skewed.addgp").settings) == described(
        AddGP(**format2.PRESET | format2.LATER_SETTINGS)
    )


def test_a_new_checkpoint_outlives_a_change_of_defaults(tmp_path, monkeypatch):
    arguments = call("paper")[1] | SHORT | {"warmup": 2, "draws": 2, "checkpoint": tmp_path / "run"}
    first = AddGP.adaptive().sample(**arguments)
    monkeypatch.setitem(ADAPTIVE, "D0", 5)
    assert AddGP.adaptive().sample(**arguments).settings == first.settings
    with pytest.raises(ValueError, match="other data or settings"):
        AddGP().sample(**arguments)


def flips(path):
    """The file with one bit flipped: in each member's two headers, in the directory, and at random."""
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    with zipfile.ZipFile(path) as members:
        starts = [member.header_offset for member in members.infolist()]
    places = [start + int(step) for start in starts[:4] for step in rng.permutation(180)[:40]]
    for place in [*places, *range(len(whole) - 330, len(whole), 3), *rng.integers(len(whole), size=40)]:
        yield whole[:place] + bytes([whole[place] ^ 1 << int(rng.integers(8))]) + whole[place + 1 :]


def test_every_flipped_bit_is_refused(mixed, tmp_path):
    path = tmp_path / "model"
    mixed[2].save(path)
    whole = path.read_bytes()
    for damaged in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole[:-1], whole + b"\n", *list(flips(path))):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, damaged"):
            addgp.load(path)


def test_a_flipped_bit_in_format_2_is_refused_or_changes_nothing(tmp_path):
    """That format has checksums of its members only, and none of the archive's dates and comments."""
    path, refused = tmp_path / "model", 0
    addgp.load(STORED / "2/counts.addgp").save(tmp_path / "expected")
    for damaged in flips(STORED / "2/counts.addgp"):
        path.write_bytes(damaged)
        try:
            addgp.load(path).save(path)
        except ValueError as error:
            refused += 1
            assert "truncated, damaged" in str(error)
        else:
            assert path.read_bytes() == (tmp_path / "expected").read_bytes()
    assert refused > 150


def test_a_newer_file_and_a_file_of_the_other_kind_say_so(mixed, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        mixed[2].save(tmp_path / "model")
    with pytest.raises(ValueError, match="newer addgp"):
        addgp.load(tmp_path / "model")
    with pytest.raises(ValueError, match="is an addgp checkpoint file"):
        addgp.load(CHECKPOINTS[0])


def test_a_failed_save_leaves_the_old_file(mixed, tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        mixed[2].save(path)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_saving_over_a_file_keeps_its_permissions(mixed, mode, tmp_path):
    path = tmp_path / "model"
    path.touch(mode)
    os.utime(path, (0, 0))
    mixed[2].save(path)
    assert path.stat().st_mode & 0o777 == mode and path.stat().st_mtime > 0 and addgp.load(path).complete


def test_a_write_removes_what_a_killed_one_left_and_nothing_else(tmp_path):
    script = "import os; from addgp._util.atomic import replacing\nwith replacing('killed') as draft: os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    (abandoned,) = tmp_path.iterdir()
    for folder, name in ((".addgp-k3x_9qzt", "model"), (".addgp-settings", "notes")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    with replacing(tmp_path / "slow") as slow:
        assert not abandoned.exists()
        with replacing(tmp_path / "model"):
            slow.write_text("kept")
    assert {path.name for path in tmp_path.iterdir()} == {"slow", "model", ".addgp-settings"}
    assert (tmp_path / "slow").read_text() == "kept"
