"""Which of a folder's files are its data set."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from batchloom._util.terminal import format_count, listed
from batchloom.columns._images.folder import EXTENSIONS
from batchloom.io import _audio
from batchloom.io._compressed import SUFFIXES
from batchloom.io._formats.array_files import ArrayFilesSource, are_of_one_column
from batchloom.io._formats.arrow import HuggingFaceSource, PartitionSource
from batchloom.io._formats.mapped import ImageFolderSource, SavedSource
from batchloom.io._formats.speech import AudioSource
from batchloom.io._saved.manifest import MANIFEST
from batchloom.io._source import Note, Source

_TABLES = {".npy", ".npz", ".pt", ".pth", ".safetensors", ".parquet", ".arrow", ".feather"}
_TABLES |= {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".tar", ".ark", ".idx"}
_MEDIA: dict[str, type[Source]] = {"images": ImageFolderSource, "audio": AudioSource}
_KINDS = {
    **dict.fromkeys(EXTENSIONS, "images"),
    **dict.fromkeys(_audio.SUFFIXES, "audio"),
    **{suffix: suffix for suffix in _TABLES},
}
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_NO_DATA = re.compile(r"(readme|licen[cs]e|copying)\b", re.IGNORECASE)


class Contents(NamedTuple):
    paths: list[Path]  # the folder itself, or some of its files
    kind: type[Source] | None = None  # unless each file's first bytes tell
    note: Note | None = None


def contents_of(folder: Path) -> Contents:
    names = {each.name for each in folder.iterdir()}
    if MANIFEST in names and any(name.endswith(".npy") for name in names):
        return Contents([folder], SavedSource)
    if {"state.json", "dataset_info.json"} <= names:
        return Contents([folder], HuggingFaceSource)
    inner = sorted(name for name in names if _is_visible(name) and (folder / name).is_dir())
    if "dataset_dict.json" in names or (inner and _SPLITS.issuperset(map(str.lower, inner))):
        raise ValueError(f"{folder} holds the splits {listed(inner)}; give the folder of one")
    files = list(_files_in(folder))
    for name in ("feats.scp", "wav.scp"):
        if name in names:
            beside = (each for each in files if os.sep not in each and _kind_of(each) is None)
            return Contents([folder / name], None, _left_out(folder, set(beside) - {name}))

    kind, chosen = _commonest_kind(folder, files)
    if kind in _MEDIA:
        return Contents([folder], _MEDIA[kind], _left_out(folder, set(files) - set(chosen)))
    chosen = [each for each in chosen if (folder / each).stat().st_size] or chosen
    used = {*chosen, *(f"{each.removesuffix('.idx')}.bin" for each in chosen)}
    note = _left_out(folder, set(files) - used)
    paths = [folder / each for each in sorted(chosen, key=_with_padded_numbers)]
    if kind == ".parquet" and all("=" in path.parent.name for path in paths):
        return Contents(paths, PartitionSource, note)
    if any(os.sep in each for each in chosen):
        raise _not_one_set(folder, files)
    if kind == ".npy" and are_of_one_column(paths):
        return Contents(paths, ArrayFilesSource, note)
    if kind != ".npy" and len(splits := _splits_among(chosen)) > 1:
        raise ValueError(f"{folder} holds the splits {listed(splits)}; name the files of one")
    return Contents(paths, None, note)


def _is_visible(name: str) -> bool:
    """Spark and macOS keep notes under such names."""
    return not name.startswith((".", "_SUCCESS", "_metadata", "_common_metadata", "__MACOSX"))


def _files_in(folder: Path) -> Iterator[str]:
    """As paths within it."""
    for inner, folders, files in os.walk(folder, followlinks=True):
        folders[:] = filter(_is_visible, folders)
        prefix = f"{os.path.relpath(inner, folder)}{os.sep}".removeprefix(f".{os.sep}")
        yield from (prefix + name for name in files if _is_visible(name))


def _kind_of(name: str) -> str | None:
    stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122, since there may be millions
    if suffix in SUFFIXES and (inner := Path(stem).suffix) in _TABLES:
        return inner
    return _KINDS.get(suffix)


def _commonest_kind(folder: Path, files: list[str]) -> tuple[str, list[str]]:
    by_kind = defaultdict(list)
    for name in files:
        if kind := _kind_of(name):
            by_kind[kind].append(name)
    if len(by_kind) > 1:
        by_kind.pop(".json", None)  # which then describes the others
    ranked = sorted(by_kind.items(), key=lambda each: -len(each[1]))
    if not ranked or (len(ranked) > 1 and len(ranked[0][1]) == len(ranked[1][1])):
        raise _not_one_set(folder, files)
    return ranked[0]


def _not_one_set(folder: Path, files: list[str]) -> ValueError:
    found = listed(sorted(files)) or "nothing"
    return ValueError(
        f"{folder} is not one data set; name the files or the folder to read. It holds {found}"
    )


def _left_out(folder: Path, files: Iterable[str]) -> Note | None:
    if not (names := sorted(files)):
        return None
    text = f"{folder}: leaves out {format_count(len(names), 'file')}: {listed(names)}"
    return Note(text, routine=all(map(_NO_DATA.match, names)))


def _splits_among(names: list[str]) -> list[str]:
    return sorted(_SPLITS.intersection(re.findall("[a-z]+", " ".join(names).lower())))


def _with_padded_numbers(name: str) -> str:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
