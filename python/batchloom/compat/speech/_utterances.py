"""A stream's utterances, read once and laid end to end."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from batchloom._arrays.vectors import running_offsets
from batchloom._util.checks import integer
from batchloom._util.cores import available_threads
from batchloom._util.terminal import StatusLine
from batchloom.columns import Ragged
from batchloom.compat.speech._base import Array

_BYTES_PER_THREAD = 16 << 20


class Utterances(NamedTuple):
    ids: list[Any]
    features: list[Array]
    labels: list[Array]  # empty if there are none


def read_utterances(stream: Any, feat_dim: int, has_label: bool) -> Utterances:
    found, frame_shape = Utterances([], [], []), (integer("feat_dim", feat_dim),)
    skipped = {"no labels": 0, "no frames": 0}
    stream.initialize_read()
    with StatusLine(delay=0.5) as status:
        while (record := stream.load_next_seq())[2] is not None:
            features, labels, name = record
            if len(features) == 0 or (has_label and labels is None):
                skipped["no labels" if len(features) else "no frames"] += 1
                continue
            if np.shape(features)[1:] != frame_shape:
                raise ValueError(
                    f"utterance {name!r} has the shape {np.shape(features)}, "
                    f"but feat_dim is {feat_dim}"
                )
            if has_label and np.shape(labels) != (len(features),):
                raise ValueError(
                    f"utterance {name!r} has {len(features)} frames, "
                    f"but labels of shape {np.shape(labels)}"
                )
            found.ids.append(name)
            found.features.append(features)
            if has_label:
                found.labels.append(labels)
            status.show(f"loading: {len(found.ids):,} utterances")
    summary = " and ".join(f"{count:,} with {reason}" for reason, count in skipped.items() if count)
    if not found.ids:
        raise ValueError(f"the input has no usable utterance{f': {summary}' if summary else ''}")
    if summary:
        warnings.warn(f"skipped utterances: {summary}", stacklevel=3)
    return found


def flat(arrays: Sequence[Array], **options: Any) -> Ragged:
    """The arrays end to end, as float32."""
    return Ragged(*_joined(arrays), **options)


def delayed_labels(arrays: Sequence[Array], delay: int, **options: Any) -> Ragged:
    """Each label plus one, so that 0 is padding, and `delay` frames late. The first is repeated."""
    labels, offsets = _joined(arrays)
    labels += 1
    delayed = np.roll(labels, delay % max(len(labels), 1))
    # The first frames of each utterance now hold the end of the one before.
    early = np.minimum(np.diff(offsets), min(delay, len(labels)))
    starts = np.repeat(offsets[:-1], early)
    frames = np.arange(len(starts)) - np.repeat(early.cumsum() - early, early)
    delayed[starts + frames] = labels[starts]
    return Ragged(delayed, offsets, **options)


def _joined(arrays: Sequence[Array]) -> tuple[Array, Array]:
    """The values and offsets. Most of the time goes on new pages, so threads share the work."""
    offsets = running_offsets("lengths", np.fromiter(map(len, arrays), np.int64, len(arrays)))
    values = np.empty((offsets[-1], *np.shape(arrays[0])[1:]), np.float32)
    threads = min(available_threads(), values.nbytes // _BYTES_PER_THREAD + 1)
    cuts = np.searchsorted(offsets, np.arange(threads) * len(values) // threads)

    def copy(share: tuple[int, int]) -> None:
        first, end = share
        np.concatenate(arrays[first:end], out=values[offsets[first] : offsets[end]])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(copy, pairwise(sorted({*cuts.tolist(), len(arrays)}))))
    return values, offsets
