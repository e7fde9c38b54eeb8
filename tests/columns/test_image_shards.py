"""Images in tar shards."""

import gzip
import io
import os
import pickle
import tarfile

import numpy as np
import pytest

import batchloom as bl
from pictures import batches_of, crops, encoded, photo
from support import assert_same, snapshots

OPTIONS = {"size": 16, "crop": "random_resized", "dtype": "uint8"}
KINDS = {"jpg": "JPEG", "png": "PNG", "JPEG": "JPEG"}
SAMPLES = [(f"{n:03}", [*KINDS][n % 3], n) for n in range(6)]
FILES = [encoded(photo(30, 40, n), KINDS[extension]) for _, extension, n in SAMPLES]


def write_tar(path, members, **options):
    with tarfile.open(path, "w", **options) as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                info.type, info.linkname = data
                data = b""
            info.size, info.mtime = len(data), 1.5
            tar.addfile(info, io.BytesIO(data))
    return path


def members(rows, folder=""):
    for key, extension, n in SAMPLES[rows]:
        yield f"{folder}{key}.cls", b"%d\n" % (n * 10)
        yield f"{folder}{key}.{extension}", FILES[n]


@pytest.fixture
def shards(tmp_path):
    return [
        write_tar(tmp_path / f"a-{n + 9:02}.tar", members(slice(3 * n, 3 * n + 3))) for n in (0, 1)
    ]


def test_shards_give_images_and_labels(shards, tmp_path):
    expected = crops(FILES, **OPTIONS)
    for source in (shards, f"{tmp_path}/a-{{09..10}}.tar"):
        images = bl.Images(source, **OPTIONS)
        for column in (images, pickle.loads(pickle.dumps(images)), images.replace(view=0)):
            assert_same(batches_of(column), expected)
            assert_same(column.labels, np.arange(0, 60, 10))
    bl.save(tmp_path / "set", {"x": images})
    assert_same(batches_of(bl.load(tmp_path / "set")["x"]), expected)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_as_people_make_it(tmp_path, form):
    folder = "./v1.0/" + "dög" * 25 + "/"
    own = sorted(members(slice(3), folder), key=lambda member: member[0][-3:])  # apart
    others = [("README.md", b"x"), ("LICENSE", b"x"), (f"{folder}._000.jpg", b"x")]
    others += [("v1.0", (tarfile.DIRTYPE, "")), ("a.jpg", FILES[3]), ("a.cls", b"7")]
    others += [("b.jpg", (tarfile.LNKTYPE, "a.jpg")), ("b.cls", (tarfile.LNKTYPE, "a.cls"))]
    images = bl.Images(write_tar(tmp_path / "a.tar", own + others, format=form), **OPTIONS)
    assert images.labels.tolist() == [20, 0, 10, 7, 7]
    assert_same(batches_of(images), crops([FILES[n] for n in (2, 0, 1, 3, 3)], **OPTIONS))


def test_what_webdataset_passes_over_and_its_patterns(tmp_path, caplog):
    others = [("__meta__/about.jpg", FILES[0]), ("latest.jpg", (tarfile.SYMTYPE, "000.jpg"))]
    write_tar(tmp_path / "s-a.tar", [*others, *members(slice(2))])
    write_tar(tmp_path / "s-b.tar", members(slice(2, 3)))
    for pattern in ("{0}/s-{{a,b}}.tar", "{0}/s-a.tar::{0}/s-b.tar", "{0}/s-*.tar"):
        assert bl.io.read(pattern.format(tmp_path))["cls"].tolist() == [0, 10, 20]
        assert bl.Images(pattern.format(tmp_path), size=8).labels.tolist() == [0, 10, 20]
    assert "leaves out the link latest.jpg" in caplog.text


def test_names_with_dots_are_not_taken_for_one_sample(tmp_path):
    names = ["cat.0.jpg", "cat.1.jpg", "dog.0.jpg", "dog.1.jpg"]
    path = write_tar(tmp_path / "a.tar", [(name, FILES[0]) for name in names])
    for reader in (bl.io.read, lambda path: bl.Images(path, size=8)):
        with pytest.raises(ValueError, match=r"first dot.*cat\.0\.jpg.*without those dots"):
            reader(path)
    write_tar(path, [(name.replace(".", "-", 1), FILES[0]) for name in names])
    assert len(bl.io.read(path)["jpg"]) == 4


def test_read_names_what_it_does_not_take(shards, tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    with pytest.raises(ValueError, match=r"a\.csv"):
        bl.io.read([*shards, tmp_path / "a.csv"])
    with pytest.raises(ValueError, match="empty"):
        bl.io.read([])
    with pytest.raises(TypeError, match=r"as in \['cls'\]"):
        bl.io.read(shards, columns="cls")


def test_each_kind_of_file_becomes_a_column(tmp_path, shards):
    parts = {"jpg": FILES[0], "seg.png": FILES[1], "txt": "é".encode(), "json": b"[1]", "x": b"\0"}
    path = write_tar(tmp_path / "b.tar", [(f"{k}.{e}", d) for k in "ab" for e, d in parts.items()])
    with pytest.raises(ValueError, match=r"several image files, jpg and seg.png; batchloom.io"):
        bl.Images(path, size=8)
    columns = bl.io.read(path)
    columns["seg.png"] = columns["seg.png"].replace(**OPTIONS)
    (batch,) = bl.Loader(columns, bl.Sequential(2))
    assert batch.pop("jpg").shape == (2, 3, 224, 224)
    assert_same(batch.pop("seg.png"), crops([FILES[1]] * 2, **OPTIONS))
    assert batch == {"__key__": ["a", "b"], "txt": ["é"] * 2, "json": [[1]] * 2, "x": [b"\0"] * 2}

    assert list(bl.io.read(shards)) == ["__key__", "image", "cls"]
    assert bl.io.read(shards, columns=["cls"])["cls"].tolist() == [0, 10, 20, 30, 40, 50]
    with pytest.raises(ValueError, match="no column 'label', but '__key__', 'image', 'cls'"):
        bl.io.read(shards, columns=["label"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged or not a tar"),
        (lambda data: b"nonsense" * 999, "damaged or not a tar"),
        (lambda data: data[:3700], "damaged"),  # in an image
        (lambda data: data[:2048], "cut short or damaged at byte 2,048"),  # between two members
        (lambda data: data[:2048] + b"x" + data[2049:], "damaged at byte 2,048"),
        (lambda data: data[:2048] + bytes(512) + data[2560:], "damaged at byte 2,048"),
        (gzip.compress, "it is compressed; decompress it"),
    ],
)
def test_a_damaged_tar_is_refused_by_name(shards, damage, message):
    shards[1].write_bytes(damage(shards[1].read_bytes()))
    with pytest.raises(OSError, match=f"cannot read {shards[1]}.*{message}"):
        bl.Images(shards, size=8)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ([("b.cls", b"1")], "the sample b in .* has no image file"),
        ([("b.jpg", (tarfile.SYMTYPE, "x")), ("b.cls", b"1")], "the sample b in .* has no image"),
        ([("b.jpg", FILES[0])], "the sample b in .* has no cls file"),
        ([("b.jpg", FILES[0]), ("b.cls", b"dog")], r"cannot read b\.cls in .*dog"),
        ([("b.jpg", (tarfile.FIFOTYPE, ""))], r"b\.jpg in .* not a plain file"),
    ],
)
def test_a_sample_is_never_dropped(tmp_path, own, message):
    with pytest.raises((OSError, ValueError), match=message):
        bl.Images(write_tar(tmp_path / "a.tar", [*members(slice(1)), *own]), size=8)


def _overwrite(path):
    path.write_bytes(path.read_bytes().replace(FILES[2], bytes(len(FILES[2]))))


def _cut(path):
    os.truncate(path, path.read_bytes().index(FILES[2]) + 100)


def _rename(path):
    write_tar(path, [(name.replace("002", "020"), data) for name, data in members(slice(3))])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_overwrite, r"002\.JPEG in .*a-09\.tar: it is damaged"),
        (_cut, r"002\.JPEG in .*a-09\.tar: the tar has been cut short"),
        (_rename, r"the member at byte \d+ of .*a-09\.tar: .* changed"),
    ],
)
def test_damage_during_a_pass_is_named_and_the_pass_goes_on(shards, damage, message):
    loader = bl.Loader({"x": bl.Images(shards, size=8)}, bl.Sequential(1), threads=3)
    expected = snapshots(loader)
    damage(shards[0])
    batches = iter(loader)
    next(batches), next(batches)
    with pytest.raises(OSError, match=message):
        next(batches)
    assert snapshots(batches) == expected[3:]
