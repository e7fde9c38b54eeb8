"""Files are paired with a table by name, and never by position."""

import json
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.io import read
from sample_files import SOUNDS, X, need, picture, rows_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

IDS = [1, 2, 10]  # whose files sort as 1, 10, 2


def pictures(pattern="train/{}.png", ids=IDS):
    """The level of each is its id."""
    need("pyarrow")
    for number in ids:
        Path(pattern.format(number)).parent.mkdir(parents=True, exist_ok=True)
        Path(pattern.format(number)).write_bytes(picture(number))


def table(cell="{}", ids=IDS, name="train.csv"):
    Path(name).write_text("id,label\n" + "".join(f"{cell.format(n)},{100 * n}\n" for n in ids))


@pytest.mark.parametrize(
    "cell", ["{}", "{}.0", "{}.png", "train/{}.png", "train\\{}.png", "/elsewhere/{}.png"]
)
@pytest.mark.parametrize("paths", [["train", "train.csv"], ["train.csv", "train/*.png"], "."])
def test_images_and_their_labels(cell, paths):
    pictures()
    table(cell)
    rows = rows_of(read(paths))
    assert (rows["image"], rows["label"]) == (IDS, [100, 200, 1000])
    assert rows_of(read(paths, columns=["image"])) == {"image": IDS}


def test_an_id_names_a_file_with_leading_zeros_and_may_come_twice():
    pictures("train/{:06}.png")
    table(ids=[10, 1, 2, 10])
    assert rows_of(read(["train", "train.csv"]))["image"] == [10, 1, 2, 10]


def test_file_names_outrank_an_index_that_only_counts_the_rows():
    pictures(ids=[0, 1, 2])
    Path("train.csv").write_text(",file\n0,2.png\n1,0.png\n2,1.png\n")
    assert rows_of(read(["train", "train.csv"]))["image"] == [2, 0, 1]
    Path("train.csv").write_text(",file\n0,2.png\n1,0.png\n2,7.png\n")
    with pytest.raises(ValueError, match=r"row 3 has '7\.png'"):
        read(["train", "train.csv"])


def test_whole_floats_are_ids_only_by_their_columns_name():
    pictures()
    Path("train.csv").write_text("id,score\n1,10.0\n2,1.0\n10,2.0\n")
    assert rows_of(read(["train", "train.csv"]))["image"] == IDS
    assert rows_of(read(["train", "train.csv"], on="score"))["image"] == [10, 1, 2]
    Path("train.csv").write_text("score\n10.0\n1.0\n2.0\n")
    with pytest.raises(ValueError, match="paired only by name"):
        read(["train", "train.csv"])


def test_a_bad_line_of_kaldis_text_names_its_file_once():
    Path("text").write_text("a one\nb t\0wo\n")
    with pytest.raises(ValueError, match=r"^text: line 2 holds a null"):
        read("text")


def test_the_table_of_another_split_names_no_file():
    pictures()
    table("val/{}.png")
    with pytest.raises(ValueError, match="no cell of"):
        read(["train", "train.csv"])


def test_a_table_with_some_columns_of_another_is_no_shard_of_it():
    need("pyarrow")
    Path("train.csv").write_text("id,x,y\n1,3,4\n")
    Path("sample_submission.csv").write_text("id,y\n2,0\n")
    with pytest.raises(ValueError, match="not all have 'x'"):
        read(".")


def test_files_of_one_name_are_told_apart_by_their_folders():
    pictures("set/cat/1.png", [5])
    pictures("set/dog/1.png", [6])
    Path("set/metadata.jsonl").write_text('{"file_name": "dog/1.png"}\n{"file_name": "cat/1.png"}')
    rows = rows_of(read("set"))
    assert (rows["image"], rows["label"]) == ([6, 5], [1, 0])


@pytest.mark.parametrize(
    ("cell", "ids", "message"),
    [
        ("{}", [1, 2], r"no row has '.*/train/10\.png' in column 'id'"),
        ("{}", [1, 2, 10, 11], "row 4 has 11 in column 'id', which is not among"),
        ("x{}", IDS, "paired only by name"),
        ("val/{}.png", IDS, "paired only by name"),
    ],
)
def test_a_file_without_a_row_or_a_row_without_a_file(cell, ids, message):
    pictures()
    pictures("val/{}.png")
    table(cell, ids)
    with pytest.raises(ValueError, match=message):
        read(["train", "train.csv"])


def test_an_array_has_no_names_to_pair_by():
    pictures()
    np.save("labels.npy", [5, 6, 7])
    with pytest.raises(ValueError, match="paired only by name"):
        read(["train", "labels.npy"])
    np.savez("labels.npz", id=IDS, label=[5, 6, 7])
    assert rows_of(read(["train", "labels.npz"])) == {"id": IDS, "label": [5, 6, 7], "image": IDS}


def test_on_chooses_among_columns_that_match():
    pictures()
    Path("a.csv").write_text("image,similar\n1.png,2.png\n2.png,10.png\n10.png,1.png\n")
    with pytest.raises(ValueError, match=r"'image', 'similar' may name .* on="):
        read(["train", "a.csv"])
    assert rows_of(read(["train", "a.csv"], on="image"))["image"] == IDS
    assert main(["convert", "train", "a.csv", "out", "--on", "image"]) == 0
    assert rows_of(bl.load("out"))["image"] == IDS


def test_a_table_beside_the_files_that_names_none_is_left_out(caplog):
    pictures()
    Path("train/classes.csv").write_text("name,colour\nroad,grey\n")
    assert rows_of(read("train")) == {"image": [1, 10, 2]}
    assert "classes.csv names no file, and is left out" in caplog.text
    table(ids=[1], name="train/classes.csv")
    assert rows_of(read("train", format="images")) == {"image": [1, 10, 2]}


@pytest.mark.parametrize("manifest", ["manifest.json", "sounds/manifest.json"])
def test_a_speech_manifest(manifest):
    write("sounds")
    rows = [{"audio_filepath": f"/data/{n}", "text": n[0]} for n in ("c d.wav", "a.wav", "b.flac")]
    Path(manifest).write_text("\n".join(map(json.dumps, rows)))
    found = rows_of(read("sounds" if "/" in manifest else ["sounds", manifest]))
    assert (found["text"], found["audio"]) == (list("cab"), [SOUNDS[2], *SOUNDS[:2]])


def test_transcripts_without_a_header_or_quoting():
    need("pyarrow")
    Path("wavs").mkdir()
    for number, samples in enumerate(SOUNDS):
        need("soundfile").write(f"wavs/LJ-{number}.wav", samples, 8000)
    Path("metadata.csv").write_text('LJ-2|"Well, no\nLJ-0|so it is\nLJ-1|he said"\n')
    rows = rows_of(read("."))
    assert rows["2"] == ['"Well, no', "so it is", 'he said"']
    assert rows["audio"] == [SOUNDS[2], *SOUNDS[:2]]


@pytest.mark.parametrize("name", ["wav.scp", "feats.scp"])
def test_the_text_of_kaldi(name):
    expected = {**write(name), "text": ["one, two", "", "007"]}
    Path("text").write_text("c 007\na one, two\nb\n")
    assert rows_of(read(".")) == rows_of(read([name, "text"])) == expected
    Path("text").write_text("c 007\na one\n")
    with pytest.raises(ValueError, match="row 2 has 'b'"):
        read(".")


def test_a_folder_of_audio_and_the_text_of_kaldi():
    write("sounds")
    Path("sounds/c d.wav").unlink()
    Path("text").write_text("b two\na one\n")
    assert rows_of(read(["sounds", "text"]))["text"] == ["one", "two"]
    assert rows_of(read(["text", "sounds"]))["audio"] == SOUNDS[1::-1]


def test_rows_that_are_parts_of_a_recording_do_not_get_all_of_it():
    need("soundfile").write("r.wav", np.zeros(8), 4)
    Path("manifest.jsonl").write_text(
        '{"file": "r.wav", "offset": 0}\n{"file": "r.wav", "offset": 1}'
    )
    assert read(["r.wav", "manifest.jsonl"])["audio"].lengths.tolist() == [8, 4]


def test_the_segments_of_kaldi():
    need("soundfile").write("r.wav", np.arange(8) / 8, 4)
    Path("wav.scp").write_text("r r.wav\n")
    Path("segments").write_text("u r 0.25 0.75\nv r 1.5 2.01\n")
    Path("text").write_text("v late\nu early\n")
    rows = rows_of(read("."))
    assert (rows["audio"], rows["text"]) == ([[0.125, 0.25], [0.75, 0.875]], ["early", "late"])
    Path("segments").write_text("u r 0 9\nv r 0 1\n")
    with pytest.raises(
        ValueError, match=r"row 0 is from 0 to 9 seconds, which is not within the 2"
    ):
        read(".")


@pytest.mark.parametrize(
    ("name", "ids", "column", "expected"),
    [
        ("utterances", ["utt11", "utt9", "utt10"], "values", [X[1:], X, X[:1]]),
        ("feats.ark", "cab", "features", [X[1:], X, X[:1]]),
        ("shards", [2, 0, 1], "png", [250, 10, 120]),
    ],
)
def test_all_else_that_has_names(name, ids, column, expected, monkeypatch):
    monkeypatch.setattr("batchloom.io._paired._PAIRED_AT_ONCE", 2)
    write(name)
    Path("a.jsonl").write_text("\n".join(json.dumps({"id": each}) for each in ids))
    assert rows_of(read([name, "a.jsonl"]))[column] == expected
    assert main(["convert", name, "a.jsonl", "out"]) == 0
    saved = rows_of(bl.load("out"))
    assert (saved["id"], saved[column]) == (list(ids), expected)
