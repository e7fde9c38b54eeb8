"""A user's own dataset under torch's DataLoader and under ours, and all that the program sees."""

import random
import warnings
from copy import deepcopy

import numpy as np
import torch
from PIL import Image

from batchloom.torch import DataLoader
from batchloom.torch._compare import describe

FUSED = "C++ fuses the transforms"


def photo(number, size=(70, 83), mode="RGB"):
    """Noise on a slope, of a range that autocontrast can stretch, with EXIF data that turn it."""
    height, width = size[0] + number % 3, size[1] - number % 5
    noise = np.random.default_rng(number).integers(10, 130, (height, width, 3))
    image = Image.fromarray((noise + np.arange(width)[:, None] % 100).astype(np.uint8)).convert(
        mode
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    image.info["exif"] = exif.tobytes()
    return image


def seen(value):
    """All that a program can tell of a transform's result."""
    if isinstance(value, Image.Image):
        return type(value), value.mode, value.size, value.info, value.tobytes()
    if isinstance(value, (tuple, list)):
        return [seen(each) for each in value]
    if isinstance(value, dict):
        return {key: seen(each) for key, each in value.items()}
    return describe(value), value.stride() if torch.is_tensor(value) else None


def generators():
    state = np.random.get_state()
    numpys = state[1].tobytes(), state[2:]
    return hash((torch.get_rng_state().numpy().tobytes(), random.getstate(), numpys))


class Photos(torch.utils.data.Dataset):
    """A sample is what came of a photo, or the error, with the warnings and the generators."""

    def __init__(self, transform, make=photo, count=6):
        self.transform, self.make, self.count = transform, make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        image = self.make(index)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", DeprecationWarning)  # Pillow's, of torchvision's code
            try:
                result = seen(self.transform(image))
            except Exception as error:
                result = type(error), str(error)
        return result, [str(each.message) for each in caught], generators()


def run(kind, dataset, between=None, **options):
    """Returns the samples of a seeded pass, and the loader. `between` may edit the transform."""
    torch.manual_seed(1), random.seed(2), np.random.seed(3)
    loader = kind(deepcopy(dataset), 2, collate_fn=list, **options)
    samples = []
    for number, batch in enumerate(loader):
        samples += batch
        if between:
            between(loader.dataset.transform, number)
    return samples, loader


def compare(transform, says=FUSED, between=None, *, fails=False, **photos):
    """Returns our loader's explanation, which must have `says` in it."""
    dataset = Photos(transform, **photos)
    expected, _ = run(torch.utils.data.DataLoader, dataset, between)
    found, loader = run(DataLoader, dataset, between)
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if ours != theirs:  # which pytest would take minutes to spell out
            raise AssertionError(f"sample {number}: {str(ours)[:400]} is not {str(theirs)[:400]}")
    errors = [result for result, *_ in expected if type(result) is tuple and len(result) == 2]
    errors = [result for result in errors if isinstance(result[0], type)]
    assert fails is None or bool(errors) == fails, errors
    explanation = loader.explain()
    assert says in explanation
    return explanation
