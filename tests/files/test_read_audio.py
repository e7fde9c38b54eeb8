import io
import os
from pathlib import Path

import numpy as np
import pytest

from batchloom.io import read, read_audio
from sample_files import SOUNDS, rows_of, write

soundfile = pytest.importorskip("soundfile")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

NOISE = np.random.default_rng(0).uniform(-1, 1, (9000, 2))


@pytest.mark.parametrize(
    ("name", "subtype", "dtype"),
    [
        *[("a.wav", each, "f4") for each in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")],
        *[("a.wav", each, "f8") for each in ("PCM_32", "DOUBLE")],
        ("a.flac", "PCM_24", "f4"),
    ],
)
def test_no_sample_is_rounded(name, subtype, dtype):
    soundfile.write(name, NOISE, 44_100, subtype)
    columns = read_audio(name)
    assert columns["audio"].values.dtype == dtype
    assert columns["sample_rate"].tolist() == [44_100]
    np.testing.assert_array_equal(columns["audio"][0], soundfile.read(name)[0])


def test_a_list_of_kaldi_and_a_list_of_paths():
    write("wav.scp")
    expected = {"audio": SOUNDS, "sample_rate": [8000] * 3}
    assert rows_of(read_audio("wav.scp")) == expected
    assert rows_of(read_audio(iter(sorted(Path("sounds").iterdir())))) == expected


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [(NOISE, 8000, "a sample rate of 8000"), (NOISE[:, 0], 16_000, "a channel count of 1")],
)
def test_files_that_differ_are_named(samples, rate, message):
    soundfile.write("a.wav", NOISE, 16_000)
    soundfile.write("b.wav", samples, rate)
    with pytest.raises(ValueError, match=f"b.wav has {message}, but a.wav has"):
        read_audio(["a.wav", "b.wav"])
    assert read_audio(["b.wav"])["audio"][0].shape == samples.shape


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
@pytest.mark.parametrize("size", [10, 20_000])
def test_a_file_that_is_cut_short(name, size):
    soundfile.write(name, NOISE, 16_000)
    os.truncate(name, size)
    with pytest.raises(OSError, match=f"{name} is .*(cut short|damaged)"):
        read_audio(name)


def test_a_command_in_a_list_is_not_run():
    Path("wav.scp").write_text("a mkdir ran |\n")
    with pytest.raises(ValueError, match=r"line 1 of wav\.scp has a command"):
        read_audio("wav.scp")
    assert not Path("ran").exists()


def test_no_files():
    with pytest.raises(ValueError, match="no audio files"):
        read_audio([])
    with pytest.raises(FileNotFoundError, match=r"a\.wav"):
        read_audio("a.wav")


def written(**options):
    file = io.BytesIO()
    soundfile.write(file, NOISE, 16_000, "PCM_16", **options)
    return file.getvalue()


WAV, FLAC = written(format="WAV"), written(format="FLAC")
UNUSUAL = {
    "streamed.wav": WAV[:40] + bytes(4) + WAV[44:],
    "all-streamed.wav": WAV[:4] + bytes(4) + WAV[8:40] + bytes(4) + WAV[44:],
    "big-endian.wav": written(format="WAV", endian="BIG"),
    "large.wav": written(format="RF64"),
    "TIMIT.WAV": written(format="NIST"),
    "tagged.flac": b"ID3\3\0\0\0\0\0\x0a" + bytes(10) + FLAC,
    "unknown-length.flac": FLAC[:22] + bytes(4) + FLAC[26:],
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_header(name):
    Path(name).write_bytes(UNUSUAL[name])
    expected = soundfile.read(io.BytesIO(FLAC if name.endswith("flac") else WAV))[0]
    np.testing.assert_array_equal(read(name)["audio"][0], expected)


@pytest.mark.parametrize("kind", ["RF64", "NIST", "W64", "AIFF"])
def test_a_cut_file_of_another_kind(kind):
    Path("a.wav").write_bytes(written(format=kind)[:20_000])
    with pytest.raises(OSError, match=r"a\.wav is cut short"):
        read("a.wav")


def test_a_recording_that_is_really_empty():
    Path("a.wav").write_bytes(WAV[:40] + bytes(4) + b"LIST\4\0\0\0INFO")
    assert read("a.wav")["audio"].lengths.tolist() == [0]
