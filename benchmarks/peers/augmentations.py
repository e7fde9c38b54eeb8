"""Other libraries' augmentations, each on one thread. A builder returns an epoch function.

A source is a list of paths, or an array of 32-pixel images. Every recipe ends in float32 from -1
to 1, and a batch is a list of its views. A peer that can resize without antialiasing does so, and
one that lacks an operation leaves it out.
"""

import math
import os
import random
from pathlib import Path

import numpy as np
import torch

from peers.images import RATIO, RESIZED, SCALE, box_of, normalised

VIEWS = {"simclr": 2}
JITTER, KERNEL, SIGMA = (0.8, 0.8, 0.8, 0.2), 23, (0.1, 2.0)
ERASED, DEGREES, PADDING = 0.1, 15, 4


def stock(source, recipe, batch_size):
    """torchvision's first transforms, on Pillow's images, under torch's loader."""
    from PIL import Image
    from torchvision import transforms

    finish = [transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    transform = _torchvision(transforms, recipe, finish)

    def views(item):
        image = Image.open(item).convert("RGB") if isinstance(item, str) else Image.fromarray(item)
        return [transform(image) for _ in range(VIEWS.get(recipe, 1))]

    def collate(items):
        return torch.utils.data.default_collate(list(map(views, items)))

    return torch.utils.data.DataLoader(
        source, batch_size, shuffle=True, collate_fn=collate
    ).__iter__


def v2_on_tensors(source, recipe, batch_size):
    from torchvision import io
    from torchvision.transforms import v2

    transform = _torchvision(v2, recipe, [])

    def load(item):
        if isinstance(item, str):
            return io.decode_jpeg(io.read_file(item), io.ImageReadMode.RGB)
        return torch.from_numpy(item).permute(2, 0, 1)

    return _epochs(source, recipe, batch_size, load, lambda image: transform(image).numpy())


def albumentations(source, recipe, batch_size):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or it asks PyPI as it is imported
    import albumentations as a
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    crop = [a.RandomResizedCrop((RESIZED, RESIZED), SCALE, RATIO), a.HorizontalFlip()]
    moves = [
        a.RandomCrop(32, 32),
        a.HorizontalFlip(),
        a.Rotate(DEGREES, interpolation=cv2.INTER_NEAREST, p=1),
    ]
    operations = [
        a.Affine(shear={"x": (-5, 5), "y": 0}, p=1),
        a.Affine(shear={"x": 0, "y": (-5, 5)}, p=1),
        a.Affine(translate_percent={"x": (-0.14, 0.14), "y": 0}, p=1),
        a.Affine(translate_percent={"x": 0, "y": (-0.14, 0.14)}, p=1),
        a.Rotate(9, p=1),
        a.RandomBrightnessContrast(0.27, 0, p=1),
        a.RandomBrightnessContrast(0, 0.27, p=1),
        a.HueSaturationValue(0, 27, 0, p=1),
        a.Sharpen(p=1),
        *(kind(p=1) for kind in (a.Posterize, a.Solarize, a.AutoContrast, a.Equalize, a.NoOp)),
    ]
    erase = a.Erasing(p=ERASED)
    simclr = [
        a.ColorJitter(*JITTER, p=0.8),
        a.ToGray(p=0.2),
        a.GaussianBlur((KERNEL, KERNEL), SIGMA, p=0.5),
    ]
    steps = {
        "resize": [a.Resize(RESIZED, RESIZED)],
        "simclr": crop + simclr,
        "rand_augment": [*crop, a.SomeOf(operations, 2, replace=True), erase],
        "trivial_augment": [*crop, a.OneOf(operations, p=1), erase],
        "rotation": moves,
        "auto_augment": [*moves, a.OneOf(operations, p=1)],  # its policy takes one on average
    }
    transform = a.Compose(steps[recipe])

    def load(item):
        return simplejpeg.decode_jpeg(Path(item).read_bytes()) if isinstance(item, str) else item

    def view(image):
        return cv2.split(transform(image=image)["image"])

    return _epochs(_padded(source), recipe, batch_size, load, view)


def kornia(source, recipe, batch_size):
    import kornia_rs
    from kornia_rs import augmentations as k

    picture = kornia_rs.image.Image
    flip, jitter = k.RandomHorizontalFlip(), k.ColorJitter(*JITTER)
    moves = k.Compose([k.RandomCrop((32, 32)), flip, k.RandomRotation(DEGREES)])
    operations = [  # of the fourteen; rotations stand in for shears and shifts
        *[k.RandomRotation(9)] * 5,
        *(k.ColorJitter(**{name: 0.27}) for name in ("brightness", "contrast", "saturation")),
        *[lambda image: image] * 6,
    ]

    def load(item):
        if not isinstance(item, str):
            return picture.frombuffer(item)
        return picture.frombuffer(kornia_rs.io.read_image_jpegturbo(item))

    def view(image):
        if recipe in ("rotation", "auto_augment"):
            image = moves(image)
        elif recipe == "resize":
            image = image.resize(RESIZED, RESIZED, antialias=False)
        else:
            top, left, height, width = box_of(image.height, image.width, "train")
            box = image.crop(left, top, width, height)
            image = flip(box.resize(RESIZED, RESIZED, antialias=False))
        if recipe == "simclr":
            image = jitter(image) if random.random() < 0.8 else image
            image = image.to_grayscale().to_rgb() if random.random() < 0.2 else image
            if random.random() < 0.5:
                sigma = random.uniform(*SIGMA)
                image = image.gaussian_blur(2 * math.ceil(3 * sigma) + 1, sigma)
        count = {"rand_augment": 2, "trivial_augment": 1, "auto_augment": 1}.get(recipe, 0)
        for operation in random.choices(operations, k=count):
            image = operation(image)
        return np.asarray(image.data).transpose(2, 0, 1)

    return _epochs(_padded(source), recipe, batch_size, load, view)


def dali(source, recipe, batch_size):
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import auto_augment, rand_augment, trivial_augment

    def chance(p):
        return fn.random.coin_flip(probability=p, dtype=types.BOOL)

    def between(low, high):
        return fn.random.uniform(range=(low, high))

    def shuffled(images=_padded(source)):  # noqa: B008
        while True:
            yield [images[row] for row in np.random.randint(len(images), size=batch_size)]

    def thumbnails():
        images = fn.external_source(shuffled(), layout="HWC", no_copy=True)
        images = fn.crop(images, crop=(32, 32), crop_pos_x=between(0, 1), crop_pos_y=between(0, 1))
        angle, nearest = between(-DEGREES, DEGREES), types.INTERP_NN
        images = fn.rotate(images, angle=angle, keep_size=True, fill_value=0, interp_type=nearest)
        if recipe == "auto_augment":
            images = auto_augment.auto_augment(images, "reduced_cifar10", shape=[32, 32])
        return [images]

    def simclr(images):
        box = {"random_area": SCALE, "random_aspect_ratio": RATIO, "antialias": False}
        images = fn.random_resized_crop(images, size=(RESIZED, RESIZED), **box)
        if chance(0.8):
            factors = {name: between(0.2, 1.8) for name in ("brightness", "contrast", "saturation")}
            images = fn.color_twist(images, hue=between(-72, 72), **factors)
        if chance(0.2):
            images = fn.saturation(images, saturation=0.0)
        if chance(0.5):
            images = fn.gaussian_blur(images, sigma=between(*SIGMA))
        return images

    def photos():
        files, _ = fn.readers.file(files=source, shuffle_after_epoch=True)
        if recipe == "simclr":
            images = fn.decoders.image(files)
            return [simclr(images), simclr(images)]
        if recipe == "resize":
            return [fn.resize(fn.decoders.image(files), size=(RESIZED, RESIZED), antialias=False)]
        boxes = fn.decoders.image_random_crop(files, random_area=SCALE, random_aspect_ratio=RATIO)
        images = fn.resize(boxes, size=(RESIZED, RESIZED), antialias=False)
        if recipe == "rand_augment":
            return [rand_augment.rand_augment(images, n=2, m=9, shape=[RESIZED, RESIZED])]
        return [trivial_augment.trivial_augment_wide(images)]

    @pipeline_def(batch_size=batch_size, num_threads=1, device_id=None, enable_conditionals=True)
    def pipeline():
        views = photos() if isinstance(source, list) else thumbnails()
        scaling = {"mean": 127.5, "std": 127.5}
        return (
            *[fn.crop_mirror_normalize(v, mirror=fn.random.coin_flip(), **scaling) for v in views],
        )

    built = pipeline()
    built.build()
    return lambda: (
        [torch.from_numpy(np.asarray(view.as_tensor())) for view in built.run()]
        for _ in range(len(source) // batch_size)
    )


REWRITTEN = {
    "albumentations": albumentations,
    "kornia-rs": kornia,
    "v2 on uint8 tensors": v2_on_tensors,
    "DALI": dali,
}


def _torchvision(t, recipe, finish):
    crop = [t.RandomResizedCrop(RESIZED), t.RandomHorizontalFlip()]
    moves = [t.RandomCrop(32, PADDING), t.RandomHorizontalFlip(), t.RandomRotation(DEGREES)]
    smooth, erase = {"interpolation": t.InterpolationMode.BILINEAR}, t.RandomErasing(ERASED)
    simclr = [
        t.RandomApply([t.ColorJitter(*JITTER)], p=0.8),
        t.RandomGrayscale(p=0.2),
        t.RandomApply([t.GaussianBlur(KERNEL, SIGMA)], p=0.5),
    ]
    steps = {
        "resize": [t.Resize((RESIZED, RESIZED)), *finish],
        "simclr": crop + simclr + finish,
        "rand_augment": [*crop, t.RandAugment(**smooth), *finish, erase],
        "trivial_augment": [*crop, t.TrivialAugmentWide(**smooth), *finish, erase],
        "rotation": moves + finish,
        "auto_augment": [*moves, t.AutoAugment(t.AutoAugmentPolicy.CIFAR10), *finish],
    }
    return t.Compose(steps[recipe])


def _padded(source):
    """An array is padded once, ahead of time."""
    margins = [(0, 0), (PADDING, PADDING), (PADDING, PADDING), (0, 0)]
    return source if isinstance(source, list) else np.pad(source, margins)


def _epochs(source, recipe, batch_size, load, view):
    """`view` gives an augmented image as bytes, channels first."""

    def epoch():
        order = np.random.permutation(len(source)).tolist()
        for first in range(0, len(order), batch_size):
            images = (load(source[row]) for row in order[first : first + batch_size])
            views = [[view(image) for _ in range(VIEWS.get(recipe, 1))] for image in images]
            yield [normalised(np.array(each)) for each in zip(*views, strict=True)]

    return epoch
