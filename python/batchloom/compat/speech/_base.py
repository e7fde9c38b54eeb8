"""What the three iterators share."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._optional import require
from batchloom._source import running_offsets
from batchloom._targets import Target
from batchloom._terminal import StatusLine
from batchloom.columns import Ragged

try:
    _DataIter = require("mxnet", "", "mxnet").io.DataIter
except ImportError:
    _DataIter = object

Array = NDArray[Any]
Shapes = Sequence[tuple[str, tuple[int, ...]]]

GAP = "GAP_UTT"


def read_content(path: str) -> str:
    """The text, with ` <eos> ` for each line end and full stop."""
    text = Path(path).read_text()
    for ending in ("\n", ". "):
        text = text.replace(ending, " <eos> ")
    return text


class SimpleBatch:
    is_pad: list[bool]  # for each lane of a truncated batch, whether it has run out of utterances

    def __init__(
        self,
        data_names: list[str],
        data: list[Any],
        label_names: list[str],
        label: Any,
        bucket_key: int | None,
        utt_id: Any = None,
        utt_len: Any = 0,
        effective_sample_count: int | None = None,
    ) -> None:
        self.data_names, self.data = data_names, data
        self.label_names, self.label = label_names, label
        self.bucket_key, self.utt_id, self.utt_len = bucket_key, utt_id, utt_len
        self.effective_sample_count: int | None = effective_sample_count
        self.pad, self.index = 0, None

    @property
    def provide_data(self) -> Shapes:
        return _shapes(self.data_names, self.data)

    @property
    def provide_label(self) -> Shapes | None:
        return _shapes(self.label_names, self.label) if self.label_names else None


def _shapes(names: list[str], arrays: list[Any]) -> Shapes:
    return [(name, tuple(array.shape)) for name, array in zip(names, arrays, strict=False)]


class SpeechIter(_DataIter):  # type: ignore[misc, valid-type]
    """Each `for` loop is a whole pass. `next()` follows a pass of its own, until `reset()`."""

    _stepped: Iterator[SimpleBatch] | None = None

    def __iter__(self) -> Iterator[SimpleBatch]:
        raise NotImplementedError

    def __next__(self) -> SimpleBatch:
        return self.next()

    def next(self) -> SimpleBatch:
        self._stepped = self._stepped or iter(self)
        return next(self._stepped)

    def reset(self) -> None:
        self._stepped = None


def zero_states(init_states: Shapes, to: Target) -> list[Any]:
    if to == "numpy":
        return [np.zeros(shape, np.float32) for _, shape, *_ in init_states]
    framework = require(to, f"to={to!r}", to)
    zeros = framework.nd.zeros if to == "mxnet" else framework.zeros
    return [zeros(shape) for _, shape, *_ in init_states]


class Utterances(NamedTuple):
    ids: list[Any]
    features: list[Array]
    labels: list[Array]  # empty if there are none


def read_utterances(stream: Any, feat_dim: int, has_label: bool) -> Utterances:
    found = Utterances([], [], [])
    skipped = {"no labels": 0, "no frames": 0}
    stream.initialize_read()
    with StatusLine(delay=0.5) as status:
        while (record := stream.load_next_seq())[2] is not None:
            features, labels, name = record
            if len(features) == 0 or (has_label and labels is None):
                skipped["no labels" if len(features) else "no frames"] += 1
                continue
            if np.shape(features)[1:] != (feat_dim,):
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
            found.labels.extend([labels] * has_label)
            status.show(f"loading: {len(found.ids):,} utterances")
    summary = " and ".join(f"{count:,} with {reason}" for reason, count in skipped.items() if count)
    if not found.ids:
        raise ValueError(f"the input has no usable utterance{f': {summary}' if summary else ''}")
    if summary:
        warnings.warn(f"skipped utterances: {summary}", stacklevel=3)
    return found


def flat(arrays: Sequence[Array], **options: Any) -> Ragged:
    """As float32, unpadded."""
    lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    return Ragged(
        np.concatenate(arrays, dtype=np.float32), running_offsets("lengths", lengths), **options
    )


def delayed_labels(arrays: Sequence[Array], delay: int, **options: Any) -> Ragged:
    """Each label plus one, so that 0 is padding, and `delay` frames late. The first is repeated."""
    labels = flat(arrays)
    starts = np.repeat(labels.offsets[:-1], labels.lengths)
    sources = np.maximum(np.arange(len(starts)) - delay, starts)
    return Ragged(labels.values[sources] + 1, labels.offsets, **options)
