from functools import cached_property
from types import SimpleNamespace
from typing import Any

import mxnet as mx
import numpy as np

from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.mxnet import TARGET
from batchloom._util.checks import choice, integer
from batchloom.columns._table import Table

Named = list[tuple[str, Any]]


class NDArrayIter(mx.io.NDArrayIter):  # type: ignore[misc]
    """MXNet's NDArrayIter, with the same arguments and batches.

    Dense data is read once, when first used, and a shuffle moves only row numbers. Sparse data,
    HDF5 files, arrays on a GPU and layouts whose first axis is not the batch take MXNet's own path.

    Example:
        >>> from batchloom.mxnet import NDArrayIter
        >>> batches = NDArrayIter(np.arange(5.0), batch_size=3)
        >>> [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
        [([0.0, 1.0, 2.0], 0), ([3.0, 4.0, 0.0], 1)]
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        self.layout = layout  # needed by the first shuffle, which the base class makes
        self._order: Any = None
        integer("batch_size", batch_size, minimum=1)
        choice("last_batch_handle", last_batch_handle, ["pad", "discard", "roll_over"])
        super().__init__(
            data, label, batch_size, shuffle, last_batch_handle, data_name, label_name, layout
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_batcher"}

    @property
    def data(self) -> Named:
        """The names and arrays of the data, in the order of the batches, as in MXNet."""
        return self._in_order(self._data)

    @data.setter
    def data(self, arrays: Named) -> None:
        self._data = arrays

    @property
    def label(self) -> Named:
        """The names and arrays of the labels, in the same order."""
        return self._in_order(self._label)

    @label.setter
    def label(self, arrays: Named) -> None:
        self._label = arrays

    @property
    def provide_data(self) -> Any:
        """The name, shape and dtype of each data array in a batch."""
        return self._described(self._data)

    @property
    def provide_label(self) -> Any:
        """The name, shape and dtype of each label array in a batch."""
        return self._described(self._label)

    def next(self) -> Any:
        """The next `DataBatch`. After the last it raises `StopIteration`, until `reset()`."""
        start = self.cursor + self.batch_size
        if self._batcher is None or not 0 <= start <= self.num_data - self.batch_size:
            return super().next()  # which pads, discards or rolls over, through _getdata
        self.cursor: int = start
        arrays = self._arrays(self._batcher, start, start + self.batch_size)
        return mx.io.DataBatch(arrays[: len(self._data)], arrays[len(self._data) :], pad=0)

    def getdata(self) -> Any:
        """The data arrays of the current batch."""
        return self._batchify(self._data)

    def getlabel(self) -> Any:
        """The label arrays of the current batch."""
        return self._batchify(self._label)

    def _getdata(self, data_source: Any, start: int | None = None, end: int | None = None) -> Any:
        if self._batcher is None:
            return super()._getdata(data_source, start, end)
        arrays = self._arrays(self._batcher, start, end)
        return arrays[: len(self._data)] if data_source is self._data else arrays[len(self._data) :]

    def _shuffle_data(self) -> None:
        if self._order is None and self._is_dense():
            for arrays in (self._data, self._label):  # MXNet's shuffle leaves them all float32
                arrays[:] = [(name, array.astype(np.float32, copy=False)) for name, array in arrays]
            self._order = np.arange(self.num_data)
            self.__dict__.pop("_batcher", None)
        if self._order is None:
            super()._shuffle_data()
        else:
            np.random.shuffle(self.idx)  # noqa: NPY002 - the stream that MXNet uses
            self._order = self._order[self.idx]

    def _in_order(self, arrays: Named) -> Named:
        if self._order is None:
            return arrays
        rows = mx.nd.array(self._order, mx.cpu(), np.int64)
        return [(name, array.take(rows)) for name, array in arrays]

    def _described(self, arrays: Named) -> Any:
        unordered = SimpleNamespace(data=arrays, layout=self.layout, batch_size=self.batch_size)
        return mx.io.NDArrayIter.provide_data.fget(unordered)

    def _is_dense(self) -> bool:
        return self.layout.startswith("N") and all(
            type(array) is mx.nd.NDArray and array.context == mx.cpu() and array.ndim and array.size
            for _, array in self._data + self._label
        )

    def _arrays(self, batcher: Batcher, start: int | None, end: int | None) -> list[Any]:
        rows = range(self.num_data) if self._order is None else self._order
        return [*batcher.take(rows[start:end]).values()]

    @cached_property
    def _batcher(self) -> Batcher | None:
        if not self._is_dense():
            return None
        kinds = {"data": self._data, "label": self._label}
        columns = {f"{kind} {n}": a.asnumpy() for kind, arrays in kinds.items() for n, a in arrays}
        return Batcher(Table(columns), TARGET)
