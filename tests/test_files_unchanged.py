"""Reading a file, or copying it with `apply`, loses no row and changes no value."""

import csv
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from planted import simple_table

import featsieve as fs
from featsieve.io.reading import open_table
from featsieve.io.table_file import ReadOptions
from featsieve.io.writing import write_table

seeded = settings(derandomize=True, deadline=None, max_examples=40, phases=[Phase.generate])


@pytest.fixture
def read(tmp_path):
    def write_and_read(lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return fs.read_table(tmp_path / "t.csv", **options)

    return write_and_read


def column(read, cells, **options):
    return read(["n,odd", *(f'{i % 3},"{cell}"' for i, cell in enumerate(cells))], **options).odd


CELLS = st.sampled_from(
    [
        st.from_regex(r"\A0?\d{1,3}\.\d{1,2}\Z", alphabet="0123456789."),
        st.from_regex(r"\A\d{1,22}\Z", alphabet="0123456789"),
        st.from_regex(r"\A\d,\d\Z", alphabet="0123456789,"),
        st.floats(allow_nan=False, allow_infinity=False).map(repr),
        st.integers(-99, 99).map(str),
        st.dates(date(1800, 1, 1)).map(str),
        st.dates(date(1950, 1, 1), date(2049, 1, 1)).map(lambda day: f"{day:%d/%m/%y}"),
        st.sampled_from(["true", "TRUE", "False", "5%", "$5", "1e5", "+1", "None", "=1+1", "-0"]),
        st.sampled_from(["Total", "Total loss", "Average", "Sum", "Source: us", "<r>x</r>", ""]),
        st.text('ab ,;"\t\n\ré', min_size=1),
    ]
)


@st.composite
def tables(draw):
    n_rows = draw(st.integers(3, 25))
    kinds = draw(st.lists(CELLS, min_size=2, max_size=4))
    columns = {f"c{i}": [draw(kind) for _ in range(n_rows)] for i, kind in enumerate(kinds)}
    # No row is empty, and none is the sum of others.
    return {"key": [f"k{i}" for i in range(n_rows)], "size": ["7"] * n_rows, **columns}


def cells_of(path):
    """By other readers than ours."""
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        sheet = pytest.importorskip("openpyxl").load_workbook(path).active
        rows = [[_unescaped(cell) for cell in row] for row in sheet.values]
    else:
        with path.open(newline="", encoding="utf-8") as stream:
            rows = list(csv.reader(stream, delimiter="\t" if path.suffix == ".tsv" else ","))
    return {name: list(cells) for name, *cells in zip(*rows, strict=True)}


def _unescaped(cell):
    return cell.replace("_x000D_", "\r") if isinstance(cell, str) else cell


def spellings(value):
    if hasattr(value, "year"):
        return {f"{value:%Y-%m-%d}"}
    if isinstance(value, bool):
        return {str(value), str(value).lower(), str(value).upper()}
    if isinstance(value, float | int):
        return {repr(value), repr(float(value)), *(f"{value:.{n}f}" for n in range(3))}
    return {value or ""}


def copy(source, out):
    file = open_table(source, ReadOptions())
    write_table(file.batches(range(len(file.names))), file, out)


@seeded
@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
@given(table=tables())
def test_every_cell_survives_from_any_format_to_any(tmp_path_factory, source, table):
    path = tmp_path_factory.mktemp("t") / f"in.{source}"
    if source == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for place, name in enumerate(table):
                table[name] = [cell.replace("<", "(") for cell in table[name]]
                for row, cell in enumerate([name, *table[name]]):
                    sheet.write_string(row, place, cell)
    elif source == "csv":
        pd.DataFrame(table).to_csv(path, index=False, quoting=csv.QUOTE_ALL)
    else:
        pd.DataFrame(table).to_parquet(path)
    for ending in ("csv", "tsv", "parquet", "xlsx"):
        copy(path, out := path.with_name(f"out.{ending}"))
        written = cells_of(out)
        for name, cells in table.items():
            pairs = set(zip(cells, written[name], strict=True))
            assert all(cell in spellings(value) for cell, value in pairs), (ending, pairs)
            assert len({value for _, value in pairs}) == len(set(cells)), (ending, pairs)


def test_plain_columns_get_their_types_and_all_their_digits(tmp_path):
    lines = ["n,x,price,ok,day", "1,0.30000000000000004,1.50,True,31/01/2024", "NA,2.0,2.25,,"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    for ending in ("parquet", "xlsx"):
        copy(tmp_path / "t.csv", out := tmp_path / f"o.{ending}")
        first = [cells[0] for cells in cells_of(out).values()]
        assert first == [1, 0.1 + 0.2, 1.5, True, pd.Timestamp("2024-01-31")]


@seeded
@given(st.integers(0, 10**6), st.sampled_from(["Total loss", "Total", "Average", "Subtotal"]))
def test_rows_that_are_only_called_totals_stay(tmp_path_factory, seed, label):
    rng = np.random.default_rng(seed)
    kind = np.append(rng.choice(["Glass", "Fire", label], 59), label)
    claims = pd.DataFrame({"kind": kind, "days": rng.integers(3, size=60)})
    claims["bill"] = np.where(kind == label, np.nan, rng.integers(1, 9, 60))
    claims.to_csv(path := tmp_path_factory.mktemp("t") / "t.csv", index=False)
    assert fs.read_table(path).kind.tolist() == list(kind)


@seeded
@given(st.lists(st.integers(1, 9), min_size=2, max_size=6), st.sampled_from(".,"), st.booleans())
def test_true_subtotals_go_also_across_batches(tmp_path_factory, sizes, mark, is_large):
    rng, lines, amounts = np.random.default_rng(sizes), ["region;year;bill"], []
    for region, size in enumerate([4, *sizes]):
        amounts += list(own := rng.integers(100, 99_999, size) / 100)
        lines += [*(f"R{region};2024;{x:.2f}" for x in own), f"R{region} Total;;{sum(own):.2f}"]
    text = "\n".join([*lines, f"Grand Total;;{sum(amounts):.2f}", "", "Made by Ann;;"])
    (path := tmp_path_factory.mktemp("t") / "t.csv").write_text(text.replace(".", mark))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("featsieve.io.table_file.BYTES_READ_AT_ONCE", 0 if is_large else 10**6)
        patch.setattr("featsieve.io.text.BLOCK_BYTES", 100 if is_large else 10**6)
        assert fs.read_table(path).bill.tolist() == amounts


@pytest.mark.parametrize("grand_total", [True, False])
@pytest.mark.parametrize(("label", "is_above"), [("{} Total", True), ("All", False), ("All", True)])
def test_subtotals_above_their_rows_or_called_all(read, label, is_above, grand_total):
    bills, lines = np.random.default_rng(0).integers(100, 999, (5, 6)), ["region,bill"]
    for region, part in enumerate(bills):
        rows, total = [f"R{region},{x}" for x in part], f"{label.format(region)},{part.sum()}"
        lines += [total, *rows] if is_above else [*rows, total]
    lines += [f"Grand Total,{bills.sum()}"] * grand_total
    assert read(lines).bill.tolist() == bills.ravel().tolist()


def test_a_remark_with_a_comma_is_skipped_but_a_cut_row_is_not(read):
    rows = [f"f{i},{i},{i % 3}" for i in range(20)]
    assert len(read(["firm,size,staff", *rows, "Source: Office for Statistics, 2020"])) == 20
    with pytest.raises(ValueError, match="has 2 cells"):
        read(["subject,size,staff", *(f"Re: {row}" for row in rows), "Re: f20,20"])


def test_footer_overrules_and_a_total_that_is_wrong_is_named(read):
    lines = ["firm,size,staff", *(f"f{i},{i},2" for i in range(20))]
    assert len(read([*lines, "Total,190,40"])) == 20
    assert len(read([*lines, "Total,190,40"], footer=0)) == 21
    wrong = read([*lines, "Total,500,90"])
    assert (len(wrong), "does not add up" in wrong.attrs["notes"][0]) == (21, True)
    assert len(read([*lines, "Total,500,90", "", "By us, 2024"], footer=2)) == 20
    with pytest.raises(ValueError, match="row 12 has 1 cells"):
        read([*lines[:11], "Zed Ltd", *lines[11:]])


def test_a_row_of_words_is_not_taken_for_the_header(read):
    found = read(["name,,town", "ann,red,Paris", "bob,blue,Rome", "cy,red,Oslo"])
    assert (list(found), len(found)) == (["name", "Unnamed: 1", "town"], 3)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{i} {'kg' if i % 2 else 'lb'}" for i in range(40)],
        [f"{'$€'[i % 2]}{i}" for i in range(40)],
        [f"{i}{'%' * (i % 2)}" for i in range(40)],
        [f"{i:03}.9" for i in range(40)],
        ["1.2.10", "3.1.11", "2.4.12"],
    ],
)
def test_mixed_units_and_codes_stay_as_written(read, cells):
    assert column(read, cells).tolist() == cells


@seeded
@given(st.sampled_from(["{} kg", "${}", "{}%", "{} €", "R$ {}", "{}m²"]), st.integers(3, 40))
def test_one_unit_gives_the_same_numbers(tmp_path_factory, form, count):
    values = np.arange(count) * 2.5 + 1
    table = pd.DataFrame({"x": [form.format(value) for value in values], "y": 1})
    table.to_csv(path := tmp_path_factory.mktemp("t") / "t.csv", index=False)
    assert fs.read_table(path).x.tolist() == list(values)


@pytest.mark.parametrize(
    ("cells", "form", "first"),
    [
        (["01/13/24", "02/01/24"], None, "2024-01-13"),
        (["13-MAR-24", "14-MAY-19"], None, "2024-03-13"),
        (["21/04/75", "02/01/70"], "%d/%m/%y", "1975-04-21"),
        (["21/04/35", "02/01/60", "02/01/85", "02/01/04"], "%d/%m/%y", "1935-04-21"),
        (["21/04/35", "02/01/28"], "%d/%m/%y", "2035-04-21"),
        (["01/02/2024", "03/04/2024"], "%m/%d/%Y", "2024-01-02"),
        (["20240131", "20240201"], "%Y%m%d", "2024-01-31"),
    ],
)
def test_dates_are_read_where_plain_or_told(read, cells, form, first):
    assert column(read, cells, types=form and {"odd": form})[0] == pd.Timestamp(first)
    if form and "/" in form:
        with pytest.raises(ValueError, match=r"`odd` is ambiguous.*--type odd="):
            column(read, cells)


def test_types_overrule_the_reading(read):
    as_written = ["NA", "na", "1.10", "1.1"]
    assert column(read, as_written, types={"ODD": "category"}).tolist() == as_written
    assert column(read, ["007", "010"], types={"odd": "number"}).tolist() == [7, 10]
    assert column(read, ["1,234", "2,5"], types={"odd": "decimal-comma"}).tolist() == [1.234, 2.5]
    for options, message in [
        ({"types": {"odd": "number"}}, "'5 lb' in data row"),
        ({"types": {"odd": "date"}}, "'5 lb' is not one"),
        ({"types": {"odd": "float"}}, "'float' is no type"),
        ({"types": {"od": "number"}}, "Did you mean `odd`"),
        ({"footer": -1}, "footer is -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            column(read, ["5 lb", "3 kg"], **options)


def test_an_accent_late_in_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr("featsieve.io.text.BLOCK_BYTES", 1000)
    text = "note,town\ncharset=utf-8,Oslo\n" + "plain,Rome\n" * 900 + "last,Genève\n"
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    assert fs.read_table(tmp_path / "t.csv").town.iloc[-1] == "Genève"


@pytest.mark.parametrize("error", ["#NAME?", "#DIV/0!", "#SPILL!"])
def test_an_error_cell_is_a_gap(tmp_path, error):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row in range(200):
            sheet.write_row(row, 0, [row / 3, "w", row] if row else ["x", "word", "n"])
        for place in (0, 1):
            sheet.write_formula(150, place, "=1/0", None, "#NUM!")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#NUM!", error.encode()))
    found = fs.read_table(tmp_path / "b.xlsx")
    assert (found.isna().sum().tolist(), found.n[149], found.x[0]) == ([1, 1, 0], 150, 1 / 3)


def test_a_folder_has_all_columns_and_its_keys_as_written(tmp_path):
    for key, part in [
        ("shop=007/year=2023", {"n": [1]}),
        ("shop=12/year=2024", {"n": [2.5], "m": "a"}),
    ]:
        (tmp_path / key).mkdir(parents=True)
        pd.DataFrame(part).to_parquet(tmp_path / key / "0.parquet")
    found = fs.read_table(tmp_path).fillna("").to_dict("list")
    assert found == {"n": [1, 2.5], "m": ["", "a"], "shop": ["007", "12"], "year": [2023, 2024]}


def test_a_word_that_takes_the_target_from_many_rows_is_said_first(command, tmp_path):
    X, y = simple_table()
    X.assign(y=np.where(y < 0, "None", y.round(1))).to_csv(tmp_path / "t.csv", index=False)
    out = command("select", tmp_path / "t.csv", "--target=y", "--out", tmp_path)[1]
    first = fs.load(tmp_path).warnings[0]
    assert first.startswith(f"Left out {(y < 0).sum()} of 300 rows")
    assert "'None' counts as missing" in first
    assert out.index("Left out") < out.index("Kept")


def test_a_failed_write_names_the_path_and_the_cause(tmp_path):
    (tmp_path / "report.html" / "inside").mkdir(parents=True)
    result = fs.FeatureSieve().fit(*simple_table()).result_
    with pytest.raises(OSError, match=f"^Cannot write {tmp_path}/report.html: Is a directory.$"):
        result.to_html(tmp_path / "report.html")
