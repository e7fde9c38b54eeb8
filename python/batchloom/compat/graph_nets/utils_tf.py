"""graph_nets' `utils_tf`, with faster batching. Every other name is the original's own.

It needs graph_nets and TensorFlow.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from graph_nets import graphs, utils_tf

from batchloom.compat.graph_nets._fields import Array, holds_tensorflow, position
from batchloom.compat.graph_nets._join import join_dicts

__all__ = ["data_dicts_to_graphs_tuple", "get_graph"]


def data_dicts_to_graphs_tuple(
    data_dicts: Iterable[Mapping[str, Any]], name: str = "data_dicts_to_graphs_tuple"
) -> Any:
    """Joins graphs that are each given as a dict, into a `GraphsTuple` of TensorFlow's tensors."""
    dicts = [dict(each) for each in data_dicts]
    given = (value for each in dicts for value in each.values())
    if not tf.executing_eagerly() or holds_tensorflow(given):
        return utils_tf.data_dicts_to_graphs_tuple(dicts, name=name)
    joined = join_dicts(dicts, _with_tensorflows_dtype)
    return graphs.GraphsTuple(*(None if each is None else tf.constant(each) for each in joined))


def get_graph(input_graphs: Any, index: Any, name: str = "get_graph") -> Any:
    """The graph at a position, which may be negative, or the graphs of a slice."""
    if isinstance(index, (int, np.integer)):
        count = input_graphs.n_node.shape[0]
        if count is not None:
            index = position(index, count)
        else:  # only a traced function's call will tell
            index = int(index) + (tf.shape(input_graphs.n_node)[0] if index < 0 else 0)
    return utils_tf.get_graph(input_graphs, index, name=name)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # such as __path__, which would describe the wrong module
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(utils_tf, name)


def _with_tensorflows_dtype(_field: str, features: Any) -> Array:
    """Features as an array, in which Python's floats are float32 and its integers int32."""
    return np.asarray(tf.convert_to_tensor(features))
