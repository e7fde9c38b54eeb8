from collections.abc import Iterator
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arguments import choice, integer
from batchloom._engine import Engine
from batchloom._markers import RESET, VALID
from batchloom._table import Table
from batchloom._targets import TARGETS, Target
from batchloom._threads import choose_threads
from batchloom.compat.speech import _base
from batchloom.compat.speech._base import Array, Shapes, SimpleBatch

_INITIAL_STATE = 0.1
_BOOKKEEPING = ("x_lengths", "y_lengths", "row", "reset", "valid")


class TruncatedSentenceIter(_base.SpeechIter):
    """Truncated BPTT: each lane walks one utterance after another, `truncate_len` frames a batch.

    Copy the network's state into `init_state_arrays` after each batch. The iterator resets a lane's
    rows there as it hands out the batch in which that lane starts again.

    Args:
        pad_zeros: Whether a lane that has run out gives zeros, rather than repeat an utterance.
        to: The framework of the batches and the state arrays.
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
        to: Target = "mxnet",
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.truncate_len = integer("truncate_len", truncate_len, minimum=1)
        self.train_sets, self.delay, self.feat_dim = train_sets, delay, feat_dim
        self.data_name, self.label_name, self.has_label = data_name, label_name, has_label
        self.do_shuffling, self.pad_zeros, self.time_major = (
            do_shuffling,
            pad_zeros,
            bool(time_major),
        )
        self._to = choice("to", to, TARGETS)
        self._threads = choose_threads()
        self.init_state_names = [state[0] for state in init_states]
        self.init_state_arrays = _base.zero_states(init_states, self._to)
        self._lane_writer = self._make_lane_writer()

        self.utt_ids, features, labels = _base.read_utterances(
            train_sets, feat_dim, bool(has_label)
        )
        self._ragged = {"x": _base.flat(features, time_major=self.time_major)}
        if has_label:
            self._ragged["y"] = _base.delayed_labels(
                labels, max(delay, 0), time_major=self.time_major
            )
        table = Table({**self._ragged, "row": np.arange(len(features))})
        self._engine = Engine(table, self._to, [RESET, VALID], as_numpy=_BOOKKEEPING)

        shape = (self.truncate_len, self.batch_size)[:: 1 if time_major else -1]
        inputs = [(data_name, (*shape, feat_dim)), *init_states]
        self.provide_data = self._declared(inputs)
        self.provide_label = self._declared([(label_name, shape)]) if has_label else None
        self.reset()

    @cached_property
    def features(self) -> list[Array]:
        return np.split(self._ragged["x"].values, self._ragged["x"].offsets[1:-1])

    @cached_property
    def labels(self) -> list[Array]:
        """Of each utterance: delayed, and plus one."""
        labels = self._ragged.get("y")
        return (
            [] if labels is None else np.split(labels.values.astype(np.int32), labels.offsets[1:-1])
        )

    def reset(self) -> None:
        super().reset()
        count = len(self.utt_ids)
        self._data_plan = np.random.permutation(count) if self.do_shuffling else np.arange(count)  # noqa: NPY002

    def __iter__(self) -> Iterator[SimpleBatch]:
        lengths, lanes, window = self._ragged["x"].lengths, self.batch_size, self.truncate_len
        plan = _core.ListedLanes(
            self._data_plan, lengths, lanes, window, len(self._ragged), not self.pad_zeros
        )
        names = [self.data_name, *self.init_state_names]
        ids = np.fromiter(self.utt_ids, object, len(self.utt_ids))
        unused = [_base.GAP] * max(lanes - len(ids), 0)
        frames_left, busy = np.zeros(lanes, np.int64), np.ones(lanes, bool)
        for batch in self._engine.run(plan, self._threads):
            starting, rows = batch["reset"], batch["row"]
            # A lane is reset as it runs out too, even if it then gives only zeros.
            self._reset_states(np.flatnonzero(starting | (busy > batch["valid"])))
            busy = batch["valid"]
            frames_left = np.where(starting, lengths[rows], frames_left) - batch["x_lengths"]
            result = SimpleBatch(
                names,
                [batch["x"], *self.init_state_arrays],
                [self.label_name] if self.has_label else [],
                [batch["y"]] if self.has_label else None,
                None,
                ids[rows].tolist()[: lanes - len(unused)] + unused,
                effective_sample_count=int(batch["x_lengths"].sum()),
            )
            result.is_pad = (~busy).tolist()
            ending = (frames_left == 0) & (batch["x_lengths"] > 0)
            yield result
        self._reset_states(np.flatnonzero(ending))

    def _reset_states(self, lanes: Array) -> None:
        if len(lanes) == 0:
            return
        states, writer = self.init_state_arrays, self._lane_writer
        if writer and len(states) == len(writer.arrays) and all(map(is_, states, writer.arrays)):
            writer.write(lanes.tolist(), _INITIAL_STATE)
            return
        for state in states:
            if self._to == "torch":  # NumPy assigns several times faster
                plain = state.is_cpu and state.element_size() >= 4
                state = state.detach().numpy() if plain else state.detach()
            leading = (slice(None),) * self._lane_axis(state)
            for lane in lanes.tolist():
                state[(*leading, slice(lane, lane + 1))] = _INITIAL_STATE

    def _lane_axis(self, state: Any) -> int:
        """A time-major state is (layers, batch, width), as MXNet's fused RNNs keep it."""
        return int(self.time_major and state.ndim > 2)

    def _make_lane_writer(self) -> Any:
        states = self.init_state_arrays
        if self._to != "mxnet" or not states or states[0].context.device_type != "cpu":
            return None
        from batchloom.mxnet._lane_writer import LaneWriter

        return LaneWriter(states, list(map(self._lane_axis, states)))

    def _declared(self, shapes: Any) -> Any:
        if not (self.time_major and self._to == "mxnet"):
            return shapes
        from mxnet.io import DataDesc

        layouts = ["TNC"[: len(shapes[0][1])]] + [
            "LNC" if len(s[1]) > 2 else "NC" for s in shapes[1:]
        ]
        return [DataDesc(*s[:2], layout=layout) for s, layout in zip(shapes, layouts, strict=True)]
