"""Shuffled(block=...), for data larger than memory."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from support import counting_loader, epoch_rows


@given(st.integers(0, 700), st.integers(1, 40) | st.just(2**63 - 1), st.integers(1, 200))
def test_rows_come_once_and_each_stretch_reads_few_blocks(rows, block, batch_size):
    order = epoch_rows(counting_loader(rows, bl.Shuffled(batch_size, block=block)))
    assert sorted(order) == list(range(rows))
    assert order == epoch_rows(counting_loader(rows, bl.Shuffled(7, block=block)))
    for first in range(0, rows, 16 * block):
        assert len({row // block for row in order[first : first + 16 * block]}) <= 18


def test_blocks_and_rows_are_both_shuffled():
    loader = counting_loader(100_000, bl.Shuffled(256, block=100))
    order = np.array(epoch_rows(loader))
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.15
    assert np.median([len(set(batch["x"] // 100)) for batch in loader]) >= 16
    assert (np.diff(order) == 1).mean() < 0.01
