from collections.abc import Callable
from operator import attrgetter
from types import BuiltinFunctionType
from typing import Any

import numpy as np
import torch

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules import operations
from batchloom.torch._recognise.getitem.rules.array import Array, Unreadable
from batchloom.torch._recognise.getitem.sandbox.constant import Constant, is_constant
from batchloom.torch._recognise.getitem.sandbox.library import Call, Library, Rule
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Value
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import NUMBERS, dtype_of
from batchloom.torch._tensor_reader import TENSORS, is_a_wrapper

_layout_of = TENSORS.layout_of
_TRAITS = attrgetter("shape", "dtype", "requires_grad")
_TYPED = [
    getattr(torch, f"{name}Tensor")
    for name in ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double")
]


def _check_settings(trace: Trace) -> None:
    """A mode, such as `torch.set_default_device` pushes, can change what any operation does."""
    stacks = (torch._C._len_torch_function_stack, torch._C._len_torch_dispatch_stack)
    if any(trace.guards.same(length) for length in stacks):
        raise Refusal("is used under a default device or another torch mode", "leave that mode")
    trace.guards.same(torch.get_default_dtype)  # which dividing integers gives, for one


def _value_for(trace: Trace, real: Any) -> Value | None:
    kind = type(real)
    if kind in (torch.dtype, torch.device, torch.Size):
        return Constant(trace, real)
    if not issubclass(kind, torch.Tensor):
        return None
    if fault := _fault_of(real):
        return Unreadable(trace, real, *fault)
    # Assigning to `.data` can change any of these, and leave the same object.
    if _layout_of(real) is not None:
        trace.guards.equal(_layout_of, real)
    else:
        trace.guards.equal(torch.Tensor.data_ptr, real)
        trace.guards.equal(_TRAITS, real)
        trace.guards.equal(torch.Tensor.stride, real)
        if real.is_complex():
            trace.guards.same(torch.Tensor.is_conj, real)
    return Array(trace, real, build.whole(real))


def _fault_of(tensor: Any) -> tuple[str, str] | None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return f"a {type(tensor).__name__}", "store .as_subclass(torch.Tensor) of it"
    if tensor.requires_grad:
        return "a tensor that requires gradients", "store .detach() of it, or use a TensorDataset"
    if not tensor.is_cpu:
        return f"a tensor on {tensor.device}", "store .cpu() of it, or use a TensorDataset"
    if tensor.layout != torch.strided or tensor.is_nested or dtype_of(tensor) not in NUMBERS:
        return "a tensor that is not a dense block of plain numbers", "store one that is"
    if tensor.is_conj() or tensor.is_neg():
        return "a lazy conjugate", "store .clone() of it"
    if is_a_wrapper(tensor):
        return "a tensor that is more than the numbers in its memory", "store a plain one"
    return None


def _on_cpu(rule: Rule, *, first_option: int | None = None) -> Rule:
    """Checks for a device before the example is run, which would start CUDA."""

    def checked(call: Call) -> Any:
        options = [*(call.arguments[first_option:] if first_option else ())]
        options += [call.keywords.get(name) for name in ("device", "dtype")]
        if not (is_constant(options) and all(map(_stays_on_cpu, example_of(options)))):
            raise Refusal(
                f"calls {call.function.__name__}() with a device other than the CPU",
                "move whole batches in the training loop",
            )
        result = rule(call)
        example = result.example() if isinstance(result, Array) else None
        if isinstance(example, torch.Tensor) and (fault := _fault_of(example)):
            raise call.refusal(f"and gets {fault[0]}")
        return result

    return checked


def _stays_on_cpu(option: object) -> bool:
    if isinstance(option, (str, torch.device)):
        return str(option) in ("cpu", *(f"torch.{each.__name__}" for each in _TYPED))
    return isinstance(option, (type, torch.dtype, bool)) or option is None


def _typed_constructor(call: Call) -> Any:
    """Given integers, it takes them for a shape, and leaves the memory as it finds it."""
    call.allow(arguments=1)
    example = example_of(call.arguments[0]) if call.arguments else []
    is_array = isinstance(example, (np.ndarray, torch.Tensor)) and example.ndim > 0
    if not is_array and type(example) not in (list, tuple):
        raise Refusal(f"calls {call.function.__name__}() on a number", "call torch.tensor()")
    return operations.convert(call)


def _is_tensor(call: Call) -> bool:
    call.allow()
    (value,) = map(held, call.arguments)
    return isinstance(value, Value) and value.is_instance(lambda k: issubclass(k, torch.Tensor))


def _builtin(name: str) -> Callable[..., Any] | None:
    """None if somebody has replaced it."""
    function = getattr(torch, name)
    return function if type(function) is BuiltinFunctionType else None


_convert = _on_cpu(operations.convert, first_option=1)
_SHARED: dict[str, Rule] = {
    **dict.fromkeys(("clone", "detach"), _convert),
    **dict.fromkeys(("flatten", "ravel", "reshape", "squeeze", "unsqueeze"), operations.reshape),
    **dict.fromkeys(("movedim", "permute", "swapaxes", "t", "transpose"), operations.permute),
}
_FUNCTIONS: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("as_tensor", "from_numpy", "tensor"), _convert),
    **dict.fromkeys(("arange", "eye", "full", "ones", "zeros"), _on_cpu(operations.make)),
    **dict.fromkeys(("full_like", "ones_like", "zeros_like"), _on_cpu(operations.make_like)),
    **dict.fromkeys(("cat", "concat", "concatenate"), operations.concatenate),
    "hstack": operations.stack_columns,
    "stack": operations.stack,
    "vstack": operations.stack_rows,
}
_METHODS: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("bool", "byte", "char", "short", "int", "long"), _convert),
    **dict.fromkeys(("bfloat16", "half", "float", "double", "to", "type"), _convert),
    **dict.fromkeys(("contiguous", "cpu", "item", "numpy", "tolist"), _convert),
    **dict.fromkeys(("dim", "numel", "size"), operations.describe),
    "view": operations.reshape,
}

TORCH = Library(
    _value_for,
    [
        *((_builtin(name), rule) for name, rule in _FUNCTIONS.items() if _builtin(name)),
        *((kind, _on_cpu(_typed_constructor)) for kind in (torch.Tensor, *_TYPED)),
        (torch.is_tensor, _is_tensor),
    ],
    {(torch.Tensor,): _METHODS},
    (torch.Tensor,),
    _check_settings,
)
