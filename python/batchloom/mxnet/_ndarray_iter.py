from collections.abc import Callable
from operator import is_
from types import SimpleNamespace
from typing import Any

import mxnet as mx
import numpy as np

from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.mxnet import TARGET
from batchloom._util.checks import choice, integer
from batchloom.columns import Table
from batchloom.mxnet._memory import address_of, view_of

Named = list[tuple[str, Any]]


class NDArrayIter(mx.io.NDArrayIter):  # type: ignore[misc]
    """MXNet's NDArrayIter, with the same arguments and batches.

    A shuffle moves only row numbers. Sparse data, HDF5 files, arrays on a GPU and layouts whose
    first axis is not the batch take MXNet's own path.

    Example:
        >>> from batchloom.mxnet import NDArrayIter
        >>> batches = NDArrayIter(np.arange(5.0), batch_size=3)
        >>> [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
        [([0.0, 1.0, 2.0], 0), ([3.0, 4.0, 0.0], 1)]
    """

    # While there is an order, the arrays are a private copy, which no one else can change.
    _order: Any = None
    _built: tuple[Batcher, list[Any], list[int]] | None = None  # with its arrays and addresses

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
        integer("batch_size", batch_size, minimum=1)
        choice("last_batch_handle", last_batch_handle, ["pad", "discard", "roll_over"])
        super().__init__(
            data, label, batch_size, shuffle, last_batch_handle, data_name, label_name, layout
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_built"}

    @property
    def data(self) -> Named:
        """The names and arrays of the data, in the order of the batches, as in MXNet."""
        self._apply_order()
        return self._data

    @data.setter
    def data(self, arrays: Named) -> None:
        self._apply_order()
        self._data = arrays

    @property
    def label(self) -> Named:
        """The names and arrays of the labels, in the same order."""
        self._apply_order()
        return self._label

    @label.setter
    def label(self, arrays: Named) -> None:
        self._apply_order()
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
        if not 0 <= start <= self.num_data - self.batch_size or not (batcher := self._batcher()):
            return super().next()  # which pads, discards or rolls over, through _getdata
        self.cursor: int = start
        arrays = self._arrays(batcher, start, start + self.batch_size)
        return mx.io.DataBatch(arrays[: len(self._data)], arrays[len(self._data) :], pad=0)

    def getdata(self) -> Any:
        """The data arrays of the current batch."""
        return self._batchify(self._data)

    def getlabel(self) -> Any:
        """The label arrays of the current batch."""
        return self._batchify(self._label)

    def _getdata(self, data_source: Any, start: int | None = None, end: int | None = None) -> Any:
        if (batcher := self._batcher()) is None:
            return super()._getdata(data_source, start, end)
        arrays = self._arrays(batcher, start, end)
        return arrays[: len(self._data)] if data_source is self._data else arrays[len(self._data) :]

    def _shuffle_data(self) -> None:
        if self._order is None and self._is_dense():
            # MXNet's shuffle too leaves copies, all of float32.
            self._change_arrays(lambda array: array.astype(np.float32))
            self._batcher()  # which refuses arrays of different lengths
            self._order = np.arange(self.num_data)
        if self._order is None:
            super()._shuffle_data()
        else:
            np.random.shuffle(self.idx)  # noqa: NPY002 - the stream that MXNet uses
            self._order = self._order[self.idx]

    def _apply_order(self) -> None:
        """Moves the rows into their order, so that the caller may see and change the arrays."""
        if self._order is not None:
            rows = mx.nd.array(self._order, mx.cpu(), np.int64)
            self._change_arrays(lambda array: array.take(rows))
            self._order = None

    def _change_arrays(self, change: Callable[[Any], Any]) -> None:
        self._data, self._label = (
            [(name, change(array)) for name, array in arrays]
            for arrays in (self._data, self._label)
        )
        self._built = None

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

    def _batcher(self) -> Batcher | None:
        """A batcher over the arrays' own memory, once MXNet has finished writing to it."""
        if self._built and self._order is not None:
            return self._built[0]
        arrays = [array for _, array in self._data + self._label]
        if self._built:
            batcher, known, addresses = self._built
            same = len(arrays) == len(known) and all(map(is_, arrays, known))
            if same and list(map(address_of, arrays)) == addresses:
                return batcher
        self._built = None
        if not self._is_dense():
            return None
        kinds = {"data": self._data, "label": self._label}
        columns = {f"{kind} {n}": view_of(a) for kind, named in kinds.items() for n, a in named}
        self._built = Batcher(Table(columns), TARGET), arrays, list(map(address_of, arrays))
        return self._built[0]
