import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from batchloom.io._cache import Cache
from batchloom.io._source import Options

_Path = str | os.PathLike[str]


def read(
    path: _Path | Sequence[_Path],
    *,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    on: str | None = None,
    cache: Cache | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Reads files or folders as a dict of columns, mapped where the format allows.

    It reads .npy, .npz, safetensors, .pt, CSV, TSV, JSON, JSON Lines, Parquet, Arrow, a saved
    Hugging Face set, Megatron's files, Kaldi's tables, audio files and their manifests, a folder
    of images, tar shards, and what `save` wrote.

    Each guess, and all that is left out, goes to the logger `batchloom`, which prints it unless it
    is routine. A file with two plausible readings raises a ValueError that names an option.

    Args:
        path: A file, a folder or a pattern such as `data/train-*.parquet`, or a list of them.
            Shards lie end to end, each as a part of a `Concat`. Images, audio and utterances are
            paired with a table by name. Other files with other columns lie side by side.
            At a URL, saved sets, Parquet files and tars are fetched a shard at a time as a loader
            needs them, and other files whole and now.
        columns: The names to read, in this order. By default, all.
        separator: The character between the cells of a table in text. A space stands for any run
            of spaces and tabs.
        skip: The number of lines above that table.
        header: Whether its first line names the columns.
        decimal: Its decimal mark, "." or ",".
        encoding: Of text. By default UTF-8, or UTF-16 if a byte order mark says so.
        format: What a file holds, whatever it is called, or which of a folder's files to read:
            "csv", in which quotes enclose cells; "tsv", in which they are text; "json", "jsonl",
            "parquet", "arrow", "npy", "npz", "images" or "audio".
        on: The column that names each row's file. By default, the one column that does.
        cache: Where the files of a URL are kept.
        storage_options: For a URL, what fsspec passes to its file system.

    Example:
        >>> np.savez("digits.npz", x_train=np.ones((60, 8)), x_test=np.ones((10, 8)))
        >>> bl.io.read("digits.npz", columns=["x_train"])["x_train"].shape
        (60, 8)
    """
    # Imported here, so that `save`, `load` and the other readers do not wait for every format.
    from batchloom.io._files import Files

    paths: Any = list(path) if isinstance(path, (list, tuple)) else [path]
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, as in [{columns!r}]")
    options = Options(separator, skip, header, decimal, encoding, format, on)
    with closing(Files(paths, options, cache, storage_options)) as files:
        table = files.read(None if columns is None else list(columns))
    for note in files.notes:
        level = logging.INFO if note.routine else logging.WARNING
        logging.getLogger("batchloom").log(level, "%s", note.text)
    return table
