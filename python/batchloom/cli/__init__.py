"""The `batchloom` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from batchloom._core import version

__all__ = ["main"]

_COMMANDS = "bench", "convert", "list", "plan", "run"  # each has a module `_name`


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the `batchloom` command on `argv`, or else on `sys.argv`, and returns its status."""
    parser = argparse.ArgumentParser(prog="batchloom", description="Try batchloom on your data.")
    parser.add_argument("--version", action="version", version=f"batchloom {version}")
    commands = parser.add_subparsers(dest="command", required=True)
    argv = sys.argv[1:] if argv is None else argv
    # Only the one that is named, since a program under `run` waits for every import.
    for name in [each for each in _COMMANDS if each in argv[:1]] or _COMMANDS:
        command = import_module(f"batchloom.cli._{name}")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's last flush
        return 141
    except (OSError, TypeError, ValueError, ImportError, MemoryError) as error:
        print(f"batchloom {arguments.command}: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
