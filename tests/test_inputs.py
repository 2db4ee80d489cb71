"""Tables, responses, weights and offsets on their way to the model."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from addgp.data import Encoder, check_offset
from addgp.data.estimator import TableEstimator
from addgp.likelihoods import LIKELIHOODS
from addgp.storage import archive, schema
from addgp.storage.codecs import Context

WHOLE = np.array([[0, 10], [2, 30], [4, 20], [8, 50]])
WHOLE_ON_CUBE = [[0, 0], [0.25, 0.5], [0.5, 0.25], [1, 1]]
ROLES = {"always": ["age", "arm", "smoker"], "groups": "subject", "main_only": "dose"}


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {
            "dose": rng.lognormal(size=n),
            "site": rng.choice(["north", "south", "east"], n),
            "day": pd.date_range("2024-01-01", periods=n, freq="31h"),
            "wait": pd.to_timedelta(rng.integers(1, 500, n), unit="min"),
            "flag": rng.random(n) < 0.5,
            "age": rng.normal(50, 10, n),
            "arm": ["control", "low", "high"] * 20,
            "smoker": [True, False, False, False] * 15,
            "subject": rng.integers(100, 110, n),
        }
    )
    frame.loc[5, ["dose", "site", "day", "age"]] = None
    return frame


def assert_same(left, right):
    for name in ("unit", "always", "groups"):
        assert_allclose(getattr(left, name), getattr(right, name), atol=1e-9)


@pytest.mark.parametrize(
    "X",
    [
        WHOLE,
        WHOLE.astype(np.float32),
        WHOLE.astype(np.uint8),
        WHOLE.astype(object),
        WHOLE.astype(str),
        WHOLE.tolist(),
        WHOLE + 1e13,
        WHOLE * 1e-300,
        torch.tensor(WHOLE, dtype=torch.bfloat16, requires_grad=True),
        pd.DataFrame(WHOLE).astype("Int64"),
        pd.DataFrame(WHOLE).astype("double[pyarrow]"),
        pd.DataFrame(WHOLE).map(lambda value: Decimal(int(value))),
        pl.DataFrame(WHOLE),
        {"a": WHOLE[:, 0], "b": WHOLE[:, 1]},
    ],
)
def test_every_container_gives_the_same_cube(X):
    encoder, design = Encoder.fit(X)
    assert_allclose(design.unit, WHOLE_ON_CUBE)
    assert design.unit.dtype == np.float64 and design.unit.flags.f_contiguous
    assert_same(encoder.transform(X), design)


def test_mixed_tables_agree_across_libraries(table):
    expected = Encoder.fit(table, **ROLES)[1]
    for other in (pl.from_pandas(table), table.convert_dtypes(), table.convert_dtypes(dtype_backend="pyarrow")):
        assert_same(Encoder.fit(other, **ROLES)[1], expected)
    assert_allclose(Encoder.fit(table.to_numpy().tolist())[1].unit, Encoder.fit(table)[1].unit)


class ArrowStream:
    """A table of any library that speaks Arrow's protocol."""

    def __init__(self, frame):
        self.__arrow_c_stream__, self.columns = pa.table(frame).__arrow_c_stream__, list(frame)


NAMED = {
    "pyarrow": pa.table,
    "record batch": pa.record_batch,
    "Arrow stream": ArrowStream,
    "polars": pl.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
    "dicts": lambda frame: frame.to_dict("records"),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "structured array": lambda frame: frame.to_records(index=False),
    "xarray Dataset": xarray.Dataset.from_dataframe,
    "xarray DataArray": xarray.DataArray,
}


@pytest.mark.parametrize("container", NAMED.values(), ids=NAMED)
def test_every_container_keeps_its_names(table, container):
    X = table[["dose", "site", "day", "flag", "age"]]
    expected, design = Encoder.fit(X)
    encoder = Encoder.fit(container(X))[0]
    assert encoder.columns == list(X) and encoder.types == expected.types
    assert_same(encoder.transform(container(X.iloc[:, ::-1])), design)
    (estimator := TableEstimator())._checked(container(X), reset=True)
    assert estimator.feature_names_in_.tolist() == list(X)


def test_the_callers_data_is_neither_changed_nor_shared():
    X = np.asfortranarray(WHOLE, dtype=float)
    encoder, design = Encoder.fit(X, warp=True)
    assert_array_equal(X, WHOLE)
    assert not np.shares_memory(design.unit, X) and not np.shares_memory(encoder.transform(X).unit, X)


def test_new_rows_are_matched_by_name_and_never_clipped():
    encoder, _ = Encoder.fit(pd.DataFrame(WHOLE, columns=["a", "b"]))
    assert_allclose(encoder.transform(pd.DataFrame({"note": ["x"], "b": [90], "a": [-8]})).unit, [[-1, 2]])
    assert_allclose(encoder.transform([[-8, 90]]).unit, [[-1, 2]])
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        encoder.transform(pd.DataFrame({"a": [1], "B": [2]}))
    with pytest.raises(ValueError, match=r"shape \(1, 2\)"):
        encoder.transform([1, 2])


def test_levels_are_coded_by_appearance_whatever_their_names(table):
    renamed = table.assign(
        site=pd.Categorical(table["site"].map({"north": 3, "south": 2, "east": 1})),
        subject=table["subject"].astype(float),
    )
    assert_same(Encoder.fit(renamed, **ROLES)[1], Encoder.fit(table, **ROLES)[1])


def test_unseen_levels_gaps_and_groups():
    X = pd.DataFrame({"a": ["u", "v"] * 3, "b": ["p", None, "q"] * 2, "g": [7, 7, 8, 8, 9, 9]})
    encoder, design = Encoder.fit(X, groups="g")
    assert_array_equal(design.unit[:3], [[0, 0], [1, 1], [0, 2]])
    assert encoder.level_counts.tolist() == [2, 3] and encoder.group_sizes == [3]
    new = encoder.transform(
        pd.DataFrame({"a": ["w", None, "v", "u"], "b": [np.nan, "r", "q", "p"], "g": [1, 9.0, 2, 1]})
    )
    assert_array_equal(new.unit, [[-1, 1], [np.nan, -1], [1, 2], [0, 0]])
    assert new.groups.ravel().tolist() == [-1, 2, -2, -1]


def test_useless_columns_are_left_out_and_not_needed_again():
    X = pd.DataFrame(
        {"one": 1.0, "x": range(12), "id": list("abcdefghijkl"), "none": np.nan, "sum": [0.3, 0.1 + 0.2] * 6}
    )
    with pytest.warns(UserWarning, match="'id' is left out because it identifies rows"):
        encoder, design = Encoder.fit(X)
    assert encoder.predictors == ["x"] and list(encoder.left_out) == ["one", "id", "none", "sum"]
    assert_allclose(design.unit[:, 0], np.arange(12) / 11)
    assert_same(encoder.transform(X[["x"]]), design)


def test_confounders_give_coefficients_in_the_users_units(table):
    encoder, design = Encoder.fit(table, **ROLES)
    assert encoder.always_names == ["age", "age[missing]", "arm[low vs control]", "arm[high vs control]", "smoker"]
    assert_allclose(design.always.std(axis=0), 1)
    y = 0.5 * table["age"].fillna(table["age"].mean()) + 2 * (table["arm"] == "high") - 3 * table["smoker"]
    coefficients = np.linalg.lstsq(design.always, y - y.mean())[0]
    scales = np.concatenate([confounder.scales for confounder in encoder.confounders])
    assert_allclose(coefficients / scales, [0.5, 0, 0, 2, -3], atol=1e-9)
    with pytest.warns(UserWarning, match="unseen in training, 'new'"):
        assert not encoder.transform(table.assign(arm="new")).always[:, 2:4].any()


@pytest.mark.parametrize("warp", [False, True])
def test_decoding_gives_back_the_table(table, warp):
    encoder, design = Encoder.fit(table, warp=warp, **ROLES)
    decoded = encoder.decode(design)
    assert_same(encoder.transform(decoded), design)
    assert_allclose(decoded[["dose", "age"]], table[["dose", "age"]])
    assert decoded["arm"].tolist() == table["arm"].tolist() and decoded["day"][7] == table["day"][7]
    for j, label in enumerate(encoder.predictors):
        assert_allclose(encoder.to_unit(j, table[label]), design.unit[:, j], atol=1e-9)
        assert_allclose(encoder.to_unit(j, encoder.from_unit(j, design.unit[:, j])), design.unit[:, j], atol=1e-9)


def test_the_warp_is_a_smooth_mean_of_range_and_rank_positions():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=500), rng.exponential(size=500)])
    encoder, design = Encoder.fit(X, warp=True)
    positions = (X - X.min(0)) / np.ptp(X, axis=0)
    assert_allclose(design.unit[:, 0], positions[:, 0], atol=1e-12)
    assert_allclose(design.unit[:, 1], (positions[:, 1] + X[:, 1].argsort().argsort() / 499) / 2, atol=0.03)
    beyond = encoder.transform(X.min(0) + np.ptp(X, axis=0) * np.array([[-1], [3]])).unit
    assert_allclose(beyond, [[-0.5, -0.5], [2, 2]])
    assert_allclose(encoder.unwarped(beyond), [[-1, -1], [3, 3]])


def test_the_automatic_warp_spares_even_columns_and_those_with_bounds():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=500), rng.beta(1, 8, (500, 2))])
    encoder, _ = Encoder.fit(X, warp="auto", bounds={1: (0, 1)})
    new = np.array([[-1, -1, 0.1], [0.3, 0.1, 0.2], [3, 3, 0.3]])
    changes = np.abs(encoder.transform(new).unit - (new - encoder.low) / encoder.span)
    assert changes[:, :2].max() < 1e-12 and changes[:, 2].min() > 0.1


def test_dates_are_the_same_in_every_type():
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-09"]))
    encoder, _ = Encoder.fit(days)
    aware = days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for same in (days.dt.date, days.astype("datetime64[ns]"), aware, days.astype(str), days.dt.to_period("D")):
        assert_allclose(encoder.transform(same).unit[:, 0], [0, 0.25, 1])
        assert_allclose(Encoder.fit(same)[1].unit[:, 0], [0, 0.25, 1])
    assert_allclose(Encoder.fit([datetime.time(6), datetime.time(9), datetime.time(18)])[1].unit[:, 0], [0, 0.25, 1])
    with pytest.raises(ValueError, match="held dates in training but now holds numbers"):
        encoder.transform([45000])


@pytest.mark.parametrize("bounds", [(0, 100), [(0, 100)] * 2, np.array([[0, 100]] * 2), {0: (0, 100), 1: [0, 100]}])
def test_bounds_replace_the_training_range_and_keep_constant_columns(bounds):
    assert_allclose(Encoder.fit([[10, 50], [20, 50]], bounds=bounds)[1].unit, [[0.1, 0.5], [0.2, 0.5]])


def test_an_encoder_with_any_labels_survives_a_model_file(table, tmp_path):
    table.columns = [("a", 1), pd.Timestamp("2020-01-01"), 2.5, np.int64(3), *table.columns[4:]]
    encoder, design = Encoder.fit(table, warp=True, always="arm", groups="subject", main_only=("a", 1))
    archive.write(tmp_path / "file", "model", schema.ENCODER.dump(encoder, Context()))
    with archive.reading(tmp_path / "file", "model") as (header, arrays):
        loaded = schema.ENCODER.load(archive.unpack(header["content"], arrays), Context())
    assert_same(loaded.transform(table.iloc[:, ::-1]), design)
    assert loaded.position(pd.Timestamp("2020-01-01")) == 1 and loaded.main_only[0]


def test_numbers_held_as_text_are_numbers_and_small_codes_are_levels():
    X = pd.DataFrame({"x": ["1", "2.5", " 4"] * 4, "doors": ["2", "4", "5more"] * 4, "zip": ["01", "02", "10"] * 4})
    with pytest.warns(UserWarning, match="'x' holds numbers as text"), pytest.warns(match="levels because of '5more'"):
        assert Encoder.fit(X)[0].level_counts.tolist() == [0, 3, 3]


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ({"a": [1.0, np.inf]}, {}, "'a' has an infinite value .*row 1"),
        ({"a": [1.0, 2], "b": [1, -np.inf]}, {"always": "b"}, "'b' has an infinite"),
        ({"a": [*range(20), "oops"]}, {}, "'a' holds numbers.*'oops'.*to_numeric"),
        ({"a": [0, 1, "?", 1, 0, "?"]}, {}, r"'a' holds numbers.*'\?'"),
        ({"a": ["1,5", "2,5"] * 5}, {}, "'a' holds numbers.*'1,5'"),
        ({"a": [f"{i} kg" for i in range(12)] * 3}, {}, "'a' holds numbers.*'0 kg'"),
        (pd.DataFrame({"a": [[1], [2]]}), {}, "'a' holds lists"),
        (np.array([1j, 2]), {}, "Complex"),
        (pd.DataFrame(WHOLE, columns=["a", "a"]), {}, "more than one column named 'a'"),
        (scipy.sparse.eye(3), {}, "sparse"),
        (scipy.sparse.eye(3).todok(), {}, "sparse"),
        (pa.table({"a": [1, 2]}).to_reader(), {}, "stream"),
        (WHOLE, {"as_is": "age"}, "as_is names 'age'"),
        (np.zeros((2, 2, 2)), {}, "rows by columns"),
        ([[1, 2], [3]], {}, "different lengths"),
        (np.zeros((0, 2)), {}, "empty"),
        (np.ones((5, 2)), {}, "no usable predictor"),
        ({"age": [1, 2], "b": [3, 4]}, {"always": "agee"}, "always names 'agee'.*Did you mean 'age'"),
        (WHOLE, {"always": 0, "groups": [0]}, "in both always and groups"),
        (WHOLE, {"bounds": (1, 1)}, "low below high"),
        (WHOLE, {"bounds": [(0, 1)] * 3}, r"shape \(2, 2\)"),
        (WHOLE, {"bounds": {5: (0, 1)}}, "bounds names 5"),
    ],
)
def test_bad_tables_are_refused_by_name(X, settings, message):
    with pytest.raises(ValueError, match=message):
        Encoder.fit(X, **settings)


def test_an_unknown_predictor_is_explained(table):
    encoder, _ = Encoder.fit(table.assign(one=1), **ROLES)
    for label, message in {"dosee": "mean 'dose'", "age": "confounder", "subject": "group", "one": "constant"}.items():
        with pytest.raises(ValueError, match=message):
            encoder.position(label)


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (1e13, 1), (0, 1e200), (0, 1e-200)])
def test_the_response_is_standardised_at_any_magnitude(shift, factor):
    steps = np.arange(11.0)
    response, values = LIKELIHOODS["gaussian"].read((shift + factor * steps)[:, None], steps, True)
    assert_allclose(values, (steps - 5) / np.sqrt(10), atol=1e-12)
    assert_allclose(response.scale, factor * np.sqrt(10))


@pytest.mark.parametrize("labels", [("yes", "no"), (True, False), (10, 9), (1.0, -1.0)])
def test_the_event_is_the_second_label_in_sorted_order(labels):
    response, values = LIKELIHOODS["bernoulli"].read(list(labels) * 5, np.arange(10), True)
    assert response.classes == labels[::-1] and values.tolist() == [1, 0] * 5
    assert response.encode(pd.Series([labels[1]])).tolist() == [0]
    with pytest.raises(ValueError, match="row 0 has 'maybe'"):
        response.encode(pd.Series(["maybe"]))


@pytest.mark.parametrize(
    ("y", "likelihood", "message"),
    [
        (None, "gaussian", "y is None"),
        (range(9), "gaussian", "9 rows but X has 10"),
        (pd.Series(range(10), index=range(10, 0, -1)), "gaussian", "different pandas indexes"),
        (np.ones((10, 2)), "gaussian", "2 columns"),
        ([*range(9), np.nan], "gaussian", "missing .* row 9"),
        ([*range(9), np.inf], "student", "infinite"),
        ([*range(9), "ten"], "gaussian", "row 9 has 'ten'"),
        (pd.Series(np.ones(10), name="price"), "gaussian", "'price'.* is constant"),
        (["a", "b"] * 5, "gaussian", "likelihood='bernoulli'"),
        ([*"abc" * 3, "a"], "bernoulli", "3 labels"),
        (["a", None] * 5, "bernoulli", "missing"),
        ([1] * 10, "bernoulli", "one class"),
        (range(-1, 9), "negative_binomial", "row 0 has -1"),
        (np.arange(10) / 2, "negative_binomial", "row 1 has 0.5"),
    ],
)
def test_bad_responses_are_refused_with_an_example(y, likelihood, message):
    with pytest.raises(ValueError, match=message):
        LIKELIHOODS[likelihood].read(y, pd.DataFrame({"x": range(10)}), True)


def test_ten_rows_are_needed():
    with pytest.raises(ValueError, match="9 samples. At least 10"):
        LIKELIHOODS["gaussian"].read(range(9), range(9), True)


def test_weights_and_offsets():
    X = np.zeros((3, 1))
    assert LIKELIHOODS["student"].read_weights([1, 2, 3], X).tolist() == [1, 2, 3]
    assert check_offset(torch.tensor([-1, 0, 1]), X).tolist() == [-1, 0, 1]
    for weights, likelihood, message in [
        ([1, 0, 1], "gaussian", "above zero, but row 1 has 0"),
        ([1, 1], "gaussian", "2 rows but X has 3"),
        ([1, 1, 1], "bernoulli", "Leave weights out"),
    ]:
        with pytest.raises(ValueError, match=message):
            LIKELIHOODS[likelihood].read_weights(weights, X)
    with pytest.raises(ValueError, match="offset has an infinite value"):
        check_offset([0, -np.inf, 0], X)
