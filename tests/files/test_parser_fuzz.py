"""Every parser that needs no torch, on mutations of valid files."""

import io
import json
import re
import resource
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
import hostile
from batchloom.cli._lengths import read_lengths
from batchloom.compat.speech import DataReadStream
from batchloom.io import read_htk, read_kaldi
from fuzzing import WORDS, Parser, holds, survives_mutations
from support import snapshots

FRAMES = np.arange(12, dtype=np.float32).reshape(4, 3)

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* (repeats the key|may be cut short)"),
    pytest.mark.filterwarnings("ignore:Reading `.npy` or `.npz` file required additional"),
]


# Without these, a name in a list can neither leave the folder nor be a command.
NAMES_FILES = b"/|"


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def lengths(samples):
    def check(found, data):
        assert found.values.dtype == np.int64
        assert 0 <= found.values.min() <= found.values.max() <= 2**40
        if re.fullmatch(rb"(\d{1,9}\n)+", data):
            assert found.values.tolist() == list(map(int, data.split()))

    return Parser("lengths", samples, lambda name: read_lengths(Path(name)), check)


def lengths_as_text():
    samples = [
        b"12\n7\n300\n",
        b'# a comment\nid,"num frames",text\na,12,"x, y"\nb,7,z\n',
        "name\tduration\na\t1,5\nb\t0,25\n".encode("utf-16"),
        b'{"id": 1, "input_ids": [1, 2]}\n{"id": 2, "input_ids": []}\n',
        b"sep=;\nid;dur\na;1.5\nb;2\n",
        b"a 12\nb 7\n",
    ]
    return lengths(samples)


def lengths_as_arrays():
    arrays = {"lengths": np.arange(5), "ids": np.arange(5.0)}
    archives = [written(write, **arrays) for write in (np.savez, np.savez_compressed)]
    return lengths([*(written(np.save, array) for array in arrays.values()), *archives])


def check_table(result, data):
    keys, column = result
    assert len(keys) == len(column)
    for batch in bl.Loader({"x": column}, bl.Sequential(1), index=True):
        assert batch["x"].tobytes() == column[batch["index"][0]].tobytes()


def write_kaldi(kind, form, name="utterances"):
    kaldi = pytest.importorskip("kaldi_native_io")
    value = {
        "Int32Vector": [3, 1, 2],
        "Posterior": [[(3, 1.0)], [(1, 1.0)]],
        "FloatVector": FRAMES[1],
        "DoubleMatrix": FRAMES.astype(float),
    }.get(kind, FRAMES)
    methods = ["kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"]
    with getattr(kaldi, f"{kind}Writer")(f"{form},scp:{name}.ark,{name}.scp") as writer:
        for number, method in enumerate(methods):
            options = [getattr(kaldi.CompressionMethod, method)] * (kind == "CompressedMatrix")
            writer.write(f"u{number}", value, *options)
    return Path(f"{name}.ark").read_bytes()


def kaldi_archive(form):
    kinds = ["FloatMatrix", "DoubleMatrix", "CompressedMatrix", "FloatVector", "Int32Vector"]
    samples = [write_kaldi(kind, form) for kind in [*kinds, "Posterior"]]
    return Parser("utterances.ark", samples, read_kaldi, check_table)


def kaldi_archive_through_its_list():
    samples = [write_kaldi("FloatMatrix", "ark")]
    return Parser("utterances.ark", samples, lambda _: read_kaldi("utterances.scp"), check_table)


def kaldi_list():
    write_kaldi("FloatMatrix", "ark")
    plain = Path("utterances.scp").read_bytes()

    def check(result, data):
        check_table(result, data)
        assert np.isin(result[1].values, FRAMES).all()

    samples = [plain, plain.replace(b"\n", b"[1:2,0:1]\n")]
    return Parser("utterances.scp", samples, read_kaldi, check, NAMES_FILES)


HTK = struct.pack(">IiHH", 4, 100000, 12, 9) + FRAMES.astype(">f4").tobytes()
STATISTICS = struct.pack("<3i6f", 21812, 1, 3, 1, 2, 3, 0.5, 0.25, 2)


def htk():
    def check(result, data):
        check_table(result, data)
        if data[:12] == HTK[:12]:
            assert result[1].values.astype(">f4").tobytes() == data[12:]

    packed = struct.pack(">IiHH6f6h", 6, 100000, 6, 0o2011, 1, 2, 4, 0, 1, 2, *range(6))
    return Parser("features.htk", [HTK, packed], read_htk, check)


def speech_file(name, file_format="htk"):
    files = {
        "features.htk": HTK,
        "frames.labels": b"1 2\n3\n4\n",
        "train.stat": STATISTICS,
        "train.lst": b"features.htk frames.labels\n",
    }
    if file_format == "kaldi":
        write_kaldi("FloatMatrix", "ark", "features")
        write_kaldi("Int32Vector", "ark", "alignments")
        files["train.lst"] = b"NO_FEATURE_TRANSFORM scp:features.scp ark:alignments.ark\n"
    for each, data in files.items():
        Path(each).write_bytes(data)

    def read(_):
        arguments = {"lst_file": "train.lst", "train_stat": "train.stat"}
        stream = DataReadStream({**arguments, "file_format": file_format}, 3)
        stream.initialize_read()
        with np.errstate(all="ignore"):  # any bytes are floats, which may overflow
            return stream.load_next_seq()

    def check(utterance, data):
        features, labels, _ = utterance
        if name == "train.stat":
            means, scales = np.frombuffer(data[12:], "<f4").reshape(2, 3)
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(features, (FRAMES - means) * scales)
        elif name == "frames.labels" and re.fullmatch(rb"[\d \n]*", data):
            assert labels.tolist() == list(map(int, data.split()))
        elif features is not None:
            assert features.tolist() == ((FRAMES - [1, 2, 3]) * [0.5, 0.25, 2]).tolist()

    return Parser(name, [files[name]], read, check, NAMES_FILES * (name == "train.lst"))


def save_every_kind():
    graphs = bl.Graphs(n_node=[2, 1], n_edge=[1, 0], senders=[1], receivers=[0], pad_to=(4, 2, 3))
    data = {
        "x": bl.Concat([FRAMES[:1], FRAMES[1:2]]),
        "r": bl.Ragged(np.arange(3), [0, 1, 3]),
        "g": graphs,
        "i": bl.Images(np.ones((2, 2, 2, 1), np.uint8), size=2, mean=0.5),
    }
    bl.save("set", data)
    return json.loads(Path("set/manifest.json").read_text())


def read_saved(_):
    data = bl.load("set")
    # A manifest may rightly ask for any amount of padding, so only these are iterated.
    return data, list(bl.Loader({"x": data.get("x", ())}, bl.Sequential(2)))


def check_saved(result, _):
    data, batches = result
    assert len({len(column) for column in data.values()}) == 1
    assert all(np.isin(batch["x"], FRAMES).all() for batch in batches)


def manifest():
    samples = [json.dumps(save_every_kind(), indent=2).encode()]
    return Parser("set/manifest.json", samples, read_saved, check_saved, b"/")


def saved_array():
    bl.save("set", {"x": FRAMES})
    (path,) = Path("set").glob("*.npy")

    def check(loaded, data):
        assert (loaded["x"].shape, loaded["x"].dtype) == (FRAMES.shape, FRAMES.dtype)
        assert loaded["x"].tobytes() == data[-FRAMES.nbytes :]

    # NumPy's own header is short, so more of the mutations fall into its text.
    samples = [path.read_bytes(), *[written(np.save, FRAMES)] * 3]
    return Parser(str(path), samples, lambda _: bl.load("set"), check)


def loader_state():
    make = partial(bl.Loader, {"x": np.arange(20)}, bl.Shuffled(3))
    loader = make()
    next(iter(loader))

    def read(name):
        state, restored = json.loads(Path(name).read_bytes()), make()
        restored.load_state_dict(state)
        return state, snapshots(restored)

    def check(result, _):
        (state, batches), fresh = result, make()
        fresh.set_epoch(state["epoch"])
        assert batches
        if state["world_size"] == 1:
            assert batches == snapshots(fresh)[state["step"] :]

    return Parser("state.json", [json.dumps(loader.state_dict()).encode()], read, check)


def jpeg():
    pillow = pytest.importorskip("PIL.Image")
    image = pillow.fromarray(np.random.RandomState(0).randint(0, 256, (40, 36, 3), np.uint8))
    forms = [{}, {"progressive": True}, {"subsampling": 0, "restart_marker_rows": 1}]
    samples = [written(image.save, "JPEG", quality=20, optimize=True, **form) for form in forms]
    samples.append(written(image.convert("L").save, "JPEG", quality=20, optimize=True))

    def read(name):
        images = bl.Images([name], size=(9, 12), crop="random", dtype="uint8", max_pixels=2**16)
        return [snapshots(bl.Loader({"x": images}, bl.Sequential(1), threads=1)) for _ in range(2)]

    def check(twice, _):
        assert twice[0] == twice[1]  # which pixels that were never written would not be
        assert twice[0][0]["x"][1] == (1, 3, 9, 12)

    return Parser("image.jpg", samples, read, check)


PARSERS = {
    "lengths as text": lengths_as_text,
    "lengths as arrays": lengths_as_arrays,
    "Kaldi, binary": partial(kaldi_archive, "ark"),
    "Kaldi, text": partial(kaldi_archive, "ark,t"),
    "Kaldi, through a list": kaldi_archive_through_its_list,
    "Kaldi list": kaldi_list,
    "HTK": htk,
    "speech list of Kaldi files": partial(speech_file, "train.lst", "kaldi"),
    "speech list of HTK files": partial(speech_file, "train.lst"),
    "speech labels": partial(speech_file, "frames.labels"),
    "speech train_stat": partial(speech_file, "train.stat"),
    "manifest": manifest,
    "saved array": saved_array,
    "state": loader_state,
    "JPEG": jpeg,
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.mark.parametrize("name", PARSERS)
def test_a_mutated_file_is_refused_or_read(name):
    survives_mutations(PARSERS[name]())


@pytest.mark.parametrize(
    "record",
    [
        b"FV \4" + WORDS[2],
        b"FM \4" + WORDS[4] + b"\4" + WORDS[4],
        b"FM \4" + WORDS[2] + b"\4" + WORDS[0],
        b"CM2 " + bytes(8) + WORDS[0] + WORDS[2],
        b"CM " + bytes(8) + WORDS[4] + WORDS[4],
        b"\4" + WORDS[2],
        b"\4\1\0\0\0\4" + WORDS[2] + b"\4\1\0\0\0",
    ],
)
def test_a_kaldi_header_that_overstates_takes_no_memory(record):
    pytest.importorskip("kaldi_native_io")
    Path("a.ark").write_bytes(b"a \0B" + record)
    Path("a.scp").write_text("a a.ark:2\n")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name in ("a.ark", "a.scp"):
        with pytest.raises(OSError, match="corrupt before its first key"):
            read_kaldi(name)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * before


@pytest.mark.parametrize("offset", [10**3, 2**63, 10**400], ids=["1000", "2^63", "10^400"])
def test_an_offset_past_the_end_of_a_kaldi_archive(offset):
    write_kaldi("FloatMatrix", "ark")
    Path("a.scp").write_text(f"a utterances.ark:3\nb utterances.ark:{offset}\n")
    with pytest.raises(OSError, match=f"after the key 'a' .at utterances.ark:{offset}"):
        read_kaldi("a.scp")


def test_a_saved_header_with_an_open_quote_in_its_padding():
    parser = saved_array()
    assert not holds(parser, parser.samples[0].replace(b" \n", b'"\n', 1))


def manifest_entry():
    def call(manifest):
        Path("set/manifest.json").write_text(json.dumps(manifest, default=repr))
        data = bl.load("set")
        return data, list(bl.Loader(data, bl.Sequential(2)))

    def check(result, manifest):
        data, batches = result
        assert all(len(column) == manifest["rows"] for column in data.values())
        for batch in batches:
            assert np.isin(batch.get("x", 0), FRAMES).all()
            assert batch.get("r_lengths", np.array([1, 2])).tolist() == [1, 2]

    sizes = ("pad_to", "pad_multiple", "size")
    return hostile.Entry(call, {"manifest": save_every_kind()}, check, sizes)


def test_each_value_of_a_manifest_spoilt():
    hostile.survives_each_fault(manifest_entry())
