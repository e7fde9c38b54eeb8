from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx

from batchloom._batcher.targets.mxnet import TARGET
from batchloom._util.checks import choice
from batchloom.loader import Loader, batches_for, spec_for, time_axes

Keys = str | Sequence[str] | Mapping[str, str]


class DataIter(mx.io.DataIter):  # type: ignore[misc]
    """Any `Loader` as an MXNet iterator, for `Module`, `BucketingModule` and Gluon loops.

    A batch's `bucket_key` is the padded length of the first ragged column among the keys. Filler
    rows are counted in `pad`, except under `Lanes`.

    Short batches are not padded. A `Module` reshapes for them, and to do so needs its labels even
    when it predicts.

    Args:
        loader: A loader with any `to`, but no `transform` and no `device`.
        data: The keys of the loader's batches that are the model's inputs, or a dict from the
            model's input names to keys.
        label: The keys of the model's labels, in either form.

    Example:
        >>> from batchloom.mxnet import DataIter
        >>> loader = bl.Loader({"x": np.ones((6, 3)), "y": np.zeros(6)}, bl.Shuffled(4))
        >>> batches = DataIter(loader, data={"data": "x"}, label={"softmax_label": "y"})
        >>> [batch.data[0].shape for batch in batches]
        [(4, 3), (2, 3)]
    """

    def __init__(self, loader: Loader, *, data: Keys, label: Keys = ()) -> None:
        if not isinstance(loader, Loader):
            raise TypeError(f"expected a batchloom Loader, not {type(loader).__name__}")
        report = loader.report()
        if report.steps == 0:
            raise ValueError("the loader has no batches to take the shapes from")
        super().__init__(report.max_batch_size)
        self._loader = loader
        self._data, self._label = _by_input_name(data), _by_input_name(label)
        keys = [*self._data.values(), *self._label.values()]
        spec, ragged = spec_for(loader, TARGET), time_axes(loader)
        arrays = [key for key, (dtype, shape) in spec.items() if shape and dtype.kind != "O"]
        for key in keys:
            choice("a key", key, arrays)

        self._time_axes = {key: ragged[key] for key in keys if key in ragged}
        self._layouts = {key: self._layout(key, len(spec[key].shape)) for key in keys}
        self._dtypes = {key: spec[key].dtype.type for key in keys}
        # MXNet binds the default bucket first, and lends its memory to the smaller ones.
        largest = {key: spec[key].shape for key in keys}
        self.default_bucket_key = self._bucket_key(largest)
        self.provide_data = self._describe(self._data, largest)
        self.provide_label = self._describe(self._label, largest)
        self.reset()

    def reset(self) -> None:
        """Starts the next epoch."""
        self._batches = batches_for(self._loader, TARGET)

    def next(self) -> Any:
        """The next `DataBatch`. It raises StopIteration at the end of an epoch."""
        batch = next(self._batches)
        shapes = {key: batch[key].shape for key in self._layouts}
        padded = "valid" in batch and "reset" not in batch
        return mx.io.DataBatch(
            [batch[key] for key in self._data.values()],
            [batch[key] for key in self._label.values()],
            pad=int((batch["valid"].asnumpy() == 0).sum()) if padded else 0,
            index=batch["index"].asnumpy() if "index" in batch else None,
            bucket_key=self._bucket_key(shapes),
            provide_data=self._describe(self._data, shapes),
            provide_label=self._describe(self._label, shapes),
        )

    def _layout(self, key: str, rank: int) -> str:
        leading = {0: "TN", 1: "NT", None: "N"}[self._time_axes.get(key)]
        return leading + ("CDHW" if rank - len(leading) > 3 else "CHW")[: rank - len(leading)]

    def _bucket_key(self, shapes: Mapping[str, Sequence[int]]) -> int | None:
        return next((shapes[key][axis] for key, axis in self._time_axes.items()), None)

    def _describe(self, inputs: dict[str, str], shapes: Mapping[str, Sequence[int]]) -> list[Any]:
        return [
            mx.io.DataDesc(name, tuple(shapes[key]), self._dtypes[key], self._layouts[key])
            for name, key in inputs.items()
        ]


def _by_input_name(keys: Keys) -> dict[str, str]:
    if isinstance(keys, Mapping):
        return dict(keys)
    return {key: key for key in ([keys] if isinstance(keys, str) else keys)}
