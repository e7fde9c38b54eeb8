"""Helpers that several test files share."""

import hashlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import batchloom as bl

ROOT = Path(__file__).parents[2]


def snapshot(batch):
    """A copy of a batch that compares with ==."""
    arrays = {name: np.asarray(value) for name, value in batch.items()}
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def snapshots(batches):
    return [snapshot(batch) for batch in batches]


def digest(value):
    """Of batches, or any other nesting of arrays, as stored fixtures record them."""

    def plain(node):
        if hasattr(node, "tolist"):
            return node.tolist()
        if hasattr(node, "items"):
            return [[key, plain(child)] for key, child in node.items()]
        return list(map(plain, node)) if isinstance(node, (list, tuple)) else node

    return hashlib.sha256(repr(plain(value)).encode()).hexdigest()[:16]


def counting_loader(rows, plan, /, **options):
    """A loader whose column "x" holds each row's number."""
    return bl.Loader({"x": np.arange(rows)}, plan, **options)


def epoch_rows(batches, name="x"):
    return [row for batch in batches for row in batch[name].tolist()]


def chi_square_score(counts, expected):
    """How many standard deviations the counts are from chance (Wilson and Hilferty)."""
    counts = np.asarray(counts, float).ravel()
    freedom = counts.size - 1
    statistic = ((counts - expected) ** 2 / expected).sum()
    spread = 2 / (9 * freedom)
    return ((statistic / freedom) ** (1 / 3) - 1 + spread) / spread**0.5


def run_python(*arguments, timeout=120, cwd=None, **environment):
    """Runs Python to a clean exit and returns what it printed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=cwd,
        env={**os.environ, **environment},
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"
    return result.stdout


def run_script(source, **options):
    return run_python(
        "-c", "import numpy as np, batchloom as bl\n" + textwrap.dedent(source), **options
    )


def _batcher(loader):
    """The one that was made last, which passes use."""
    return list(loader._batchers.values())[-1]


def exporters(loader):
    return _batcher(loader).exporters


def thread_setup(loader):
    """The workers and look-ahead that a pass of this loader chooses."""
    epoch = bl._core.Epoch(loader._sampler.bound(1).native, loader._sampler.seed)
    return _batcher(loader).source(epoch, 0).thread_setup


def numbered(lengths, **options):
    """A ragged column in which frame t of sequence r holds 1000 * (r + 1) + t."""
    frames = [1000 * (row + 1) + np.arange(length) for row, length in enumerate(lengths)]
    return bl.Ragged.from_list(frames, **options)


def real_frames(batch, name="x"):
    """The unpadded rows of a batch-major ragged column, as lists."""
    pairs = zip(batch[name], batch[f"{name}_lengths"], strict=True)
    return [row[:length].tolist() for row, length in pairs]


def lengths_only(lengths, **options):
    """A ragged column whose frames take no memory."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return bl.Ragged(np.empty((offsets[-1], 0), np.uint8), offsets, **options)


def assert_same(ours, theirs):
    """Equal in containers, types, dtypes and values."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif hasattr(ours, "shape"):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs))
    else:
        assert ours == theirs


def numpy_random_state():
    _, words, position, *_ = np.random.get_state()
    return words.tobytes(), position
