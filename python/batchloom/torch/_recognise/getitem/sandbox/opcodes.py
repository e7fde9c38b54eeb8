"""Refuses code that could do something which the stand-ins would not notice."""

import dis
import sys
from functools import lru_cache
from types import CodeType

from batchloom.torch._recognise.getitem.refusal import Refusal

_NEWEST_PYTHON = (3, 14)

# These act on locals and the stack, or through the special methods of their operands.
_HARMLESS = """
    BINARY_ADD BINARY_AND BINARY_FLOOR_DIVIDE BINARY_LSHIFT BINARY_MATRIX_MULTIPLY BINARY_MODULO
    BINARY_MULTIPLY BINARY_OP BINARY_OR BINARY_POWER BINARY_RSHIFT BINARY_SLICE BINARY_SUBSCR
    BINARY_SUBTRACT BINARY_TRUE_DIVIDE BINARY_XOR BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_SET
    BUILD_SLICE BUILD_STRING BUILD_TUPLE CALL CALL_FUNCTION CALL_FUNCTION_EX CALL_FUNCTION_KW
    CALL_KW CALL_METHOD COMPARE_OP CONTAINS_OP CONVERT_VALUE COPY COPY_FREE_VARS DELETE_ATTR
    DELETE_FAST DELETE_SUBSCR DICT_MERGE DICT_UPDATE DUP_TOP DUP_TOP_TWO END_FOR EXTENDED_ARG
    FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC FOR_ITER GEN_START GET_ITER INPLACE_ADD INPLACE_AND
    INPLACE_FLOOR_DIVIDE INPLACE_LSHIFT INPLACE_MODULO INPLACE_MULTIPLY INPLACE_OR INPLACE_POWER
    INPLACE_RSHIFT INPLACE_SUBTRACT INPLACE_TRUE_DIVIDE INPLACE_XOR JUMP_ABSOLUTE JUMP_BACKWARD
    JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP KW_NAMES
    LIST_APPEND LIST_EXTEND LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_CLOSURE LOAD_COMMON_CONSTANT
    LOAD_CONST LOAD_DEREF LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW
    LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST LOAD_GLOBAL LOAD_SMALL_INT
    MAKE_CELL MAKE_FUNCTION MAP_ADD NOP NOT_TAKEN POP_ITER POP_JUMP_BACKWARD_IF_FALSE
    POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_BACKWARD_IF_TRUE
    POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_FORWARD_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    POP_JUMP_IF_TRUE POP_TOP PRECALL PUSH_NULL RAISE_VARARGS RERAISE RESUME RETURN_CONST
    RETURN_GENERATOR RETURN_VALUE ROT_FOUR ROT_N ROT_THREE ROT_TWO SET_ADD SET_FUNCTION_ATTRIBUTE
    SET_UPDATE STORE_ATTR STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST STORE_SLICE
    STORE_SUBSCR SWAP TO_BOOL UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE UNPACK_EX
    UNPACK_SEQUENCE YIELD_VALUE
"""
_ALLOWED = frozenset(_HARMLESS.split())
_INTRINSICS = ("INTRINSIC_LIST_TO_TUPLE", "INTRINSIC_STOPITERATION_ERROR")
_SPECIAL_NAMES = (
    *("__call__", "__contains__", "__getitem__", "__iter__", "__len__", "__name__", "__next__"),
)

_TRY = ("has a try or with statement", "check the data once in __init__, and remove it")
_MATCH = ("has a match statement", "use if and elif")
_STORE = ("assigns to a variable outside itself", "keep such state in the training loop")
_REASONS = {
    # With no handler, nothing can catch a refusal, or an error that only a stand-in causes.
    **dict.fromkeys(("SETUP_FINALLY", "SETUP_WITH", "PUSH_EXC_INFO"), _TRY),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), _TRY),
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"), _MATCH),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"), _STORE),
    "IMPORT_NAME": ("has an import", "move it to the top of the file"),
    "IS_OP": ("uses `is` on something other than None, True or False", "use == or isinstance()"),
}


def check_code(code: CodeType) -> None:
    if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST_PYTHON:
        raise Refusal("runs on a Python whose bytecode is not known", "update batchloom")
    if fault := _first_fault(code, frozenset(code.co_freevars)):
        line, reason = fault
        raise Refusal(*reason).at(code.co_name, code.co_filename, line)


def is_internal(name: str) -> bool:
    """Whether the attribute would lead from a built-in value to the interpreter's real objects."""
    return name.startswith(("__", "gi_", "cr_", "ag_")) and name not in _SPECIAL_NAMES


@lru_cache(maxsize=256)
def _first_fault(code: CodeType, outer: frozenset[str]) -> tuple[int, tuple[str, str]] | None:
    """The whole function counts, also the branches that this dataset does not take."""
    lines = dict(dis.findlinestarts(code))
    line, previous = code.co_firstlineno, None
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        if reason := _fault(instruction, previous, outer):
            return line, reason
        previous = instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and (fault := _first_fault(constant, outer)):
            return fault
    return None


def _fault(
    instruction: dis.Instruction, previous: dis.Instruction | None, outer: frozenset[str]
) -> tuple[str, str] | None:
    name, argument = instruction.opname, instruction.argval
    if name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
        return (f"reads .{argument}", "use a plain attribute") if is_internal(argument) else None
    if (
        name in _ALLOWED
        or (name == "STORE_DEREF" and argument not in outer)
        or (name == "CALL_INTRINSIC_1" and instruction.argrepr in _INTRINSICS)
        or (name == "IS_OP" and not instruction.is_jump_target and _loads_singleton(previous))
    ):
        return None
    return _REASONS.get(name, (f"has the instruction {name}", "write that line more plainly"))


def _loads_singleton(instruction: dis.Instruction | None) -> bool:
    """None, True and False never have stand-ins.

    Python 3.14 also asks whether `tuple` is the built-in one before it inlines `tuple(generator)`.
    Both answers lead to the same result.
    """
    return instruction is not None and (
        instruction.opname == "LOAD_COMMON_CONSTANT"
        or (instruction.opname == "LOAD_CONST" and type(instruction.argval) in (bool, type(None)))
    )
