from functools import cached_property
from typing import Any

import mxnet as mx
import numpy as np

from batchloom._arguments import choice, integer
from batchloom._engine import Engine
from batchloom._table import Table


class NDArrayIter(mx.io.NDArrayIter):  # type: ignore[misc]
    """MXNet's NDArrayIter, with the same arguments and batches.

    Dense data is read once, when first used, and a shuffle moves only row numbers. Sparse data,
    HDF5 files, arrays on a GPU and layouts whose first axis is not the batch take MXNet's own path.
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

    def next(self) -> Any:
        start = self.cursor + self.batch_size
        if self._engine is None or not 0 <= start <= self.num_data - self.batch_size:
            return super().next()  # which pads, discards or rolls over, through _getdata
        self.cursor: int = start
        arrays = self._arrays(start, start + self.batch_size)
        return mx.io.DataBatch(arrays[: len(self.data)], arrays[len(self.data) :], pad=0)

    def _getdata(self, data_source: Any, start: int | None = None, end: int | None = None) -> Any:
        if self._engine is None:
            return super()._getdata(data_source, start, end)
        arrays = self._arrays(start, end)
        return arrays[: len(self.data)] if data_source is self.data else arrays[len(self.data) :]

    def _shuffle_data(self) -> None:
        if self._order is None and self._is_dense():
            # MXNet's shuffle leaves every array as float32.
            self.data: list[Any] = [
                (name, array.astype(np.float32, copy=False)) for name, array in self.data
            ]
            self.label: list[Any] = [
                (name, array.astype(np.float32, copy=False)) for name, array in self.label
            ]
            self._order = np.arange(self.num_data)
            self.__dict__.pop("_engine", None)
        if self._order is None:
            super()._shuffle_data()
        else:
            np.random.shuffle(self.idx)  # noqa: NPY002 - the stream that MXNet uses
            self._order = self._order[self.idx]

    def _is_dense(self) -> bool:
        return self.layout.startswith("N") and all(
            type(array) is mx.nd.NDArray and array.context == mx.cpu()
            for _, array in self.data + self.label
        )

    def _arrays(self, start: int | None, end: int | None) -> list[Any]:
        assert self._engine is not None
        rows = range(self.num_data) if self._order is None else self._order
        return [*self._engine.take(rows[start:end]).values()]

    @cached_property
    def _engine(self) -> Engine | None:
        if not self._is_dense():
            return None
        named = {
            **{f"data {n}": a for n, a in self.data},
            **{f"label {n}": a for n, a in self.label},
        }
        return Engine(Table({name: array.asnumpy() for name, array in named.items()}), "mxnet")
