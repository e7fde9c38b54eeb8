"""Which format a file is in: by its first bytes, and else by its name."""

import codecs
import json
import re
import zipfile
from pathlib import Path

from batchloom.columns._images import is_shard
from batchloom.io import _audio
from batchloom.io._compressed import is_compressed, unpacking
from batchloom.io._csv import CsvSource
from batchloom.io._errors import reading
from batchloom.io._formats.arrow import ArrowSource, ParquetSource
from batchloom.io._formats.mapped import MegatronSource, ShardSource
from batchloom.io._formats.numpy import NPY_MAGIC, NpySource, NpzSource
from batchloom.io._formats.speech import AudioSource, KaldiSource
from batchloom.io._formats.tensors import SafetensorsSource, TorchSource
from batchloom.io._json import JsonSource
from batchloom.io._kaldi.specifiers import SPECIFIER
from batchloom.io._source import Source, plain_name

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
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_KALDI_RECORD = re.compile(rb"[!-~]+ (\0B| ?\[\r?\n)")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{"\]]|-?[\d.]+\s*[,\]]))')


def detect(path: Path) -> type[Source]:
    """The path may also be a pattern of shards, a prefix of Megatron's or a Kaldi specifier."""
    if is_shard(path):
        return ShardSource
    has_index = Path(f"{path}.idx").exists() and not path.exists()
    if has_index or (path.suffix == ".bin" and path.with_suffix(".idx").exists()):
        return MegatronSource
    if SPECIFIER.fullmatch(str(path)) and not path.exists():
        return KaldiSource
    return _format_of(path)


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
