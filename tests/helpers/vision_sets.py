"""Torchvision's own data sets, loaded from files of noise in their own formats."""

import bz2
import pickle
from unittest.mock import patch

import numpy as np
from torchvision import datasets

GREY = ("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST", "USPS")
COLOUR = ("CIFAR10", "CIFAR100", "SVHN", "STL10")


def make_set(name, root, count, transform=None):
    random = np.random.default_rng(list(name.encode()))
    labels = random.integers(1, 10, count)
    write = _WRITERS.get(name, _mnist)
    options = write(name, root, labels, lambda *shape: random.integers(0, 256, shape, np.uint8))
    with patch("torchvision.datasets.utils.check_md5", return_value=True):
        return getattr(datasets, name)(root, transform=transform, **options)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _idx(array):
    code = {1: 8, 4: 12}[array.itemsize]
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.tobytes()
    )


def _mnist(name, root, labels, noise):
    images = _idx(noise(len(labels), 28, 28))
    prefixes = {"EMNIST": ["emnist-digits-train"], "QMNIST": ["qmnist-train"]}
    for prefix in prefixes.get(name, ["train", "t10k"]):
        _write(root / name / f"raw/{prefix}-images-idx3-ubyte", images)
        if name == "QMNIST":
            wide = (labels[:, None] + np.arange(8)).astype(">i4")
            _write(root / name / f"raw/{prefix}-labels-idx2-int", _idx(wide))
        else:
            _write(root / name / f"raw/{prefix}-labels-idx1-ubyte", _idx(labels.astype(np.uint8)))
    return {"split": "digits"} if name == "EMNIST" else {}


def _usps(name, root, labels, noise):
    lines = [
        f"{label} " + " ".join(f"{i}:{value / 128 - 1}" for i, value in enumerate(noise(256), 1))
        for label in labels
    ]
    _write(root / "usps.bz2", bz2.compress("\n".join(lines).encode()))
    return {}


def _cifar(name, root, labels, noise):
    kind = getattr(datasets, name)
    folder, key = root / kind.base_folder, "labels" if name == "CIFAR10" else "fine_labels"
    shares = [*np.array_split(labels, len(kind.train_list)), labels[:1]]
    for (file, _), own in zip(kind.train_list + kind.test_list, shares, strict=True):
        _write(folder / file, pickle.dumps({"data": noise(len(own), 3072), key: own.tolist()}))
    _write(folder / kind.meta["filename"], pickle.dumps({kind.meta["key"]: list("0123456789")}))
    return {}


def _svhn(name, root, labels, noise):
    from scipy.io import savemat

    savemat(root / "train_32x32.mat", {"X": noise(32, 32, 3, len(labels)), "y": labels[:, None]})
    return {}


def _stl(name, root, labels, noise):
    for file, _ in datasets.STL10.train_list + datasets.STL10.test_list:
        values = labels.astype(np.uint8) if "_y" in file else noise(len(labels), 3, 96, 96)
        _write(root / datasets.STL10.base_folder / file, values.tobytes())
    return {}


_WRITERS = {"USPS": _usps, "CIFAR10": _cifar, "CIFAR100": _cifar, "SVHN": _svhn, "STL10": _stl}
