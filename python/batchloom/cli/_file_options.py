"""The options of each command that reads files. They are those of `io.read`."""

import argparse
from collections.abc import Collection
from dataclasses import fields

from batchloom.io._internal import FORMATS, Options

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def add_columns_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the columns to read, with spaces or commas between them (default: all)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files", "These settle what a file leaves open.").add_argument
    add("--separator", type=lambda s: _SEPARATORS.get(s, s), help="a character, 'tab' or 'space'")
    add("--skip", type=int, metavar="N", help="the number of lines above a table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a line names the columns")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add(
        "--encoding",
        help="of text, such as cp1252 (default: UTF-8, or as its byte order mark says)",
    )
    add("--format", choices=FORMATS, help="what a file holds, or which files of a folder to read")
    for flag, kind in ("--quotes", "csv"), ("--no-quotes", "tsv"):
        add(flag, action="store_const", const=kind, dest="format", help=f"as --format {kind}")
    add("--on", metavar="NAME", help="the column that names each row's file")


def options_of(arguments: argparse.Namespace) -> Options:
    return Options(*(getattr(arguments, each.name) for each in fields(Options)))


def chosen_columns(given: list[str] | None, known: Collection[str]) -> list[str] | None:
    if given is None:
        return None
    return [
        name for each in given for name in ([each] if each in known else each.split(",")) if name
    ]
