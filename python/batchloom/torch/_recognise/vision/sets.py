"""Where each of torchvision's data sets keeps its images and labels."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision
from torchvision import datasets

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of
from batchloom.torch._recognise.guards import watch_functions, watch_methods
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.parts import ImageFiles, ImageSet, StoredImages, StoredLabels
from batchloom.torch._recognise.vision.transforms import read_pipeline


class _Layout(NamedTuple):
    kind: type  # of `data`
    channel_axis: int | None
    labels: str = "targets"
    as_int: bool = True


_GREY = _Layout(torch.Tensor, None)
_CIFAR = _Layout(np.ndarray, 3, as_int=False)
_PLANAR = _Layout(np.ndarray, 1, "labels")
_LAYOUTS = {
    datasets.MNIST: _GREY,
    datasets.FashionMNIST: _GREY,
    datasets.KMNIST: _GREY,
    datasets.EMNIST: _GREY,
    datasets.QMNIST: _GREY,
    datasets.USPS: _Layout(np.ndarray, None),
    datasets.CIFAR10: _CIFAR,
    datasets.CIFAR100: _CIFAR,
    datasets.SVHN: _PLANAR,
    datasets.STL10: _PLANAR,
}
_FOLDERS = (datasets.ImageFolder, datasets.DatasetFolder, datasets.ImageNet)
_LOADERS = (datasets.folder.default_loader, datasets.folder.pil_loader)


def read_part(dataset: Any, recognition: Recognition) -> ImageSet:
    kind = type(dataset)
    if kind not in (*_LAYOUTS, *_FOLDERS):
        known = next(
            (base.__name__ for base in kind.__mro__ if base in (*_LAYOUTS, *_FOLDERS)), None
        )
        what = f"a subclass of {known}" if known else "a data set that has no C++ kernel"
        raise Unsupported(f"{kind.__name__} is {what}")
    watch_methods(dataset, kind, ("__getitem__", "__getitems__", "__len__"), recognition)
    if recognition.attribute(dataset, "target_transform") is not None:
        raise Unsupported(f"{kind.__name__} has a target_transform")
    transform = recognition.attribute(dataset, "transform")
    if kind in _FOLDERS:
        files = _files(dataset, recognition)
        return ImageSet(len(dataset), files, files, read_pipeline(transform, 3, None, recognition))
    pixels = _pixels(dataset, _LAYOUTS[kind], recognition)
    labels = _labels(dataset, _LAYOUTS[kind], recognition)
    rows, height, width, channels = pixels.array().shape
    return ImageSet(
        rows, pixels, labels, read_pipeline(transform, channels, (height, width), recognition)
    )


def _files(dataset: Any, recognition: Recognition) -> ImageFiles:
    samples, name = recognition.attribute(dataset, "samples"), type(dataset).__name__
    if type(samples) not in (list, tuple):
        raise Unsupported(f"{name}.samples is a {type(samples).__name__}, not a list")
    loader = recognition.attribute(dataset, "loader")
    if loader not in _LOADERS or torchvision.get_image_backend() != "PIL":
        raise Unsupported(f"{name} has another loader or image backend than the default")
    watch_functions(datasets.folder, ["pil_loader"], recognition)
    return ImageFiles(_watch_length(samples, recognition), loader)


def _pixels(dataset: Any, layout: _Layout, recognition: Recognition) -> StoredImages:
    data, axis = recognition.attribute(dataset, "data"), layout.channel_axis
    if not (
        type(data) in (layout.kind, *((np.memmap,) if layout.kind is np.ndarray else ()))
        and dtype_of(data) == "uint8"
        and (data.ndim == 3 if axis is None else data.ndim == 4 and data.shape[axis] == 3)
        and all(data.shape[1:])
    ):
        raise Unsupported(f"{type(dataset).__name__}.data is no longer of its usual type and shape")
    return StoredImages(recognition.array(data), channels_first=axis == 1)


def _labels(dataset: Any, layout: _Layout, recognition: Recognition) -> StoredLabels:
    values, name = recognition.attribute(dataset, layout.labels), type(dataset).__name__
    if type(values) not in (list, tuple, np.ndarray, torch.Tensor):
        raise Unsupported(
            f"{name}.{layout.labels} is a {type(values).__name__}, not a list or an array"
        )
    if len(values) != len(dataset):
        raise Unsupported(
            f"{name} has {len(dataset):,} images, but {len(values):,} {layout.labels}"
        )
    values = _watch_length(values, recognition)
    if type(dataset) is not datasets.QMNIST:
        return StoredLabels(values, as_int=layout.as_int)
    if type(values) is not torch.Tensor or values.ndim != 2:
        raise Unsupported("QMNIST.targets is no longer a tensor of two dimensions")
    compat = recognition.attribute(dataset, "compat")
    return StoredLabels(values[:, 0] if compat else values, as_int=bool(compat))


def _watch_length(values: Any, recognition: Recognition) -> Any:
    length = values.size if type(values) is torch.Tensor else values.__len__  # which is slow there
    recognition.checks.append(ChangeCheck.of(length, by_value=True))
    return values if type(values) in (list, tuple) else recognition.array(values)
