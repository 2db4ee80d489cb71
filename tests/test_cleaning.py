"""What the model cleans in any table: missing codes, identifiers, letter case and dates as text."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addgp.data import Encoder
from addgp.data.codes import missing_codes, unanswered_codes
from addgp.data.identifiers import numbers_rows

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
AGES, N = RNG.integers(18, 91, 200), 200
INCOMES = np.append(0, RNG.lognormal(10.5, 0.8, N).round())
SHUFFLED = RNG.permutation(N) + 1


def fit(X, **settings):
    return Encoder.fit(X, **{"as_is": None} | settings)


@pytest.mark.parametrize(
    ("values", "added", "are_codes"),
    [
        (AGES, [999], True),
        (AGES, [999] * 400, True),
        (AGES, [-99, 777, 999, 999], True),
        (AGES, [-9, -8, -9], True),
        (AGES, [-1] * 3, True),
        (AGES / 3, [np.float32(99.9)] * 3, True),
        (AGES - 50, [-200] * 3, True),
        (INCOMES, [-99] * 9, True),
        (INCOMES, [9999999] * 9, True),
        ([1, 2, 3, 4, 5] * 9, [98, 99], True),
        (AGES, [99] * 3, False),
        (AGES * 10, [999] * 3, False),
        (AGES - 18, [-1] * 9, False),
        (AGES - 26, [-9] * 3, False),
        ([0, 1] * 9, [-1] * 90, False),
        ([10, 20, 50] * 9, [99] * 9, False),
        ([0, 9] * 9, [-9] * 9, False),
        ([0, 100] * 9, [-100] * 9, False),
        ([0] * 9, [999] * 9, False),
        ([199, 299, 399] * 9, [999] * 9, False),
        ([9.99, 14.99, 19.99, 25] * 9, [99.99] * 9, False),
        ([199, 299, 399] * 9, [-999] * 9, True),
    ],
)
def test_a_code_is_spelled_like_one_and_stands_apart(values, added, are_codes):
    assert missing_codes(np.append(values, added).astype(float)) == (tuple(np.unique(added)) if are_codes else ())


def test_a_label_that_only_mentions_the_unknown_is_a_level():
    levels = {"2": "Refused", "12": "Missing teeth", "14": "Fever of unknown origin", "91": "Refuse collectors"}
    codes = {"-1": "Valid skip", "11": "11. Don't know / refused", "77": "Respondent refused", "999.9": "Age unknown"}
    assert unanswered_codes(levels | codes) == list(codes)


@pytest.mark.parametrize(
    ("labels", "missing"),
    [
        ({"45": "DK", "46": "Sweden"}, []),
        ({"6": "DE", "7": "DK", "8": "EE", "9": "NA", "99": "Refused", "-8": "DK"}, ["99", "-8"]),
        ({"1": "NA", "2": "EU", "3": "AS"}, []),
        ({"1": "YES", "2": "NO", "8": "DK", "9": "NA", "0": "IAP"}, ["8", "9", "0"]),
        ({"98": "DK", "12": "DK/NA"}, ["98", "12"]),
    ],
)
def test_an_abbreviation_may_be_a_place(labels, missing):
    assert unanswered_codes(labels) == missing


def test_skewed_counts_keep_their_largest_values():
    counts = np.random.default_rng(1).negative_binomial(1, 0.07, (100, 3000))
    assert sum(bool(missing_codes(column.astype(float))) for column in counts.T) == 0


@pytest.mark.parametrize("role", [{}, {"always": "age"}, {"linear_only": "age"}, {"limits": {"age": 1}}])
def test_a_code_is_missing_in_training_and_in_new_rows(role):
    coded = pd.DataFrame({"age": np.append(AGES, [999] * 9), "x": np.arange(N + 9)})
    with pytest.warns(UserWarning, match=r"'age', 999 \(9 rows\) counts as missing.* 18 to 90.*as_is='age'") as said:
        encoder, design = fit(coded, **role)
    assert encoder.notes == [str(warning.message) for warning in said]
    expected = fit(coded.replace({"age": {999: np.nan}}), **role)[1]
    for found in (design, encoder.transform(coded)):
        assert_array_equal(found.unit, expected.unit)
        assert_array_equal(found.always, expected.always)
    assert fit(coded, as_is="age", **role)[0].ends("age") == (18, 999)


@pytest.mark.parametrize("bounds", [(0, 1000), {"age": (0, 1000)}])
@pytest.mark.parametrize(
    ("dtype", "first", "settings"),
    [(float, 18, {}), (object, 18, {}), ("Int64", 18, {}), (object, "<18", {}), (float, 18, {"limits": {"age": 1}})],
)
def test_a_column_with_bounds_has_no_codes(bounds, dtype, first, settings):
    X = pd.DataFrame({"age": pd.Series([first, *AGES, *[999] * 9], dtype=dtype)})
    encoder, design = fit(X, bounds=bounds, **settings)
    assert_allclose([design.unit[-9:], encoder.transform(X).unit[-9:]], 0.999)


@pytest.mark.parametrize(
    ("name", "values", "in_frames", "in_files"),
    [
        *[(name, SHUFFLED, True, True) for name in ("rownames", "obs", "Unnamed: 0", "No.", "index", "row_number")],
        *[(name, 977 * SHUFFLED, True, True) for name in ("SEQN", "id", "PatientID", "subject_id", "Record No")],
        *[(name, np.arange(N), False, True) for name in ("Lfd", "X", "Probe")],
        ("Kennung", 83732 + np.arange(N), False, True),
        *[(name, np.arange(N), False, False) for name in ("x", "t", "day", "Time (s)", "dose", "year", 0)],
        *[(name, 977 * SHUFFLED, False, False) for name in ("price", "lipid", "NO", "index", "Reynolds number")],
        ("wavelength", 400 + np.arange(N), False, False),
        ("N", 1 + np.arange(N), True, True),
        ("N", 10 + SHUFFLED, False, False),
        ("n", 10 + np.arange(N), False, False),
        ("obs", SHUFFLED / 7, False, False),
        ("site_id", SHUFFLED % 5, False, False),
    ],
)
def test_what_numbers_the_rows(name, values, in_frames, in_files):
    assert [numbers_rows(name, values.astype(float), by_values) for by_values in (False, True)] == [in_frames, in_files]


def test_an_identifier_is_left_out_unless_it_is_asked_for():
    X = pd.DataFrame({"rownames": np.arange(N) + 1, "age": AGES})
    with pytest.warns(UserWarning, match="'rownames' is left out.*as_is='rownames'"):
        encoder, design = fit(X)
    assert encoder.predictors == ["age"]
    assert_array_equal(encoder.transform(X[["age"]]).unit, design.unit)
    for asked in ({"as_is": "rownames"}, {"as_is": True}, {"main_only": "rownames"}, {"bounds": (0, 999)}):
        assert fit(X, **asked)[0].predictors == list(X)


@pytest.mark.parametrize(
    "levels",
    ["AA Aa aa", "AABB AaBb aabb", "Rht/Rht Rht/rht rht/rht", "A a", "M m", "AB Ab aB ab", "mPa MPa", "aB3x Ab3x AB3x"],
)
def test_levels_in_which_case_matters_stay_apart(levels):
    assert fit({"g": levels.split() * 3})[0].column("g").levels == tuple(levels.split())


@pytest.mark.parametrize("role", [{}, {"groups": "g"}, {"always": "g"}])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tris,Tris,TRIS,Tris ,Tris,HEPES", "Tris,Tris,Tris,Tris,Tris,HEPES"),
        ("NaCl,nacl,NACL,AA,Aa", "NaCl,NaCl,NaCl,AA,Aa"),
        ("M,m,F,f", "M,M,F,F"),
    ],
)
def test_spellings_of_a_word_are_one_level(typed, meant, role):
    X, clean = (pd.DataFrame({"g": text.split(",") * 4}).assign(x=lambda X: X.index) for text in (typed, meant))
    with pytest.warns(UserWarning, match="In column 'g'.*as_is='g'"):
        encoder, design = fit(X, **role)
    assert encoder.decode(design)["g"].tolist() == clean["g"].tolist()
    assert len(fit(X, as_is="g", **role)[0].column("g").levels) == X["g"].nunique()


def test_new_rows_may_spell_a_level_in_a_new_way():
    X, new = {"g": ["Tris", "AA"] * 5}, {"g": ["TRIS", " tris", "aa", "AA "]}
    assert fit(X)[0].transform(new).unit.ravel().tolist() == [0, 0, -1, 1]
    assert fit(X, as_is=True)[0].transform(new).unit.ravel().tolist() == [-1] * 4


@pytest.mark.parametrize("spelling", ["%d%b%Y", "%m/%d/%y", "%d.%m.%Y"])
def test_dates_as_text_in_a_frame(spelling):
    born = pd.Series(pd.Timestamp(datetime.date.today().year - 80, 1, 2) + pd.to_timedelta(AGES * 200 - 3600, unit="D"))
    born[5], texts = pd.NaT, born.dt.strftime(spelling).mask(born.index == 5, "NA")
    encoder, design = fit({"born": texts})
    assert_allclose(design.unit, fit({"born": born})[1].unit)
    first = born.argmin()  # the second of January, which alone could be the first of February
    assert_allclose(encoder.transform({"born": texts[first]}).unit, 0)
    assert fit({"born": texts.astype("category")})[0].column("born").kind == "category"


def test_a_frame_with_ambiguous_dates_is_refused():
    with pytest.raises(ValueError, match="'day' has dates such as '01/02/2024'.*pd.to_datetime"):
        fit({"day": ["01/02/2024", "03/04/2024"] * 5})


def test_a_day_of_the_month_is_not_taken_for_a_year():
    with pytest.raises(ValueError, match="'sown' has dates such as 'May 15'.*a day or a year.*category"):
        fit({"sown": ["May 15", "May 30", "Jun 14"] * 5})
    for months in (["May-15", "Jun-14"], ["MAY 15", "JUN 14"], ["May 15", "Jun 99"], ["May 15", "Jun 15"]):
        encoder, design = fit({"month": months})
        assert encoder.decode(design)["month"][0] == pd.Timestamp("2015-05-01")


def test_dates_that_fit_either_order_settle_none_for_new_rows():
    encoder = fit({"day": ["1/1/2020", "1/1/2021"] * 5})[0]
    with pytest.raises(ValueError, match="'7/1/2020'.*ambiguous"):
        encoder.transform({"day": ["7/1/2020"]})


def test_two_digit_years_in_new_rows_follow_the_training_dates():
    year = datetime.date.today().year
    for years in ([year - 110, year - 60], [year - 3, year + 4]):
        encoder = fit({"day": pd.to_datetime([f"{each}-03-14" for each in years])})[0]
        assert_allclose(encoder.transform({"day": [f"3/14/{each % 100:02}" for each in years]}).unit, [[0], [1]])
