import io
import os
import pickle
import re
import tarfile
from contextlib import suppress

import numpy as np
import pytest

import batchloom as bl
from recordings import RATE, decoded, encoded, noise, soundfile, written
from remedies import advises
from support import run_python

LENGTHS = [801, 40, 1999, 1203, 7, 1600, 333, 950]
CLIPS = [noise(frames) for frames in LENGTHS]
ROUNDED = np.round(np.array(LENGTHS) / RATE, 2)
PLANS = [
    bl.Shuffled(3),
    bl.Buckets(max_tokens=4000),
    bl.Buckets(2, boundaries=[500, 2000], pad_to="boundary"),
    *(bl.Buckets(max_tokens=900, overlong=each) for each in ("skip", "truncate", "crop", "split")),
    bl.Packed(2, 2048),
    bl.Chunks(2, 500),
    bl.Lanes(3, 400),
    bl.Windows(4, 300, stride=250, short="pad"),
    bl.Buckets(2, mix=[1, 3], num_batches=5),
]
PADDINGS = [{}, {"shift": 1, "mask": True, "pad_value": -1, "time_major": True, "pad_multiple": 4}]


@pytest.fixture
def paths(tmp_path):
    return written(tmp_path / "clips", CLIPS)


def batches(column, plan=None, **options):
    return list(bl.Loader({"x": column}, plan or bl.Sequential(99), **options))


def assert_rows(column, expected):
    (batch,) = batches(column)
    assert batch["x_lengths"].tolist() == list(map(len, expected))
    for row, clip in enumerate(expected):
        np.testing.assert_array_equal(batch["x"][row, : len(clip)], clip)
        np.testing.assert_array_equal(column[row], clip, strict=True)
        assert not batch["x"][row, len(clip) :].any()


@pytest.mark.parametrize("plan", PLANS, ids=repr)
@pytest.mark.parametrize("padding", PADDINGS, ids=["plain", "options"])
@pytest.mark.parametrize("channels", [1, 2])
def test_every_plan_gives_the_batches_of_ragged(tmp_path, plan, padding, channels):
    if padding and isinstance(plan, bl.Packed):  # which cannot be time-major
        padding = {**padding, "time_major": False}
    clips = [noise(frames, channels) for frames in LENGTHS]
    paths = written(tmp_path, clips)
    columns = (
        bl.Concat([bl.Audio(paths[:3], **padding), bl.Audio(paths[3:], **padding)]),
        bl.Concat([bl.Ragged.from_list(each, **padding) for each in (clips[:3], clips[3:])]),
    )
    for options in {"threads": 1}, {"threads": 3, "static": True}, {"rank": 1, "world_size": 3}:
        ours, theirs = (
            bl.Loader({"x": each}, plan, rows=[0, 2, 2, 3, 5, 7], **options) for each in columns
        )
        assert (str(ours.report()), ours.spec()) == (str(theirs.report()), theirs.spec())
        np.testing.assert_equal(list(ours), list(theirs))
        np.testing.assert_equal(list(pickle.loads(pickle.dumps(ours))), list(theirs))


def in_tar(path, files):
    with tarfile.open(path, "w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "opus", "ogg"])
@pytest.mark.parametrize("source", ["paths", "bytes", "arrow", "objects", "tar"])
def test_each_format_from_each_source(tmp_path, kind, source):
    paths = written(tmp_path, CLIPS[:3], kind)
    given = files = [path.read_bytes() for path in paths]
    if source == "paths":
        given = paths
    elif source == "arrow":
        given = pytest.importorskip("pyarrow").array([b"", *files])[1:]
    elif source == "objects":
        given = bl.Objects(files)
    elif source == "tar":
        given = in_tar(tmp_path / "a.tar", {p.name: p.read_bytes() for p in paths})
    column, expected = bl.Audio(given), list(map(decoded, files))
    bl.save(tmp_path / "saved", {"x": column})
    for each in column, pickle.loads(pickle.dumps(column)), bl.load(tmp_path / "saved")["x"]:
        assert each.lengths.tolist() == LENGTHS[:3]
        for row, clip in enumerate(expected):  # an MP3 decoder rounds otherwise after a seek
            np.testing.assert_allclose(each[row], clip, rtol=0, atol=1e-6 * (kind == "mp3"))
    (values,) = (tmp_path / "saved").glob("*values.npy")
    assert np.load(values).tobytes() == b"".join(files)


def test_a_column_of_hugging_face_has_its_features_rate(tmp_path, paths):
    datasets, arrow = pytest.importorskip("datasets"), pytest.importorskip("pyarrow")
    rows = [{"bytes": encoded(CLIPS[0]), "path": None}, {"bytes": None, "path": str(paths[1])}]
    dataset = datasets.Dataset(arrow.table({"sound": rows})).cast_column("sound", datasets.Audio())
    assert_rows(bl.Audio(dataset.select([1, 0])["sound"]), CLIPS[1::-1])
    with advises("give it as Audio(table['sound'])"):
        bl.from_arrow(dataset)
    dataset = dataset.cast_column("sound", datasets.Audio(sampling_rate=2 * RATE))
    assert bl.Audio(dataset["sound"]).lengths.tolist() == [1602, 80]
    dataset.to_parquet(tmp_path / "a.parquet")
    assert bl.io.read(tmp_path / "a.parquet")["sound"].lengths.tolist() == [1602, 80]
    stored = bl.io.read(tmp_path / "a.parquet", columns=["sound.bytes"])
    assert stored["sound.bytes"][0] == rows[0]["bytes"]


def test_a_data_set_that_was_shuffled_or_filtered(tmp_path, paths):
    datasets = pytest.importorskip("datasets")
    files, rows = list(map(encoded, CLIPS)), [5, 0, 5, 7]
    for stored in files, [*files, None], list(map(str, paths)):
        column = bl.Audio(datasets.Dataset.from_dict({"x": stored}).select(rows)["x"])
        bl.save(tmp_path / "saved", {"x": column}, overwrite=True)
        for each in column, pickle.loads(pickle.dumps(column)), bl.load(tmp_path / "saved")["x"]:
            assert_rows(each, [CLIPS[row] for row in rows])
        assert len(pickle.dumps(column)) < 2 * sum(map(len, files))
    assert column.paths == [stored[row] for row in rows]


@pytest.mark.parametrize("rows", [[4, 1, 2], [*range(8), 5, 0]])
def test_a_data_set_with_fewer_or_more_rows_than_it_stores_goes_by_shard(rows):
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"x": list(map(encoded, CLIPS))}).select(rows)
    loader = bl.Loader({"x": bl.Audio(dataset["x"])}, bl.ByShard(bl.Sequential(4)))
    assert [n for batch in loader for n in batch["x_lengths"]] == [LENGTHS[row] for row in rows]


def test_more_frames_than_one_ragged_holds():
    files = [encoded(noise(800))] * 2**14
    durations = np.full(len(files), 2.0**19)  # of the rows that are neither checked nor read
    durations[:: len(files) // 16 + 1] = durations[-1] = 0.1
    column = bl.Audio(files, durations=durations)
    (batch,) = batches(column, rows=[0, len(files) - 1])
    np.testing.assert_array_equal(batch["x"][:, :800], [noise(800)] * 2)


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000])
def test_resampling_and_mixing_down(rate):
    soxr = pytest.importorskip("soxr")
    clips = [noise(frames, 2) for frames in (9001, 1, 0, 20_000)]
    column = bl.Audio([encoded(clip, "wav", rate) for clip in clips], sample_rate=16_000, mono=True)
    expected = [soxr.resample(clip.mean(axis=1), rate, 16_000) for clip in clips]
    assert_rows(column, expected)
    for batch in batches(
        column, bl.Windows(4, 500, stride=1234, short="drop"), index=True, threads=3
    ):
        for crop, row, start in zip(batch["x"], batch["index"], batch["start"], strict=True):
            np.testing.assert_allclose(crop, expected[row][start : start + 500], rtol=0, atol=2e-6)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "ogg"])
def test_a_crop_is_a_slice_of_the_whole(kind):
    # At a low rate of bits, an MP3 frame needs the most of those before it.
    low = {"bitrate_mode": "CONSTANT", "compression_level": 0.95} if kind == "mp3" else {}
    data = encoded(noise(60_000), kind, 16_000, **low)
    whole = decoded(data)
    for batch in batches(bl.Audio([data]), bl.Windows(4, 900, stride=5003)):
        for crop, start in zip(batch["x"], batch["start"], strict=True):
            np.testing.assert_allclose(crop, whole[start : start + 900], rtol=0, atol=1e-6)


def test_a_crop_of_a_format_that_cannot_seek():
    data = encoded(noise(4000), "wav", subtype="GSM610")
    (batch,) = batches(bl.Audio([data]), bl.Windows(2, 300, stride=3000, shuffle=False))
    np.testing.assert_array_equal(batch["x"][1], decoded(data)[3000:3300])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux")  # noqa: PTH110
@pytest.mark.parametrize("tarred", [False, True])
def test_a_crop_reads_only_its_frames(tmp_path, tarred):
    def bytes_read():
        with open("/proc/self/io") as counts:  # noqa: PTH123
            return int(counts.readline().split()[1])

    clip = noise(1_500_000)
    (path,) = written(tmp_path, [clip])
    source = in_tar(tmp_path / "a.tar", {"a.flac": path.read_bytes()}) if tarred else [path]
    plan = bl.Buckets(max_tokens=1000, overlong="crop")
    loader = bl.Loader({"x": bl.Audio(source)}, plan)
    list(loader)
    before = bytes_read()
    (batch,) = loader
    assert bytes_read() - before < path.stat().st_size / 10
    np.testing.assert_array_equal(batch["x"][0], clip[batch["start"][0] :][:1000])


@pytest.mark.parametrize("durations", [ROUNDED, np.array(LENGTHS) // 80 / 100, ROUNDED + 0.09])
def test_rounded_durations_give_whole_clips_and_true_lengths(paths, durations):
    column = bl.Audio(paths, durations=durations, mask=True)
    assert_rows(column, CLIPS)
    for batch in batches(column, bl.Buckets(max_tokens=4000), index=True, static=True):
        assert batch["x"].size <= 4000
        assert batch["x_mask"].sum(axis=1).tolist() == batch["x_lengths"].tolist()
        real = batch["index"][batch["valid"]]
        assert batch["x_lengths"][batch["valid"]].tolist() == [LENGTHS[row] for row in real]


@pytest.mark.parametrize(
    ("plan", "padding"),
    [
        *((plan, {}) for plan in PLANS[4:-1]),
        (PLANS[0], {"pad_side": "left"}),
        (PLANS[0], {"shift": 2}),
    ],
    ids=repr,
)
def test_what_needs_true_lengths_gets_them(paths, plan, padding):
    found = batches(bl.Audio(paths, durations=ROUNDED, **padding), plan)
    np.testing.assert_equal(found, batches(bl.Ragged.from_list(CLIPS, **padding), plan))


@pytest.mark.parametrize("others", [0, 99])
@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_true_lengths_decide_which_rows_fit_a_limit(others, rate):
    pytest.importorskip("soxr")
    files = [encoded(noise(frames)) for frames in (2400, 2399, 2000, 2401)]
    files, durations = files + [encoded(noise(80))] * others, [0.3] * 4 + [0.01] * others
    column = bl.Audio(files, durations=durations, sample_rate=rate)
    options = {"boundaries": [limit := rate * 3 // 10], "pad_to": "boundary"}
    loader = bl.Loader({"x": column}, bl.Buckets(200, overlong="skip", **options), index=True)
    for (batch,) in loader, pickle.loads(pickle.dumps(loader)):
        assert set(range(len(files))) - set(batch["index"]) == {3}
        assert batch["x"].shape[1] == batch["x_lengths"].max() == limit
    assert len(batches(column, bl.Buckets(1, **options), rows=[0, 1, 2])) == 3


@pytest.mark.parametrize("change", [-0.02, 0.12])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_wrong_duration_fails_its_batch_alone(paths, change, threads):
    durations = np.tile(ROUNDED, 8)
    durations[2] += change
    column = bl.Audio(paths * 8, durations=durations)
    found = iter(bl.Loader({"x": column}, bl.Sequential(2), threads=threads))
    next(found)
    with advises("correct that, or have the headers read with replace(durations=None)"):
        next(found)
    assert next(found)["x_lengths"].tolist() == LENGTHS[4:6]
    assert_rows(column.replace(durations=None), CLIPS * 8)


def test_durations_in_another_unit_are_refused_before_the_first_batch(paths):
    with pytest.raises(ValueError, match=r"0\.flac lasts 0\.100 seconds, but .* row 0 is 100;"):
        bl.Loader({"x": bl.Audio(paths, durations=ROUNDED * 1000)}, bl.Shuffled(2))


@pytest.mark.parametrize("durations", [None, [0.1] * 40])
def test_recordings_that_differ(durations):
    pytest.importorskip("soxr")
    for odd, advice, options in [
        (
            encoded(noise(1600), rate=16_000),
            "resample them with replace(sample_rate=...)",
            {"sample_rate": RATE},
        ),
        (encoded(noise(800, 2)), "mix them down with replace(mono=True)", {"mono": True}),
    ]:
        column = bl.Audio([encoded(noise(800))] * 38 + [odd] * 2, durations=durations)
        with advises(advice):
            batches(column)
        assert batches(column.replace(**options))[0]["x_lengths"].tolist() == [800] * 40


def test_parts_that_differ():
    parts = [bl.Audio([encoded(noise(80), rate=rate)]) for rate in (8000, 16_000)]
    with pytest.raises(ValueError, match=r"has a sample rate of 16000, but .* has 8000"):
        batches(bl.Concat(parts))


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "opus", "ogg"])
@pytest.mark.parametrize("durations", [None, [5]])
def test_a_cut_file_is_never_a_shorter_clip(kind, durations):
    data = encoded(noise(5 * RATE), kind)
    with pytest.raises(OSError, match=r"row 0 is (cut short|damaged)"):
        batches(bl.Audio([data[: len(data) * 3 // 4]], durations=durations))


@pytest.mark.parametrize("kind", ["opus", "ogg"])
def test_a_damaged_page_is_never_left_out(kind):
    data = encoded(noise(8 * RATE), kind)
    whole, crops = decoded(data), bl.Windows(1, 3000, stride=25_000)
    np.testing.assert_array_equal(bl.Audio([data + b"TAG" + bytes(125)])[0], whole)
    for page in list(re.finditer(b"OggS", data))[2:]:
        damaged = bytearray(data)
        damaged[page.start() + 99] ^= 1
        with pytest.raises(OSError, match=r"row 0 is (cut short|damaged)"):
            batches(bl.Audio([damaged]))
        with suppress(OSError):
            for batch in bl.Loader({"x": bl.Audio([damaged])}, crops):
                expected = whole[batch["start"][0] :][:3000]
                np.testing.assert_allclose(batch["x"][0], expected, atol=0.01)


def without_first_frame(mp3):
    """An MP3 file that does not state its length."""
    return mp3[mp3.index(mp3[:2], 50) :]


def test_an_mp3_that_does_not_state_its_length():
    constant = {"bitrate_mode": "CONSTANT", "compression_level": 0.8}
    data = without_first_frame(encoded(noise(50_000), "mp3", 44_100, **constant))
    whole = decoded(data)
    assert 50_000 < len(whole) < soundfile.info(io.BytesIO(data)).frames
    for durations in None, [len(whole) / 44_100]:
        np.testing.assert_allclose(bl.Audio([data], durations=durations)[0], whole, atol=1e-6)
    data = without_first_frame(encoded(np.r_[noise(3000), np.zeros(50_000)], "mp3", 44_100))
    assert len(decoded(data)) < 50_000
    with pytest.raises(OSError, match="does not state its length"):
        batches(bl.Audio([data]))


@pytest.mark.parametrize("kind", ["mp3", "opus", "ogg"])
def test_files_that_were_joined_byte_for_byte(kind):
    with advises("convert it to FLAC"):
        batches(bl.Audio([encoded(noise(9000), kind) + encoded(noise(20_000), kind)]))


def test_an_mp3_with_tags():
    data = encoded(noise(9000), "mp3")
    tagged = b"ID3\3\0\0\0\0\x10\0" + bytes(2048) + data + b"TAG" + bytes(125)
    np.testing.assert_allclose(bl.Audio([tagged])[0], decoded(data), atol=1e-6)


def test_files_that_change(tmp_path, paths):
    tar = in_tar(tmp_path / "a.tar", {"a.flac": encoded(CLIPS[0])})
    bl.save(tmp_path / "saved", {"x": bl.Audio(paths)})
    columns = (
        bl.Audio(paths[:1]),
        bl.Audio(paths[1:]),
        bl.Audio(tar),
        bl.load(tmp_path / "saved")["x"],
    )
    loaders = [bl.Loader({"x": each}, bl.Sequential(9)) for each in columns]
    paths[0].write_bytes(encoded(noise(802)))
    paths[1].unlink()
    in_tar(tar, {"b.flac": encoded(CLIPS[0])})
    os.truncate(next((tmp_path / "saved").glob("*values.npy")), 0)
    messages = r"0\.flac has changed", r"1\.flac", r"a\.tar has been cut short or changed", "values"
    for loader, message in zip(loaders, messages, strict=True):
        with pytest.raises(OSError, match=message):
            list(loader)


@pytest.mark.parametrize(
    ("sources", "options", "error", "message"),
    [
        ("clips", {}, TypeError, "for a folder, use io.read"),
        (np.zeros((2, 9)), {}, TypeError, "for samples, use Ragged"),
        (["a.wav", 3], {}, TypeError, "row 1 holds 3"),
        (["a.wav"], {"durations": [1, 2]}, ValueError, "for each of the 1 recordings"),
        (["a.wav"], {"durations": ["1"]}, ValueError, "a number of seconds"),
        (["a.wav"], {"durations": [np.nan]}, ValueError, "duration of row 0 is nan"),
        (["a.wav"], {"sample_rate": 0}, ValueError, "sample_rate must be at least 1"),
        (["a.wav"], {"mono": "yes"}, TypeError, "mono must be True or False"),
        (["a.wav"], {"pad_multiple": 0}, ValueError, "pad_multiple"),
        ([b"\0 no sound"], {}, OSError, "row 0 is damaged, or not WAV"),
    ],
)
def test_bad_arguments(sources, options, error, message):
    with pytest.raises(error, match=message):
        batches(bl.Audio(sources, **options))


def test_no_rows(tmp_path):
    bl.save(tmp_path / "saved", {"x": bl.Audio([])})
    assert batches(bl.Audio([], durations=[])) == batches(bl.load(tmp_path / "saved")["x"]) == []


def test_a_loader_is_dropped_while_soundfile_opens_a_file(paths):
    """The garbage collector may do that, and then waits for the loader's threads."""
    program = """
import sys, soundfile, batchloom as bl
audio = bl.Audio(sys.argv[1:] * 50)
with soundfile.SoundFile._sf_error_lock:
    batches = iter(bl.Loader({"x": audio}, bl.Sequential(4), threads=3))
    print(len(next(batches)["x"]))
    del batches
"""
    assert run_python("-c", program, *paths).split() == ["4"]


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_of_any_type_belongs_to_its_batch(monkeypatch, threads):
    soxr = pytest.importorskip("soxr")
    monkeypatch.setattr(soxr, "resample", lambda *_: 1 / 0)
    files = [encoded(CLIPS[0], rate=rate) for rate in (RATE, 16_000, RATE)]
    column = bl.Audio(files, sample_rate=RATE)
    found = iter(bl.Loader({"x": column}, bl.Sequential(1), threads=threads))
    next(found)
    with pytest.raises(ZeroDivisionError):
        next(found)
    np.testing.assert_array_equal(next(found)["x"][0], CLIPS[0])


def test_an_interrupt_a_fork_and_the_exit_while_threads_decode():
    program = """
import io, os, signal, numpy as np, soundfile, batchloom as bl
soundfile.write(file := io.BytesIO(), np.random.rand(40_000) - 0.5, 8000, format="FLAC")
audio = bl.Audio([file.getvalue()] * 10**5, durations=[5] * 10**5)
batches = iter(bl.Loader({"x": audio}, bl.Sequential(4), threads=3))
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(5):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        for batch in batches:
            assert (batch["x"][:, :40_000] == audio[0]).all()
    except KeyboardInterrupt:
        pass
next(batches)
with soundfile.SoundFile._sf_error_lock:
    if not os.fork():
        os._exit(len(next(batches)["x"]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
next(batches)
"""
    assert run_python("-c", program).split() == ["4"]
