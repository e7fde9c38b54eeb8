"""Encoded images in memory, their modes, and the cache."""

import pickle
import struct

import numpy as np
import pytest

import batchloom as bl
from pictures import Image, batches_of, centre, crops, decoded, encoded, photo
from support import assert_same

ImageFile = pytest.importorskip("PIL.ImageFile")

OPTIONS = {"size": (20, 24), "crop": "random_resized", "flip": True}
FILES = [
    encoded(photo(40 + n, 70 - n, n), kind)
    for n, kind in enumerate(["JPEG", "PNG", "BMP", "JPEG", "TIFF", "PPM"])
]

needs_libjpeg = pytest.mark.skipif(bl.build_config()["jpeg"] == "Pillow", reason="no libjpeg")


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / str(number) for number in range(len(FILES))]
    for path, file in zip(paths, FILES, strict=True):
        path.write_bytes(file)
    return paths


def ragged(files):
    return bl.Ragged.from_list([np.frombuffer(file, "u1") for file in files])


def arrow(values, kind=None):
    pa = pytest.importorskip("pyarrow")
    chunks = [values[:2], [], [values[0], *values[2:]]]
    kind = getattr(pa, kind)() if kind else pa.array(values).type
    first, empty, rest = (pa.array(chunk, kind) for chunk in chunks)
    return pa.chunked_array([first, empty, rest[1:]])


def hugging_face(paths):
    datasets = pytest.importorskip("datasets")
    rows = {"image": [{"bytes": file, "path": None} for file in FILES]}
    features = datasets.Features({"image": datasets.Image()})
    backwards = datasets.Dataset.from_dict(rows, features).select(range(5, -1, -1))
    return backwards.flatten_indices().select(range(5, -1, -1))["image"]


SOURCES = {
    "bytes": lambda paths: FILES,
    "buffers": lambda paths: [*map(bytearray, FILES[:3]), *map(memoryview, FILES[3:])],
    "paths as bytes": lambda paths: list(map(bytes, paths)),
    "paths and bytes": lambda paths: paths[:3] + FILES[3:],
    "ragged": lambda paths: ragged(FILES),
    "concat": lambda paths: bl.Concat([ragged(FILES[:1]), ragged(FILES[1:])]),
    "images": lambda paths: bl.Images(FILES, size=1, mode="L"),
    "binary": lambda paths: arrow(FILES),
    "large binary": lambda paths: arrow(FILES, "large_binary"),
    "strings": lambda paths: arrow(list(map(str, paths))),
    "structs": lambda paths: arrow([{"bytes": file, "path": "gone.jpg"} for file in FILES]),
    "structs with paths": lambda paths: arrow(
        [{"bytes": FILES[n] if n % 3 else None, "path": str(paths[n])} for n in range(6)]
    ),
    "hugging face": hugging_face,
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_batches(make, paths, tmp_path):
    expected = batches_of(bl.Images(paths, **OPTIONS), 4)
    images = bl.Images(make(paths), **OPTIONS)
    bl.save(tmp_path / "set", {"x": images})
    loaded = bl.load(tmp_path / "set")["x"]
    for column in (images, loaded, images.replace(size=3).replace(**OPTIONS)):
        assert_same(batches_of(column, 4, threads=3), expected)
        assert_same(batches_of(pickle.loads(pickle.dumps(column)), 4), expected)


def test_arrow_is_read_in_place():
    pa = pytest.importorskip("pyarrow")
    black, white = (encoded(Image.new("L", (1, 1), level), "PPM") for level in (0, 255))
    memory = bytearray(black)
    buffers = [None, pa.py_buffer(struct.pack("2i", 0, len(black))), pa.py_buffer(memory)]
    images = bl.Images(pa.Array.from_buffers(pa.binary(), 1, buffers), size=1)
    memory[:] = white
    assert batches_of(images).min() == 1


@pytest.mark.parametrize("make", [list, ragged, arrow])
@pytest.mark.parametrize("bad", [b"", b"<html>" * 9999, FILES[0][:-300], FILES[1][:-300]], ids=len)
def test_bad_bytes_are_named_briefly_and_the_loader_goes_on(make, bad):
    images = bl.Images(make([*FILES[:2], bad, FILES[3]]), size=8)
    batches = iter(bl.Loader({"x": images}, bl.Sequential(1), threads=3))
    next(batches), next(batches)
    with pytest.raises(OSError, match=r"^cannot read image 2 of column 'x': .{1,80}$"):
        next(batches)
    assert_same(next(batches)["x"], crops(FILES[3:4], size=8, dtype="float32"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FILES[2], "expected a list of files or of bytes"),
        (lambda: [FILES[2], None], "row 1 holds None"),
        (lambda: arrow([*FILES[:2], None]), "holds None"),
        (lambda: bl.Ragged([1, 2], [0, 2]), r"must be uint8 bytes, not int64\[2\]"),
    ],
)
def test_bad_sources_are_refused_briefly(make, message):
    with pytest.raises(TypeError, match=message) as caught:
        bl.Images(make(), size=8)
    assert len(str(caught.value)) < 200


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("own", ["RGB", "L"])
@pytest.mark.parametrize("mode", ["RGB", "L", "raw"])
def test_modes(kind, own, mode):
    file = encoded(photo(50, 90).convert(own), kind)
    expected = crops(decoded(file, own if mode == "raw" else mode)[None], **OPTIONS)
    for cache_bytes in (0, 10**6):
        assert_same(crops([file], mode=mode, cache_bytes=cache_bytes, **OPTIONS), expected)
    if mode == "L":
        assert_same(crops(decoded(file)[None], mode="L", **OPTIONS), expected)


def test_the_columns_that_readers_give(tmp_path, paths):
    pa, datasets = pytest.importorskip("pyarrow"), pytest.importorskip("datasets")
    names, lists = list(map(str, paths)), [np.frombuffer(file, "u1") for file in FILES]
    table = pa.table({"bytes": FILES, "paths": names, "lists": lists})
    backwards = datasets.Dataset(table[::-1]).select(range(len(FILES))[::-1])
    bl.save(tmp_path / "set", {"bytes": bl.Objects(FILES), "paths": bl.Objects(names)})
    columns = [bl.Objects(FILES), bl.Concat([bl.Objects(FILES[:2]), bl.Objects(FILES[2:])])]
    for data in (bl.from_arrow(table), bl.from_arrow(backwards), bl.load(tmp_path / "set")):
        columns += data.values()
    expected = crops(FILES, **OPTIONS)
    for column in columns:
        assert_same(crops(column, **OPTIONS), expected)
    with pytest.raises(TypeError, match="must be a Ragged or Objects of bytes, not Cast"):
        bl.Images(bl.Cast([1], "uint8"), size=8)


def twelve_bit_tiff(levels):
    """Of one row with an even number of pixels."""
    data = bytes.fromhex("".join(f"{level:03x}" for level in levels))
    tags = {256: len(levels), 257: 1, 258: 12, 262: 1, 273: 8, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack(f"<I{len(data)}sH", 8 + len(data), data, 6) + entries + bytes(4)


def test_raw_gives_a_files_own_values():
    counts = np.arange(16).reshape(1, 16)
    palette = Image.fromarray(counts.astype("u1")).convert("P")
    palette.putpalette(bytes(range(255, 207, -1)))
    cases = [
        (encoded(palette, "PNG"), counts),
        (twelve_bit_tiff(counts[0] * 273), counts * 273),
        (encoded(Image.fromarray((counts * 4000).astype("u2")), "PNG"), counts * 4000),
        (encoded(Image.fromarray((counts * 4000).astype(">u2")), "TIFF"), counts * 4000),
        (encoded(Image.fromarray((counts * -70000).astype("i4")), "TIFF"), counts * -70000),
        (encoded(Image.fromarray(counts > 4), "PNG"), counts > 4),
    ]
    files = [file for file, _ in cases]
    expected = np.stack([centre(values, (3, 18)) for _, values in cases])
    for dtype in ("int32", "int64", "float32"):
        assert_same(crops(files, size=(3, 18), mode="raw", dtype=dtype), expected.astype(dtype))
    with pytest.raises(OSError, match=r"image 1 .* holds the value 273, .* use dtype='int32'"):
        crops(files[:2], size=16, mode="raw")
    with pytest.raises(OSError, match=r"image 1 .* channels is 3, but the column's is 1"):
        crops([files[0], FILES[0]], size=16, mode="raw")


def test_a_12_bit_file_keeps_its_whole_range():
    assert crops([twelve_bit_tiff([0, 273, 2048, 4095])], size=(1, 4), mode="L").tolist() == [
        [[[0, 17, 128, 255]]]
    ]


@pytest.mark.parametrize("level", [-1, 256])
def test_32_bit_levels_are_never_clipped(level):
    file = encoded(Image.fromarray(np.array([[0, level]], "i4")), "TIFF")
    with pytest.raises(
        OSError, match=r"image 0.* only 0 to 255 are shades of grey; use mode='raw'"
    ):
        crops([file], size=(1, 2))
    assert crops([file], size=(1, 2), mode="raw", dtype="int32").ravel().tolist() == [0, level]


def test_16_bit_files_are_scaled_to_8_bits_and_32_bit_ones_are_not():
    counts = np.arange(16).reshape(1, 16)
    wide = Image.fromarray((counts * 257).astype("u2"))
    files = [encoded(Image.fromarray(counts.astype("i4")), "TIFF"), encoded(wide, "TIFF")]
    files += [encoded(wide, "PNG"), b"P5 16 1 65535\n" + np.asarray(wide, ">u2").tobytes()]
    for mode in ("RGB", "L"):
        assert (crops(files, size=(1, 16), mode=mode) == counts).all()


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_a_truncated_jpeg_is_read_if_pillow_is_told_to(monkeypatch, end):
    file = encoded(photo(90, 90))[:-900] + end
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same(crops([file], size=90)[0], centre(decoded(file), (90, 90)))


@pytest.mark.parametrize("lacking", [1, 4, 8])
def test_a_progressive_jpeg_that_lacks_scans_is_as_pillows(tmp_path, lacking):
    scans = encoded(photo(90, 120), progressive=True).split(b"\xff\xda")
    file = b"\xff\xda".join(scans[:-lacking]) + b"\xff\xd9"
    bl.save(tmp_path / "set", {"x": bl.Images([file], size=40, dtype="uint8")})
    assert_same(crops([file], size=40)[0], centre(decoded(file), (40, 40)))
    assert_same(batches_of(bl.load(tmp_path / "set")["x"]), crops([file], size=40))


@pytest.mark.parametrize(("cache_bytes", "kept"), [(0, 0), (27_000, 3), (10**6, 6)])
def test_the_cache_keeps_what_fits_and_changes_no_batch(paths, cache_bytes, kept):
    images = bl.Images(paths, **OPTIONS)
    plain, cached = (
        bl.Loader({"x": column}, bl.Shuffled(1), threads=1)
        for column in (images, images.replace(cache_bytes=cache_bytes))
    )
    for _ in range(2):
        assert_same(np.stack([b["x"] for b in cached]), np.stack([b["x"] for b in plain]))
    for path in paths:
        path.unlink()
    batches, found = iter(cached), 0
    for _ in paths:
        try:
            next(batches)
        except FileNotFoundError:
            continue
        found += 1
    assert found == kept


@needs_libjpeg
def test_damage_below_the_crop_is_no_error_with_a_cache_either():
    file = encoded(photo(200, 200))[:-300] + b"\xff\xd9"
    assert_same(crops([file], size=8, cache_bytes=10**6), crops([file], size=8))
