from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets import TargetName, find_target
from batchloom._batcher.threads import choose_threads
from batchloom._schema.generated import RESET, VALID
from batchloom._util.checks import choice, integer
from batchloom._util.limits import MAX_LANES, MAX_LENGTH
from batchloom.columns import Table
from batchloom.compat.speech import _base
from batchloom.compat.speech._base import Array, Shapes, SimpleBatch
from batchloom.compat.speech._rnn_states import FRAMEWORKS, LaneResetter, zero_states
from batchloom.compat.speech._utterances import delayed_labels, flat, read_utterances

_BOOKKEEPING = ("x_lengths", "y_lengths", "row", "reset", "valid")


class TruncatedSentenceIter(_base.SpeechIter):
    """Truncated BPTT: each lane walks one utterance after another, `truncate_len` frames a batch.

    Copy the network's state into `init_state_arrays` after each batch. The iterator resets a lane's
    rows there as it hands out the batch in which that lane starts again.

    Args:
        train_sets: A `DataReadStream`, or anything with its two methods.
        batch_size: The lanes in a batch.
        init_states: The name and shape of each state array of the network.
        truncate_len: The frames of each lane in a batch.
        delay: By how many frames the labels lag.
        feat_dim: The width of a frame.
        data_name: The features' name in `provide_data`.
        label_name: The labels' name in `provide_label`.
        has_label: Whether the stream has labels. If so, an utterance without any is skipped.
        do_shuffling: Whether each `reset()` draws a new order of utterances.
        pad_zeros: Whether a lane that has run out gives zeros, rather than repeat an utterance.
        time_major: Whether time is the first axis.
        to: The framework of the batches and the state arrays.

    Example:
        >>> from batchloom.compat.speech import TruncatedSentenceIter
        >>> class Stream:  # or a DataReadStream
        ...     def initialize_read(self):
        ...         self.left = [(np.ones((n, 40)), np.zeros(n), f"utt{n}") for n in (30, 35)]
        ...
        ...     def load_next_seq(self):
        ...         return self.left.pop() if self.left else (None, None, None)
        >>> states = [("h", (2, 8))]
        >>> batches = TruncatedSentenceIter(Stream(), 2, states, truncate_len=20, to="numpy")
        >>> [(batch.data[0].shape, batch.effective_sample_count) for batch in batches]
        [((2, 20, 40), 40), ((2, 20, 40), 25)]
    """

    def __init__(
        self,
        train_sets: Any,
        batch_size: int,
        init_states: Shapes,
        truncate_len: int = 20,
        delay: int = 5,
        feat_dim: int = 40,
        data_name: str = "data",
        label_name: str = "softmax_label",
        has_label: bool = True,
        do_shuffling: bool = True,
        pad_zeros: bool = False,
        time_major: bool = False,
        *,
        to: TargetName = "mxnet",
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1, maximum=MAX_LANES)
        self.truncate_len = integer("truncate_len", truncate_len, minimum=1, maximum=MAX_LENGTH)
        self.train_sets, self.delay, self.feat_dim = train_sets, delay, feat_dim
        self.data_name, self.label_name, self.has_label = data_name, label_name, has_label
        self.do_shuffling, self.pad_zeros = do_shuffling, pad_zeros
        self.time_major = bool(time_major)
        self._to = choice("to", to, FRAMEWORKS)
        self.init_state_arrays = zero_states(init_states, self._to)
        self.init_state_names = [state[0] for state in init_states]
        self._resetter = LaneResetter(self.init_state_arrays, self._to, self.time_major)

        self.utt_ids, features, labels = read_utterances(train_sets, feat_dim, bool(has_label))
        self._ragged = {"x": flat(features, time_major=self.time_major)}
        if has_label:
            self._ragged["y"] = delayed_labels(labels, max(delay, 0), time_major=self.time_major)
        table = Table({**self._ragged, "row": np.arange(len(features))})
        self._batcher = Batcher(
            table,
            find_target(self._to),
            [RESET, VALID],
            threads=choose_threads(),
            as_numpy=_BOOKKEEPING,
        )

        shape = (self.truncate_len, self.batch_size)[:: 1 if time_major else -1]
        inputs = [(data_name, (*shape, feat_dim)), *init_states]
        self.provide_data = self._declared(inputs)
        self.provide_label = self._declared([(label_name, shape)]) if has_label else None
        self.reset()

    @cached_property
    def features(self) -> list[Array]:
        """The features of each utterance, as float32."""
        return np.split(self._ragged["x"].values, self._ragged["x"].offsets[1:-1])

    @cached_property
    def labels(self) -> list[Array]:
        """The labels of each utterance: delayed, and plus one."""
        if not self.has_label:
            return []
        values = self._ragged["y"].values.astype(np.int32)
        values.flags.writeable = False  # since a change to this copy would be lost
        return np.split(values, self._ragged["y"].offsets[1:-1])

    def reset(self) -> None:
        """Starts again, in a new order unless `do_shuffling` is false."""
        super().reset()
        count = len(self.utt_ids)
        self._data_plan = np.random.permutation(count) if self.do_shuffling else np.arange(count)  # noqa: NPY002

    def __iter__(self) -> Iterator[SimpleBatch]:
        """A whole pass, in the current order."""
        lengths, lanes, window = self._ragged["x"].lengths, self.batch_size, self.truncate_len
        plan = _core.ListedLanes(
            self._data_plan, lengths, lanes, window, len(self._ragged), not self.pad_zeros
        )
        names = [self.data_name, *self.init_state_names]
        label_names = [self.label_name] if self.has_label else []
        # These change only where a lane starts or runs out, which few do in any one step.
        ids, first_steps, busy = [_base.GAP] * lanes, [0] * lanes, [True] * lanes
        is_pad = [False] * lanes
        for step, batch in enumerate(self._batcher.run(plan)):
            changed = batch["reset"].nonzero()[0].tolist()
            for lane in changed:
                ids[lane], first_steps[lane] = self.utt_ids[batch["row"][lane]], step
            if (valid := batch["valid"].tolist()) != busy:
                # A lane is reset as it runs out too, even if it then gives only zeros.
                changed += [lane for lane in range(lanes) if busy[lane] > valid[lane]]
                busy, is_pad = valid, [not each for each in valid]
            if changed:
                self._resetter.reset(self.init_state_arrays, changed)

            result = SimpleBatch(
                names,
                [batch["x"], *self.init_state_arrays],
                label_names.copy(),
                [batch["y"]] if label_names else None,
                None,
                ids.copy(),
                effective_sample_count=sum(batch["x_lengths"].tolist()),
            )
            result.is_pad = is_pad.copy()
            yield result

        walked = (step - np.array(first_steps)) * window + batch["x_lengths"]
        ended = (walked == lengths[batch["row"]]) & (batch["x_lengths"] > 0)
        self._resetter.reset(self.init_state_arrays, np.flatnonzero(ended).tolist())

    def _declared(self, shapes: Any) -> Any:
        if not (self.time_major and self._to == "mxnet"):
            return shapes
        from mxnet.io import DataDesc

        layouts = ["TNC"[: len(shapes[0][1])]] + [
            "LNC" if len(s[1]) > 2 else "NC" for s in shapes[1:]
        ]
        return [DataDesc(*s[:2], layout=layout) for s, layout in zip(shapes, layouts, strict=True)]
