"""These run in the environment that has torchvision. Elsewhere they are not collected."""

import importlib.util
from copy import deepcopy
from functools import cache

import pytest

if importlib.util.find_spec("torchvision") is None:
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def vision_set(tmp_path_factory):
    """Gives a data set of 23 images, by its class's name, with these transforms."""
    from torchvision.transforms import Compose

    from vision_sets import make_set

    load = cache(lambda name: make_set(name, tmp_path_factory.mktemp(name), 23))

    def with_transforms(name, *transforms):
        dataset = deepcopy(load(name))
        dataset.transform = Compose(list(transforms))
        return dataset

    return with_transforms
