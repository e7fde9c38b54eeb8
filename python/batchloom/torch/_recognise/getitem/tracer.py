"""From a dataset to a proof of what its samples are, or to a refusal."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.array import Array
from batchloom.torch._recognise.getitem.rules.casts import literal
from batchloom.torch._recognise.getitem.rules.of_numpy import NUMPY
from batchloom.torch._recognise.getitem.rules.of_pandas import PANDAS
from batchloom.torch._recognise.getitem.rules.of_python import PYTHON
from batchloom.torch._recognise.getitem.sandbox.constant import Constant
from batchloom.torch._recognise.getitem.sandbox.containers import Record, StoredDict, StoredList
from batchloom.torch._recognise.getitem.sandbox.functions import Globals
from batchloom.torch._recognise.getitem.sandbox.guards import MISSING, Guard
from batchloom.torch._recognise.getitem.sandbox.index import Index
from batchloom.torch._recognise.getitem.sandbox.library import Library, LibraryTrace
from batchloom.torch._recognise.getitem.sandbox.objects import Instance, class_member
from batchloom.torch._recognise.getitem.sandbox.stand_in import StandIn, held, is_plain
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of
from batchloom.torch._recognise.getitem.tree.nodes import Expression, Gather, walk

_MOST_GATHERS = 128
_MOST_GUARDS = 1024
_RETURN = "return arrays, tensors and numbers, in tuples, lists or dicts"


class TracedLeaf(NamedTuple):
    expression: Expression
    example: Any  # the real value at index 0


class TracedBranch(NamedTuple):
    kind: Any  # tuple, list, a dict type or a named tuple type
    keys: tuple[Any, ...]
    children: tuple["TracedLeaf | TracedBranch", ...]


class Proof(NamedTuple):
    """While the guards hold, `dataset[i]` is `sample` for each i below `rows`, of those types."""

    sample: TracedLeaf | TracedBranch
    rows: int
    index_types: frozenset[type]
    guards: list[Guard]


def prove(dataset: object, libraries: Sequence[Library] = ()) -> Proof:
    """Raises Refusal. Either way, the dataset and all that it refers to are left as they were.

    Args:
        libraries: Those to know besides Python, NumPy and pandas.
    """
    libraries = [*libraries, NUMPY, PANDAS, PYTHON]
    trace = LibraryTrace(libraries, Array)
    try:
        for library in libraries:
            library.check_settings(trace)
        with np.errstate(all="ignore"):
            sample = _run(Instance(trace, dataset))
        if trace.refused is not None:
            raise trace.refused
        return Proof(sample, trace.rows, frozenset(trace.index_types), trace.guards.as_list())
    except Exception as error:
        raise _located(error) from None
    finally:
        trace.close()


def leaves(sample: TracedLeaf | TracedBranch) -> Iterator[TracedLeaf]:
    if isinstance(sample, TracedLeaf):
        yield sample
    else:
        for child in sample.children:
            yield from leaves(child)


@contextmanager
def about_the_result(dataset: object) -> Iterator[None]:
    """Places a refusal of what `__getitem__` returned at that method's first line."""
    try:
        yield
    except Refusal as refusal:
        code = class_member(type(dataset).__mro__, "__getitem__").__code__
        refusal.at(code.co_name, code.co_filename, code.co_firstlineno)
        raise


def _run(dataset: Instance) -> TracedLeaf | TracedBranch:
    trace = dataset.trace
    if class_member(dataset.kind.__mro__, "__getattr__") is not MISSING:
        raise Refusal("has a __getattr__, which torch asks for __getitems__", "remove it")
    if dataset.has_attribute("__getitems__") and dataset.attribute("__getitems__") is not None:
        raise Refusal("has a __getitems__, which torch calls instead", "remove it")
    trace.rows = dataset.length()
    if not trace.rows:
        raise Refusal("is empty", "there is nothing to gather")
    result = dataset.item(StandIn(Index(trace)))
    with about_the_result(dataset.real):
        sample = _structure(trace, result)
        _check_whole(trace, sample)
    return sample


def _structure(trace: Trace, thing: Any) -> TracedLeaf | TracedBranch:
    value = held(thing)
    if isinstance(value, (Array, Index)):
        return TracedLeaf(value.expression(), value.example())
    number = value.real if isinstance(value, Constant) else value
    if type(number) in (bool, int, float) or isinstance(number, np.generic):
        return TracedLeaf(literal(number, dtype_of(number)), number)
    kind = value.kind if isinstance(value, (Record, StoredDict, StoredList)) else type(value)
    if kind in (dict, OrderedDict) and all(map(is_plain, keys := tuple(thing))):
        children = [thing[key] for key in keys]
    elif kind in (tuple, list) or isinstance(value, Record):
        keys, children = (), list(thing)
    else:
        what = value if type(thing) is StandIn else f"a Python {kind.__name__}"
        raise Refusal(f"returns {what}", _RETURN)
    if not children:
        raise Refusal(f"returns an empty {kind.__name__}", _RETURN)
    return TracedBranch(kind, keys, tuple(_structure(trace, child) for child in children))


def _check_whole(trace: Trace, sample: TracedLeaf | TracedBranch) -> None:
    nodes = [node for leaf in leaves(sample) for node in walk(leaf.expression, {})]
    if not set(trace.checks) <= set(nodes):
        raise Refusal("converts or looks up a value that it does not return", "remove that line")
    gathers = sum(isinstance(node, Gather) for node in nodes)
    if gathers > _MOST_GATHERS or len(trace.guards.as_list()) > _MOST_GUARDS:
        raise Refusal("makes a sample of very many pieces", "join them into one array in __init__")


def _located(error: Exception) -> Refusal:
    """The error as a refusal that names the lines of the dataset's code that were running."""
    if isinstance(error, Refusal):
        refusal = error
    else:
        summary = str(error).partition("\n")[0][:120]
        refusal = Refusal(f"raised {type(error).__name__} when it was traced ({summary})")
    inner, refusal.places = refusal.places, []
    for frame, line in walk_tb(error.__traceback__):
        if type(frame.f_globals) is Globals:
            refusal.at(frame.f_code.co_name, frame.f_code.co_filename, line)
    refusal.places += inner
    return refusal
