"""Which of a folder's files, or of those that a pattern matches, are its data set."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from batchloom._listing.folder import AUDIO_EXTENSIONS, EXTENSIONS
from batchloom._stored.manifest import INDEX, MANIFEST
from batchloom._util.paths import files_under, with_padded_numbers
from batchloom._util.terminal import format_count, listed
from batchloom.io._formats import array_files, audio, images
from batchloom.io._formats.arrow import HuggingFaceFolder
from batchloom.io._formats.saved import SavedSource
from batchloom.io._kaldi.source import KaldiText
from batchloom.io._names import SPLIT
from batchloom.io._source import Note, Source, plain_name
from batchloom.io._tables import partition_folders

_TABLES = ("csv", "tsv", "jsonl", "ndjson", "parquet", "json")
_OTHERS = ("npy", "npz", "pt", "pth", "safetensors", "arrow", "feather", "tar", "ark", "idx")
_MEDIA: dict[str, type[Source]] = {"images": images.ImageFiles, "audio": audio.AudioFiles}
_KINDS = {
    **dict.fromkeys(EXTENSIONS, "images"),
    **dict.fromkeys(AUDIO_EXTENSIONS, "audio"),
    **{f".{kind}": kind for kind in _TABLES + _OTHERS},
}
_NO_DATA = re.compile(r"(readme|licen[cs]e|copying)\b", re.IGNORECASE)
_MARKERS = re.compile(r"_SUCCESS|_(common_)?metadata")
# In these, a log says which files and rows are still part of the table.
_LOGGED_TABLES = {
    "_delta_log": "a Delta table; use bl.from_arrow(deltalake.DeltaTable(path).to_pyarrow_table())",
    "metadata/*.metadata.json": "an Iceberg table; read it with pyiceberg, for bl.from_arrow",
    ".hoodie": "a Hudi table; export its rows as Parquet",
    "_committed_*": "a table of Databricks, which may hold old files; export its rows as Parquet",
    "_spark_metadata": "the output of a Spark stream; export its rows as Parquet",
}


class Found(NamedTuple):
    path: Path
    kind: type[Source] | None = None  # unless the file's first bytes tell
    files: Sequence[Path] = ()  # of a kind that is made of many
    is_optional: bool = False  # a table beside images or audio, which may or may not describe them


def contents_of(folder: Path, wanted: str | None) -> tuple[list[Found], list[Note]]:
    """Finds what to read in a folder. `wanted` is the kind of file, if the user has named one."""
    names = {each.name for each in folder.iterdir()}
    is_sharded = INDEX in names and any(name.endswith("-sizes.npz") for name in names)
    if is_sharded or (MANIFEST in names and any(name.endswith(".npy") for name in names)):
        return [Found(folder, SavedSource)], []
    if {"state.json", "dataset_info.json"} <= names:
        return [Found(folder, HuggingFaceFolder)], []
    inner = sorted(name for name in names if (folder / name).is_dir())
    if "dataset_dict.json" in names:
        raise ValueError(f"{folder} holds the splits {listed(inner)}; give the folder of one")
    if "index.json" in names and any(".mds" in name for name in names):
        raise ValueError(f"{folder} is in Mosaic's MDS format; read it with the library streaming")
    if not wanted and (lists := names & {"feats.scp", "wav.scp"}):
        found = [Found(folder / min(lists))]
        if lists == {"wav.scp"} and "segments" in names:
            found = [Found(folder / "segments", audio.AudioList)]
        found += [Found(folder / "text", KaldiText)] * ("text" in names)
        others = names - {each.path.name for each in found} - {*inner, min(lists)}
        return found, _left_out(folder, [n for n in others if not _kind_of(Path(n))])
    return choose_among(list(map(Path, files_under(folder))), folder, wanted)


def choose_among(
    files: list[Path], top: Path, wanted: str | None, *, are_named: bool = False
) -> tuple[list[Found], list[Note]]:
    """The commonest kind of the files, which lie under `top`. `are_named` is for a pattern's."""
    by_kind = defaultdict(list)
    for path in files:
        kind = _kind_of(path)
        # Spark and Hive pass over what begins with an underscore, such as _temporary.
        parts = () if kind in _MEDIA or not kind else path.parts[len(top.parts) :]
        if kind and not any(part.startswith("_") and "=" not in part for part in parts):
            by_kind[kind].append(path)
    for shards in by_kind.get("tar"), by_kind.get("images"):  # img2dataset describes each shard
        described = {p.with_suffix("") if p.suffix == ".tar" else p.parent for p in shards or ()}
        by_kind["parquet"] = [p for p in by_kind["parquet"] if p.with_suffix("") not in described]
    counts = Counter({kind: len(paths) for kind, paths in by_kind.items() if paths})
    if len(counts) > 1:
        counts.pop("json", None)  # which then describes the others
    if are_named and not counts:  # such as part-*, whose first bytes must tell
        return list(map(Found, files)), []
    ranked = counts.most_common(2)
    if not by_kind[wanted or ""] and (not ranked or len({n for _, n in ranked}) < len(ranked)):
        _refuse_splits(top, files)
        raise _not_one_set(top, files)
    kind = wanted if wanted and by_kind[wanted] else ranked[0][0]
    chosen = by_kind[kind]
    _refuse_splits(top, chosen)
    if kind in _MEDIA:
        tables = [] if wanted == kind else _tables_beside(by_kind)
        found = [Found(top, _MEDIA[kind], chosen), *(Found(p, is_optional=True) for p in tables)]
        captions = [path.with_suffix(".txt") for path in chosen if kind == "images"]
        used = [*chosen, *tables, *(captions if set(captions) <= set(files) else ())]
    else:
        used = sorted([p for p in chosen if p.stat().st_size] or chosen, key=with_padded_numbers)
        roots = {path.absolute().parents[len(partition_folders(path))] for path in used}
        found = _as_sources(top, used, kind, roots)
        if len(roots) > 1 and not are_named:
            raise _not_one_set(top, files)
        used = [*used, *(path.with_suffix(".bin") for path in used)]
    return found, _left_out(top, [str(path.relative_to(top)) for path in set(files) - set(used)])


def _as_sources(top: Path, paths: list[Path], kind: str, roots: set[Path]) -> list[Found]:
    """Tables or arrays, which lie in the folders `roots` or in partitions of them."""
    for root in roots:
        for marker, what in _LOGGED_TABLES.items():
            if any(root.glob(marker)) or (root.name == "data" and any(root.parent.glob(marker))):
                raise ValueError(f"{top} is part of {what}")
    source = array_files.source_for(paths) if kind == "npy" else None
    are_columns = (
        kind == "npy" and not source and not re.search(r"\d", "".join(p.stem for p in paths))
    )
    splits = sorted({found[0].lower() for p in paths if (found := SPLIT.search(p.name))})
    if len(splits) > 1 and not are_columns:
        raise ValueError(
            f"{top} holds the splits {listed(splits)}; name the files of one, as in "
            f"{Path(os.path.relpath(paths[0].parent), f'*{splits[0]}*')}"
        )
    return [Found(top, source, paths)] if source else list(map(Found, paths))


def _refuse_splits(top: Path, files: list[Path]) -> None:
    """Refuses folders whose names differ only in the split. A class may be called "train"."""
    folders = {path.parent for path in files}
    depth = len(Path(os.path.commonpath(folders or [top])).parts)
    names = sorted({each.parts[depth] for each in folders if len(each.parts) > depth})
    splits = [name for name in names if SPLIT.search(name)]
    alike = len({SPLIT.sub("", name) for name in splits}) < len(splits)
    if len(splits) > 1 and (alike or splits == names) and "=" not in splits[0]:
        raise ValueError(f"{top} holds the splits {listed(splits)}; give the folder of one")


def _tables_beside(by_kind: dict[str, list[Path]]) -> list[Path]:
    """The tables among images or audio that may have a row for each file."""
    tables = [path for kind in _TABLES for path in by_kind[kind] if path.stat().st_size]
    named = [path for path in tables if re.search("metadata|manifest", path.name, re.IGNORECASE)]
    tables = named or [path for path in tables if _kind_of(path) != "json"]
    return tables if len({path.name for path in tables}) == 1 else []


def _kind_of(path: Path) -> str | None:
    return _KINDS.get(path.suffix.lower()) or _KINDS.get(plain_name(path).suffix.lower())


def _not_one_set(top: Path, files: list[Path]) -> ValueError:
    found = listed(str(path.relative_to(top)) for path in files) or "nothing"
    return ValueError(
        f"{top} is not one data set; name the files or the folder to read. It holds {found}"
    )


def _left_out(top: Path, files: Iterable[str]) -> list[Note]:
    names = sorted(name for name in files if not _MARKERS.match(name))
    text = f"{top}: leaves out {format_count(len(names), 'file')}: {listed(names)}"
    return [Note(text, routine=all(map(_NO_DATA.match, names)))] if names else []
