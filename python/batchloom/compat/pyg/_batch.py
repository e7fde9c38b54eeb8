"""The gathered arrays as PyG's `Batch`."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from batchloom.columns._joined import NODE, JoinedField


class BatchLayout(NamedTuple):
    prototype: Any  # a `Batch` of one graph
    keys: list[str]  # the attributes, whose order to_data_list() keeps
    axes: list[str]
    fields: dict[str, JoinedField]
    texts: dict[str, NDArray[Any]]
    numbered: dict[str, str]  # by prefix, the axes that get a `batch` and a `ptr`
    stated_nodes: NDArray[np.int64] | None  # if the graphs state their `num_nodes`

    def to_batch(self, arrays: dict[str, Any]) -> Any:
        rows = arrays["index"].numpy()
        starts = {}
        for axis in self.axes:
            starts[axis] = np.zeros(len(rows) + 1, np.int64)
            np.add.accumulate(arrays[f"g_n_{axis}"].numpy(), out=starts[axis][1:])
        values: dict[str, Any] = {}
        slices: dict[str, Any] = dict.fromkeys(self.keys)
        increments: dict[str, Any] = dict.fromkeys(self.keys)
        for key, field in self.fields.items():
            joined = arrays[f"g_value {key}"]
            slices[key] = torch.from_numpy(starts[field.axis].copy())
            if field.holds_indices:
                # NumPy transposes so few rows faster than torch does.
                moved = joined.numpy().transpose(*range(1, joined.ndim), 0)
                values[key] = torch.from_numpy(moved.copy())
                increments[key] = torch.from_numpy(starts[NODE][:-1].copy())
            else:
                values[key] = joined
                increments[key] = torch.from_numpy(np.zeros(len(rows), np.int64))
        for key, texts in self.texts.items():
            values[key], slices[key] = texts[rows].tolist(), torch.arange(len(rows) + 1)
        for prefix, axis in self.numbered.items():
            values[f"{prefix}batch"] = arrays[f"g_owner {prefix}"]
            values[f"{prefix}ptr"] = torch.from_numpy(starts[axis].copy())

        batch = copy.copy(self.prototype)
        store = batch._store
        store._mapping.update(values)
        vars(store).update(_num_graphs=len(rows), _slice_dict=slices, _inc_dict=increments)
        if self.stated_nodes is not None:
            store._num_nodes = self.stated_nodes[rows].tolist()
            store.num_nodes = int(starts[NODE][-1])
        return batch
