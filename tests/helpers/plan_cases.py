"""One row for each plan. test_every_plan.py holds all of them to the same promises."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

import batchloom as bl

ROWS = 103
_random = np.random.RandomState(0)  # whose stream NumPy never changes
FEATURES = _random.rand(ROWS, 5).astype(np.float32)
WEIGHTS = _random.rand(ROWS) + 0.1
PARTS = [40, 60]


class Case(NamedTuple):
    plan: object
    data: dict
    left_out: int | None = 0  # rows that an epoch lacks; None where rows may repeat
    random: bool = True
    in_windows: bool = False  # whether a row comes in several entries


def _table(wrap=lambda column: column):
    return {"x": wrap(FEATURES), "row": wrap(np.arange(ROWS))}


_TABLE = _table()
_JOINED = _table(lambda column: bl.Concat(np.split(column, PARTS)))

LENGTHS = _random.randint(1, 30, ROWS)
_FRAMES = [_random.randint(1, 99, (length, 2)) for length in LENGTHS]
_WORDS = [_random.randint(1, 99, length) for length in _random.randint(0, 9, ROWS)]
_SEQUENCES = {**_TABLE, "frames": bl.Ragged.from_list(_FRAMES)}
_PAIRS = {**_SEQUENCES, "words": bl.Ragged.from_list(_WORDS, pad_value=-1, time_major=True)}
_GRAPH_DICTS = [
    {"nodes": frames, "senders": words % len(frames), "receivers": 0 * words, "edges": words}
    for frames, words in zip(_FRAMES, _WORDS, strict=True)
]
_GRAPHS = {**_TABLE, "graph": bl.Graphs.from_list(_GRAPH_DICTS, graph_index=True)}
_PIXELS = _random.randint(0, 256, (ROWS, 6, 7, 3)).astype(np.uint8)
_EVERYTHING = {
    **_PAIRS,
    **_GRAPHS,
    **_JOINED,
    "image": bl.Images(_PIXELS, size=4, crop="random", flip=True, dtype="uint8"),
}
_SHUFFLED = np.random.RandomState(1).permutation(ROWS)
_TAKEN = {
    name: bl.Take(bl.Take(column, np.repeat(_SHUFFLED, 2)), 2 * _SHUFFLED.argsort())
    for name, column in _EVERYTHING.items()
} | {"side": bl.Take(bl.Ragged.from_list(_WORDS), _SHUFFLED % 7)}


def _ragged_parts(sequences, **options):
    ends = pairwise([0, *PARTS, ROWS])
    return bl.Concat([bl.Ragged.from_list(sequences[a:b], **options) for a, b in ends])


_LANGUAGES = {**_TABLE, "frames": _ragged_parts(_FRAMES)}
_LONGER = [np.tile(frames, (5, 1)) for frames in _FRAMES]
_SERIES = {**_TABLE, "frames": _ragged_parts(_LONGER), "next": _ragged_parts(_LONGER, shift=3)}
_STREAM = {**_LANGUAGES, "next": _LANGUAGES["frames"].replace(shift=1)}
_MIX = [1, 5, 2]
_CUTS = [9, 30, 30, 41, 60, 66, 90]
_ENDS = np.r_[0, LENGTHS.cumsum()]
_OFFSETS = [_ENDS[a : b + 1] for a, b in pairwise([0, *_CUTS, ROWS])]
_SHARDS = _table(lambda column: bl.Concat(np.split(column, _CUTS))) | {
    "frames": bl.Concat([bl.Ragged(np.concatenate(_FRAMES), offsets) for offsets in _OFFSETS])
}
_SHARD_STREAM = {**_SHARDS, "next": _SHARDS["frames"].replace(shift=1)}
_LABELS = np.arange(ROWS) ** 2 % 23


def uneven_batches(epoch, rng):
    return np.split(rng.permutation(ROWS), [3, 20, 21, 40, 55, 70, 90])


CASES = {
    "sequential": Case(bl.Sequential(10), _TABLE, random=False),
    "sequential-drop": Case(bl.Sequential(10, drop_last=True), _TABLE, left_out=3, random=False),
    "shuffled": Case(bl.Shuffled(10), _TABLE),
    "shuffled-drop": Case(bl.Shuffled(10, drop_last=True), _JOINED, left_out=3),
    "shuffled-one-batch": Case(bl.Shuffled(1000), _TABLE),
    "weighted": Case(bl.Weighted(10, WEIGHTS, num_samples=150), _TABLE, left_out=None),
    "weighted-once": Case(bl.Weighted(10, WEIGHTS, replacement=False), _TABLE),
    "mixture": Case(bl.Mixture(10, [1, 5, 2]), _JOINED, left_out=None),
    "mixture-unmixed": Case(bl.Mixture(10, [1, 5, 2], mixed=False), _JOINED, left_out=None),
    "grouped": Case(bl.Grouped(_LABELS, 5, 3), _EVERYTHING, left_out=None),
    "grouped-repeat": Case(
        bl.Grouped(_LABELS, 2, 9, short="repeat", num_batches=7), _JOINED, left_out=None
    ),
    "batches": Case(bl.Batches(uneven_batches, batch_size=21), _EVERYTHING),
    "blocks": Case(bl.Shuffled(10, block=3), _TABLE),
    "blocks-drop": Case(bl.Shuffled(10, block=50, drop_last=True), _TABLE, left_out=3),
    "every-column": Case(bl.Shuffled(10), _EVERYTHING),
    "every-column-mixture": Case(bl.Mixture(10, [1, 5, 2]), _EVERYTHING, left_out=None),
    "every-column-buckets": Case(bl.Buckets(10, by="frames"), _EVERYTHING),
    "every-column-taken": Case(bl.Buckets(10, by="frames"), _TAKEN),
    "buckets": Case(bl.Buckets(max_tokens=150, num_buckets=4), _SEQUENCES),
    "buckets-in-order": Case(bl.Buckets(10, shuffle=False), _SEQUENCES, random=False),
    "buckets-two-budgets": Case(
        bl.Buckets(max_tokens={"frames": 200, "words": 50}, by="frames", pad_to="boundary"), _PAIRS
    ),
    "buckets-skip": Case(
        bl.Buckets(10, boundaries=[10, 25], overlong="skip"),
        _SEQUENCES,
        left_out=int((LENGTHS > 25).sum()),
    ),
    "buckets-split": Case(
        bl.Buckets(10, boundaries=[8, 20], overlong="split", overlap=2), _SEQUENCES, in_windows=True
    ),
    "buckets-crop": Case(bl.Buckets(10, boundaries=[8, 20], overlong="crop"), _SEQUENCES),
    "buckets-by-two": Case(bl.Buckets(max_tokens=150, by=("frames", "words")), _PAIRS),
    "buckets-mix": Case(bl.Buckets(max_tokens=150, mix=_MIX), _LANGUAGES, left_out=None),
    "buckets-mix-frames": Case(
        bl.Buckets(10, pad_to="boundary", mix=_MIX, mix_by="frames", num_batches=13),
        _LANGUAGES,
        left_out=None,
    ),
    "buckets-weights": Case(bl.Buckets(10, weights=WEIGHTS), _SEQUENCES, left_out=None),
    "packed": Case(bl.Packed(4, 40), _SEQUENCES),
    "packed-split": Case(bl.Packed(7, 20, overlong="split"), _SEQUENCES, in_windows=True),
    "packed-crop": Case(bl.Packed(7, 20, overlong="crop"), _SEQUENCES),
    "packed-mix": Case(bl.Packed(4, 40, mix=_MIX, num_batches=11), _LANGUAGES, left_out=None),
    "windows": Case(
        bl.Windows(25, 4, stride=5, short="drop"),
        _SEQUENCES,
        left_out=int((LENGTHS < 4).sum()),
        in_windows=True,
    ),
    "windows-mix": Case(
        bl.Windows(20, {"frames": 3, "next": 2}, stride=30, mix=_MIX), _SERIES, left_out=None
    ),
    "chunks": Case(bl.Chunks(5, 32), _STREAM, in_windows=True),
    "chunks-blocks": Case(bl.Chunks(5, 32, segments=True, block=4), _STREAM, in_windows=True),
    "chunks-in-order": Case(
        bl.Chunks(5, 32, shuffle=False), _STREAM, random=False, in_windows=True
    ),
    "chunks-mix": Case(bl.Chunks(4, 32, mix=_MIX, num_batches=11), _STREAM, left_out=None),
    "shards": Case(bl.ByShard(bl.Shuffled(10), window=3), _SHARDS),
    "shards-in-order": Case(bl.ByShard(bl.Sequential(10)), _SHARDS, random=False),
    "shards-mixture": Case(bl.ByShard(bl.Mixture(10, _MIX)), _JOINED, left_out=None),
    "shards-chunks": Case(
        bl.ByShard(bl.Chunks(5, 32, segments=True), window=2), _SHARD_STREAM, in_windows=True
    ),
    "shards-chunks-mix": Case(
        bl.ByShard(bl.Chunks(4, 32, mix=_MIX, num_batches=11)), _STREAM, left_out=None
    ),
    "shards-packed": Case(
        bl.ByShard(bl.Packed(4, 20, overlong="split"), window=2), _SHARDS, in_windows=True
    ),
    "shards-packed-mix": Case(
        bl.ByShard(bl.Packed(4, 40, mix=_MIX, num_batches=11)), _LANGUAGES, left_out=None
    ),
    "shards-buckets": Case(bl.ByShard(bl.Buckets(10, num_buckets=2), window=3), _SHARDS),
    "shards-buckets-mix": Case(
        bl.ByShard(bl.Buckets(max_tokens=150, num_buckets=2, mix=_MIX)), _LANGUAGES, left_out=None
    ),
    "lanes": Case(bl.Lanes(12, 8), _SEQUENCES, in_windows=True),
    "lanes-stream": Case(bl.Lanes(12, 8, stream=True), _SEQUENCES, in_windows=True),
    "budget": Case(bl.Budget(max_nodes=150, max_edges=45), _GRAPHS),
    "budget-in-order": Case(bl.Budget(max_nodes=150, shuffle=False), _GRAPHS, random=False),
}
