"""Files as people save them give the clean file's table, or a message that names the flag."""

import bz2
import csv
import datetime
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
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


def from_r(separator):
    """As write.table has it: quoted text, and no header cell above the rows' names."""
    frame = pd.DataFrame(EXPECTED).set_axis(list("1234")).astype({"day": str})
    text = frame.to_csv(sep=separator, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC, index_label=False)
    return text.replace('"NA"', "NA")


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
    "compact dates": dated("%Y%m%d"),
    **{f"R with {mark!r}": from_r(mark) for mark in " \t,;"},
    "R with decimal commas": from_r(" ").replace(".", ","),
    "R without quotes": from_r("\t").replace('"', ""),
    "R without row names": "".join(line.split(" ", 1)[1] for line in ('"" ' + from_r(" ")).splitlines(True)),
    "R among titles and empty rows": "Results\n\n" + from_r("\t") + "  \n\t\t\n",
    "code fence": "```tsv\n" + CLEAN.replace(",", "\t") + "```\n",
    "R below a comment": "# made by R\n" + from_r("\t"),
    "a separator after each row": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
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


def test_aligned_columns(read):
    frame = read('a\tb c\tname\n1.   2   ?\t"x y"\n3.   4   5\t"z"\n')
    assert_allclose(frame[["a", "b", "c"]], [[1, 2, np.nan], [3, 4, 5]])
    assert frame["name"].tolist() == ["x y", "z"]


def test_spaces_and_surplus_cells_are_not_taken_for_more_than_they_are(read):
    assert read("city\nNew York\nSan Jose\n")["city"].tolist() == ["New York", "San Jose"]
    assert list(read("the day,y\n2024-01-05 10:00,1\n2024-01-06 10:00,2\n")) == ["the day", "y"]
    assert read('"a" "b"\n"1" "5\\" pipe" 2\n"2" "rod" 3\n')["a"].tolist() == ['5" pipe', "rod"]
    with pytest.raises(ValueError, match="decimal commas"):
        read("id,price\n1,2,50\n2,3,75\n")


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


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (
            "14mar1952|14MAR52|14-MAR-1952|14-Mar-52|3/14/52|14.03.52|14. 3. 1952|1952年3月14日|1952-Mar-14",
            "1952-03-14",
        ),
        ("Friday, March 14, 1952|Mar 14 1952|Mar-14-1952|14th March 1952|Fri 3/14/1952|19520314", "1952-03-14"),
        ("14mar1952 18:30:00|14MAR52:18:30:00.000|14-MAR-1952 18:30:00.00|3/14/52 6:30 PM", "1952-03-14 18:30"),
        ("1952-03-14 18:30:00 CET|1952-03-14T19:30:00+01:00|1952-03-14T18:30:00Z|19520314T183000", "1952-03-14 18:30"),
        ("Fri Mar 14 18:30:00 1952|14.03.1952 18.30|1952/03/14 18:30:00 UTC|3/14/1952 6:30:00 pm", "1952-03-14 18:30"),
        ("1952m7|1952M07|JUL1952|JUL52|Jul-52|July 1952|1952 Jul|7/1952|1952-07|1952/07", "1952-07-01"),
        ("1952q3|1952 Q3|1952-Q3|Q3 1952|3 Q 1952|3Q52|1952h2", "1952-07-01"),
        ("14. März 1952|14-Mrz-52|14 mars 1952|14 de marzo de 1952|14-mrt-52", "1952-03-14"),
        ("1952w2|1952-W02|2 WK 1952", "1952-01-08"),
    ],
)
def test_dates_as_programs_export_them(read, spellings, expected):
    texts = spellings.split("|")
    frame = read("\n".join(";".join(row) for row in ([f"x{j}" for j in range(len(texts))], texts, texts)))
    assert dict(zip(texts, frame.iloc[0], strict=True)) == dict.fromkeys(texts, pd.Timestamp(expected))


def test_names_that_resemble_dates_stay_what_they_are(read):
    frame = read("gene,code,n\nOCT4,marker 2024,20241301\nDEC1,junction 1000,20240101\n1-Mar,decoy1000,20240102\n")
    assert frame["gene"].tolist() == ["OCT4", "DEC1", "1-Mar"] and frame["code"].dtype == "category"
    assert frame["n"].tolist() == [20241301, 20240101, 20240102]


def test_two_digit_years_lie_in_the_past_unless_they_run_on_beyond_today(read, said):
    def dates(ages):
        return "born,y\n" + "".join(f"3/14/{(this_year - age) % 100:02},1\n" for age in ages)

    this_year, adults, very_old = datetime.date.today().year, [18, 40, 75, 90], range(20, 106, 5)
    assert (this_year - read(dates(adults))["born"].dt.year).tolist() == adults
    assert f"read as {this_year - 90} to {this_year - 18}" in said[0]
    for ages in (very_old, range(-5, 5)):
        with pytest.raises(ValueError, match="'born' has two-digit years.*--first-year"):
            read(dates(ages))
        assert (this_year - read(dates(ages), first_year=this_year - max(ages))["born"].dt.year).tolist() == list(ages)


def test_times_become_hours(read):
    frame = read("a;b\n18.00.00;6:30 PM\n00.30.00;12:15 am\n10.10.48;NA\n")
    assert_allclose(frame, [[18, 18.5], [0.5, 0.25], [10.18, np.nan]])


def test_a_mark_for_missing_holds_in_any_spelling_of_its_number(read):
    frame = read("age;site\n99;x\n2,5;99\n99,0;none\n", {"site": "category"}, missing=["99"])
    assert frame.isna().to_numpy().T.tolist() == [[True, False, True], [False, True, False]]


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


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(read, tmp_path, state):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"old": [1], "older": [2]}).to_excel(writer, sheet_name="Old", index=False)
        pd.DataFrame(EXPECTED).to_excel(writer, sheet_name="Data", index=False)
        writer.book.active, writer.book["Old"].sheet_state = 1, state
    assert_clean(read(path))
    assert list(read(path, sheet="Old")) == ["old", "older"]


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("extension", WRITERS)
def test_files_with_types(read, tmp_path, extension):
    frame = pd.DataFrame(EXPECTED)
    WRITERS[extension](frame.assign(day=frame["day"].dt.date), path := tmp_path / f"table.{extension}")
    assert_clean(read(path))
    (packed := tmp_path / f"{path.name}.GZ").write_bytes(gzip.compress(path.read_bytes()))
    assert_clean(read(packed))


@pytest.mark.parametrize("extension", PACKERS)
def test_compressed_text(read, tmp_path, extension):
    (path := tmp_path / f"table.csv.{extension}").write_bytes(packed := PACKERS[extension](EUROPEAN.encode()))
    assert_clean(read(path))
    path.write_bytes(packed[:-20])
    with pytest.raises(ValueError, match=f"cannot be read as a .{extension} file"):
        read(path)


def test_a_zip_file_with_one_table(read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "tables.zip", "w") as archive:
        archive.writestr("study/table.csv", CLEAN)
        archive.writestr("__MACOSX/study/._table.csv", "")
    assert_clean(read(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(ValueError, match="holds 2 files"):
        read(path)


@pytest.mark.parametrize("extension", ["sav", "dta"])
def test_value_labels_and_missing_codes(read, tmp_path, extension):
    gap = {"sav": -5, "dta": "a"}[extension]  # Stata's is .a
    frame = pd.DataFrame(
        {"health": [3, 1, 2, 9], "age": [30, 90, 98, 41], "pain": [1, 4, 5, 7], "pay": [gap, 1, 2, 3], "y": 1}
    )
    labels = {
        "health": {1: "poor", 2: "fair", 3: "good", 9: "Refused"},
        "age": {90: "90 or older", 98: "Don't know"},
        "pain": {1: "none", 7: "worst"},
        "y": {0: "Granted", 1: "Refused"},
    }
    declared = {"missing_ranges" if extension == "sav" else "missing_user_values": {"pay": [gap]}}
    WRITERS[extension](frame, path := tmp_path / f"survey.{extension}", variable_value_labels=labels, **declared)
    found = read(path)
    assert found["health"].cat.categories.tolist() == ["poor", "fair", "good"] and found["health"].cat.ordered
    assert found["health"].cat.codes.tolist() == [2, 0, 1, -1]
    assert_allclose(found[["age", "pain", "pay"]].T, [[30, 90, np.nan, 41], [1, 4, 5, 7], [np.nan, 1, 2, 3]])
    assert_allclose(read(path, {"health": "number"})["health"], [3, 1, 2, np.nan])
    assert found["y"].tolist() == ["Refused"] * 4


@pytest.mark.parametrize(
    "top", ["sample\ts1\ts2\ts3\ts4\n", "\ts1\ts2\ts3\ts4\n", "s1\ts2\ts3\ts4\n", "Counts\t\t\t\t\n\ts1\ts2\ts3\ts4\n"]
)
def test_variables_in_rows(read, top):
    rows = zip(*(line.split(",") for line in CLEAN.splitlines()), strict=True)
    frame = read(top + "".join("\t".join(row) + "\n" for row in rows) + "Total\t1\t2\t3\t4\n", transpose=True)
    assert frame.pop("sample").tolist() == ["s1", "s2", "s3", "s4"]
    assert_clean(frame)


def test_variables_in_the_rows_of_other_files(read, tmp_path):
    genes = pd.DataFrame({"s1": [1.5, np.nan], "s2": [3, 4]}, pd.Index(["TP53", "MYC"], name="gene"))
    for name, write in {"genes.parquet": genes.to_parquet, "genes.xlsx": genes.to_excel}.items():
        write(tmp_path / name)
        assert_allclose(read(tmp_path / name, transpose=True)[["TP53", "MYC"]], genes.T)
    with pytest.raises(ValueError, match="Row 3 has 2 cells"):
        read("gene,s1,s2\nTP53,1,2\nMYC,3\n", transpose=True)


@pytest.mark.parametrize("extension", [*WRITERS, *PACKERS, "xlsx", "zip", "sas7bdat", "por", "rds", "tar.gz"])
def test_a_file_that_is_not_what_its_name_says(read, tmp_path, extension):
    (path := tmp_path / f"table.{extension}").write_text(CLEAN)
    with pytest.raises(ValueError, match=f"{path.name} (cannot be read|is in a format)"):
        read(path)
