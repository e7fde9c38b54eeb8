"""Encoded images in a saved data set, whose index lets a crop skip the rest of a JPEG."""

import hashlib
import json
import tracemalloc

import numpy as np
import pytest

import batchloom as bl
from pictures import Image, batches_of, crops, decoded, encoded, photo
from support import assert_same

needs_libjpeg = pytest.mark.skipif(bl.build_config()["jpeg"] == "Pillow", reason="no libjpeg")

CODINGS = {
    "plain": {},
    "optimised": {"optimize": True, "quality": 40},
    "finest": {"quality": 100},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 3},
}


def saved(folder, files, **options):
    bl.save(folder / "set", {"x": bl.Images(files, **{"size": 8, "dtype": "uint8", **options})})
    return bl.load(folder / "set")["x"]


def stored(folder, role, mode="r"):
    (part,) = json.loads((folder / "set/manifest.json").read_text())["columns"]["x"]["parts"]
    return np.load(folder / "set" / part["arrays"][role]["file"], mmap_mode=mode)


@needs_libjpeg
@pytest.mark.parametrize("coding", CODINGS.values(), ids=CODINGS)
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0", "grey"])
def test_every_crop_keeps_its_pixels(tmp_path, subsampling, coding):
    images = [photo(*shape) for shape in [(97, 131), (64, 128), (50, 98), (17, 65), (70, 190)]]
    if subsampling == "grey":
        files = [encoded(image.convert("L"), **coding) for image in images]
    else:
        files = [encoded(image, subsampling=subsampling, **coding) for image in images]
    column = saved(tmp_path, files * 30)
    whole = bl.Concat([bl.Images(decoded(f)[None], size=1, dtype="u1") for f in files] * 30)
    assert np.diff(stored(tmp_path, "index_offsets")).min() > 0
    for size in (1, (16, 33), (60, 100)):
        options = {"size": size, "crop": "random", "padding": 5}
        assert_same(batches_of(column.replace(**options)), batches_of(whole.replace(**options)))


def test_real_files_keep_their_pixels_and_grow_little(tmp_path, reference):
    paths = sorted(reference.glob("data/images/**/*.*"))
    options = {"size": 64, "crop": "random_resized", "exif": True}
    assert_same(batches_of(saved(tmp_path, paths, **options)), crops(paths, **options))
    sizes = np.diff(stored(tmp_path, "offsets")) + np.diff(stored(tmp_path, "index_offsets"))
    assert (sizes <= [1.125 * path.stat().st_size for path in paths]).all()


def test_the_index_keeps_its_format(tmp_path, reference):
    saved(tmp_path, [reference / "data/images/coco/val/val_class/000000303818.jpg"])
    assert hashlib.sha256(stored(tmp_path, "index")).hexdigest()[:12] == "707716093c4c"


@needs_libjpeg
def test_a_crop_reads_no_data_but_its_own(tmp_path):
    file = encoded(photo(400, 400))
    saved(tmp_path, [file], size=40)
    values = stored(tmp_path, "values", "r+")
    values[1000 : len(file) // 3] = 0
    assert_same(batches_of(bl.load(tmp_path / "set")["x"]), crops([file], size=40))
    assert (crops([values.tobytes()], size=40) != crops([file], size=40)).any()


def test_extreme_blocks_and_recoded_exif(tmp_path):
    blocks = np.kron(np.random.default_rng(0).integers(2, size=(9, 20)), np.full((8, 8), 255))
    ramp = np.linspace(0, 255, 200)[None] + np.random.default_rng(0).normal(0, 4, (64, 200))
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [
        encoded(Image.fromarray(pixels.clip(0, 255).astype("u1")), quality=100, optimize=True)
        for pixels in (blocks, ramp)  # the ramp's own table has no large differences
    ]
    files = [*files, encoded(photo(90, 120), progressive=True, exif=exif)] * 30
    options = {"size": 20, "crop": "random", "exif": True}
    assert_same(batches_of(saved(tmp_path, files, **options)), crops(files, **options))


def test_damage_to_a_file_or_its_index_is_at_worst_an_error(tmp_path):
    random, file = np.random.default_rng(0), np.frombuffer(encoded(photo(64, 160)), "u1")
    files = np.tile(file, (300, 1))
    files[np.arange(200), random.integers(np.repeat([700, len(file)], 100))] = random.integers(
        256, size=200
    )
    saved(tmp_path, [each.tobytes() for each in files], crop="random", max_pixels=10**5)
    index = stored(tmp_path, "index", "r+")[
        -np.diff(stored(tmp_path, "index_offsets"))[200:].sum() :
    ]
    index[random.integers(len(index), size=len(index) // 9)] = 255
    column = bl.load(tmp_path / "set")["x"]

    def outcomes(images):
        batches = iter(bl.Loader({"x": images}, bl.Sequential(1)))
        for _ in files:
            try:
                yield next(batches)["x"].tobytes()
            except OSError:
                yield None

    plain = bl.Images(list(map(bytes, files)), size=8, dtype="u1", crop="random", max_pixels=10**5)
    found = list(outcomes(column))
    assert found == list(outcomes(column))
    assert found[:200] == list(outcomes(plain))[:200]


def test_saving_holds_few_images_at_a_time(tmp_path):
    images = bl.Images([bytes(10_000)] * 4000, size=8)
    tracemalloc.start()
    try:
        bl.save(tmp_path / "set", {"x": images})
        assert tracemalloc.get_traced_memory()[1] < 20e6 < stored(tmp_path, "values").size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options", [{"flip": True}, {"padding": 1}, {"crop": "random_resized"}, {"dtype": "f2"}]
)
def test_an_array_is_saved_with_its_options(tmp_path, options):
    pixels = np.asarray(photo(9, 9))[None]
    assert_same(batches_of(saved(tmp_path, pixels, **options)), crops(pixels, size=8, **options))


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg"):
        saved(tmp_path, [tmp_path / "gone.jpg"])
    chunks = [bl.Images(source, size=8) for source in ([], np.zeros((1, 8, 8, 3), "u1"))]
    with pytest.raises(ValueError, match="make them parts of a Concat"):
        bl.save(tmp_path / "set", ({"x": chunk} for chunk in chunks))
    bl.save(tmp_path / "set", {"x": bl.Concat(chunks)})
    assert len(bl.load(tmp_path / "set")["x"]) == 1
