"""Datasets and collate functions as users write them. Only the last few can be proven.

Each function takes a folder for its files, and returns the arguments of a DataLoader.
"""

import json
import random
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data

from originals import reference_folder


class Samples(data.Dataset):
    """`count` samples, which `load` makes from the `items` in turn."""

    def __init__(self, items, load, count):
        self.items, self.load, self.count = items, load, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.load(self.items[index % len(self.items)], index)


def _shuffled(dataset, batch_size, **options):
    return {"dataset": dataset, "batch_size": batch_size, "shuffle": True, **options}


def tuples(folder, batches):
    samples = [(torch.randn(32), index % 10) for index in range(64 * batches)]
    return _shuffled(samples, 64)


def dicts(folder, batches):
    def sample():
        tokens = {key: torch.randint(30_000, (64,)) for key in ("ids", "types", "mask")}
        return {**tokens, "features": torch.randn(16), "label": torch.randint(10, ())}

    return _shuffled([sample() for _ in range(64 * batches)], 64)


def padded(folder, batches):
    lengths = torch.randint(16, 256, (32 * batches,)).tolist()
    samples = [(torch.randint(30_000, (length,)), length % 2) for length in lengths]
    return _shuffled(samples, 32, collate_fn=_pad)


def _pad(samples):
    rows, labels = zip(*samples, strict=True)
    return pad_sequence(rows, batch_first=True), torch.tensor(labels)


def arrays(folder, batches):
    """600 kB a sample."""
    return _shuffled(Samples(_saved(folder, 128, (3, 224, 224)), _load_array, 32 * batches), 32)


def volumes(folder, batches):
    """16 MB a sample."""
    return _shuffled(Samples(_saved(folder, 8, (1, 160, 160, 160)), _load_array, 4 * batches), 4)


def _saved(folder, count, shape):
    paths = [folder / f"{number}.npy" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            np.save(path, np.random.default_rng(number).random(shape, np.float32))
    return paths


def _load_array(path, index):
    return torch.from_numpy(np.load(path)), index % 10


def detection(folder, batches):
    sizes = torch.randint(240, 480, (48, 2)).tolist()
    images = [torch.randint(256, (3, *size), dtype=torch.uint8) for size in sizes]
    return _shuffled(Samples(images, _annotate, 16 * batches), 16, collate_fn=_unzip)


def _annotate(image, index):
    count = 1 + index % 12
    target = {
        "boxes": torch.arange(4.0 * count).view(count, 4),
        "labels": torch.arange(count),
        "area": torch.ones(count),
        "iscrowd": torch.zeros(count, dtype=torch.int64),
        "image_id": torch.tensor([index]),
    }
    return image.float().div_(255), target


def _unzip(samples):
    return tuple(zip(*samples, strict=True))


class JsonLines(data.IterableDataset):
    def __init__(self, path):
        self.path = path

    def __iter__(self):
        worker = data.get_worker_info()
        with self.path.open() as lines:
            for line in islice(lines, worker.id, None, worker.num_workers):
                record = json.loads(line)
                yield {"tokens": torch.tensor(record["tokens"]), "label": record["label"]}


def json_lines(folder, batches):
    rows = torch.randint(30_000, (32 * batches, 32)).tolist()
    path = folder / "rows.jsonl"
    path.write_text("".join(json.dumps({"tokens": row, "label": row[0]}) + "\n" for row in rows))
    return {"dataset": JsonLines(path), "batch_size": 32}


def photos(folder, batches):
    paths = sorted(reference_folder().glob("data/images/coco/*/*/*.jpg"))
    return _shuffled(Samples(paths, _load_photo, 64 * batches), 64)


def _load_photo(path, index):
    draw = random.Random(index).uniform  # so that every peer makes the same crops
    image = Image.open(path).convert("RGB")
    box = np.multiply([draw(0, 0.2), draw(0, 0.2), draw(0.8, 1), draw(0.8, 1)], image.size * 2)
    pixels = np.array(image.resize((224, 224), Image.Resampling.BILINEAR, tuple(box)))
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous().float().div_(255), index % 10


def table(folder, batches):
    rows = 64 * batches
    return _shuffled(data.TensorDataset(torch.randn(rows, 32), torch.arange(rows)), 64)


def mnist(folder, batches):
    return _torchvisions("MNIST", folder, batches)


def cifar(folder, batches):
    return _torchvisions("CIFAR10", folder, batches)


def _torchvisions(name, folder, batches):
    return _shuffled(tutorial_set(name, folder, 128 * batches), 128)


def tutorial_set(name, folder, count):
    """One of torchvision's data sets, with the transforms that tutorials use."""
    from torchvision import transforms

    from vision_sets import make_set

    recipes = {
        "MNIST": [transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))],
        "CIFAR10": [
            transforms.RandomCrop(32, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
        ],
    }
    return make_set(name, folder, count, transforms.Compose(recipes[name]))


PROVEN = (table, mnist, cifar)
