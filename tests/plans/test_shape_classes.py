"""The bounds that plans state for their batches, and sharding that keeps ranks in one class."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from batchloom import _core
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom.plans._plan import bind
from plan_cases import CASES


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_every_batch_fits_its_class(name, world_size):
    plan, data = CASES[name][:2]
    loader = bl.Loader(data, plan, index=True, rank=0, world_size=world_size)
    sequences = loader._sampler.data_sizes.sequences
    native = loader._sampler.bound(world_size).native
    classes = _core.shape_classes(native, world_size, len(sequences))
    for number in range(4):
        epoch = _core.Epoch(
            native, 0, number, 0, world_size, hosts=loader._sampler.hosts(world_size)
        )
        for step, batch in enumerate(loader):
            lines, entries, widths = classes[epoch.shape_class(step, 0)]
            assert len(batch["index"]) <= entries
            for (key, column), width in zip(sequences.items(), widths, strict=True):
                shape = batch[key].shape[:2][:: -1 if column.time_major else 1]
                assert shape[0] <= lines
                assert width is None or shape[1] <= width + -width % column.pad_multiple


def test_the_classes_of_buckets_keep_every_budget():
    plan, data = CASES["buckets-two-budgets"][:2]
    native = bl.Loader(data, plan)._sampler.bound(1).native
    for lines, _, widths in _core.shape_classes(native, 1, 2):
        assert (lines * np.array(widths) <= list(plan.max_tokens.values())).all()


def real_rows(epoch, steps, world_size):
    rows = Counter()
    for step in range(steps):
        assert len({epoch.shape_class(step, rank) for rank in range(world_size)}) == 1
        for listed, filler in (epoch.rows(step, rank) for rank in range(world_size)):
            assert listed
            rows.update(() if filler else listed)
    return rows


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=120),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(0, 9),
    st.none() | st.integers(1, 30),
)
def test_all_ranks_have_one_bucket_in_a_step(lengths, first, later, number, num_batches):
    sizes = DataSizes(len(lengths), {"x": Sequences(np.array(lengths))})
    native = bind(bl.Buckets(max_tokens=300, num_buckets=5, num_batches=num_batches), sizes).native
    whole = _core.Epoch(native, 1, number, 0, first, by_class=True)
    assert whole.steps == _core.steps_for(native, first, True)
    expected = real_rows(_core.Epoch(native, 1, number), _core.steps_for(native, 1), 1)
    assert real_rows(whole, whole.steps, first) == expected

    done = whole.steps // 2
    rest = _core.Epoch(native, 1, number, 0, later, [(first, done, 1)], by_class=True)
    assert real_rows(whole, done, first) + real_rows(rest, rest.steps, later) == expected
