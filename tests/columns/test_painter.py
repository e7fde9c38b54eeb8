"""Any list of operations, painted at once, equals NumPy and Pillow doing one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageOps

from batchloom import _core
from layouts import laid_out
from pictures import Image, needs_pillow_13, photo
from support import assert_same

MODES = ["constant", "edge", "reflect", "symmetric"]
UNSET = 256  # stands for the palette's first extra item

sides = st.integers(1, 12) | st.integers(15, 50)
colours = st.tuples(*[st.sampled_from([0, 0, 9, 255])] * 3)


def padded(image, margins, mode, fill):
    left, top, right, bottom = margins
    widths = [(top, bottom), (left, right), (0, 0)]
    if mode != "constant":
        return np.pad(image, widths, mode)
    inside = np.pad(np.ones_like(image, bool), widths)
    return np.where(inside, np.pad(image, widths), np.resize(fill, image.shape[2]))


def by_pillow(function, image):
    planes = np.moveaxis(image.astype("u1"), 2, 0)
    return np.dstack([function(Image.fromarray(np.ascontiguousarray(p))) for p in planes])


def add_one(draw, operations, image, last):
    """Adds an operation, and returns what it makes of the image. The `last` ones only arrange."""
    height, width = image.shape[:2]
    kind = draw(st.sampled_from(["pad", "crop", "flip"] + ([] if last else ["resize", "effect"])))
    if kind == "pad":
        mode = draw(st.sampled_from(MODES))
        most = min(height, width) - (mode == "reflect") if mode in MODES[2:] else 20
        margins = draw(st.tuples(*[st.integers(0, min(most, 20))] * 4))
        fill = draw(colours | st.just(0) if last else colours)
        operations.pad(*margins, MODES.index(mode), fill)
        return padded(image, margins, mode, UNSET if fill == 0 else fill)
    if kind == "crop":
        top, left = draw(st.integers(-5, height)), draw(st.integers(-5, width))
        rows, columns = draw(sides), draw(sides)
        operations.crop(top, left, rows, columns)
        return padded(image, (5, 5, 50, 50), "constant", 0)[top + 5 :, left + 5 :][:rows, :columns]
    if kind == "flip":
        vertical = draw(st.booleans())
        operations.flip(vertical)
        return np.flip(image, 0 if vertical else 1)
    if kind == "resize":
        rows, columns = draw(sides), draw(sides)
        operations.resize(rows, columns, 1, 2)
        return by_pillow(lambda plane: plane.resize((columns, rows), Image.BILINEAR), image)
    pointwise = draw(st.booleans())
    operations.effect(_core.Effect.solarize(99) if pointwise else _core.Effect.autocontrast())
    return by_pillow(
        lambda x: ImageOps.solarize(x, 99) if pointwise else ImageOps.autocontrast(x), image
    )


@needs_pillow_13
@given(sides, sides, st.sampled_from([1, 3]), st.booleans(), st.data())
def test_operations_equal_their_steps(height, width, channels, channels_last, data):
    source = data.draw(laid_out((height, width, channels), "u1"))
    operations, image = _core.Operations(height, width, channels), source
    for last in sorted(data.draw(st.lists(st.booleans(), max_size=6))):
        image = add_one(data.draw, operations, image.astype(int), last)
    dtype = data.draw(st.sampled_from(["u1", "f2", "f4", "f8"]))
    items = np.random.default_rng(0).uniform(0, 255, (channels, 257)).astype(dtype)
    expected = items[np.arange(channels), image]
    found = operations.paint(source, _core.Palette(items), channels_last)
    assert_same(found, expected if channels_last else expected.transpose(2, 0, 1))


@needs_pillow_13
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("flipped", [False, True])
def test_pillows_memory_is_read_at_every_width(mode, flipped):
    unchanged = _core.Palette(np.tile(np.arange(256, dtype="u1"), (len(mode), 1)))
    for width in range(1, 52):
        image, operations = photo(3, width).convert(mode), _core.Operations(3, width, len(mode))
        if flipped:
            operations.flip(False)
        expected = np.atleast_3d(ImageOps.mirror(image) if flipped else image)
        for source in (image.__arrow_c_array__()[1], image.tobytes()):
            assert_same(operations.paint(source), expected)
            assert_same(operations.paint(source, unchanged), expected.transpose(2, 0, 1))


def test_a_palette_that_is_nearly_a_formula_keeps_every_bit():
    levels = np.arange(256, dtype="f4")
    usual = (levels / 255 - np.float32(0.485)) / np.float32(0.229)
    odd = np.where(levels == 77, np.nextafter(usual, 9), usual)
    items = np.stack([usual, levels * np.float32(1 / 255), odd])
    ramp = np.dstack([levels.astype("u1")] * 3)
    assert_same(_core.Operations(1, 256, 3).paint(ramp, _core.Palette(items))[:, 0], items)


def test_what_cannot_be_painted_is_refused():
    operations = _core.Operations(4, 4, 3)
    with pytest.raises(ValueError, match="wider than what it mirrors"):
        operations.pad(4, 0, 0, 0, MODES.index("reflect"), (0, 0, 0))
    with pytest.raises(ValueError, match="not an image of the size"):
        operations.paint(bytes(47))
    operations.pad(1, 1, 1, 1, 0, 0)
    with pytest.raises(ValueError, match="cannot follow a fill"):
        operations.resize(2, 2, 1, 2)
    operations.erase(0, 0, 2, 2, 0)
    with pytest.raises(ValueError, match="only another erasure"):
        operations.flip(False)
    assert (len(operations), operations.height, operations.width) == (2, 6, 6)
