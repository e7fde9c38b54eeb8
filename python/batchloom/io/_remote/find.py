"""From URLs, folders and patterns to the remote files that they stand for."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from batchloom._remote.store import File, Store
from batchloom._remote.threads import in_parallel
from batchloom._util.paths import expanded, files_under, is_visible
from batchloom.io._source import Note

Choose = Callable[[str], tuple[list[Path], list[Note]]]  # the files of a local folder or pattern

_MOST_LOOKUPS = 64  # beyond which one listing of a folder is cheaper


class Matched(NamedTuple):
    files: list[File]
    partitioned: bool  # whether a folder or a pattern found them
    notes: list[Note]


def is_pattern(url: str) -> bool:
    return "*" in url or "?" in url


def sharded_format(names: Sequence[object], given: str | None) -> str | None:
    """The format of these files, if it is one that is read a shard at a time."""
    suffixes = {str(name).rpartition(".")[2].lower() for name in names}
    if given:
        return given if given == "parquet" else None
    return suffixes.pop() if suffixes in ({"tar"}, {"parquet"}) else None


def files_at(store: Store, urls: list[str], choose: Choose, given: str | None) -> Matched:
    """The files that these URLs, folders and patterns stand for. `given` is `format=`."""
    named = [url for url in urls if not is_pattern(url)]
    known: dict[str, File | None] = {}
    if len(named) > _MOST_LOOKUPS and not urls[0].startswith("http"):
        for folder in {url.rpartition("/")[0] for url in named}:
            known |= {f"{folder}/{name}": file for name, file in store.listed(folder).items()}
    named = [url for url in named if url not in known]
    known |= zip(named, in_parallel(store.info, named), strict=True)
    matched = Matched([], not all(map(known.get, urls)), [])
    for url in urls:
        files, notes = (
            ([file], []) if (file := known.get(url)) else _under(store, url, choose, given)
        )
        matched.files.extend(files)
        matched.notes.extend(notes)
    return matched


def _under(
    store: Store, url: str, choose: Choose, given: str | None
) -> tuple[list[File], list[Note]]:
    """Chooses among empty stand-ins, so that a store's folders are read as local ones are."""
    parts = url.split("/")
    fixed = next((at for at, part in enumerate(parts) if is_pattern(part)), len(parts))
    above = "/".join(parts[: fixed - 1])
    with tempfile.TemporaryDirectory(prefix="batchloom-") as scratch:
        files = {}
        for own, file in _walk(store, "/".join(parts[:fixed]), parts[fixed:]):
            path = Path(scratch, own[len(above) + 1 :])
            (path.parent if file else path).mkdir(parents=True, exist_ok=True)
            if file:
                path.write_bytes(b"?" if file.size else b"")
                files[path] = file
        if not files:
            raise FileNotFoundError(f"no file matches {url}")
        try:
            paths, notes = choose(local := scratch + url[len(above) :])
            if not sharded_format(paths, given):  # its reader may want the files beside these
                inside = (files_under(p) if p.is_dir() else [str(p)] for p in expanded(local))
                paths = [Path(each) for own in inside for each in own]
        except (ValueError, FileNotFoundError) as error:
            raise type(error)(str(error).replace(scratch, above)) from None
    notes = [note._replace(text=note.text.replace(scratch, above)) for note in notes]
    return [files[path] for path in paths], notes


def _walk(store: Store, folder: str, pattern: list[str]) -> Iterator[tuple[str, File | None]]:
    """What a folder holds, and what those folders in it hold that a pattern may match."""
    for name, file in store.listed(folder).items():
        if name in ("", ".", ".."):
            continue
        yield f"{folder}/{name}", file
        if not file and is_visible(name) and (not pattern or fnmatchcase(name, pattern[0])):
            yield from _walk(store, f"{folder}/{name}", [] if "**" in pattern[:1] else pattern[1:])
