"""From patterns and folders to the paths of files."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def expanded(pattern: str) -> Iterator[Path]:
    """The paths of `a-*.csv`, or of WebDataset's `{0..9}.tar`, `{a,b}.tar` and `a.tar::b.tar`."""
    path, braces = Path(pattern).expanduser(), _BRACES.search(pattern)
    if path.exists() or not (braces or "::" in pattern or "*" in pattern or "?" in pattern):
        yield path
    elif "::" in pattern:
        yield from (each for part in pattern.split("::") for each in expanded(part))
    elif braces:
        first, last, choices = braces.groups()
        if first and int(first) > int(last):
            raise ValueError(f"the numbers in {pattern} must rise")
        numbers = range(int(first), int(last) + 1) if first else ()
        for text in choices.split(",") if choices else (f"{n:0{len(first)}}" for n in numbers):
            yield from expanded(pattern.replace(braces[0], text, 1))
    elif found := glob.glob(str(path), recursive=True):  # noqa: PTH207, for absolute patterns
        yield from map(Path, sorted(found, key=with_padded_numbers))
    else:
        raise FileNotFoundError(f"no file matches {pattern}")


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
