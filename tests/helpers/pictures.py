"""Made-up photographs, and crops of them as Pillow and NumPy make them."""

import io

import numpy as np
import pytest

import batchloom as bl

Image = pytest.importorskip("PIL.Image")

needs_pillow_13 = pytest.mark.skipif(
    int(Image.__version__.split(".")[0]) < 13, reason="older ones order the passes differently"
)


def batches_of(column, batch_size=64, **options):
    loader = bl.Loader({"x": column}, bl.Sequential(batch_size), **options)
    return np.concatenate([batch["x"] for batch in loader])


def crops(source, batch_size=64, threads=None, **options):
    column = bl.Images(source, **{"dtype": "uint8", **options})
    return batches_of(column, batch_size, threads=threads)


def centre(image, size):
    """As torchvision's center_crop."""
    image = np.atleast_3d(image)
    for axis, side in enumerate(size):
        lack = max(side - image.shape[axis], 0)
        image = np.pad(
            image, [(lack // 2, (lack + 1) // 2) if a == axis else (0, 0) for a in range(3)]
        )
        image = image.take(range(side) + np.int64(round((image.shape[axis] - side) / 2)), axis)
    return image.transpose(2, 0, 1)


def photo(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(
        256, size=(height // 3 + 1, width // 3 + 1, 3), dtype="u1"
    )
    return Image.fromarray(coarse).resize((width, height))


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def decoded(source, mode="RGB"):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        image.load()
        image.info.pop("transparency", None)
        return np.asarray(image.convert(mode))
