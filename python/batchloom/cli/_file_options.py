"""The options of each command that reads files."""

import argparse

from batchloom.io._source import Options

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def add_columns_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the columns to read, with spaces or commas between them (default: all)",
    )


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables in text", "By default, each is found out.")
    group.add_argument("--separator", type=_separator, help="one character, 'tab' or 'space'")
    either = argparse.BooleanOptionalAction
    group.add_argument("--header", action=either, help="whether a line names the columns")
    group.add_argument("--quotes", action=either, help="whether quotes enclose cells")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")


def text_options(arguments: argparse.Namespace, *, for_saving: bool = False) -> Options:
    answers = (arguments.separator, arguments.header, arguments.quotes, arguments.decimal)
    return Options(*answers, for_saving=for_saving)


def chosen_columns(given: list[str] | None, known: set[str]) -> list[str] | None:
    if given is None:
        return None
    return [
        name for each in given for name in ([each] if each in known else each.split(",")) if name
    ]


def _separator(text: str) -> str:
    separator = _SEPARATORS.get(text, text)
    if len(separator) != 1 or separator in '"\r\n\0':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return separator
