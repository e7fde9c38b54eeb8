from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets import TargetName, find_target
from batchloom._batcher.threads import choose_threads
from batchloom._util.checks import choice, flag, integer
from batchloom._util.limits import MAX_LANES
from batchloom.columns import Ragged, Table
from batchloom.compat.speech import _base
from batchloom.compat.speech._base import Array, Shapes, SimpleBatch
from batchloom.compat.speech._rnn_states import FRAMEWORKS, zero_states
from batchloom.compat.speech._utterances import Utterances, delayed_labels, flat, read_utterances
from batchloom.plans import split_into_windows


class _Bucketed(_base.SpeechIter):
    """Full batches, each padded to its bucket. Empty rows called GAP_UTT fill a bucket up."""

    buckets: list[int]
    _label_names: list[str]
    _gives_lengths: bool

    def __init__(
        self, batch_size: int, init_states: Shapes, data_name: str, to: TargetName, reshuffle: bool
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1, maximum=MAX_LANES)
        self.data_name, self.init_states = data_name, init_states
        self._to = choice("to", to, FRAMEWORKS)
        self._reshuffle = flag("reshuffle", reshuffle)
        self.init_state_arrays = zero_states(init_states, self._to)

    def _store(self, segments: Utterances, bucket_of: Array, delay: int) -> None:
        gap = len(segments.ids)  # the number of one more row, which is empty
        features = flat([*segments.features, segments.features[0][:0]])
        if segments.labels:
            labels = delayed_labels([*segments.labels, np.empty(0)], integer("delay", delay))
        else:
            lengths = features.lengths
            labels = Ragged(np.repeat(lengths.astype(np.float32), lengths), features.offsets)
        table = Table({"x": features, "y": labels, "row": np.arange(gap + 1)})
        self._batcher = Batcher(
            table,
            find_target(self._to),
            threads=choose_threads(),
            as_numpy=("x_lengths", "y_lengths", "row"),
        )
        self._ids = np.array([*segments.ids, _base.GAP])

        counts = np.bincount(bucket_of, minlength=len(self.buckets))
        members = np.split(np.argsort(bucket_of, kind="stable"), counts.cumsum()[:-1])
        self._members = [
            np.append(rows, [gap] * (-len(rows) % self.batch_size)).astype(np.int64)
            for rows in members
        ]
        self.bucket_sizes = list(map(len, self._members))
        self.default_bucket_key = self.buckets[-1]
        self.feat_dim = features.values.shape[1]
        self._label_shape = (self.batch_size, self.default_bucket_key)
        self.provide_data = [
            (self.data_name, (*self._label_shape, self.feat_dim)),
            *self.init_states,
        ]
        self.provide_label = [(name, self._label_shape) for name in self._label_names] or None
        self.make_data_iter_plan()

    def make_data_iter_plan(self) -> None:
        """Draws a new order from NumPy's global generator."""
        batches = np.array(self.bucket_sizes) // self.batch_size
        self.bucket_plan = np.repeat(np.arange(len(batches)), batches)
        np.random.shuffle(self.bucket_plan)  # noqa: NPY002
        self.bucket_idx_all = list(map(np.random.permutation, self.bucket_sizes))

    def reset(self) -> None:
        """Starts again, in a new order only with `reshuffle`."""
        super().reset()
        if self._reshuffle:
            self.make_data_iter_plan()

    def __iter__(self) -> Iterator[SimpleBatch]:
        """A whole pass, in the current order."""
        shuffled = [
            rows[order] for rows, order in zip(self._members, self.bucket_idx_all, strict=True)
        ]
        rows = np.empty((len(self.bucket_plan), self.batch_size), np.int64)
        rows[np.argsort(self.bucket_plan, kind="stable")] = np.concatenate(shuffled).reshape(
            rows.shape
        )
        widths = np.array(self.buckets)[self.bucket_plan].tolist()
        plan = _core.Listed(rows.ravel(), self.batch_size, widths, ragged_columns=2)
        names = [self.data_name, *(state[0] for state in self.init_states)]
        for width, batch in zip(widths, self._batcher.run(plan), strict=True):
            lengths = batch["x_lengths"]
            yield SimpleBatch(
                names,
                [batch["x"], *self.init_state_arrays],
                self._label_names,
                [batch["y"]],
                width,
                self._ids[batch["row"]],
                lengths if self._gives_lengths else 0,
                int(lengths.sum()),
            )


class SimpleIter(_Bucketed):
    """Whole utterances, with a bucket for each length.

    Without labels, the label array holds lengths.

    Args:
        train_sets: A `DataReadStream`, or anything with its two methods.
        batch_size: The utterances in a batch.
        init_states: The name and shape of each state array of the network.
        delay: By how many frames the labels lag.
        feat_dim: The width of a frame.
        label_dim: Unused, as is `load_label_mean`.
        label_mean_sets: A stream whose first record counts the labels, for `label_mean`.
        data_name: The features' name in `provide_data`.
        label_name: The labels' name in `provide_label`.
        has_label: Whether the stream has labels. If so, an utterance without any is skipped.
        to: The framework of the batches and the state arrays.
        reshuffle: Whether `reset()` draws a new order.

    Example:
        >>> from batchloom.compat.speech import SimpleIter
        >>> class Stream:  # or a DataReadStream
        ...     def initialize_read(self):
        ...         self.left = [(np.ones((n, 40)), np.zeros(n), f"utt{n}") for n in (30, 30)]
        ...
        ...     def load_next_seq(self):
        ...         return self.left.pop() if self.left else (None, None, None)
        >>> states = [("h", (2, 8))]
        >>> batches = SimpleIter(Stream(), 2, states, load_label_mean=False, to="numpy")
        >>> [batch.data[0].shape for batch in batches]
        [(2, 30, 40)]
    """

    _gives_lengths = True

    def __init__(
        self,
        train_sets: Any,
        batch_size: int,
        init_states: Shapes,
        delay: int = 5,
        feat_dim: int = 40,
        label_dim: int = 1955,
        label_mean_sets: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        has_label: bool = True,
        load_label_mean: bool = True,
        *,
        to: TargetName = "mxnet",
        reshuffle: bool = False,
    ) -> None:
        super().__init__(batch_size, init_states, data_name, to, reshuffle)
        self.train_sets, self.label_mean_sets = train_sets, label_mean_sets
        self.label_name, self.has_label = label_name, has_label
        self._label_names = [label_name] if has_label else []
        if label_mean_sets is not None:
            label_mean_sets.initialize_read()
            counts = label_mean_sets.load_next_seq()[0]
            if counts is None:
                raise ValueError("label_mean_sets has no record")
            self.label_mean = counts / np.sum(counts)
            self.label_mean[counts <= 1] = 1
        utterances = read_utterances(train_sets, feat_dim, bool(has_label))
        lengths, bucket_of = np.unique(list(map(len, utterances.features)), return_inverse=True)
        self.buckets = lengths.tolist()
        self._store(utterances, bucket_of, delay)


class BucketSentenceIter(_Bucketed):
    """Utterances padded to the given buckets. One that is too long is split, with overlap.

    Without labels, each length below the largest bucket has a bucket of its own, and the label
    array holds lengths.

    Args:
        train_sets: A `DataReadStream`, or anything with its two methods.
        buckets: The lengths to pad to.
        batch_size: The utterances in a batch.
        init_states: The name and shape of each state array of the network.
        delay: By how many frames the labels lag.
        feat_dim: The width of a frame.
        data_name: The features' name in `provide_data`.
        label_name: The labels' name in `provide_label`.
        has_label: Whether the stream has labels. If so, an utterance without any is skipped.
        to: The framework of the batches and the state arrays.
        reshuffle: Whether `reset()` draws a new order.

    Example:
        >>> from batchloom.compat.speech import BucketSentenceIter
        >>> class Stream:  # or a DataReadStream
        ...     def initialize_read(self):
        ...         self.left = [(np.ones((n, 40)), np.zeros(n), f"utt{n}") for n in (30, 35, 90)]
        ...
        ...     def load_next_seq(self):
        ...         return self.left.pop() if self.left else (None, None, None)
        >>> states = [("h", (2, 8))]
        >>> batches = BucketSentenceIter(Stream(), [50, 100], 2, states, to="numpy")
        >>> sorted(batch.data[0].shape for batch in batches)
        [(2, 50, 40), (2, 100, 40)]
    """

    _gives_lengths = False

    def __init__(
        self,
        train_sets: Any,
        buckets: Sequence[int],
        batch_size: int,
        init_states: Shapes,
        delay: int = 5,
        feat_dim: int = 40,
        data_name: str = "data",
        label_name: str = "softmax_label",
        has_label: bool = True,
        *,
        to: TargetName = "mxnet",
        reshuffle: bool = False,
    ) -> None:
        super().__init__(batch_size, init_states, data_name, to, reshuffle)
        self.train_sets, self.label_name, self.has_label = train_sets, label_name, has_label
        self._label_names = [label_name]
        given = sorted(integer("a bucket", each, minimum=1) for each in buckets)
        self.buckets = given if has_label else list(range(1, max(given, default=0)))
        if not self.buckets:
            raise ValueError(f"no utterance fits into the buckets {given}")

        utterances = read_utterances(train_sets, feat_dim, bool(has_label))
        longest, overlap = self.buckets[-1], self.buckets[0] // 2
        lengths = np.fromiter(map(len, utterances.features), np.int64)
        rows, starts = split_into_windows(lengths, longest, overlap)
        windows = list(zip(rows.tolist(), starts.tolist(), strict=True))

        def cut(arrays: list[Array]) -> list[Array]:
            return [arrays[row][start : start + longest] for row, start in windows]

        names = [utterances.ids[row] for row, _ in windows]
        labels = cut(utterances.labels) if has_label else []
        segments, left = Utterances(names, cut(utterances.features), labels), lengths[rows] - starts
        bucket_of = np.searchsorted(self.buckets, left).clip(max=len(self.buckets) - 1)
        self._store(segments, bucket_of, delay)
