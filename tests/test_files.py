"""Files as people save them give the clean file's table, or a message that names the flag."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from addgp.data.files import FileTable, ReadOptions

CLEAN = """day,dose,site,y
2024-01-05,1.5,None,-2
2024-02-13,,New York,1200.25
2024-03-01,0.25,Zürich,3
2024-03-02,4,None,4
"""
EXPECTED = {
    "day": [pd.Timestamp(day) for day in ("2024-01-05", "2024-02-13", "2024-03-01", "2024-03-02")],
    "dose": [1.5, np.nan, 0.25, 4],
    "site": ["None", "New York", "Zürich", "None"],
    "y": [-2, 1200.25, 3, 4],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    text = CLEAN
    for day in EXPECTED["day"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(spelling))
    return text


@pytest.fixture
def said():
    return []


@pytest.fixture
def read(tmp_path, said):
    def read(content, kinds=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "table [1].csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = FileTable.read(path, ReadOptions(**options), said.append)
        return table.typed(table.cells.columns, kinds or {})

    return read


def assert_clean(frame):
    assert list(frame) == list(EXPECTED)
    assert_allclose(frame[["dose", "y"]].T, [EXPECTED["dose"], EXPECTED["y"]])
    assert frame["day"].tolist() == EXPECTED["day"] and frame["site"].tolist() == EXPECTED["site"]


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200,25", "1.200,25"),
    "thousands spaces": EUROPEAN.replace("1200,25", "1\u00a0200,25"),
    "thousands commas": CLEAN.replace("1200.25", '"$1,200.25"'),
    "percent": CLEAN.replace("0.25,Z", "25%,Z"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Trial results\n\n" + CLEAN,
    "title and semicolons": "Results, by site\n\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "padded title": "Trial results,,,\n,,,\n" + CLEAN,
    "group names": "When,What,Where,\n" + CLEAN,
    "empty rows": CLEAN.replace("-2\n", "-2\n,,,\n  \n\n") + ",,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "spaces": CLEAN.replace(",", " , "),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ", ? ,"),
    "typographic minus": CLEAN.replace(",-2", ",\u22122"),
    "brackets": CLEAN.replace(",-2", ",(2)"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "total": CLEAN + "Total,5.75,,1205.25\n",
    "footnote": CLEAN + "\nSource: the trial office\n",
    **{spelling: dated(spelling) for spelling in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y")},
    "month first": dated('"%B %d, %Y"'),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_variant_gives_the_clean_table(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace(",,", ",unknown,"), "'dose'.*row 3.*--missing 'unknown'", {"missing": ["unknown"]}),
        (CLEAN.replace("y\n", "y\n,mg,,kg\n"), "row 2 has 'mg'.*--skip-rows 2", {"skip_rows": [2]}),
        (CLEAN.replace("-2\n", "-2\n1,2\n"), "Row 3 has 2 cells.*--skip-rows 3", {"skip_rows": [3]}),
        (CLEAN.replace("-2\n", "-2\n1,2,3,4,5\n"), "Row 3 has 5 cells.*--skip-rows 3", {"skip_rows": [3]}),
    ],
)
def test_the_flag_that_a_message_names_settles_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_clean(read(content, **options))


def test_aligned_columns_need_the_separator(read):
    text = 'a\tb c\tname\n1.   2   ?\t"x y"\n3.   4   5\t"z"\n'
    with pytest.raises(ValueError, match="--separator space"):
        read(text)
    frame = read(text, separator=" ")
    assert_allclose(frame[["a", "b", "c"]], [[1, 2, np.nan], [3, 4, 5]])
    assert frame["name"].tolist() == ["x y", "z"]


def test_thousands_or_decimals_are_never_guessed(read):
    text = "a;b\n1,234;1\n2,500;2\n"
    with pytest.raises(ValueError, match="'a' is ambiguous: '1,234' in row 2 .*--decimal"):
        read(text)
    assert read(text, decimal="point")["a"].tolist() == [1234, 2500]
    assert read(text, decimal="comma")["a"].tolist() == [1.234, 2.5]
    assert read(text + "3,000;2,5\n")["a"].tolist() == [1.234, 2.5, 3]
    assert read("a;b\n1.234;1\n2.500;2\n")["a"].tolist() == [1.234, 2.5]
    with pytest.raises(ValueError, match="'a' is ambiguous"):
        read("a;b\n1.234;1,5\n2.500;2,5\n")


@pytest.mark.parametrize(("mark", "other", "decimal"), [(".", "2", "comma"), (",", "2,5", "point")])
def test_thousands_beside_hundreds_are_not_taken_for_decimals(read, mark, other, decimal):
    text = f"a;b\n955;{other}\n1{mark}046;1\n;1\n1{mark}360;1\n"
    with pytest.raises(ValueError, match=r"'a' is ambiguous: '1.046' in row 3 .*--decimal"):
        read(text)
    assert_allclose(read(text, decimal=decimal)["a"], [955, 1046, np.nan, 1360])
    assert_allclose(read(text.replace("955", "2"))["a"], [2, 1.046, np.nan, 1.36])


def test_day_or_month_is_never_guessed(read):
    text = "day,y\n01/02/2024 18:30,1\n03/04/2024 06:00,2\n"
    with pytest.raises(ValueError, match="'day'.*ambiguous.*--dates dmy"):
        read(text)
    assert read(text, dates="dmy")["day"].iloc[0] == pd.Timestamp("2024-02-01 18:30")
    assert read(text, dates="mdy")["day"].iloc[0] == pd.Timestamp("2024-01-02 18:30")


def test_times_become_hours(read):
    frame = read("a;b\n18.00.00;6:30 PM\n00.30.00;12:15 am\n10.10.48;NA\n")
    assert_allclose(frame, [[18, 18.5], [0.5, 0.25], [10.18, np.nan]])


def test_a_code_for_missing_is_pointed_out_and_can_be_declared(read, said):
    text = "a;b\n-200;1\n2,5;2\n-200,0;3\n"
    read(text)
    assert "--missing=-200" in said[0]
    assert_allclose(read(text, missing=["-200"])["a"], [np.nan, 2.5, np.nan])


def test_levels_that_only_look_like_numbers_or_gaps_stay_levels(read):
    frame = read("a,b,c,d\n1_2,+,TRUE,7.0\n2_1,-,true,8\n", kinds={"d": "category"})
    assert frame.to_numpy().tolist() == [["1_2", "+", True, "7"], ["2_1", "-", True, "8"]]


def test_every_ignored_row_is_reported(read, said):
    read("Title\n" + CLEAN + ",,,\nTotal,1,,1\n")
    assert [message.split(",")[0] for message in said] == [
        "Row 2 holds the column names",
        "Ignored 1 empty row.",
        "Ignored row 8",
    ]


def test_a_file_without_names(read):
    with pytest.raises(ValueError, match="--header-row 0"):
        read("1.5,2\n3,4\n")
    assert read("1.5,2\n3,4\n", header_row=0).to_dict("list") == {"column 1": [1.5, 3], "column 2": [2, 4]}


def test_repeated_names_take_the_heading_above_them(read):
    assert list(read("before,,after,,\nu,v,u,v,y\n1,2,3,4,5\n6,7,8,9,0\n"))[1:] == [
        "before: v",
        "after: u",
        "after: v",
        "y",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "More than one column is named 'a'"),
        ('a,b\n1,"x\n2,y\n3,z"\n', "quotation mark in row 2"),
        ("a,b\n1,1\n2,1\nmany,2\n", "row 4 has 'many'.*--categorical 'a'"),
        ("a;b\n1.5;1\n2,5;2\n3.5;3\n", "row 3 has '2,5'"),
        ("a,b\n" + "".join(f"{i} kg,1\n" for i in range(12)), "row 2 has '0 kg'"),
        (CLEAN.replace("2024-03-01", "2024-02-31"), "dates, but row 4 has '2024-02-31'"),
        (CLEAN.replace("2024-03-01", "soon"), "dates, but row 4 has 'soon'"),
    ],
)
def test_a_broken_file_is_refused_with_its_row(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_workbook(read, tmp_path, said):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Trial"], [], [None, *EXPECTED]):
        sheet.append(row)
    for day, dose, site, y in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, day.date(), "1,5" if dose == 1.5 else None if np.isnan(dose) else dose, site, y])
    book.create_sheet("Times").append(["at", "y"])
    book["Times"].append([datetime.time(6, 30), 1.234])
    book.save(path := tmp_path / "book.XLSX")
    assert_clean(read(path))
    assert "--sheet" in said[0]
    assert read(path, sheet="Times", decimal="comma").to_numpy().tolist() == [[6.5, 1.234]]
    with pytest.raises(ValueError, match="Its sheets are .*'Data'"):
        read(path, sheet="data2")


def test_parquet(read, tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.assign(day=frame["day"].dt.date).to_parquet(path := tmp_path / "table.parquet")
    assert_clean(read(path))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_file_that_is_not_what_its_name_says(read, tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        read(tmp_path / name)
