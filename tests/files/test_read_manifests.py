"""Tables that name audio files."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.io import read
from recordings import RATE, encoded, noise, written
from remedies import advises

pytestmark = pytest.mark.usefixtures("in_empty_folder")

CLIPS = [noise(frames) for frames in (801, 4040, 1999)]


def manifest(path="corpus/train.jsonl", name="audio_filepath", prefix="flac/", **columns):
    folder = Path(path).parent
    folder.mkdir(exist_ok=True)
    written(folder / (prefix or "clips"), CLIPS)
    columns = {name: [f"{prefix}{row}.flac" for row in range(3)], "text": list("abc"), **columns}
    rows = zip(*columns.values(), strict=True)
    Path(path).write_text("\n".join(json.dumps(dict(zip(columns, r, strict=True))) for r in rows))
    return path


def assert_clips(column, expected=CLIPS):
    np.testing.assert_equal([column[row] for row in range(len(column))], expected)


@pytest.mark.parametrize(
    ("name", "prefix"), [("audio_filepath", "flac/"), ("audio", "flac/"), ("path", "")]
)
def test_a_manifest_gains_its_audio(name, prefix):
    path = manifest(name=name, prefix=prefix, duration=[0.1, 0.5, 0.25])
    for columns in None, ["text", "audio"]:
        data = read(path, columns=columns)
        assert list(data) == (columns or list(dict.fromkeys([name, "text", "duration", "audio"])))
        assert_clips(data["audio"])
        assert data["audio"].lengths[1] > len(CLIPS[1]), "the durations stand in for the headers"
    assert list(read(path, columns=["text"])) == ["text"]


def test_each_manifest_is_a_part_with_its_own_folder():
    paths = manifest("en/train.jsonl"), manifest("de/train.jsonl")
    written(Path("de/flac"), CLIPS[::-1])
    assert_clips(read(paths)["audio"], CLIPS + CLIPS[::-1])
    assert len(list(bl.Loader(read(paths), bl.Buckets(2, mix=[1, 2], num_batches=3)))) == 3
    assert main(["convert", *paths, "out"]) == 0
    assert_clips(bl.load("out")["audio"], CLIPS + CLIPS[::-1])


@pytest.mark.parametrize("durations", [[100, 505, 250], [0.1, None, 0.25], ["a", "b", "c"]])
def test_durations_that_are_not_seconds_give_way_to_the_headers(durations, caplog):
    column = read(manifest(duration=durations))["audio"]
    assert column.lengths.tolist() == list(map(len, CLIPS))
    assert "come from the files' headers" in caplog.text


@pytest.mark.parametrize("given", ["corpus/train.jsonl", "corpus"])
def test_an_offset_makes_each_row_a_part_of_its_recording(given):
    manifest(offset=[None, 0.25, 0.125], duration=[0.05, 0.26, None])
    expected = [CLIPS[0][:400], CLIPS[1][2000:], CLIPS[2][1000:]]
    assert_clips(read(given)["audio"], expected)
    assert main(["convert", given, "out"]) == 0
    assert_clips(bl.load("out")["audio"], expected)
    manifest(offset=[0, 9, 0])
    with pytest.raises(ValueError, match=r"row 1 is from 9 .* not within the 0\.505 of .*1\.flac"):
        assert_clips(read(given)["audio"])


def test_a_start_whose_unit_is_unknown(caplog):
    path = manifest(start=[0, 2000, 0])
    assert "audio" not in read(path)
    assert "no audio is read, since the column 'start'" in caplog.text
    with advises("give the parts in seconds as 'offset' and 'duration', or rename the column"):
        read("corpus")


def test_two_columns_of_paths(caplog):
    path = manifest(clean=["flac/2.flac"] * 3)
    assert "audio" not in read(path)
    assert "choose one with on=" in caplog.text
    assert_clips(read(path, on="clean")["audio"], CLIPS[2:] * 3)


def test_files_that_are_missing(caplog):
    path = manifest()
    Path("corpus/flac/2.flac").unlink()
    with pytest.raises(ValueError, match=r"has 'flac/2\.flac', which is no file in"):
        read(path)
    shutil.rmtree("corpus/flac")
    assert list(read(path)) == ["audio_filepath", "text"]
    assert "'flac/0.flac' is not found; give its folder too" in caplog.text
    written(Path("elsewhere"), CLIPS)
    assert_clips(read([path, "elsewhere"])["audio"])


def test_a_folder_of_several_formats_and_rates(capsys):
    pytest.importorskip("soxr")
    Path("sounds").mkdir()
    for kind, rate in ("mp3", 44_100), ("opus", 48_000), ("wav", RATE):
        Path(f"sounds/a.{kind}").write_bytes(encoded(noise(rate // 2), kind, rate))
    assert main(["convert", "sounds", "out"]) == 0
    for data in read("sounds"), bl.load("out"):
        assert data["sample_rate"].tolist() == [44_100, 48_000, RATE]
        assert data["audio"].replace(sample_rate=16_000).lengths.tolist() == [8000] * 3
    assert "audio: audio" in capsys.readouterr().out


def test_the_commands_take_audio(capsys):
    assert main(["convert", manifest(), "out"]) == 0
    for given in "corpus/train.jsonl", "corpus/flac", "out":
        capsys.readouterr()
        assert main(["plan", given, "--frame-rate=1000", "--max-tokens=1000"]) == 0
        assert "505" in capsys.readouterr().out
    assert main(["bench", "out", "--seconds=0.01", "--threads=1"]) == 0
    assert "soundfile" in capsys.readouterr().out


def test_tar_shards():
    paths = [*written(Path("a"), CLIPS[:2]), written(Path("a"), CLIPS, "wav")[2]]
    with tarfile.open("shard.tar", "w") as tar:
        for path in paths:
            tar.add(path)
    assert_clips(read("shard.tar")["audio"])
