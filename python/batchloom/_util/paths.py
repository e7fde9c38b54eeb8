"""From patterns and folders to the paths of files."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def expanded(pattern: str) -> Iterator[Path]:
    """The paths of `a-*.csv`, or of WebDataset's `{0..9}.tar`, `{a,b}.tar` and `a.tar::b.tar`."""
    path = Path(pattern).expanduser()
    if path.exists() or not re.search(rf"{_BRACES.pattern}|::|[*?]", pattern):
        yield path
    elif (choices := list(alternatives(pattern))) != [pattern]:
        yield from (each for choice in choices for each in expanded(choice))
    elif found := glob.glob(str(path), recursive=True):  # noqa: PTH207, for absolute patterns
        yield from map(Path, sorted(found, key=with_padded_numbers))
    else:
        raise FileNotFoundError(f"no file matches {pattern}")


def alternatives(pattern: str) -> Iterator[str]:
    """What its braces and its `::` stand for."""
    if "::" in pattern:
        yield from (each for part in pattern.split("::") for each in alternatives(part))
    elif braces := _BRACES.search(pattern):
        first, last, choices = braces.groups()
        if first and int(first) > int(last):
            raise ValueError(f"the numbers in {braces[0]} must rise")
        numbers = range(int(first), int(last) + 1) if first else ()
        for text in choices.split(",") if choices else (f"{n:0{len(first)}}" for n in numbers):
            yield from alternatives(pattern.replace(braces[0], text, 1))
    else:
        yield pattern


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def files_under(top: str | Path) -> list[str]:
    """The visible files at any depth, by folder and then by name, as torchvision orders them."""

    def fail(error: OSError) -> None:
        raise error

    listing = {}
    for folder, subfolders, files in os.walk(top, onerror=fail, followlinks=True):
        subfolders[:] = filter(is_visible, subfolders)
        listing[folder] = sorted(filter(is_visible, files))
    return [os.path.join(at, name) for at in sorted(listing) for name in listing[at]]  # noqa: PTH118


def with_padded_numbers(name: object) -> str:
    """A key by which part-2 comes before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))
