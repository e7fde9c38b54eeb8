import gzip
import json

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.cli._lengths import read_lengths

FORMS = {
    "numbers": b"120\n5\n1300\n",
    "windows": b"\xef\xbb\xbflength\r\n120 \r\n\r\n5.0\r\n1.3e3",
    "utf16": "120\r\n5\r\n1300\r\n".encode("utf-16"),
    "utt2num_frames": b"a-1 120\nb-2  5\nc-3\t1300\n",
    "utt2dur": b"a 1.2\nb 0.05\nc 13\n",
    "commas.csv": b'id,text,Num Frames\n1,"a, b",120\n2,"c\nd",5\n3,,1300\n',
    "semicolons.csv": b"sep=;\nMy corpus;;\n;;\nname;Duration (s);age\n"
    b"\xe4;1,2;30\nb;0,05;31\nc;13;32\n;;\n",
    "tabs.tsv": b"path\tsize\na b.wav\t120\nc,d.wav\t5\ne.wav\t1300\n",
    "manifest.jsonl": b'{"id": 1, "duration": 1.2}\n\n{"duration": 0.05}\n{"duration": "13"}\n',
    "tokens.jsonl.gz": gzip.compress(
        "\n".join(json.dumps({"input_ids": [0] * n}) for n in (120, 5, 1300)).encode()
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_lengths_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read_lengths(tmp_path / name).values.tolist() == [120, 5, 1300]


def test_options_choose_the_column_and_the_rate(tmp_path):
    np.save(tmp_path / "a.npy", [0.5, 2])
    assert read_lengths(tmp_path / "a.npy", frame_rate=10).values.tolist() == [5, 20]
    (tmp_path / "b.csv").write_text("src,tgt\n1,2\n3,4\n")
    for column in ("TGT", "2"):
        assert read_lengths(tmp_path / "b.csv", column).values.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n\nmany\n", "line 3 has 'many', which is not a number"),
        ("1\n-2\n", "line 2 has -2"),
        ("1\n2.5\n", "line 2 has 2.5, .* --frame-rate"),
        ("id;length\na;1.234\n", "line 2 has '1.234', which may be thousands"),
        ("a 1\nb\nc 3\n", "line 2 has 1 fields"),
        ("id,length\na,1\nb,1,234\nc,2\n", "line 3 has 3 fields"),
        ("id,length\na,1\nTotal,1\n", "line 3 is a total"),
        ("src,tgt\n1,2\n", "pass --column"),
        ('{"length": 1}\n{"length": 2\n', "line 2 is not JSON"),
        ('{"length": 1}\n{}\n', "line 2 has no 'length'"),
        ("length\n", "no lengths"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    (tmp_path / "lengths").write_text(text)
    with pytest.raises(ValueError, match=f"lengths: .*{message}"):
        read_lengths(tmp_path / "lengths")


def test_the_recommendation_is_a_plan_with_the_reported_figures(tmp_path, capsys):
    lengths = np.random.default_rng(0).lognormal(4, 0.7, 5000).astype(int)
    np.save(tmp_path / "lengths.npy", lengths)
    arguments = ["plan", str(tmp_path / "lengths.npy"), "--max-tokens", "4000"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    plan = eval(result["recommended"], vars(bl).copy())
    report = bl.Loader({"x": bl.Ragged.from_list(map(np.ones, lengths))}, plan).report()
    assert report.padding < 0.15 < result["candidates"][0]["padding"]

    pytest.importorskip("matplotlib")
    assert main([*arguments, "--plot", str(tmp_path / "plan.png")]) == 0
    assert str(report) in capsys.readouterr().out
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")
    assert main([*arguments[:-1], "100"]) == 2
    assert "too long" in capsys.readouterr().err
