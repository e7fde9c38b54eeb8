"""Lists the public surface, a line for each name.

python tests/helpers/surface.py batchloom.torch
"""

import argparse
import dataclasses
import inspect
import sys
from importlib import import_module

_PROTOCOLS = {"__len__", "__iter__", "__next__", "__getitem__", "__batchloom_columns__"}


def of_module(name):
    module = import_module(name)
    return [
        line
        for each in module.__all__
        for line in describe(f"{name}.{each}", getattr(module, each))
    ]


def describe(name, thing):
    if not callable(thing):
        return [name]
    lines = [name + _parameters(thing)]
    if inspect.isclass(thing):
        ours = [vars(base) for base in thing.__mro__ if base.__module__.startswith("batchloom")]
        members = {key for each in ours for key in each if key[0] != "_" or key in _PROTOCOLS}
        if dataclasses.is_dataclass(thing):
            fields = [field.name for field in dataclasses.fields(thing)]
            if name.startswith("batchloom.augment"):  # users make these, and only read the others
                members -= set(fields)
            else:
                lines = [f"{name}.{field}" for field in fields]
        for key in sorted(members):
            lines += describe(f"{name}.{key}", getattr(thing, key))
    return list(dict.fromkeys(lines))  # a field with a default is a member too


def of_command(name, command):
    parser = argparse.ArgumentParser(add_help=False)
    command.add_arguments(parser)
    return [
        f"$ batchloom {name} {' '.join(action.option_strings) or action.dest}"
        + (f" {{{','.join(action.choices)}}}" if action.choices else "")
        + f" = {action.default!r}"
        for action in parser._actions
    ]


def _parameters(function):
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        function = function.__init__  # a generic class would give its __new__ in older Pythons
    try:
        signature = inspect.signature(function)
    except ValueError:  # a plain subclass of a built-in type
        return ""
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare))


if __name__ == "__main__":
    print(*of_module(sys.argv[1]), sep="\n")
