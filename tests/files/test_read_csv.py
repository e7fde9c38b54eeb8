"""Tables in text, as people save them."""

import csv
import io
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchloom.io import read
from batchloom.io._csv import rows as csv_rows
from batchloom.io._csv.quotes import fits_quoting, quotes_pair_up
from sample_files import rows_of

pytest.importorskip("pyarrow")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROWS = {"name": ["Zoë", "b c", "d"], "count": [3, 1200, -5], "share": [0.5, 0.25, 10]}
PLAIN = "name,count,share\nZoë,3,0.5\nb c,1200,0.25\nd,-5,10\n"
FORMS = {
    "CRLF and a byte order mark": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.strip(),
    "UTF-16": PLAIN.encode("utf-16"),
    "empty rows": PLAIN.replace("\nd", "\n\n,,\n  \nd"),
    "names of groups": ",sizes,\n" + PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces after commas": PLAIN.replace(",", ", "),
    "spaces after all commas but one": PLAIN.replace(",", ", ").replace("d, ", "d,"),
    "a comma at each end": PLAIN.replace("\n", ",\n"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "Excel's hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": "Report,,\nmade in May\n\n" + PLAIN + ",,\n",
    "comments": "# one\n# two, three\n" + PLAIN + "# the end\n",
    "aligned": 'name   count  share\nZoë        3    0.5\n"b c"   1200   0.25\nd         -5     10',
    "grouped thousands": PLAIN.replace("1200", '"1,200"'),
    "the header again": PLAIN.replace("d,", "name,count,share\nd,"),
}


def rows_in(contents, name="table.csv", **options):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return rows_of(read(name, **options))


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_of_one_table(form):
    assert rows_in(FORMS[form]) == ROWS


def test_only_a_guess_that_is_not_routine_is_a_warning(caplog):
    caplog.set_level(logging.INFO, "batchloom")
    rows_in(PLAIN)
    rows_in(FORMS["titles"].replace(",", ";"))
    assert [(each.levelname, each.message) for each in caplog.records] == [
        ("INFO", "table.csv: separated by commas, with names in line 1"),
        ("WARNING", "table.csv: separated by semicolons, with names in line 4"),
        ("WARNING", "table.csv: leaves out 2 lines above the table"),
        ("WARNING", "table.csv: rows with only empty cells are left out"),
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9007199254740993", "1"], np.array([2**53 + 1, 1])),
        (["9223372036854775809", "5"], np.array([2**63 + 1, 5], np.uint64)),
        (["1", "2.5e3"], np.array([1, 2500.0])),
        (["1", "NA", "-inf"], np.array([1, np.nan, -np.inf])),
        (["TRUE", "false"], np.array([True, False])),
        (["9007199254740993", "NA"], None),
        (["9007199254740993", "0.5"], None),
        (["9223372036854775809", "-1"], None),
        (["007", "7"], None),
        (["+14155550000", "7"], None),
        (["12e45678", "1"], None),
        (["1_000", "1"], None),
        (["true", ""], np.array([1, np.nan])),
        (["1e-999", "1"], None),
        (["0x1F", "1"], None),
        (["true", "1"], None),
        (["+5", " 6 ", "\u22127"], np.array([5, 6, -7])),
    ],
)
def test_each_cell_keeps_its_value_or_the_column_stays_text(cells, expected):
    Path("a.csv").write_text("n,x\n" + "".join(f"5,{cell}\n" for cell in cells))
    columns = read("a.csv")
    if expected is None:
        assert rows_of(columns)["x"] == cells
    else:
        assert columns["x"].dtype == expected.dtype
        np.testing.assert_array_equal(columns["x"], expected)


def test_a_type_is_decided_by_the_whole_file(caplog):
    lines = [f"{'x' * 1000},{n}\n" for n in range(5000)]
    assert rows_in("a,b\n" + "".join(lines) + "y,0.5\n")["b"] == [*range(5000), 0.5]
    assert rows_in("a,b\n" + "".join(lines) + "y,many\n")["b"][0] == "0"
    assert "'b' is text, since it has 'many'" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.tsv", 's\tn\n"open\t1\nb\t2\nclosed"\t3\n', ['"open', "b", 'closed"']),
        ("a.tsv", 's\tn\n"a" b\t1\nb\t2\nc\t3\n', ['"a" b', "b", "c"]),
        ("a.csv", 's,n\n"a\nb",1\n"c ""d""",2\n5" e,3\n', ["a\nb", 'c "d"', '5" e']),
        ("a.csv", 's,n\n"a \\"b\\", c",1\nd,2\ne,3\n', ['a "b", c', "d", "e"]),
        ("a.tsv", 's\tn\n"Go."\t1\n"a, b"\t2\nc\t3\n', ['"Go."', '"a, b"', "c"]),
        ("a.tsv", 's\tn\na\t1\n"a, b"\t2\nc\t3\n', ["a", "a, b", "c"]),
        ("a.csv", 's,n\n"a \\"b\\"",1\nC:\\new,2\ne,3\n', ['a "b"', "C:\\new", "e"]),
        ("a.csv", "s,n\n#a,1\nb,2\n# c,3\n", ["#a", "b", "# c"]),
        ("a.csv", f"s,n\n{'a' * 140_000},1\nb,2\nc,3\n", ["a" * 140_000, "b", "c"]),
        ("a.csv", "s|n\na, b|1\nc, d|2\ne, f|3\n", ["a, b", "c, d", "e, f"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_quotes_and_marks_as_the_writer_meant_them(name, text, expected):
    assert rows_in(text, name) == {"s": expected, "n": [1, 2, 3]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2.5\n3,4\n", {"1": [1, 3], "2": [2.5, 4]}),
        ("2, 1\n1, 3\n", {"1": [2, 1], "2": [1, 3]}),
        ("a,2\nb,4\n", {"1": ["a", "b"], "2": [2, 4]}),
        ("x\ty\ng\t5\t6\nh\t7\t8\n", {"1": ["g", "h"], "x": [5, 7], "y": [6, 8]}),
        ("Go.\tVa !\nHi.\tSalut.\n", {"1": ["Go.", "Hi."], "2": ["Va !", "Salut."]}),
        ("u 70,80\nv 9,80\n", {"1": ["u", "v"], "2": ["70,80", "9,80"]}),
        ("# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        (",f,s\n0,a,b\n1,c,d\n", {"1": [0, 1], "f": ["a", "c"], "s": ["b", "d"]}),
        ("n,Are you in?\na,yes\nb,no\n", {"n": ["a", "b"], "Are you in?": ["yes", "no"]}),
        ("c,1990,2000\na,5,6\nb,7,8\n", {"c": ["a", "b"], "1990": [5, 7], "2000": [6, 8]}),
        ("a,1990,2000\nb,1991,2040\n", {"1": ["a", "b"], "2": [1990, 1991], "3": [2000, 2040]}),
        ("y,0,1,2\na,.5,.5,.5\n", {"y": ["a"], "0": [0.5], "1": [0.5], "2": [0.5]}),
        ("\uff11,\uff12\n3,4\n", {"1": ["\uff11", "3"], "2": ["\uff12", "4"]}),
        (",0\n0,70\n1,90\n", {"1": [0, 1], "0": [70, 90]}),
        (",0,1\n0,70,5\n1,90,6\n", {"unnamed 1": [0, 1], "0": [70, 90], "1": [5, 6]}),
        ("0,1\n0.5,7.5\n2.5,3.5\n", {"0": [0.5, 2.5], "1": [7.5, 3.5]}),
        ('"x"\t"y"\n"1"\t5\t6\n"2"\t7\t8\n', {"1": [1, 2], "x": [5, 7], "y": [6, 8]}),
    ],
)
def test_headers_that_are_missing_or_unusual(text, expected):
    assert rows_in(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n, s\n1, cat\n2,cat\n3, cat\n", ["cat", "cat", "cat"]),
        ("n; s\n1; cat\n2;cat\n3; cat\n", ["cat", "cat", "cat"]),
        ("n, s, t\n1, cat, x\n2, dog,\n3, cat, y\n", ["cat", "dog", "cat"]),
        ('n, s, t\n1, cat, x\n2, dog,"a, b"\n', ["cat", "dog"]),
        ("n,s,t\n1, cat, x\n2, dog,\n", ["cat", "dog"]),
        ("n,s\n1, a\n2,b\n3, c\n4, d\n", [" a", "b", " c", " d"]),
        ('"n","s"\n1, a\n2,b\n3, c\n4, d\n', [" a", "b", " c", " d"]),
        ('n,s\n1, a\n2," b, c"\n3, d\n', [" a", " b, c", " d"]),
        ('"n","s"\n1,"' + "a, b\n" * 150 + '"\n2, c\n', ["a, b\n" * 150, " c"]),
        ('n,s\n1, a\n2," b, c"\n3, d\n4,e\n', [" a", " b, c", " d", "e"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_spaces_after_separators_go_if_they_are_the_writers_habit(text, expected):
    assert rows_in(text)["s"] == expected


def test_without_a_header_some_texts_may_begin_with_spaces():
    assert rows_in("1, a\n2,b\n3, c\n4, d\n")["2"] == [" a", "b", " c", " d"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\nx\t1.610\ny\t2.125\n", [1.61, 2.125]),
        ("a\tb\nx\t1.610\ny\t980\nz\t0.5\n", [1.61, 980, 0.5]),
        ("a\tb\nx\t1.610\ny\t0\n", [1.61, 0]),
        ("a\tb\nx\t1.611\ny\t980\n", [1.611, 980]),
        ("a\tb\nx\t1.610\ny\t-999\n", [1.61, -999]),
        ("a\tb\n" + "x\t10\n" * 120 + "y\t3.250\nz\t2.5\n", [10] * 120 + [3.25, 2.5]),
        ("a,b\nx,1.610\ny,980\n", [1.61, 980]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_three_decimals_alone_raise_no_doubt(text, expected):
    assert rows_in(text)["b"] == expected


def test_points_are_judged_by_the_whole_file(monkeypatch):
    monkeypatch.setattr(csv_rows, "_BLOCK", 30)
    text = "a\tb\nx\t980\n" + "x\t1.611\n" * 120 + "x\t1.610\n"
    with pytest.raises(ValueError, match=r"'1\.610'.*decimal="):
        rows_in(text)
    assert rows_in(text + "x\t1.611\n" * 20 + "x\t0.5\n")["b"][:2] == [980, 1.611]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("lines", [1000, 8000])
def test_cells_of_very_many_lines(separator, lines):
    texts = [f'def f{n}():\n    return "a b"\n' * (lines // 2) for n in range(20)]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(
        [("code", "n"), *zip(texts, range(5, 25), strict=True)]
    )
    assert rows_in(file.getvalue()) == {"code": texts, "n": list(range(5, 25))}


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("size", [1, 7, 30])
def test_a_block_may_end_anywhere(separator, size, monkeypatch):
    monkeypatch.setattr(csv_rows, "_BLOCK", size)
    rows = {"text": ["a", 'b\n"c"\n\nd', "", 'e"', "\n"], "n": [1, 2, 3, 4.5, 2**40]}
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([rows, *zip(*rows.values(), strict=True)])
    assert rows_in(file.getvalue()) == rows


def test_quotes_that_first_come_late_between_tabs():
    plain = "text\tn\n" + "some words\t1\n" * 10_000
    assert rows_in(plain + '"Well\t2\nyes"\t3\n', "a.tsv")["text"][-2:] == ['"Well', 'yes"']
    assert rows_in(plain + '"a\tb ""c"""\t2\n', "a.tsv")["text"][-1] == 'a\tb "c"'


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        (PLAIN.encode("cp1252"), {"encoding": "cp1252"}, ROWS),
        (
            "a,b\n\u3001,1\n".encode("shift_jis"),
            {"encoding": "shift_jis"},
            {"a": ["\u3001"], "b": [1]},
        ),
        ("a;b\nx;1.234\n", {"decimal": ","}, {"a": ["x"], "b": [1234]}),
        ("a\tb\nx\t1.610\ny\t980\n", {"decimal": ","}, {"a": ["x", "y"], "b": [1610, 980]}),
        ("b\n1.610\n980\n", {"decimal": "."}, {"b": [1.61, 980]}),
        ('a,b\nx,"1,234"\n', {"decimal": "."}, {"a": ["x"], "b": [1234]}),
        ("0,1\n1,0\n", {"header": False}, {"1": [0, 1], "2": [1, 0]}),
        ("a;c|b\nd;e|f\n", {"separator": "|"}, {"a;c": ["d;e"], "b": ["f"]}),
        ('a,b\n"x" y,1\n', {"format": "tsv", "separator": ","}, {"a": ['"x" y'], "b": [1]}),
        ("by,Ann\na,b\nx,1\ny,2\n", {"skip": 1}, {"a": ["x", "y"], "b": [1, 2]}),
        ("a,b\nx,some\ny,1\nz,2\n", {"header": True}, {"a": list("xyz"), "b": ["some", "1", "2"]}),
    ],
)
def test_each_doubt_is_settled_by_the_option_that_it_names(contents, options, expected):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        rows_in(contents)
    assert rows_in(contents, **options) == expected


def test_a_decimal_comma_that_first_comes_late_is_asked_about():
    text = "a;b\n" + "x;1\n" * 200 + "y;2,5\n"
    with pytest.raises(ValueError, match=r"'2,5'.*decimal="):
        rows_in(text)
    assert rows_in(text, decimal=",")["b"][-2:] == [1, 2.5]


@pytest.mark.parametrize("last", [3, 9])
def test_a_row_that_is_called_a_total_stays_and_is_reported(last, caplog):
    assert rows_in(f"word,n\na,1\nb,2\ntotal,{last}\n")["n"] == [1, 2, last]
    assert "called a total" in caplog.text


@pytest.mark.parametrize("top", [",a,b\nx,-,-\n", "a,,c\nx,q,none\n", "a,b,c\n\nx,q,none\n\n"])
def test_a_first_row_without_numbers_never_replaces_the_header(top):
    text = top + "y,1,1\n\nz,2,2\n\nw,3,3\n"
    with pytest.raises(ValueError, match="header="):
        rows_in(text)
    assert next(iter(rows_in(text, header=True).values())) == list("xyzw")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"skip": -1},
        {"header": "yes"},
        {"decimal": ";"},
        {"encoding": "x"},
        {"format": "x"},
        {"on": "name"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        rows_in(PLAIN, **options)


def test_an_empty_cell_of_the_only_column_is_a_row():
    np.testing.assert_array_equal(rows_in('x\n1\n""\n3\n')["x"], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 field"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 fields, but most have 2"),
        ("a,b\ncafé,1\n".encode() + b"\xff,2\n", "not text in utf-8 from line 3"),
        ('a,b\nx,1\n"y" z,2\nw,3\n', "line 3 has a quote that is not closed"),
        ('a,b\nx,1\ny,"2\nw,3\n', "line 3 has a quote that is not closed"),
        ("a,a\n1,2\n", "two columns are called 'a'"),
        ("a,b\n" + "1,2\n" * 2000 + "\0\0\0\n", "line 2,002 holds a null"),
    ],
)
def test_a_bad_line_is_named(text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        rows_in(text)


@given(
    st.lists(st.text("ab ,;\t|\"\n\\#'é", max_size=8).map("x{}y".format), min_size=1, max_size=8),
    st.sampled_from([("a.csv", ","), ("a.tsv", "\t"), ("a.csv", ";")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_csv_module_wrote_comes_back(texts, form, quoting):
    (name, separator), file = form, io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerows([("n", "text"), *enumerate(texts, 10)])
    expected = {"n": list(range(10, 10 + len(texts))), "text": texts}
    assert rows_in(file.getvalue(), name) == expected


@given(st.text('a,"\n', max_size=10))
def test_the_quick_check_of_quotes_passes_only_what_the_full_one_does(text):
    assert fits_quoting(text, ",") or not quotes_pair_up(text, ",")


def test_the_adult_census_table_as_pandas_reads_it(reference):
    pandas = pytest.importorskip("pandas")
    path = reference / "data/tabular/adult.csv.gz"
    assert rows_of(read(path)) == pandas.read_csv(path, keep_default_na=False).to_dict("list")
