"""Kaldi's records as its tools and its users write them, beside kaldi-native-io's readers."""

import bz2
import gzip
import lzma
import re
import struct
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from batchloom.io import read_audio, read_kaldi
from fuzzing import Parser, survives_mutations
from support import assert_same

kaldi = pytest.importorskip("kaldi_native_io")

pytestmark = pytest.mark.filterwarnings("ignore:.* repeats the key")

STATISTICS = np.array([[1e9 + 0.5, -2.25, 300], [4e10, 9.5, 0]])
BINARY_STATISTICS = b"\0BDM " + struct.pack("<BiBi", 4, 2, 4, 3) + STATISTICS.tobytes()
MATRICES = "a  [\n  1 2 \n  3 4.5 ]\nb  [\n  5 6 ]\n"
TEXTS = {
    MATRICES: {"a": [[1, 2], [3, 4.5]], "b": [[5, 6]]},
    "a  [ 1 2.5 ]\nb  [ 3 ]\n": {"a": [1, 2.5], "b": [3]},
    "a 1 2\nb 3\n": {"a": [1, 2], "b": [3]},
    "a [ 1 1 ] [ 2 1 ]\nb [ 3 1 ]\n": {"a": [1, 2], "b": [3]},
}
HABITS = {
    "as it is": str.encode,
    "no last newline": lambda text: text.rstrip().encode(),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "indented": lambda text: (" " + text.replace("\n", "\n ")).encode(),
    "tight brackets": lambda text: text.replace("[ ", "[").replace(" ]", "]").encode(),
}


@pytest.fixture(autouse=True)
def _quietly_in_a_folder_of_its_own(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert capfd.readouterr().err == ""


def read(data, name="a.ark", **options):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return {key: value.tolist() for key, value in zip(*read_kaldi(name, **options), strict=True)}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("text", TEXTS, ids=["matrix", "vector", "alignment", "posterior"])
def test_text_as_people_save_it(text, habit):
    assert read(HABITS[habit](text)) == TEXTS[text]


@pytest.mark.parametrize("habit", HABITS)
def test_a_list_as_people_save_it(habit):
    Path("my features.ark").write_text(MATRICES)
    text = f"a my features.ark:2\nb my features.ark:{MATRICES.index('b') + 2}\n"
    data = HABITS[habit](text).replace(b"my\tf", b"my f")
    assert read(data, "feats.scp") == TEXTS[MATRICES]


def test_numbers_that_are_not_finite():
    found = read("a [\n -inf inf nan\n -Infinity -nan 1e-3 ]")["a"]
    assert_same(np.float32(found), np.float32([[-np.inf, np.inf, np.nan], [-np.inf, np.nan, 1e-3]]))
    assert read("a [ -inf 0 ]") == {"a": [-np.inf, 0]}


def test_a_last_line_that_kaldi_would_have_ended_is_refused():
    with pytest.raises(OSError, match=r"cut short .* after the key 'a'.* has no newline"):
        read("a 10 20 \nb 30 4")


def test_cmvn_statistics():
    assert read(BINARY_STATISTICS, "cmvn.ark") == {"cmvn": STATISTICS.tolist()}
    assert read(" [\n  1 2 30 \n  4 5 0 ]\n", "cmvn.ark") == {"cmvn": [[1, 2, 30], [4, 5, 0]]}
    assert read(" [ 3 4 ]\n", "counts.vec") == {"counts": [3, 4]}
    assert read(b"speaker " + BINARY_STATISTICS, "cmvn.ark") == {"speaker": STATISTICS.tolist()}
    assert read("speaker cmvn.ark:8", "cmvn.scp") == {"speaker": STATISTICS.tolist()}
    assert_same(read_kaldi("cmvn.ark", kind="matrix")[1][0], STATISTICS.astype("f4"))


@pytest.mark.parametrize("form", ["ark", "ark,t"])
@pytest.mark.parametrize("kind", ["FloatMatrix", "DoubleMatrix", "FloatVector", "Int32Vector"])
def test_the_values_of_kaldi_native_io(kind, form):
    random = np.random.default_rng(0)
    with getattr(kaldi, f"{kind}Writer")(f"{form}:a.ark") as writer:
        for number, frames in enumerate([0, 300, 1, 0, 70]):
            values = random.normal(size=(frames, 13)) * 10.0 ** random.integers(
                -20, 20, (frames, 1)
            )
            by_kind = {
                "FloatMatrix": values.astype("f4") if frames else np.zeros((0, 0), "f4"),
                "DoubleMatrix": values if frames else np.zeros((0, 0)),
                "FloatVector": values[:, 0].astype("f4"),
                "Int32Vector": random.integers(-(2**31), 2**31, frames).tolist(),
            }
            writer.write(f"u{number}", by_kind[kind])
    stored = kind if form == "ark" else kind.replace("Double", "Float")
    with getattr(kaldi, f"Sequential{stored}Reader")("ark:a.ark") as reader:
        expected = {key: np.array(value).tolist() for key, value in reader}
    assert read(Path("a.ark").read_bytes()) == expected


@pytest.mark.parametrize(
    ("name", "data", "contents"),
    [
        ("wav.scp", "a a.wav\n", r"audio.*io\.read_audio"),
        ("wav.scp", "a /missing/a.FLAC\n", r"audio.*io\.read_audio"),
        ("wav.scp", "a sph2pipe -f wav -p x |\n", r"audio.*io\.read_audio"),
        ("wav.txt", "a a.wav\n", r"audio.*io\.read_audio"),
        ("wav.ark", b"a RIFF\0\0\0\0WAVE", r"audio.*io\.read_audio"),
        ("text", "a HELLO WORLD\n", "words"),
        ("utt2spk", "a-1 speaker7\n", "words"),
        ("utt2dur", "a 1.25\n", "one real number for each key"),
        ("segments", "a-1 a 0.00 2.50\n", "the times of segments"),
        ("final.mdl", b"\0B<TransitionModel> <Topology> ", "a model"),
        ("lat.1", b"a \xd6\xfd\xb2\x7e\6\0\0\0vector", "lattices"),
        ("egs.ark", b"a \0B<Nnet3Eg> <NumIo> ", "training examples"),
    ],
)
def test_another_of_kaldis_files_is_told_apart(name, data, contents):
    Path("a.wav").write_bytes(b"RIFF\x24\0\0\0WAVEfmt \x10\0\0\0")
    with pytest.raises((OSError, ValueError), match=f"^{name} holds {contents}"):
        read(data, name)


def test_a_wav_scp_and_its_remedy():
    soundfile = pytest.importorskip("soundfile")
    soundfile.write("a.wav", np.array([0, 0.5, -0.25]), 8000)
    with pytest.raises(OSError, match=r"batchloom\.io\.read_audio"):
        read("a a.wav\n", "wav.scp")
    assert read_audio("wav.scp")["audio"][0].tolist() == [0, 0.5, -0.25]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_list_of_a_compressed_archive(suffix, module):
    with pytest.raises(OSError, match="compressed data; give it the suffix"):
        read(module.compress(MATRICES.encode()))
    assert read(module.compress(MATRICES.encode()), f"a.ark.{suffix}") == TEXTS[MATRICES]
    listed = module.compress(f"a a.ark.{suffix}:2\n".encode())
    assert read(listed, f"a.scp.{suffix}") == {"a": TEXTS[MATRICES]["a"]}


def test_a_list_of_another_name_and_its_remedy():
    Path("a.ark").write_text(MATRICES)
    with pytest.raises(OSError, match=r"a list of files; read it as scp:feats\.txt"):
        read("a a.ark:2\n", "feats.txt")
    assert read_kaldi("scp:feats.txt")[1][0].tolist() == TEXTS[MATRICES]["a"]


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ("c [\n 1 2\n 3 ]", "line 8, this row has 1 numbers, and the first has 2"),
        ("c [\n 1 2\n 3,5 4 ]", "line 8, '3,5' is not a number"),
        ("c [\n 1_0 2 ]", "line 7, '1_0' is not a number"),
        ("c [\n 1e39 2 ]", "line 7, a number is too large for float32"),
        ("c [\n 1 2\n", "line 6, the matrix has no closing ]"),
        ("c 1 2\n", r"line 6, a matrix must begin with \["),
    ],
)
def test_a_fault_in_text_is_named_with_its_line(last, reason):
    with pytest.raises(OSError, match=f"after the key 'b', read as matrix data: on {reason}"):
        read(MATRICES + last)


def test_labels_never_wrap_or_round():
    for label, reason in [(2**31, "too large for int32"), (2**64, "not a 32"), (1.5, "not a 32")]:
        with pytest.raises(OSError, match=reason):
            read(f"a 1\nb 2 {label}\n")


def test_the_limits(monkeypatch):
    assert read("k" * 4096 + " 1\n") == {"k" * 4096: [1]}
    with pytest.raises(OSError, match="a key of at most 4,096 bytes"):
        read("a 1\n" + "k" * 4097 + " 1\n")
    monkeypatch.setattr("batchloom.io._kaldi.text.MAX_RECORD_BYTES", 1 << 20)
    for opening in ("", "[\n"):
        with pytest.raises(OSError, match="a text record may have 1 MiB at most"):
            read(f"a {opening}" + "1 " * 2**20)


def agrees_with_the_library(kind, result, data):
    """Where that reads the whole file too. It is shown only files that we found whole."""
    keys, column = result
    if column.values.dtype != (np.int32 if kind == "Int32Vector" else np.float32):
        return
    if column.values.ndim != 1 + (kind == "FloatMatrix") or not all(map(str.isalnum, keys)):
        return
    if not data.startswith(keys[0].encode() + b" ") or re.search(rb"\r(?!\n)", data):
        return  # Kaldi ends no line at a lone carriage return
    # Its readers cannot be closed if the first record is one that only we read.
    first = {"FloatMatrix": b"[\n 0 ]", "FloatVector": b"[ 0 ]", "Int32Vector": b"0"}[kind]
    Path("b.ark").write_bytes(b"first %b\n%b" % (first, data))
    with getattr(kaldi, f"Sequential{kind}Reader")("ark,p:b.ark") as reader:
        for ours, (_, theirs) in zip(column, islice(reader, 1, None), strict=False):
            np.testing.assert_array_equal(ours.ravel(), np.ravel(theirs))


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        ("FloatMatrix", MATRICES.encode()),
        ("FloatVector", b"a  [ 1 2.5 -3e-2 ]\nb  [ 3 ]\n"),
        ("Int32Vector", b"a 1 22 -3\nb 4 5\n"),
        ("FloatMatrix", (b"a \0BFM " + struct.pack("<BiBi4f", 4, 2, 4, 2, 1, 2, 3, 4)) * 2),
        ("Int32Vector", (b"a \0B" + struct.pack("<BiBiBi", 4, 2, 4, 7, 4, 8)) * 2),
    ],
    ids=["text matrix", "text vector", "text alignment", "matrix", "alignment"],
)
def test_a_mutated_archive_is_refused_or_read_as_kaldi_reads_it(kind, sample, capfd):
    survives_mutations(
        Parser("a.ark", [sample], read_kaldi, partial(agrees_with_the_library, kind))
    )
    capfd.readouterr()  # the library's complaints


def test_mutated_posteriors_and_statistics_are_refused_or_read():
    def check(result, data):
        keys, column = result
        assert len(keys) == len(column)
        assert column.values.size <= len(data) ** 2

    pairs = b"a \0B" + struct.pack("<BiBiBiBfBiBfBi", 4, 2, 4, 2, 4, 7, 4, 0.5, 4, 8, 4, 0.5, 4, 0)
    posteriors = [pairs, b"a [ 1 0.5 2 0.5 ] [ ]\nb [ 3 1 ]\n"]
    survives_mutations(Parser("a.ark", posteriors, partial(read_kaldi, soft=True), check))
    others = [BINARY_STATISTICS, b" [\n 1 -inf\n 3 4 ]", MATRICES.encode("utf-16")]
    survives_mutations(Parser("a.ark", others, read_kaldi, check))
