"""Which format a file is in: by its first bytes, and else by its name."""

import json
import re
import zipfile
from pathlib import Path

from batchloom._listing.shards import TAR_SUFFIXES
from batchloom.io._csv.source import CsvFile
from batchloom.io._errors import reading
from batchloom.io._formats import audio
from batchloom.io._formats.arrow import ArrowFile, ParquetFile
from batchloom.io._formats.json import JsonFile
from batchloom.io._formats.megatron import MegatronSource
from batchloom.io._formats.numpy import NpySource, NpzSource
from batchloom.io._formats.shards import TarShards
from batchloom.io._formats.tensors import SafetensorsSource, TorchSource
from batchloom.io._kaldi.source import KaldiSource, KaldiText
from batchloom.io._kaldi.specifiers import SPECIFIER
from batchloom.io._source import Source, plain_name
from batchloom.io._text import is_compressed, open_bytes

_START_BYTES = 4096
_BY_MAGIC: dict[bytes, type[Source]] = {
    rb"\x93NUMPY": NpySource,
    rb"PAR1[\x15\x00]": ParquetFile,
    rb"ARROW1\0|\xff\xff\xff\xff": ArrowFile,
    rb"MMIDIDX\0": MegatronSource,
    rb"RIF[FX]....WAVE|RF64|fLaC[\0\x80]|ID3[\x02-\x04]|OggS\0|NIST_1A\n": audio.AudioFiles,
    rb"\x80\x02\x8a\x0a\x6c\xfc": TorchSource,  # from before torch.save wrote zip files
    rb"....\0\0\0\0\{": SafetensorsSource,
}
_REFUSED = {
    rb"PARE(\x15|...\0)": "an encrypted Parquet file; decrypt it with pyarrow, and write it again",
    rb"\x89HDF": "an HDF5 file; read its arrays with h5py",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"SQLite format": "an SQLite database; export the table as CSV or Parquet",
    rb"\x80[\x02-\x05]": "a pickle, which could run any code; if you trust it, use pickle.load",
    rb"\xff\xd8\xff|\x89PNG": "one image; give the folder that holds it",
    rb"version https://git-lfs": "a pointer of Git LFS; fetch the data with `git lfs pull`",
    rb"\x1f\x8b|BZh.1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04": "compressed, but its name does "
    "not say so; give it the suffix .gz, .bz2, .xz, .zst or .zip",
}
_BINARY_SUFFIXES = {
    **dict.fromkeys([".npy", ".npz"], "a .npy or .npz file; write one with numpy.save"),
    **dict.fromkeys([".pt", ".pth"], "a file of torch.save"),
    **dict.fromkeys([".arrow", ".feather"], "an Arrow file"),
    ".parquet": "a Parquet file",
    ".safetensors": "a safetensors file",
}
_TEXTS: dict[str, type[Source]] = {
    **dict.fromkeys([".csv", ".tsv"], CsvFile),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], JsonFile),
}
_KALDI_RECORD = re.compile(rb"[!-~]+ (\0B| ?\[\r?\n)")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{"\]]|-?[\d.]+\s*[,\]]))')


def detect(path: Path, given: str | None) -> type[Source]:
    """The path may also be a prefix of Megatron's or a Kaldi specifier. `given` is `format=`."""
    if path.name.lower().endswith(TAR_SUFFIXES):
        return TarShards
    has_index = Path(f"{path}.idx").exists() and not path.exists()
    if has_index or (path.suffix == ".bin" and path.with_suffix(".idx").exists()):
        return MegatronSource
    if SPECIFIER.fullmatch(str(path)) and not path.exists():
        return KaldiSource
    with path.open("rb") as file:
        if file.read(4) in (b"PK\3\4", b"PK\5\6") and (kind := _in_zip(path)):
            return kind
    with open_bytes(path) as file:
        start = file.read(_START_BYTES)
    for magic, kind in _BY_MAGIC.items():
        if re.match(magic, start, re.DOTALL):
            if is_compressed(path):
                raise ValueError(
                    f"{path} is compressed as a whole, so it cannot be mapped; unpack it first"
                )
            return kind
    for magic, what in _REFUSED.items():
        if re.match(magic, start, re.DOTALL):
            raise ValueError(f"{path} is {what}")
    suffix = f".{given}" if f".{given}" in _TEXTS else plain_name(path).suffix.lower()
    if suffix in _BINARY_SUFFIXES:
        raise ValueError(f"{path} is not {_BINARY_SUFFIXES[suffix]}")
    if audio.is_audio(suffix):  # soundfile knows more kinds, and names what is wrong
        return audio.AudioFiles
    if len(start) < _START_BYTES and not start.strip():
        raise ValueError(f"{path} is empty")
    return _TEXTS.get(f".{given}") or _among_texts(path, suffix, start)


def _among_texts(path: Path, suffix: str, start: bytes) -> type[Source]:
    text = start.decode(json.detect_encoding(start), "replace")
    if suffix == ".scp":
        line = text.strip().partition("\n")[0].strip().rstrip('"').lower()
        is_audio = audio.is_audio(line) or path.name.startswith("wav.")
        return audio.AudioList if is_audio else KaldiSource
    if suffix == ".ark" or _KALDI_RECORD.match(start):
        return KaldiSource
    if plain_name(path).name == "text":
        return KaldiText
    # Of texts only UTF-16 has null bytes, and without its mark almost any bytes pass for it.
    may_have_nulls = start.startswith((b"\xff\xfe", b"\xfe\xff")) or text[:16].isascii()
    if ("\0" in text or (b"\0" in start and not may_have_nulls)) and suffix not in _TEXTS:
        raw = "; map raw tokens with numpy.memmap" if suffix == ".bin" else ""
        raise ValueError(f"{path} is neither text nor in a format that batchloom reads{raw}")
    is_json = _JSON_START.match(text) and (suffix not in _TEXTS or text.lstrip()[0] == "{")
    return JsonFile if is_json else _TEXTS.get(suffix, CsvFile)


def _in_zip(path: Path) -> type[Source] | None:
    with reading(str(path)), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names or "mimetype" in names:
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    if any(name.endswith("/data.pkl") for name in names):
        return TorchSource
    return NpzSource if any(name.endswith(".npy") for name in names) else None
