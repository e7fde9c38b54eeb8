"""Runs one program with torch's DataLoader and with ours, and compares all that it saw."""

import random
from copy import deepcopy
from itertools import islice

import numpy as np
import torch

from batchloom.torch import DataLoader


def one_epoch(loader):
    yield from loader


def epochs_and_breaks(loader):
    yield from loader
    yield from islice(loader, 2)
    iter(loader)
    yield from islice(loader, 10)
    yield from loader


def outcomes(loader):
    """Each batch of a pass, or the type of its error."""
    iterator = iter(loader)
    while True:
        try:
            yield next(iterator)
        except StopIteration:
            return
        except Exception as error:
            yield type(error)


def generator_states():
    _, words, *rest = np.random.get_state()
    return torch.get_rng_state(), hash(random.getstate()), hash((words.tobytes(), *rest))


def record(kind, dataset, program, options):
    torch.manual_seed(3)
    random.seed(3)
    np.random.seed(3)
    copies = {}
    if generator := options.get("generator"):  # which an older torch cannot copy
        copies[id(generator)] = torch.Generator().set_state(generator.get_state())
    loader = kind(deepcopy(dataset), **deepcopy(options, copies))
    seen = []
    for batch in program(loader):
        seen.append((batch, generator_states()))
        torch.rand(2)  # as dropout would
    return [*seen, (None, generator_states())]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if torch.is_tensor(expected):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.is_contiguous() == expected.is_contiguous()
        assert torch.equal(found, expected)
    elif isinstance(expected, (list, tuple)):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def compare(dataset, program=one_epoch, *, refusal=None, **options):
    """Ours must start on the C++ path, or else give a reason with `refusal` in it."""
    options = {"batch_size": 5, "shuffle": "sampler" not in options, **options}
    words = DataLoader(dataset, **options).explain()
    assert words.startswith("torch's own path") == bool(refusal), words
    assert (refusal or "C++") in words
    expected = record(torch.utils.data.DataLoader, dataset, program, options)
    assert len(expected) > 1
    assert_same(record(DataLoader, dataset, program, options), expected)
    return [batch for batch, _ in expected[:-1]]
