import os
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from layouts import laid_out
from pictures import centre, crops, decoded, encoded, photo
from support import assert_same, chi_square_score, snapshots

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")


sides = st.integers(1, 12) | st.just(70)


@given(sides, sides, st.integers(1, 4), st.tuples(sides, sides), st.data())
def test_centre_crops_of_any_array(height, width, channels, size, data):
    images = data.draw(laid_out((2, height, width, channels), "u1"))
    expected = np.stack([centre(image, size) for image in images])
    assert_same(crops(images, size=size), expected)

    mean, std = np.float32([0.485, 0.456, 0.406, 0])[:channels], np.float32(0.229)
    normalised = (expected.astype("f4") / np.float32(255) - mean[:, None, None]) / std
    found = crops(images, size=size, dtype="float32", mean=mean, std=std)
    assert_same(found, normalised)


@pytest.mark.parametrize(("size", "places"), [((2, 3), 3 * 3), ((5, 7), 2 * 3)])
def test_random_crops_take_every_place_and_flip_equally(size, places):
    image = np.arange(1, 21, dtype="u1").reshape(4, 5)
    found = crops(np.broadcast_to(image, (6000, 4, 5)), size=size, crop="random", flip=True)
    lack = [max(side - own, 0) for side, own in zip(size, image.shape, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, np.c_[lack, lack]), size)
    windows = windows.reshape(-1, *size)
    counts = Counter(crop.tobytes() for crop in found)
    assert set(counts) == {each.tobytes() for each in (*windows, *windows[:, :, ::-1])}
    assert abs(chi_square_score(list(counts.values()), 6000 / (2 * places))) < 4


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("shape", [(97, 131), (16, 16), (3, 5), (33, 2)])
def test_a_jpeg_crop_equals_the_crop_of_the_full_decode(tmp_path, shape, subsampling, progressive):
    path = tmp_path / "photo.jpg"
    photo(*shape).save(path, subsampling=subsampling, progressive=progressive)
    whole = np.broadcast_to(decoded(path), (300, *shape, 3))
    for size in (1, (16, 15), (40, 27)):
        options = {"size": size, "crop": "random", "flip": True}
        np.testing.assert_array_equal(crops([path] * 300, **options), crops(whole, **options))


@pytest.mark.parametrize("quality", [30, 90, 100])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_a_small_crop_of_a_large_jpeg(subsampling, quality):
    file = encoded(
        photo(301, 403), subsampling=subsampling, quality=quality, optimize=quality < 100
    )
    whole = np.broadcast_to(decoded(file), (100, 301, 403, 3))
    options = {"size": (30, 50), "crop": "random", "padding": 40}
    assert_same(crops([file] * 100, **options), crops(whole, **options))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("mode", "quality"), [("RGB", 100), ("RGB", 60), ("L", 98)])
def test_a_jpeg_with_every_kind_of_symbol(mode, quality, optimize):
    """Noise fills blocks, a checkerboard has long runs of zeros, and edges have large numbers."""
    pixels = np.random.default_rng(0).integers(256, size=(160, 240, 3), dtype="u1")
    rows, columns = np.indices((160, 240, 1))[:2]
    pixels = np.where(columns < 40, 118 + 20 * ((rows + columns) % 2), pixels)
    pixels = np.where(columns > 200, 255 * (rows // 12 % 2), pixels).astype("u1")
    file = encoded(Image.fromarray(pixels).convert(mode), quality=quality, optimize=optimize)
    assert len(file) > 8 << 10  # so that our own reader takes it
    assert_same(crops([file], size=(160, 240), channels_last=True)[0], decoded(file))


@pytest.mark.skipif(bl.build_config()["jpeg"] == "Pillow", reason="our own reader is not built")
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_a_damaged_jpeg_gives_what_the_library_alone_gives(subsampling):
    random = np.random.default_rng(0)
    file = encoded(photo(96, 160), quality=100, subsampling=subsampling)
    assert len(file) > 8 << 10  # so that our own reader takes it
    files = np.tile(np.frombuffer(file, "u1"), (200, 1))
    places = random.integers(file.index(b"\xff\xc4"), np.repeat([700, len(file)], 100))
    files[np.arange(200), places] = random.integers(256, size=200)  # in the tables or the scan

    def outcomes(segment):
        own = [file[:2] + segment + each[2:].tobytes() for each in files]
        batches = iter(bl.Loader({"x": bl.Images(own, size=(96, 160))}, bl.Sequential(1)))
        for _ in own:
            try:
                yield hash(next(batches)["x"].tobytes())
            except OSError:
                yield None

    found = list(outcomes(b""))
    assert found == list(outcomes(b"\xff\xdc\0\4\0\0"))  # which only the library passes over
    assert None in found
    assert len(set(found)) > 50


def test_every_real_and_awkward_file(reference):
    paths = sorted(reference.glob("data/images/**/*.*"))
    assert len(paths) > 40
    for path in paths:
        whole = decoded(path)
        if "grey16" in path.name:
            with Image.open(path) as image:
                whole = np.rint(np.asarray(image) / 257).astype("u1")[..., None].repeat(3, 2)
            assert 50 < whole.mean() < 200
        options = {"size": 128, "crop": "random", "threads": 3}
        expected = crops(np.broadcast_to(whole, (8, *whole.shape)), **options)
        np.testing.assert_array_equal(crops([path] * 8, **options), expected, err_msg=path.name)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_only_on_request(tmp_path, orientation):
    path, exif = tmp_path / "turned.jpg", Image.Exif()
    exif[0x0112] = orientation
    photo(20, 30).save(path, exif=exif)
    with Image.open(path) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(crops([path], size=18, exif=True)[0], centre(upright, (18, 18)))
    np.testing.assert_array_equal(crops([path], size=18)[0], centre(decoded(path), (18, 18)))


def _cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: _cut(path, 0.9),  # below the crop
        lambda path: _cut(path, 0.002),
        lambda path: _cut(path, 0),
        lambda path: path.write_bytes(path.read_bytes()[:2] + b"nonsense" * 99),
        lambda path: path.unlink(),
    ],
)
def test_a_bad_file_is_named_and_the_loader_goes_on(tmp_path, damage, suffix, threads):
    paths = [tmp_path / f"{name}{suffix}" for name in ("a", "bäd", "c")]
    for path in paths:
        photo(300, 200).save(path)
    loader = bl.Loader({"x": bl.Images(paths, size=8)}, bl.Sequential(1), threads=threads)
    expected = snapshots(loader)
    damage(paths[1])
    batches = iter(loader)
    next(batches)
    with pytest.raises(OSError, match=f"cannot read {paths[1]}"):
        next(batches)
    assert loader.state_dict()["step"] == 2
    assert snapshots(batches) == expected[2:]
    photo(300, 200).save(paths[1])
    assert snapshots(loader) == expected


@pytest.mark.skipif(bl.build_config()["jpeg"] == "Pillow", reason="Pillow makes the pixels up")
@pytest.mark.parametrize(("side", "kept"), [(200, 1500), (600, 15_000)])
def test_a_hole_in_the_middle_of_a_jpeg(tmp_path, side, kept):
    path = tmp_path / "holed.jpg"
    photo(side, side).save(path)
    path.write_bytes(path.read_bytes()[:kept] + path.read_bytes()[-200:])
    with pytest.raises(OSError, match=r"holed\.jpg: Corrupt JPEG data"):
        crops([path], size=side // 2)


@pytest.mark.parametrize("name", ["large.jpg", "large.png"])
def test_the_pixel_limit(tmp_path, name):
    photo(20, 30).save(tmp_path / name)
    assert crops([tmp_path / name], size=4, max_pixels=600).shape == (1, 3, 4, 4)
    with pytest.raises(OSError, match=f"{name}: 30 by 20 is over max_pixels=599"):
        crops([tmp_path / name], size=4, max_pixels=599)


def test_from_folder(tmp_path):
    listed = ["cat/10.PNG", "cat/9.jpg", "cat/more/1.png", "dog/1.png"]
    for name in [*listed, ".cache/1.png", "cat/._9.jpg", "cat/.old/2.png", "stray.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        photo(8, 8).save(tmp_path / name)
    (tmp_path / "dog/notes.txt").touch()
    images = bl.Images.from_folder(tmp_path, size=8)
    assert images.paths == [str(tmp_path / name) for name in listed]
    assert (images.classes, images.labels.tolist()) == (["cat", "dog"], [0, 0, 0, 1])

    column = bl.Concat([images, bl.Images(np.zeros((1, 8, 8, 3), "u1"), size=8)])
    loader = bl.Loader({"x": column}, bl.Sequential(5))
    assert snapshots(loader) == snapshots(pickle.loads(pickle.dumps(loader)))
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="'empty'"):
        bl.Images.from_folder(tmp_path, size=8)


PIXELS = np.zeros((1, 4, 4, 3), "u1")


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("photos", {}, TypeError, "use Images.from_folder"),
        (PIXELS.astype("f4"), {}, TypeError, "must be uint8"),
        (np.zeros((1, 3, 32, 32), "u1"), {}, ValueError, "pass a transposed view"),
        (PIXELS, {"size": 0}, ValueError, "size must be at least 1"),
        (PIXELS, {"mean": [1, 2]}, ValueError, "mean must be one finite number, or 3"),
        (PIXELS, {"std": 0}, ValueError, "std must not be zero"),
        (PIXELS, {"mean": 1, "dtype": "uint8"}, ValueError, "need dtype float32"),
        (PIXELS, {"crop": "centre"}, ValueError, "one of 'center', 'random'"),
    ],
)
def test_bad_input(source, options, error, message):
    with pytest.raises(error, match=message):
        bl.Images(source, **{"size": 2, **options})
