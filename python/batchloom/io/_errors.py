"""The refusals that several formats share."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from batchloom._util.terminal import listed

NOTHING_TO_PAIR = "on= pairs a table with images, audio or utterances; give both"


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Around a library's parser, which fails on a damaged file in ways of its own."""
    try:
        yield
    except (ImportError, PermissionError):
        raise
    except Exception as error:
        raise OSError(
            f"cannot read {subject}: {str(error) or type(error).__name__:.300}"
        ) from error


def require_memory(
    size: int, remedy: str | None = "`batchloom convert` makes a data set that is mapped"
) -> None:
    """Refuses to unpack more than the machine can hold."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise ValueError(
            f"it unpacks to {size:,} bytes, more than this machine's memory"
            + (f"; {remedy}" if remedy else "")
        )


def require_equal_rows(rows: Mapping[str, int]) -> None:
    groups: dict[int, list[str]] = {}
    for name, count in rows.items():
        groups.setdefault(count, []).append(name)
    if len(groups) > 1:
        shown = [f"{count:,} in {listed(names[:4])}" for count, names in groups.items()][:4]
        raise ValueError(
            f"its columns differ in their number of rows ({'; '.join(shown)}); choose among them "
            "with columns=[...] or --columns"
        )


def question(doubt: str, *options: str) -> ValueError:
    """The error for a file with two readings. It names options as `read` and the commands do."""
    in_python = " or ".join(f"{option}=" for option in options)
    flags = " or ".join(f"--{option}" for option in options)
    return ValueError(f"{doubt}; say which with {in_python}, or in a command {flags}")
