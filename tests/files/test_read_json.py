import json
from pathlib import Path

import numpy as np
import pytest

from batchloom.io import read
from sample_files import RECORDS, need, rows_of

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def rows_in(text, name="a.jsonl"):
    Path(name).write_text(text)
    return rows_of(read(name))


def lines_of(values):
    return "".join(json.dumps({"x": each}) + "\n" for each in values)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "index", "table"])
def test_each_layout_of_pandas(orient):
    rows = rows_in(need("pandas").DataFrame(RECORDS).to_json(orient=orient), "a.json")
    assert {name: rows[name] for name in RECORDS} == RECORDS


@pytest.mark.parametrize("orient", ["columns", "split", "index"])
def test_the_index_of_pandas_is_kept(orient):
    text = need("pandas").DataFrame(RECORDS, index=list("uvw")).to_json(orient=orient)
    assert rows_in(text, "a.json") == {"key": list("uvw"), **RECORDS}


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ('{"a": {"b": 1}}\r\n\r\n{"a": {"b": 2}}', "a.jsonl", {"a.b": [1, 2]}),
        ('{"a": 1}\n{"a": 2}\n', "a.json", {"a": [1, 2]}),
        ('{"a": [1, 2]}\n', "a.jsonl", {"a": [[1, 2]]}),
        ("[1, 2]\n[3]\n", "a.json", {"value": [[1, 2], [3]]}),
        ('[{"a": 1}, {"a": 2}]', "a.jsonl", {"a": [1, 2]}),
        ("[1, 2]", "a.jsonl", {"value": [[1, 2]]}),
        ('{"id": "u", "n": 2}', "a.json", {"id": ["u"], "n": [2]}),
        ('{"utts": {"u": {"a": 1}, "v": {"a": 2}}}', "a.json", {"key": ["u", "v"], "a": [1, 2]}),
        ("[1, 2]", "a.json", {"value": [1, 2]}),
        ('{"version": 1, "data": [{"a": 1}, {"a": 2}]}', "a.json", {"a": [1, 2]}),
        ('{"u": {"a": 1}, "v": {"a": 2}}', "a.json", {"key": ["u", "v"], "a": [1, 2]}),
        ('{"a": "x"}\n{"b": "y"}\n', "a.jsonl", {"a": ["x", None], "b": [None, "y"]}),
    ],
)
def test_other_layouts(text, name, expected):
    assert rows_in(text, name) == expected


@pytest.mark.parametrize(
    "values",
    [
        [2**63 + 1, 5],
        [2**53 + 1, None],
        [2**53 + 1, 0.5],
        [2**70, 1],
        [True, 1, 2],
        [1, "1"],
        [[2**63 + 1], []],
        [[1], None],
        [[True, 1]],
        [[[1, 2]], [[3, 4], [5, 6]], []],
        [[[1, 2]], [[3]]],
        [["a"], ["b", "c"]],
    ],
    ids=str,
)
def test_each_value_comes_back_as_it_was(values):
    assert repr(rows_in(lines_of(values))["x"]) == repr(values)


def test_null_among_small_numbers_is_nan_and_is_reported(caplog):
    np.testing.assert_array_equal(rows_in(lines_of([1, None]))["x"], [1, np.nan])
    np.testing.assert_array_equal(rows_in(lines_of([[1, None]]))["x"], [[1, np.nan]])
    assert "'x' has NaN for missing values" in caplog.text


@pytest.mark.parametrize("shift", range(4))
def test_values_that_cross_the_end_of_a_block(shift):
    values = list(range(10**15, 10**15 + 70_000))
    assert rows_in(" " * 5 * shift + json.dumps(values), "a.json") == {"value": values}


@pytest.mark.parametrize(
    "last", [{"x": 0.5}, {"x": "a"}, {"x": [1]}, {"x": 2**63}, {"x": 1, "y": "a"}], ids=str
)
def test_the_last_row_may_change_a_type_or_bring_a_key(last, monkeypatch):
    monkeypatch.setattr("batchloom.io._formats.json._BLOCK", 64)
    records = [{"x": number} for number in range(50)] + [last]
    expected = {name: [each.get(name) for each in records] for name in last}
    assert rows_in("\n".join(map(json.dumps, records))) == expected
    assert rows_of(read("a.jsonl", columns=list(last)[-1:])) == dict([expected.popitem()])


def test_columns_choose_among_lists_of_unequal_length():
    Path("a.json").write_text('{"images": [{"id": 1}], "boxes": [{"w": 2}, {"w": 3}]}')
    with pytest.raises(ValueError, match="differ in their number of rows"):
        read("a.json")
    assert rows_of(read("a.json", columns=["boxes.w"])) == {"boxes.w": [2, 3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": }\n', "line 2 is not JSON"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "line 2 .* the key 'a' comes twice"),
        ('[{"a": 1},\n{"a": 2}', "line 2 .* cut short"),
        ('{"a.b": 1, "a": {"b": 2}}\n{}', "the key 'a.b' comes twice"),
    ],
)
def test_a_bad_line_is_named(text, message):
    with pytest.raises(ValueError, match=f"a.json: {message}"):
        rows_in(text, "a.json")
