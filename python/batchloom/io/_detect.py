"""Which format a file or a folder is in: by its first bytes, and else by its name."""

import codecs
import json
import os
import re
import zipfile
from pathlib import Path

from batchloom.columns._images import is_shard
from batchloom.columns._images.folder import EXTENSIONS
from batchloom.io import _audio
from batchloom.io._compressed import is_compressed, unpacking
from batchloom.io._csv import CsvSource
from batchloom.io._formats.arrow import ArrowSource, HuggingFaceSource, ParquetSource
from batchloom.io._formats.mapped import ImageFolderSource, MegatronSource, SavedSource, ShardSource
from batchloom.io._formats.numpy import NPY_MAGIC, NpySource, NpzSource
from batchloom.io._formats.speech import AudioSource, KaldiSource
from batchloom.io._formats.tensors import SafetensorsSource, TorchSource
from batchloom.io._json import JsonSource
from batchloom.io._saved.manifest import MANIFEST
from batchloom.io._source import Source, listed, plain_name, reading

Found = tuple[type[Source], Path]

_START_BYTES = 4096
_BY_MAGIC: dict[bytes, type[Source]] = {
    re.escape(NPY_MAGIC): NpySource,
    rb"PAR1[\x15\x00]": ParquetSource,
    rb"ARROW1\0|\xff\xff\xff\xff": ArrowSource,
    rb"MMIDIDX\0": MegatronSource,
    rb"RIFF....WAVE|RF64|fLaC[\0\x80]": AudioSource,
    rb"\x80\x02\x8a\x0a\x6c\xfc": TorchSource,  # from before torch.save wrote zip files
    rb"....\0\0\0\0\{": SafetensorsSource,
}
_REFUSED = {
    rb"\x89HDF": "an HDF5 file; read its arrays with h5py",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it first",
    rb"SQLite format": "an SQLite database; export the table as CSV or Parquet",
    rb"\x80[\x02-\x05]": "a pickle, which could run any code; if you trust it, use pickle.load",
    rb"\xff\xd8\xff|\x89PNG": "one image; give the folder that holds it",
}
_BINARY_SUFFIXES = {
    **dict.fromkeys([".npy", ".npz"], "a .npy or .npz file; write one with numpy.save"),
    **dict.fromkeys([".pt", ".pth"], "a file of torch.save"),
    **dict.fromkeys([".arrow", ".feather"], "an Arrow file"),
    **dict.fromkeys(_audio.SUFFIXES, "a WAV or FLAC file"),
    ".parquet": "a Parquet file",
    ".safetensors": "a safetensors file",
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (
    *(_BINARY_SUFFIXES.keys() - set(_audio.SUFFIXES)),
    ".tar",
    ".ark",
    ".idx",
    *_TEXT_SUFFIXES,
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_KALDI_SPECIFIER = re.compile(r"(\w+,)*(ark|scp)(,\w+)*:")
_KALDI_RECORD = re.compile(rb"[!-~]+ (\0B| ?\[\r?\n)")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{"\]]|-?[\d.]+\s*[,\]]))')


def detect(path: Path) -> list[Found]:
    """A folder may stand for several files."""
    if path.is_dir():
        return _in_folder(path)
    if is_shard(path):
        return [(ShardSource, path)]
    has_index = Path(f"{path}.idx").exists() and not path.exists()
    if has_index or (path.suffix == ".bin" and path.with_suffix(".idx").exists()):
        return [(MegatronSource, path)]
    if _KALDI_SPECIFIER.match(str(path)) and not path.exists():
        return [(KaldiSource, path)]
    return [(_format_of(path), path)]


def _format_of(path: Path) -> type[Source]:
    with path.open("rb") as packed, unpacking(packed, path) as file:
        start = file.read(_START_BYTES)
    for magic, kind in _BY_MAGIC.items():
        if re.match(magic, start, re.DOTALL):
            if is_compressed(path):
                raise ValueError(
                    f"{path} is compressed as a whole, so it cannot be mapped; unpack it first"
                )
            return kind
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _in_zip(path)
    for magic, what in _REFUSED.items():
        if re.match(magic, start):
            raise ValueError(f"{path} is {what}")
    suffix = plain_name(path).suffix.lower()
    if suffix in _BINARY_SUFFIXES:
        raise ValueError(f"{path} is not {_BINARY_SUFFIXES[suffix]}")
    if len(start) < _START_BYTES and not start.strip():
        raise ValueError(f"{path} is empty")
    return _among_texts(path, suffix, start)


def _among_texts(path: Path, suffix: str, start: bytes) -> type[Source]:
    text = start.decode(json.detect_encoding(start), "replace")
    if suffix == ".scp":
        line = text.strip().partition("\n")[0].strip().rstrip('"').lower()
        return (
            AudioSource
            if line.endswith(_audio.SUFFIXES) or path.name.startswith("wav.")
            else KaldiSource
        )
    if suffix == ".ark" or _KALDI_RECORD.match(start):
        return KaldiSource
    # Of texts only UTF-16 has null bytes, and without its mark almost any bytes pass for it.
    may_have_nulls = start.startswith(_BYTE_ORDER_MARKS) or text[:16].isascii()
    is_binary = "\0" in text or (b"\0" in start and not may_have_nulls)
    if is_binary and suffix not in _TEXT_SUFFIXES:  # whose readers name the line
        raw = "; map raw tokens with numpy.memmap" if suffix == ".bin" else ""
        raise ValueError(f"{path} is neither text nor in a format that batchloom reads{raw}")
    is_json = _JSON_START.match(text) and (
        suffix not in (".csv", ".tsv") or text.lstrip()[0] == "{"
    )
    return JsonSource if is_json or suffix in (".json", ".jsonl", ".ndjson") else CsvSource


def _in_zip(path: Path) -> type[Source]:
    with reading(str(path)), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("/data.pkl") for name in names):
        return TorchSource
    if any(name.endswith(".npy") for name in names):
        return NpzSource
    if "xl/workbook.xml" in names or "mimetype" in names:
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    raise ValueError(f"{path} is a zip file that holds no arrays; unpack it first")


def _in_folder(folder: Path) -> list[Found]:
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith((".", "_")))
    names = {each.name for each in entries}
    if MANIFEST in names and any(name.endswith(".npy") for name in names):
        return [(SavedSource, folder)]
    if {"state.json", "dataset_info.json"} <= names:
        return [(HuggingFaceSource, folder)]
    for name in ("feats.scp", "wav.scp"):
        if name in names:
            return detect(folder / name)
    inner = [each for each in entries if each.is_dir()]
    if "dataset_dict.json" in names:
        raise ValueError(
            f"{folder} holds the splits {listed(e.name for e in inner)}; give the folder of one"
        )
    suffixes = {plain_name(each).suffix.lower() for each in entries if each.is_file()}
    below = _first_suffix(inner)
    if suffixes & set(EXTENSIONS) or below in EXTENSIONS:
        return [(ImageFolderSource, folder)]
    if suffixes & set(_audio.SUFFIXES) or below in _audio.SUFFIXES:
        return [(AudioSource, folder)]
    kinds = suffixes & set(_TABLE_SUFFIXES)
    kinds = kinds - {".json"} or kinds  # which may only describe the others
    if len(kinds) != 1 or below:
        found = listed(each.name for each in entries) or "nothing"
        raise ValueError(
            f"{folder} is not one data set; name the files or the folder to read. It holds {found}"
        )
    files = [e for e in entries if e.is_file() and plain_name(e).suffix.lower() in kinds]
    return [found for file in sorted(files, key=_with_padded_numbers) for found in detect(file)]


def _with_padded_numbers(path: Path) -> str:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def _first_suffix(folders: list[Path]) -> str | None:
    """Of the first image or audio file under them, or else of any table."""
    table = None
    for folder in folders[:20]:
        for _, _, files in os.walk(folder, followlinks=True):
            for suffix in (plain_name(name).suffix.lower() for name in files):
                if suffix in (*EXTENSIONS, *_audio.SUFFIXES):
                    return suffix
                table = table or (suffix if suffix in _TABLE_SUFFIXES else None)
    return table
