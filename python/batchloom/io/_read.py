import logging
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

_Path = str | os.PathLike[str]


def read(path: _Path | Sequence[_Path], *, columns: Sequence[str] | None = None) -> dict[str, Any]:
    """Reads a file or a folder as a dict of columns, mapped where the format allows.

    It reads .npy, .npz, safetensors, .pt, CSV, TSV, JSON, JSON Lines, Parquet, Arrow, a saved
    Hugging Face set, Megatron's files, Kaldi's tables, WAV and FLAC, a folder of images, tar
    shards, and what `save` wrote. The first bytes tell which.

    Each guess, and each line that is left out, goes to the logger `batchloom`, which prints it
    unless it is routine. A file with two plausible readings raises a ValueError.

    Args:
        path: A file or a folder, or a list of them. Files with the same columns lie end to end,
            each as a part of a `Concat`, and files with other columns lie side by side.
        columns: The names to read, in this order. By default, all.

    Example:
        >>> np.savez("digits.npz", x_train=np.ones((60, 8)), x_test=np.ones((10, 8)))
        >>> bl.io.read("digits.npz", columns=["x_train"])["x_train"].shape
        (60, 8)
    """
    # Imported here, so that `save`, `load` and the other readers do not wait for every format.
    from batchloom.io._files import Files
    from batchloom.io._source import Options

    paths: Any = list(path) if isinstance(path, (list, tuple)) else [path]
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, as in [{columns!r}]")
    with closing(Files(paths, Options())) as files:
        table = files.read(None if columns is None else list(columns))
    for note in files.notes:
        level = logging.INFO if note.routine else logging.WARNING
        logging.getLogger("batchloom").log(level, "%s", note.text)
    return table
