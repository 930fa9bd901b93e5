"""Files as people save them."""

import datetime
import gzip
import resource
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import featsieve as fs
from featsieve.io.reading import open_table
from featsieve.io.table_file import ReadOptions
from featsieve.io.writing import write_table

N = 40


def copy_columns(path, columns, out):
    file = open_table(path, ReadOptions())
    return write_table(file.batches(columns), file, out)


CLEAN = pd.DataFrame(
    {
        "größe": np.arange(N) * 1234.5 - 2000.25,
        "count": np.arange(N) * 700,
        "day": pd.date_range("2024-01-05", periods=N, unit="us"),
        "note": ["café, “fine”", "a;b", None, "two\nlines"] * 10,
        "ok": [True, False] * 20,
        "label": ["yes", "yes", "no", "no"] * 10,
    }
)
CLEAN.loc[3, "größe"] = np.nan


def text(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def grouped(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    spelled = CLEAN[["größe", "count"]].map(lambda v: f"{v:,}".translate(marks), na_action="ignore")
    return CLEAN.assign(
        **{"größe": spelled["größe"], "count": [f"{v:,}".translate(marks) for v in CLEAN["count"]]}
    )


FILES = {
    **{f"separator {s!r}": text(sep=s) for s in ",;\t|"},
    "decimal comma": text(sep=";", decimal=","),
    "quoted decimal comma": text(decimal=","),
    "thousands": text(grouped(",", ".")),
    "german thousands": text(grouped(".", ","), sep=";"),
    "french thousands": text(grouped("\u202f", ","), sep=";"),
    **{name: text().encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    **{
        f"line end {end!r}": CLEAN.to_csv(index=False, lineterminator=end, quoting=1)
        for end in ("\r\n", "\r")
    },
    "title": "Sales, by day\n\n" + text(sep=";"),
    "padded title": "Sales,,,,,\nMade:,today,,,,\n,,,,,\n" + text(),
    "empty rows": "\n\n" + text().replace("yes\n", "yes\n\n,,,,,\n  \n"),
    "empty columns": text(
        pd.concat([pd.DataFrame({"": [None] * N}), CLEAN, pd.DataFrame({"": [None] * N})], axis=1)
    ),
    "footer": text() + "\nSource: our shop\n",
    **{f"missing {word}": text(na_rep=word) for word in ("NA", "N/A", "?", "NULL")},
    "spaces": text(CLEAN.rename(columns=" {} ".format).assign(**{" label ": " " + CLEAN.label})),
    "labels": text(CLEAN.assign(label=["Yes ", "YES", " no", *CLEAN.label[3:]])),
    **{
        f: text(date_format=f)
        for f in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y")
    },
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fs.read_table(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize("variant", FILES)
def test_same_table_as_the_clean_file(read, variant):
    pd.testing.assert_frame_equal(read(FILES[variant]), CLEAN)


def test_gzip(read):
    pd.testing.assert_frame_equal(read(gzip.compress(text().encode("utf-16")), "t.csv.gz"), CLEAN)


def test_workbook_with_a_title_gaps_and_several_sheets(tmp_path):
    path, tiny = tmp_path / "t.xlsx", np.arange(N) * 1e-13
    table = CLEAN.assign(tiny=pd.Series(tiny, dtype=object).mask(CLEAN.index == 5, "?"))
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"Read me": ["The data is on the next sheet."]}).to_excel(
            book, sheet_name="About", index=False
        )
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"].write(1, 1, "Sales")
    found = fs.read_table(path)
    pd.testing.assert_frame_equal(found.drop(columns="tiny"), CLEAN, check_dtype=False)
    np.testing.assert_allclose(found.tiny, np.where(CLEAN.index == 5, np.nan, tiny))
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        CLEAN.to_excel(book, sheet_name="2024", index=False)
        CLEAN.drop(columns="label")[:20].to_excel(book, sheet_name="New", index=False)
    with pytest.raises(ValueError, match=r"`2024` and `New`.*--sheet"):
        fs.read_table(path)
    assert len(fs.read_table(path, sheet="new")) == 20
    assert open_table(path, ReadOptions(), needed=["Label"]).notes == ["Read sheet `2024`."]


def test_merged_labels_are_reported_and_genotypes_stay_apart(read):
    assert "Merged the spellings 'YES', 'Yes'" in read(FILES["labels"]).attrs["notes"][0]
    for labels in (
        ["AA"] * 37 + ["Aa"] * 2 + ["aa"],
        ["AA"] * 30 + ["Aa"] * 2 + ["BB"] * 8,
        ["m", "M", "x", "x"] * 10,
    ):
        assert list(read(text(CLEAN.assign(label=labels))).label) == labels


def test_headers_that_are_easy_to_miss(read):
    assert list(read(",colour,y\nann,red,u\nbob,blue,v\ncy,red,u\n")) == [
        "Unnamed: 0",
        "colour",
        "y",
    ]
    assert list(read("Sales, by region, 2024\n\na,b,y\n1,2,3\n4,5,6\n")) == ["a", "b", "y"]
    assert read('"a", "b"\n"1", "0.5"\n"2", "1.5"\n').to_dict("list") == {
        "a": [1, 2],
        "b": [0.5, 1.5],
    }


def test_units_and_months(read):
    rows = [f"{i / 4} kg,2021-{i % 12 + 1:02},Jan {2000 + i}" for i in range(20)]
    found = read("\n".join(["mass,month,year", *rows]))
    assert found.iloc[5].tolist() == [1.25, pd.Timestamp("2021-06-01"), pd.Timestamp("2005-01-01")]


def test_what_a_type_would_change_is_copied_as_text(tmp_path):
    cells = ["+4412345", "5%", "NA", "1,234", "01/02/2024"]
    (tmp_path / "t.csv").write_text(
        "a;b;c;d;e\n" + ";".join(cells) + "\n+1;7%;EU;2,500;03/04/2024\n"
    )
    copy_columns(tmp_path / "t.csv", range(5), tmp_path / "o.parquet")
    assert pd.read_parquet(tmp_path / "o.parquet").iloc[0].tolist() == cells


def test_money_and_percentages(read):
    found = read('cost,rate\n"$1,200.50",5%\n($3.00),12.5 %\n-,\u22121%\n')
    np.testing.assert_array_equal(found, [[1200.5, 5], [-3, 12.5], [np.nan, -1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;x\n2,500;y\n", r"`a` is ambiguous.*'1,234'"),
        ("a,d\n1,01/02/2024\n2,03/04/2024\n", r"`d` is ambiguous.*day or the month"),
        ("a;b\n1.5;x\n2,5;y\n", "`a` holds numbers, but .* another decimal mark"),
        (
            text(CLEAN.assign(count=[*range(39), "4O"])),
            "`count` holds numbers, but '4O' in data row 40",
        ),
        (
            text(CLEAN.assign(day=[*CLEAN.day[1:], "2024-02-31"])),
            "`day` holds dates, but '2024-02-31'",
        ),
        ("a,d\n1,21-01-13\n2,21-01-14\n", "year in '21-01-14' has two digits"),
        ('a,b\n1,u\n2,"v\n3,u\n4,v\n5,u\n', "quote before 'v' is not closed"),
        ("a,b\n1,2\n3,4\n5,6\n7,8,9\n", "row 5 has 3 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n1,2,3\n", "row 4 has 2 cells"),
        ("a,b\nr1,1,2\nr2,3,4\nr3,5,6\n", "header on line 1 has 2 cells"),
        (bytes(range(256)) * 4, "is not text"),
        ("a,b\n1,2\n" * 200 + "1," + "x" * 200_000, "longer than the limit"),
        ("a,b\n1," + "x" * 200_000 + "\n", "longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_or_broken_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_damaged_files(read, name):
    with pytest.raises(ValueError, match=name):
        read(b"not what it says", name)


words = st.text("abcXYZ é,;|\t\"'", min_size=1).map(lambda word: f"w{word.lower()}w")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False), st.integers(-(10**17), 10**17), words), min_size=3
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_any_table_survives_a_round_trip(tmp_path_factory, rows, separator, encoding):
    frame = pd.DataFrame([(0.5, 0, "w"), *rows], columns=["x", "n", "word"])
    frame["word"] += frame.index.astype(str)  # Or labels that differ only in spacing are merged.
    frame.to_csv(
        path := tmp_path_factory.mktemp("t") / "t.csv",
        sep=separator,
        index=False,
        encoding=encoding,
    )
    pd.testing.assert_frame_equal(fs.read_table(path), frame, check_exact=True)


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_copied_values_stay_as_they_were(tmp_path, ending):
    content = "zip;id;day;price;=note\n00123;12345678901234567;31.01.2024;1,50;=1+1\n04500;;01.02.2024;2,25;http://a.example\n"
    (tmp_path / "t.csv").write_text(content)
    out = tmp_path / f"o.{ending}"
    assert copy_columns(tmp_path / "t.csv", range(5), out) == 2
    if ending == "csv":
        assert out.read_text() == content
        return
    row = fs.read_table(out).iloc[0].tolist()
    assert row == ["00123", 12345678901234567, datetime.datetime(2024, 1, 31), 1.5, "=1+1"]
    if ending == "xlsx":
        sheet = zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml")
        assert b"<f>" not in sheet
        assert b"hyperlink" not in sheet


def past_a_limit(kind, folder):
    if kind == "gzip":
        (folder / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 250)
        return "t.csv.gz", "unpacks to more than"
    if kind == "workbook":
        xlsxwriter.Workbook(folder / "t.xlsx").close()
        with zipfile.ZipFile(folder / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", b" " * 2**27)
        return "t.xlsx", "unpacks to more than"
    if kind == "columns":
        (folder / "t.csv").write_text(("y," * 250_000 + "y\n") * 3)
        return "t.csv", "at most 200,000"
    if kind == "cell":
        (folder / "t.csv").write_text('a,y\n1,"' + "x" * 50_000_000)
        return "t.csv", "longer than the limit"
    (folder / "t.csv").write_text("a,y\n" + "".join(f"{i},c{i % 5000}\n" for i in range(50_000)))
    return "t.csv", "at most 200"


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("kind", ["gzip", "workbook", "columns", "cell", "classes"])
@pytest.mark.slow
def test_past_a_limit_the_refusal_fits_in_little_memory_and_time(tmp_path, kind):
    name, message = past_a_limit(kind, tmp_path)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    line = [sys.executable, "-m", "featsieve", "select", name, "--target=y"]
    stopped = subprocess.run(line, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert (stopped.returncode, message in stopped.stderr) == (2, True), stopped.stderr


FOOTERS = {
    "labelled": [["Total", "", 780, "", 20]],
    "unlabelled": [["", "", 780, "", 20]],
    "with a remark": [["TOTAL:", "", 780, "", ""], ["Source: our CRM", "", "", "", ""]],
    "with an average": [["Total", "", 780, "", 20], ["Average", "", 19.5, "", 0.5]],
}


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_totals_and_remarks_below_the_table_are_not_rows(tmp_path, footer, ending):
    body = pd.DataFrame(
        {"id": range(100, 140), "day": CLEAN.day, "spent": range(N), "plan": "free", "left": 0}
    ).assign(left=lambda table: table.index % 2)
    saved = pd.concat([body.astype(object), pd.DataFrame(FOOTERS[footer], columns=body.columns)])
    path = tmp_path / f"t.{ending}"
    if ending == "csv":
        saved.to_csv(path, index=False)
    else:
        saved.to_excel(path, index=False, engine="xlsxwriter")
    found = fs.read_table(path)
    pd.testing.assert_frame_equal(found, body, check_dtype=False)
    assert found.attrs["notes"][0].startswith(f"Skipped {len(FOOTERS[footer])} line")
    assert copy_columns(path, [2], tmp_path / "o.csv") == N


@pytest.mark.parametrize(
    "last", ["Total,9000,oil", "Total,90,", "Zed Ltd,,", "Zed,820,oil", "firm 3,,"]
)
def test_a_last_row_that_only_resembles_a_footer_stays(read, last):
    rows = [f"firm {i},{i + 1},oil" for i in range(N)]
    assert len(read("\n".join(["firm,size,trade", *rows, last]))) == N + 1


def test_doubling_sizes_and_unlabelled_texts_are_rows(read):
    assert len(read("size,cost\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(24)))) == 24
    lines = [f"it was a {i} star stay," + ("good,en" if i < 35 else ",") for i in range(N)]
    assert len(read("\n".join(["text,label,language", *lines]))) == N


def test_a_mark_of_a_missing_number_is_read_as_the_column_is(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n"999,000",0.5\n"-9,999",1\n999,2\n')
    assert list(fs.read_table(tmp_path / "t.csv", missing=[999, -9999]).a.isna()) == [0, 1, 1]


@pytest.mark.parametrize(
    "labels",
    [["Yes", "yes", "No", "no"], ["Yes", "Y", "no", "N"], ["Left", "LEFT", "Stay", "stay"]],
)
def test_words_in_any_mix_of_case_are_one_label(read, labels):
    found = read(text(CLEAN.assign(label=labels * 10))).label
    assert list(pd.factorize(found)[0]) == [0, 0, 1, 1] * 10


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_own_marks_of_missing_values_and_ignored_columns(tmp_path, ending):
    table = pd.DataFrame({"a": [1.5, -9999, 3], "b": ["x", " TBC", "y"], "c": ["1", "?!", "2"]})
    getattr(table, f"to_{ending}")(path := tmp_path / f"t.{ending}", index=False)
    found = fs.read_table(path, missing=["tbc", -9999], ignore="c")
    assert found.isna().to_dict("list") == {name: [False, True, False] for name in "ab"}


def test_a_workbook_with_other_sheets_is_not_replaced(tmp_path):
    with pd.ExcelWriter(out := tmp_path / "o.xlsx", engine="xlsxwriter") as book:
        for name in ("Budget", "Notes"):
            CLEAN.to_excel(book, sheet_name=name)
    (tmp_path / "t.csv").write_text(text())
    with pytest.raises(ValueError, match="`Budget` and `Notes`, which would be lost"):
        copy_columns(tmp_path / "t.csv", [0], out)


def test_subtotals_are_not_rows(read):
    lines = ["id,region,bill"]
    for region in ("North", "South"):
        lines += [*(f"{len(lines) + i},{region},{i}" for i in range(20)), f",{region} Total,190"]
    found = read("\n".join([*lines, ",Grand Total,380"]))
    assert (len(found), found.bill.max()) == (N, 19)
    assert len(read("id,cover\n" + "1,part\n2,part\n3,Loss total\n" * 10)) == 30


def test_a_mark_for_one_column_leaves_the_others_and_is_reported(tmp_path):
    (tmp_path / "t.csv").write_text("Count,degrees\n-1,-1\n5,2\n")
    found = fs.read_table(tmp_path / "t.csv", missing=["count=-1"])
    assert found.isna().sum().tolist() == [1, 0]
    assert found.attrs["notes"] == ["Took '-1' for missing in `Count`."]


def test_a_suggested_option_can_be_pasted_into_a_shell(tmp_path):
    (file := tmp_path / "t.csv").write_text("Date of birth,y\n01/02/2003,1\n03/04/2005,2\n")
    with pytest.raises(ValueError, match="--type 'Date of birth'=category"):
        fs.read_table(file)


def test_placeholder_times_among_offsets(tmp_path):
    times = ["2020-01-01T10:00:00+01:00", "2020-07-01T10:00:00+02:00", "9999-12-31T23:59:59+00:00"]
    (file := tmp_path / "t.csv").write_text("at,y\n" + "".join(f"{at},1\n" for at in times))
    table = fs.read_table(file)
    assert table["at"][:2].dt.tz_convert(table.attrs["zones"]["at"]).dt.hour.tolist() == [10, 10]
