import gzip
import re
import struct
from itertools import count, takewhile

import numpy as np
import pytest

from batchloom.compat.speech import DataReadStream
from batchloom.io import read_htk, read_kaldi
from support import assert_same

kaldi = pytest.importorskip("kaldi_native_io")

MATRICES = {f"utt{n}": np.arange(3.0 * n, dtype="f4").reshape(n, 3) / 4 for n in (2, 9, 1)}
LABELS = {key: list(range(len(matrix))) for key, matrix in MATRICES.items()}
CONTENTS = {
    "FloatMatrix": MATRICES,
    "Int32Vector": LABELS,
    "Posterior": {key: [[(label, 1.0)] for label in labels] for key, labels in LABELS.items()},
}


def write(folder, kind="FloatMatrix", form="ark,scp", contents=None):
    ark, scp = folder / f"{kind}.ark", folder / f"{kind}.scp"
    with getattr(kaldi, f"{kind}Writer")(f"{form}:{ark},{scp}") as writer:
        for key, value in (contents or CONTENTS[kind]).items():
            writer.write(key, value)
    return ark, scp


def as_dict(result):
    return {key: sequence.tolist() for key, sequence in zip(*result, strict=True)}


def expected(kind):
    return {key: m.tolist() for key, m in MATRICES.items()} if kind == "FloatMatrix" else LABELS


@pytest.mark.parametrize("kind", CONTENTS)
@pytest.mark.parametrize("form", ["ark,scp", "ark,t,scp"])
def test_every_form_reads_alike(tmp_path, kind, form):
    ark, scp = write(tmp_path, kind, form)
    packed, messy = tmp_path / "a b|.gz", tmp_path / "list"
    packed.write_bytes(gzip.compress(ark.read_bytes()))
    messy.write_bytes(
        b"\xef\xbb\xbf"
        + scp.read_bytes().replace(b"\n", b" \r\n\r\n").replace(bytes(ark), packed.name.encode())
    )
    for name in (ark, scp, packed, f"ark,s,cs:{ark}", f"scp:{messy}"):
        assert as_dict(read_kaldi(name)) == expected(kind)


def ends_like_a_line_of_labels(data):
    return re.search(rb"(?m)^\w+(( \d+)+|( \[ \d+ 1 \])+) ?\Z", data) is not None


@pytest.mark.parametrize("kind", CONTENTS)
@pytest.mark.parametrize("form", ["ark,scp", "ark,t,scp"])
def test_an_archive_cut_anywhere_but_between_records_is_an_error(tmp_path, kind, form):
    ark, scp = write(tmp_path, kind, form)
    whole, keys = ark.read_bytes(), list(MATRICES)
    ends = [whole.index(key.encode()) for key in keys[1:]] + [len(whole)]
    if kind == "FloatMatrix" and ",t," in form:  # a matrix is whole at its bracket
        ends = [end - missing for end in ends for missing in (0, 1)]
    for size in range(len(whole)):
        ark.write_bytes(whole[:size])
        if kind != "FloatMatrix" and ",t," in form and ends_like_a_line_of_labels(whole[:size]):
            continue  # see the next test
        for name in (ark, scp):
            if size in ends and (name == ark or size >= len(whole) - 1):
                assert as_dict(read_kaldi(name)).items() <= expected(kind).items()
                continue
            with pytest.raises(OSError, match=name.name):
                # A posterior that is cut in its first record can be a whole record of another kind.
                read_kaldi(name, kind="posterior" if kind == "Posterior" else None)


@pytest.mark.parametrize("kind", ["Int32Vector", "Posterior"])
def test_text_labels_cut_between_two_frames_are_refused(tmp_path, kind):
    ark, _ = write(tmp_path, kind, "ark,t,scp")
    whole = ark.read_bytes()
    cuts = [whole[:size] for size in range(whole.index(b"\n") + 1, len(whole))]
    for data in filter(ends_like_a_line_of_labels, cuts):
        ark.write_bytes(data)
        with pytest.raises(OSError, match=r"cut short .* has no newline; add one"):
            read_kaldi(ark)
    ark.write_bytes(data + b"\n")
    assert as_dict(read_kaldi(ark)) == LABELS


@pytest.mark.parametrize("method", ["kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"])
def test_compressed_archives(tmp_path, method):
    with kaldi.CompressedMatrixWriter(f"ark:{tmp_path}/a.ark") as writer:
        writer.write("one", MATRICES["utt9"], method=getattr(kaldi.CompressionMethod, method))
    np.testing.assert_allclose(read_kaldi(tmp_path / "a.ark")[1][0], MATRICES["utt9"], atol=0.05)
    (tmp_path / "a.ark").write_bytes((tmp_path / "a.ark").read_bytes() + b"t")
    with pytest.raises(OSError, match="after the key 'one'"):
        read_kaldi(tmp_path / "a.ark")


def test_label_counts_in_one_column_and_a_key_in_two_entries(tmp_path):
    write(tmp_path, contents={"label_mean": np.ones((5, 1), "f4")})
    (tmp_path / "list").write_text("NO_FEATURE_TRANSFORM scp:FloatMatrix.scp\n" * 2)
    with pytest.warns(UserWarning, match="repeats the key 'label_mean'"):
        found = read_all(
            {"lst_file": tmp_path / "list", "file_format": "kaldi", "has_labels": False}, 5
        )
    assert found[0] == ([[1]] * 5, None, "label_mean")


def test_a_long_load_shows_progress_on_a_terminal(tmp_path, monkeypatch, capsys):
    ark, _ = write(tmp_path)
    monkeypatch.setattr("time.monotonic", count().__next__)
    read_kaldi(ark)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    read_kaldi(ark)
    assert "3 utterances" in capsys.readouterr().err


def test_the_error_names_the_last_good_key(tmp_path):
    ark, scp = write(tmp_path)
    ark.write_bytes(ark.read_bytes()[:-3])
    for name in (ark, scp):
        with pytest.raises(
            OSError, match=f"{name.name} is cut short or corrupt after the key 'utt9'"
        ):
            read_kaldi(name)


def test_nothing_runs_as_a_command_unless_allowed(tmp_path):
    ark, scp = write(tmp_path)
    single, witness = tmp_path / "one.mat", tmp_path / "ran"
    single.write_bytes(ark.read_bytes()[5:])
    scp.write_text(f"key touch {witness}; cat {single} | \n")
    for name in (scp, f"ark:touch {witness}; cat {ark} |"):
        with pytest.raises(ValueError, match="allow_pipes=True"):
            read_kaldi(name)
        assert not witness.exists()
        assert read_kaldi(name, allow_pipes=True)[1][0].tolist() == MATRICES["utt2"].tolist()
        witness.unlink()
    with pytest.raises(OSError, match="ended with status 3"):
        read_kaldi(f"ark:cat {ark}; exit 3 |", allow_pipes=True)


def test_ranges_and_repeated_keys(tmp_path):
    _, scp = write(tmp_path)
    line = scp.read_text().splitlines()[1]
    scp.write_text(f"{line}[2:4,1:2]\n{line}[:,0:1]\n")
    with pytest.warns(UserWarning, match="repeats the key 'utt9'"):
        _, features = read_kaldi(scp)
    assert_same(list(features), [MATRICES["utt9"][2:5, 1:], MATRICES["utt9"][:, :2]])
    scp.write_text(f"{line}[5:99]\n")
    with pytest.raises(ValueError, match=r"\[5:99\] does not fit the shape \(9, 3\)"):
        read_kaldi(scp)
    scp.write_text(f"{line}\n\nlonely\n")
    with pytest.raises(ValueError, match="line 3 of"):
        read_kaldi(scp)


def test_soft_posteriors(tmp_path):
    ark, _ = write(
        tmp_path,
        "Posterior",
        contents={"e": [], "a": [[(3, 0.25), (4, 0.75)]], "b": [[(1, 1.0)], []]},
    )
    with pytest.raises(ValueError, match=r"'a' is not one label.*soft=True"):
        read_kaldi(ark)
    assert as_dict(read_kaldi(ark, soft=True)) == {
        "e": [],
        "a": [[[3, 0.25], [4, 0.75]]],
        "b": [[[1, 1], [0, 0]], [[0, 0], [0, 0]]],
    }


def text_matrices(path):
    records = [record.partition("[") for record in path.read_text().split("]")[:-1]]
    return {key.strip(): np.loadtxt(body.splitlines(), "f4") for key, _, body in records}


def test_real_kaldi_files(reference, tmp_path):
    folder = reference / "data/speech/kaldi/tests/data"
    text = text_matrices(folder / "feats_ascii.ark")
    assert as_dict(read_kaldi(folder / "feats_ascii.ark")) == {
        k: m.tolist() for k, m in text.items()
    }
    binary, compressed = (
        as_dict(read_kaldi(folder / name)) for name in ("feats.ark", "feats_compressed.ark")
    )
    assert binary.keys() == compressed.keys() >= text.keys()
    for key, matrix in text.items():
        np.testing.assert_allclose(binary[key], matrix, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(compressed[key], matrix, atol=0.01 * np.ptp(matrix))
    lines = [line.split() for line in (folder / "ali_ascii.ark").read_text().splitlines()]
    for name in ("ali.ark", "ali_ascii.ark"):
        assert as_dict(read_kaldi(folder / name)) == {
            key: list(map(int, rest)) for key, *rest in lines
        }
    with pytest.raises(ValueError, match=r"slice2' have the shape \(6,\)"):
        read_kaldi(folder / "feats_ascii.scp")

    keys, features = read_kaldi(reference / "data/speech/librispeech/feats.scp")
    counts = (reference / "data/speech/librispeech/utt2num_frames").read_text().split()
    assert (keys, features.lengths.tolist()) == (counts[::2], list(map(int, counts[1::2])))


def test_real_htk_files(reference):
    for path in sorted(reference.glob("data/speech/htk/*")):
        keys, features = read_htk([path])
        with kaldi.SequentialHtkMatrixReader(f"scp:echo key {path} |") as reader:
            assert_same(features[0], np.array(reader.value[0]))
        assert (keys, len(features[0])) == ([str(path)], 142)


def write_htk(path, matrix, order=">"):
    header = struct.pack(f"{order}iihh", len(matrix), 100_000, 4 * matrix.shape[1], 9)
    path.write_bytes(header + matrix.astype(f"{order}f4").tobytes())
    return path


def with_checksum(body, order):
    remainder = 0
    for (word,) in struct.iter_unpack(f"{order}H", body):
        remainder = (remainder * 65536 + word) % 36897
    return body + struct.pack(f"{order}H", remainder)


@pytest.mark.parametrize(("order", "name"), [(">", "big"), ("<", "little")])
def test_an_htk_checksum(tmp_path, order, name):
    matrix, path = MATRICES["utt9"] / 7, tmp_path / "a.htk"
    header = struct.pack(f"{order}iihh", 9, 100_000, 12, 9 | 0o10000)
    whole = header + with_checksum(matrix.astype(f"{order}f4").tobytes(), order)
    path.write_bytes(whole)
    assert_same(read_htk(path, byte_order=name)[1][0], matrix)
    for at in range(len(header), len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(OSError, match=r"a\.htk is corrupt: .* checksum"):
            read_htk(path, byte_order=name)


@pytest.mark.parametrize("frames", [0x8B1F, 0x088B1F, 0x685A42])  # as gzip and bzip2 files begin
def test_an_htk_file_that_begins_like_a_compressed_one(tmp_path, frames):
    matrix = np.arange(frames, dtype="f4")[:, None]
    path = write_htk(tmp_path / "a.htk", matrix, "<")
    with pytest.raises(OSError, match="it fits byte_order='little'"):
        read_htk(path)
    assert_same(read_htk(path, byte_order="little")[1][0], matrix)


def test_htk_forms_and_faults(tmp_path):
    matrix, path = MATRICES["utt9"], tmp_path / "a.htk"
    assert_same(read_htk(write_htk(path, matrix, "<"), byte_order="little")[1][0], matrix)
    with pytest.raises(OSError, match=r"a\.htk is cut short, or is not a big-endian"):
        read_htk(path)
    scale_and_bias = np.array([[8] * 3, [5] * 3], ">f4").tobytes()
    body = with_checksum(scale_and_bias + (matrix * 8 - 5).astype(">i2").tobytes(), ">")
    path = tmp_path / "a.htk.gz"
    path.write_bytes(gzip.compress(struct.pack(">iihh", 13, 1, 6, 9 | 0o12000) + body))
    assert_same(read_htk(path)[1][0], matrix)


def read_all(arguments, width=3):
    return rest_of(DataReadStream(arguments, width))


def rest_of(stream):
    records = takewhile(lambda record: record[2], iter(stream.load_next_seq, object()))
    return [(f.tolist(), None if y is None else y.tolist(), key) for f, y, key in records]


@pytest.mark.parametrize("labels", ["Posterior", "Int32Vector"])
@pytest.mark.parametrize("separator", [" ", "  \r\n\r\n"])
def test_a_stream_of_kaldi_files(tmp_path, labels, separator):
    write(tmp_path)
    write(tmp_path, labels, contents={key: CONTENTS[labels][key] for key in ("utt1", "utt2")})
    (tmp_path / "stat").write_bytes(
        np.int32([21812, 1, 3]).tobytes() + np.float32([1, 1, 1, 2, 2, 2]).tobytes()
    )
    (tmp_path / "list").write_bytes(
        f"NO_FEATURE_TRANSFORM scp:FloatMatrix.scp{separator}scp:{labels}.scp\n".encode()
    )
    arguments = {
        "lst_file": tmp_path / "list",
        "file_format": "kaldi",
        "separate_lines": separator != " ",
    }
    found = read_all({**arguments, "offset_labels": True, "train_stat": tmp_path / "stat"})
    assert found == [
        ((2 * m - 2).tolist(), y, k)
        for (k, m), y in zip(MATRICES.items(), [[-1, 0], None, [-1]], strict=True)
    ]
    with pytest.raises(ValueError, match=r"'utt2' has the shape \(2, 3\), but n_ins is 4"):
        read_all(arguments, 4)


def test_a_stream_of_htk_files(tmp_path):
    for key, matrix in MATRICES.items():
        write_htk(tmp_path / key, matrix, "<")
        np.savetxt(tmp_path / f"{key}.lab", LABELS[key], "%d")
    (tmp_path / "list").write_text("".join(f"{key} {key}.lab\n" for key in MATRICES))
    arguments = {"lst_file": tmp_path / "list", "file_format": "htk_little"}
    in_order = read_all({**arguments, "shuffle": "False"})
    assert in_order == [(matrix.tolist(), LABELS[key], key) for key, matrix in MATRICES.items()]
    assert {labels for _, labels, _ in read_all({**arguments, "has_labels": False})} == {None}


@pytest.mark.parametrize("seed", [3, "3"])
def test_each_pass_shuffles_the_list_afresh_from_the_constructor_on(tmp_path, seed):
    for name in "abcdef":
        write_htk(tmp_path / name, MATRICES["utt1"])
    (tmp_path / "list").write_text("\n".join("abcdef"))
    arguments = {"lst_file": tmp_path / "list", "file_format": "htk", "has_labels": "0"}
    stream, random = DataReadStream({**arguments, "seed": seed}, 3), np.random.RandomState(3)
    for _ in range(3):
        assert [name for *_, name in rest_of(stream)] == random.permutation([*"abcdef"]).tolist()
        assert stream.load_next_seq() == (None, None, None)
        stream.initialize_read()


def test_label_files_and_starting_again_after_a_bad_one(tmp_path):
    write_htk(tmp_path / "a", MATRICES["utt2"])
    (tmp_path / "list").write_text("a a.lab")
    stream = DataReadStream({"lst_file": tmp_path / "list", "file_format": "htk"}, 3)
    for bad in ("7.5", "1_0", "sil", "nan", "7,8"):
        (tmp_path / "a.lab").write_text(f"7\n{bad}\n")
        with pytest.raises(
            ValueError, match=rf"line 2 of .*a\.lab must hold integers, not '{bad}'"
        ):
            stream.load_next_seq()
        with pytest.raises(ValueError, match=r"call initialize_read\(\)"):
            stream.load_next_seq()
        stream.initialize_read()
    np.savetxt(tmp_path / "a.lab", [7, 2**31 - 1], header="states")
    assert_same(stream.load_next_seq()[1], np.int32([7, 2**31 - 1]))


@pytest.mark.parametrize(
    ("line", "arguments", "message"),
    [
        ("final.nnet scp:a scp:b", {}, "'final.nnet' is not supported"),
        ("NO_FEATURE_TRANSFORM scp:a", {}, "line 1 .* `features labels`"),
        ("", {"file_format": "bvec"}, "not 'bvec'"),
        ("", {"max_feats": 9}, "not 'max_feats'"),
        ("NO_FEATURE_TRANSFORM scp:a\nark:cat b |", {"separate_lines": True}, "allow_pipes"),
    ],
)
def test_what_a_stream_refuses(tmp_path, line, arguments, message):
    (tmp_path / "list").write_text(line)
    with pytest.raises(ValueError, match=message):
        read_all({"lst_file": tmp_path / "list", "file_format": "kaldi", **arguments})
