"""The command's options, and the start of the program."""

import argparse
import os
import secrets
import sys
import tempfile
from pathlib import Path

from batchloom.cli._run import report_file

# Python imports the `sitecustomize` in it as it starts, in the program and in all that it launches.
_STARTUP = Path(__file__).parent.with_name("_startup")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [--profile] [--report FILE] [--check N] (script.py | -m module) [ARGS ...]"
    )
    parser.allow_abbrev = False
    parser.add_argument(
        "--profile", action="store_true", help="name the lines that take each loader's time"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the report as JSON too")
    parser.add_argument(
        "--check",
        type=int,
        default=0,
        metavar="N",
        help="compare the first N batches of each pass with torch's, and fail if one differs",
    )
    rest = argparse.REMAINDER
    parser.add_argument("-m", dest="module", nargs=rest, help="run a module, as python -m does")
    parser.add_argument("script", nargs=rest, help="the program, and its arguments")


def run(arguments: argparse.Namespace) -> int:
    """Becomes `python PROGRAM`, so that the program finds all as it would there."""
    if arguments.check < 0:
        raise ValueError(f"--check must be at least 0, not {arguments.check}")
    if arguments.module:
        program = ["-m", *arguments.module, *arguments.script]  # argparse splits them at "--"
    else:
        program = arguments.script[arguments.script[:1] == ["--"] :]
    if not program:
        raise ValueError("name a script, or -m and a module, as in: batchloom run train.py")
    options = _interpreter_options()
    if options and (sys.flags.ignore_environment or sys.flags.no_site):
        raise ValueError("it cannot work under Python's options -E, -I or -S; leave them out")
    if arguments.report is not None:
        report_file.begin(arguments.report)
    path = os.environ.get("PYTHONPATH")
    # Any of the program's processes makes this file if a check fails.
    marker = Path(tempfile.gettempdir(), f"batchloom-check-{secrets.token_hex(8)}")
    environment = {
        **os.environ,
        "PYTHONPATH": f"{_STARTUP}{os.pathsep}{path}" if path else str(_STARTUP),
        "BATCHLOOM_RUN": f"{os.getpid()} {arguments.check} {arguments.profile:d} {marker}",
        "BATCHLOOM_RUN_REPORT": str(arguments.report.absolute()) if arguments.report else "",
    }
    os.execve(sys.executable, [sys.executable, *options, *program], environment)


def _interpreter_options() -> list[str]:
    """Python's options before `-m batchloom`, such as the -u that torchrun gives."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if before[-1:] == ["-mbatchloom"]:
        return before[:-1]
    if before[-1:] != ["batchloom"] or len(before) < 2 or not before[-2].endswith("m"):
        return []
    *options, last = before[:-1]
    return options if last == "-m" else [*options, last.removesuffix("m")]
