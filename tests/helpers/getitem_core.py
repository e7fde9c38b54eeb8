"""The tracer's core, also without torch or the extension, and a plain reading of proofs."""

import importlib
import operator
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import numpy as np

_PARENTS = ("batchloom", "batchloom.torch", "batchloom.torch._recognise")
_PACKAGE = f"{_PARENTS[-1]}.getitem"


def load(name):
    """Skips the packages' own `__init__`, which import torch and the extension, if it must."""
    try:
        return importlib.import_module(f"{_PACKAGE}.{name}")
    except ImportError:
        parents = [each for each in _PARENTS if each not in sys.modules]
    for parent in parents:
        sys.modules[parent] = ModuleType(parent)
        sys.modules[parent].__path__ = [
            str(Path(__file__).parents[2].joinpath("python", *parent.split(".")))
        ]
    try:
        return importlib.import_module(f"{_PACKAGE}.{name}")
    finally:
        for parent in parents:
            del sys.modules[parent]


tracer = load("tracer")
prove, Refusal, Gather = tracer.prove, tracer.Refusal, tracer.Gather


class Outside(Exception):
    """The proof leaves this sample to the dataset."""


def holds(proof):
    """Whether each guard still gives its answer."""
    for read, expected, by_value in proof.guards:
        try:
            if not (read() == expected if by_value else read() is expected):
                return False
        except Exception:
            return False
    return True


def make_dataset(body, *, rows=6, members="", scope=None, base=object, **attributes):
    """A dataset whose `__getitem__(self, i)` has this body, and no source file."""
    source = "class Made(Base):\n" + textwrap.indent(
        "def __getitem__(self, i):\n"
        + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        + "\ndef __len__(self):\n    return self.rows\n"
        + textwrap.dedent(members),
        "    ",
    )
    scope = {} if scope is None else scope
    scope.update(np=np, Base=base, __name__="notebook")
    exec(compile(source, "<cell>", "exec"), scope)
    dataset = scope["Made"]()
    vars(dataset).update(rows=rows, **attributes)
    return dataset


def assert_proved(dataset, proof=None):
    """The proof gives each of the dataset's own samples, at each type of index that it claims."""
    proof = proof or prove(dataset)
    assert proof.rows == len(dataset)
    assert holds(proof)
    with np.errstate(all="ignore"):
        for kind in proof.index_types:
            make = sys.modules["torch"].tensor if kind.__name__ == "Tensor" else kind
            for row in range(proof.rows):
                try:
                    expected = [
                        _value(leaf.expression, row) for leaf in tracer.leaves(proof.sample)
                    ]
                except Outside:
                    continue
                _assert_sample(proof.sample, iter(expected), dataset[make(row)])
    return proof


def _assert_sample(shape, expected, sample):
    if isinstance(shape, tracer.TracedLeaf):
        ours, theirs = next(expected), np.asarray(sample)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_array_equal(ours, theirs)
        return
    assert type(sample) is shape.kind
    if shape.keys:
        assert tuple(sample) == shape.keys
    for child, part in zip(shape.children, sample.values() if shape.keys else sample, strict=True):
        _assert_sample(child, expected, part)


def _cast(values, dtype):
    """As torch does it. NumPy has no bfloat16, so that is left to the tests of the loader."""
    if dtype == "bfloat16":
        raise Outside
    values = np.asarray(values)
    if dtype == "float16" != values.dtype.name:
        values = values.astype("float32")
    return values.astype(dtype, copy=False)


def _value(node, row):
    if isinstance(node, Gather):
        shape, strides, offset, step = node.layout
        source, unit = node.source, 1
        if not isinstance(source, np.ndarray):
            source, unit = _cast(source, node.source_dtype), source.element_size()
        strides = [unit * stride for stride in (offset + row * step, *strides)]
        pair = np.lib.stride_tricks.as_strided(source, (2, *shape), strides)
        return _cast(pair[1, ...], node.dtype)
    values, detail = [_value(each, row) for each in node.operands], node.detail
    match node.operation:
        case "count":
            result = np.int64(detail[1] + row * detail[0])
        case "cast":
            result = _cast(values[0], node.dtype)
        case "within":
            if not all(detail[0] <= each <= detail[1] for each in values[0].ravel().tolist()):
                raise Outside
            result = values[0]
        case "narrow":
            axis, (_, first, length, stride) = detail
            result = values[0].take(first + stride * np.arange(length), axis)
        case "take":
            result = values[0].take(np.array(detail[1], int), detail[0])
        case "lookup":
            result = _value(detail, row)[values[0][None]]
        case "permute":
            result = values[0].transpose(detail)
        case "reshape":
            result = values[0].reshape(node.shape)
        case "join":
            result = np.concatenate(values, detail)
        case name:
            result = getattr(operator, name)(*values)
    result = np.asarray(result)
    assert (result.dtype.name, result.shape) == (node.dtype, node.shape)
    return result
