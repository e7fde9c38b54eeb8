"""Random 128 by 128 crops of COCO photos, normalised, in shuffled batches of 12."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import batchloom as bl
from race import OURS, Target

SIDE, BATCH_SIZE, COPIES = 128, 12, 24
OPTIONS = {"size": SIDE, "crop": "random", "mean": 0.5, "std": 0.5}


@pytest.fixture
def photos(reference):
    return sorted(reference.glob("data/images/coco/*/*/*.jpg"))


def check(name, batches):
    means, count = [], 0
    for batch in batches:
        images = batch["image"] if isinstance(batch, dict) else batch[0]
        assert (images.shape[1:], images.dtype) == ((3, SIDE, SIDE), torch.float32), name
        count += len(images)
        assert -1 <= images.min() < images.max() <= 1, name
        means.append(images.mean().item())
    assert count > (len(means) - 2) * BATCH_SIZE, name  # each of two threads may end on a short one
    assert len(set(means)) == len(means), name
    assert abs(np.mean(means) + 0.1) < 0.15, name


def ours(race, images):
    data = {"image": images, "label": np.zeros(len(images), int)}
    return bl.Loader(data, bl.Shuffled(BATCH_SIZE), to="torch", threads=race.threads).__iter__


def image_folder(folder, workers):
    from torchvision import datasets, transforms

    steps = [transforms.RandomCrop(SIDE), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
    return DataLoader(
        dataset, BATCH_SIZE, True, num_workers=workers, persistent_workers=workers > 0
    ).__iter__


def mlx_images(paths):
    import mlx.data

    buffer = mlx.data.buffer_from_vector([{"image": path.encode()} for path in paths])

    def crops():
        return (
            buffer.shuffle().to_stream().load_image("image").image_random_crop("image", SIDE, SIDE)
        )

    return lambda: (
        [torch.from_numpy(batch["image"]).permute(0, 3, 1, 2).contiguous() / 127.5 - 1]
        for batch in crops().batch(BATCH_SIZE).prefetch(4, 2)
    )


def test_jpeg_files(race, photos, tmp_path):
    (tmp_path / "class").mkdir()
    for number, photo in enumerate(photos * COPIES * race.scale):
        (tmp_path / f"class/{number}.jpg").symlink_to(photo)
    images = bl.Images.from_folder(tmp_path, **OPTIONS)
    peers = {f"ImageFolder, {n} workers": partial(image_folder, tmp_path, n) for n in (0, 2, 4)}
    race.run(
        {OURS: partial(ours, race, images), **peers, "mlx-data": partial(mlx_images, images.paths)},
        batches=len(images) // BATCH_SIZE,
        check=check,
        targets=[Target(3, "ImageFolder")],
    )


class Transformed(Dataset):
    def __init__(self, pixels):
        from torchvision import transforms

        self.images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        steps = [transforms.RandomCrop(SIDE), transforms.ConvertImageDtype(torch.float32)]
        self.transform = transforms.Compose([*steps, transforms.Normalize(0.5, 0.5)])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        return self.transform(self.images[row]), 0


def test_image_array(race, photos):
    resized = [np.asarray(Image.open(photo).convert("RGB").resize((320, 240))) for photo in photos]
    pixels = np.stack(resized * 2 * COPIES * race.scale)

    def torchvision(workers):
        return DataLoader(
            Transformed(pixels),
            BATCH_SIZE,
            True,
            num_workers=workers,
            persistent_workers=workers > 0,
        ).__iter__

    race.run(
        {
            OURS: partial(ours, race, bl.Images(pixels, **OPTIONS)),
            **{f"torchvision, {n} workers": partial(torchvision, n) for n in (0, 2)},
        },
        batches=len(pixels) // BATCH_SIZE,
        batch_bytes=BATCH_SIZE * 3 * SIDE * SIDE * 4,
        check=check,
        targets=[Target(15, "torchvision")],
    )
