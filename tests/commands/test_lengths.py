"""The files that `batchloom plan` reads."""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from batchloom.cli import main
from batchloom.cli._lengths import read_lengths
from sample_files import need, write

FORMS = {
    "numbers": b"120\n5\n1300\n",
    "windows": b"\xef\xbb\xbflength\r\n120 \r\n\r\n5.0\r\n1.3e3",
    "utf16": "120\r\n5\r\n1300\r\n".encode("utf-16"),
    "utt2num_frames": b"a-1 120\nb-2  5\nc-3\t1300\n",
    "utt2dur": b"a 1.2\nb 0.05\nc 13\n",
    "commas.csv": b'id,text,Num Frames\n1,"a, b",120\n2,"c\nd",5\n3,,1300\n',
    "semicolons.csv": b"sep=;\nMy corpus;;\n;;\nname;Duration (s);age\n"
    b"\xc3\xa4;1,2;30\nb;0,05;31\nc;13;32\n;;\n",
    "tabs.tsv": b"path\tsize\na b.wav\t120\nc,d.wav\t5\ne.wav\t1300\n",
    "manifest.jsonl": b'{"id": 1, "duration": 1.2}\n\n{"duration": 0.05}\n{"duration": "13"}\n',
    "open_quote.tsv": b'text\tlength\n"Well\t120\nso\t5\nyes"\t1300\n',
    "hashtags.csv": b"text,length\n#a,120\nb,5\n# c,1300\n",
    "prose.csv": b"a few words,120\nsome more,5\nthe last,1300\n",
    "batches_of_one.jsonl": b"".join(
        b'{"input_ids": [%s]}\n' % str([7] * n).encode() for n in (120, 5, 1300)
    ),
    "counts": b"  120 a.txt\n    5 b.txt\n 1300 c.txt\n 1425 total\n",
    "total.csv": b"id,length\na,120\nb,5\nc,1300\nTotal,1425\n",
    "series_with_index.csv": b",0\n0,120\n1,5\n2,1300\n",
    "speech_shape": b"a 120,80\nb 5,80\nc 1300,80\n",
    "clips.tsv": b"clip\tduration[ms]\na\t1200\nb\t50\nc\t13000\n",
    "pipes.csv": b"id|text|length\na|x, y|120\nb|z, w|5\nc|v, u|1300\n",
    "cuts.json": b'[{"duration": 1.2, "start": 0}, {"duration": 0.05},\n{"duration": 13}]',
    "segments": b"a r 0 1.2\nb r 1.2 1.25\nc s 2.00 15.00\n",
    "spans.csv": b"start_ms,end_ms\n0,1200\n100,150\n7000,20000\n",
    "clock.csv": b"title,duration\na,0:01.2\nb,0:00.05\nc,0:00:13\n",
    "units.csv": b"title,duration\na,1.2 s\nb,0.05 s\nc,13 s\n",
    "thousands.csv": b'id,length\na,120\nb,5\nc,"1,300.0"\n',
    "long_cell.csv": b"text,length\n%s,120\nb,5\nc,1300\n" % (b"a" * 140_000),
    "lists.csv": b"id,input_ids\n"
    + b"".join(b'a,"%s"\n' % str([7] * n).encode() for n in (120, 5, 1300)),
    "tokens.jsonl.gz": gzip.compress(
        "\n".join(json.dumps({"input_ids": [0] * n}) for n in (120, 5, 1300)).encode()
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_lengths_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read_lengths(tmp_path / name).values.tolist() == [120, 5, 1300]


@pytest.mark.parametrize(
    "name", ["numbers", "utf16", "utt2num_frames", "utt2dur", "tokens.jsonl.gz"]
)
def test_a_plain_list_needs_no_extra(tmp_path, name, monkeypatch):
    for module in ("pyarrow", "pyarrow.compute"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(FORMS[name])
    assert read_lengths(tmp_path / name).values.tolist() == [120, 5, 1300]


def test_kaldis_points_are_decimal(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "utt2dur").write_text("a 1.610\nb 12\n")
    assert read_lengths(tmp_path / "utt2dur").values.tolist() == [161, 1200]


def test_options_choose_the_column_and_the_rate(tmp_path):
    np.save(tmp_path / "a.npy", [0.5, 2])
    assert read_lengths(tmp_path / "a.npy", frame_rate=10).values.tolist() == [5, 20]
    (tmp_path / "b.csv").write_text("src,tgt\n1,2\n3,4\n")
    for column in ("TGT", "2"):
        assert read_lengths(tmp_path / "b.csv", column).values.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n\nmany\n", "row 2 has 'many', which is not a number"),
        ("text,length\n#a,\n#b,5\nc,7\n", "row 1 has no number"),
        ("1\n-2\n", "row 2 has -2"),
        ("1\n2.5\n", "row 2 has 2.5, .* --frame-rate"),
        ("id;length\na;1.234\n", "'1.234', .* thousands"),
        ("clip\tduration[ms]\na\t1.610\nb\t980\n", "'1.610', .* thousands"),
        ("duration\n1.610\n980\n", "'1.610', .* thousands"),
        ("a\t1.610\nb\t980\n", "'1.610', .* thousands"),
        ("a 1\nb\nc 3\n", "line 2 has 1 field,"),
        ("id,length\na,1\nb,1,234\nc,2\n", "line 3 has 3 fields"),
        ("3 a\n4 b\n7 total\n5 c\n5 total\n", "totals that are not of all"),
        ("src,tgt\n1,2\n", "pass --column"),
        ('{"length": 1}\n{"length": 2\n', "line 2 is not JSON"),
        ('{"length": 1}\n{}\n', "row 2 has no number"),
        ("length\n", "no lengths"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    (tmp_path / "lengths").write_text(text)
    with pytest.raises(ValueError, match=f"lengths: .*{message}"):
        read_lengths(tmp_path / "lengths")


def test_the_names_of_files_are_not_taken_for_texts(tmp_path):
    (tmp_path / "a.tsv").write_text("clip\nclip_0.mp3\nclip_1.mp3\n")
    with pytest.raises(ValueError, match=r"'clip_0\.mp3' names a file"):
        read_lengths(tmp_path / "a.tsv")


@pytest.mark.parametrize(
    "name",
    [
        *["cuts_array.json", "hashtags.csv", "milliseconds.tsv", "open_quote.tsv", "pipes.csv"],
        *["segments", "series_noindex.csv", "speech_shape"],
    ],
)
def test_the_reference_files(reference, name):
    lengths = read_lengths(reference / "data/lengths" / name).values
    assert (len(lengths), lengths.min(), lengths.max()) == (12, 70, 325)


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize(
    "name",
    [
        *["tensors.pt", "records.json", "records.parquet", "parquet-parts", "file.arrow"],
        *["hugging-face", "corpus", "feats.scp", "saved"],
    ],
)
def test_the_sequences_themselves(name):
    write(name)
    assert read_lengths(name).values.tolist() == [3, 1, 2]


@pytest.mark.usefixtures("in_empty_folder")
def test_audio_files():
    write("wav.scp")
    need("soundfile").write("sounds/a.wav", np.zeros(6), 16_000)
    assert read_lengths("wav.scp", frame_rate=8000).values.tolist() == [3, 1, 2]


@pytest.mark.usefixtures("in_empty_folder")
def test_texts_in_shards_and_durations_in_parquet():
    write("shards")
    with pytest.raises(ValueError, match="pass --column"):
        read_lengths("shards")
    assert read_lengths("shards", "txt").values.tolist() == [4, 7, 1]
    need("pandas").DataFrame({"t": np.array([700, 3250], "m8[ms]")}).to_parquet("a.parquet")
    assert read_lengths("a.parquet").values.tolist() == [70, 325]
    with pytest.raises(ValueError, match="no column 'other'"):
        read_lengths("a.parquet", "other")


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize(
    ("text", "options", "span"),
    [
        ("text,label\ngood film,1\nbad,0\nso so,1\n", ["--column", "text"], "3 to 9"),
        ("good film,1\nbad,0\nso so,1\n", ["--column", "1"], "3 to 9"),
        ("src,tgt\n1,2\n3,4\n", ["--column", "tgt"], "2 to 4"),
        ("0\n5\n1\n9\n", ["--header"], "1 to 9"),
        ("duration\n700\n3250\n", ["--unit", "milliseconds"], "70 to 325"),
        ("0.7\n3.25\n", ["--frame-rate", "100"], "70 to 325"),
        ("id;length\na;1.234\n", ["--decimal", ","], "1,234 to 1,234"),
    ],
)
def test_each_question_is_settled_by_the_option_that_it_names(text, options, span, capsys):
    Path("a.csv").write_text(text)
    assert main(["plan", "a.csv"]) == 2
    assert options[0] in capsys.readouterr().err
    assert main(["plan", "a.csv", *options]) == 0
    assert f"\n{span} frames" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text"), [("reco2dur", "a 700\nb 900\n"), ("a.csv", "duration\n700.001\n900\n")]
)
def test_long_recordings_in_seconds(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_lengths(tmp_path / name).values.tolist() == [70_000, 90_000]


def test_each_guess_is_printed(tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes(FORMS["semicolons.csv"])
    assert main(["plan", str(tmp_path / "a.csv")]) == 0
    output = capsys.readouterr().out
    assert "column Duration (s), as seconds at 100 frames a second" in output
    assert "separated by semicolons, with names in line 4" in output
    assert "leaves out 1 line above the table" in output
