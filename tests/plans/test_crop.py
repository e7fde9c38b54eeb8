import numpy as np
import pytest

import batchloom as bl
from support import chi_square_score, numbered

LENGTHS = [3, 8, 0, 12, 40]
PLANS = [
    bl.Buckets(3, boundaries=[4, 8], by="x", overlong="crop"),
    bl.Buckets(3, boundaries=[4, 8], by="x", overlong="crop", shuffle=False),
    bl.Buckets(max_tokens=8, by=("x", "y"), overlong="crop", num_batches=5),
    bl.Packed(2, 8, overlong="crop"),
    bl.Packed(2, 8, overlong="crop", num_batches=2),
]


def entries(batch, name):
    if "segment_ids" not in batch:
        return [row[:n] for row, n in zip(batch[name], batch["x_lengths"], strict=True)]
    return np.split(batch[name][batch["segment_ids"] > 0], batch["x_lengths"].cumsum()[:-1])


@pytest.mark.parametrize("plan", PLANS, ids=repr)
def test_each_window_of_an_overlong_sequence_is_as_likely_and_labels_follow(plan):
    data = {"x": numbered(LENGTHS), "y": numbered(LENGTHS, shift=1, pad_value=-1)}
    loader = bl.Loader(data, plan, index=True, threads=1)
    assert loader.report().truncated == 2
    starts = []
    for batch in (batch for _ in range(200) for batch in loader):
        columns = batch["index"], batch["start"], entries(batch, "x"), entries(batch, "y")
        for row, start, x, y in zip(*columns, strict=True):
            whole = data["x"][row].tolist()
            assert len(x) == min(len(whole), 8)
            assert x.tolist() == whole[start : start + 8]
            assert y.tolist() == [*whole, -1][start + 1 : start + 9]
            starts += [start] * int(row == 3)
    assert abs(chi_square_score(np.bincount(starts, minlength=5), len(starts) / 5)) < 4


def test_cropping_needs_columns_of_one_length():
    data = {"audio": numbered([9]), "text": numbered([2])}
    with pytest.raises(ValueError, match="overlong='crop' needs the same lengths"):
        bl.Loader(data, bl.Buckets(max_tokens=4, by="audio", overlong="crop"))
