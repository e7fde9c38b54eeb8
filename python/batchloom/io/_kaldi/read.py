import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from batchloom._util.checks import choice, flag
from batchloom._util.optional import require
from batchloom.columns import Ragged
from batchloom.io._kaldi.specifiers import KaldiTable, Opener
from batchloom.io._kaldi.validate import ends_whole, first_unsound, kind_of
from batchloom.io._records import Record, collect, report_repeats

Kind = Literal["matrix", "vector", "alignment", "posterior"]

_READERS: dict[str, str] = {
    "matrix": "FloatMatrix",
    "double matrix": "DoubleMatrix",
    "vector": "FloatVector",
    "double vector": "DoubleVector",
    "alignment": "Int32Vector",
    "posterior": "Posterior",
}


def read_kaldi(
    path: str | os.PathLike[str],
    *,
    kind: Kind | None = None,
    soft: bool = False,
    allow_pipes: bool = False,
    **options: Any,
) -> tuple[list[str], Ragged]:
    """The keys and the contents of an archive or an scp: binary, text, compressed or gzipped.

    Alignments and one-hot posteriors give an int32 label for each frame. A file that is cut short
    or corrupt raises OSError; a repeated key is kept, with a warning.

    Args:
        path: A file, or a specifier such as `scp:feats.scp`. Without one, `.scp` marks a list.
        kind: What the file holds, where its first record does not show that.
        soft: Whether to give posteriors as (label, weight) pairs, of shape (frames, pairs, 2).
            Frames with fewer pairs are filled with zeros.
        allow_pipes: Whether a name that ends in `|` may run as a shell command.
        options: Those of `Ragged`.
    """
    name = os.fspath(path)
    if kind is not None:
        choice("kind", kind, ["matrix", "vector", "alignment", "posterior"])
    records = kaldi_records(
        name, kind, soft=flag("soft", soft), allow_pipes=flag("allow_pipes", allow_pipes)
    )
    return collect(_widened(list(records)) if soft else records, name, options)


def kaldi_records(
    specifier: str,
    kind: str | None = None,
    *,
    soft: bool = False,
    labels: bool = False,
    allow_pipes: bool = False,
    listed_in: str | None = None,
) -> Iterator[Record]:
    with _scratch_folder() as scratch:
        table = Opener(scratch, allow_pipes).open(specifier, listed_in)
        kind = kind or kind_of(table)
        if (labels or soft) and kind == "vector":  # as a text posterior of one frame looks
            kind = "posterior"
        if soft and kind != "posterior":
            raise ValueError(f"soft=True is for posteriors, but {table.name} holds a {kind}")
        keys: list[str] = []
        for key, value in _read(table, kind):
            if kind == "posterior":
                array = _pairs(value) if soft else _one_hot(value, key, table.name)
            else:
                array = np.array(value, np.int32 if kind == "alignment" else None)
            entry = table.entries[len(keys)] if table.entries else None
            keys.append(key)
            yield key, entry.cut(array) if entry and entry.ranges else array
        report_repeats(keys, table.name)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Like TemporaryDirectory, which would warn when a half-read stream is collected."""
    import shutil  # slow to import
    import tempfile

    name = tempfile.mkdtemp(prefix="batchloom-")
    remove = partial(shutil.rmtree, name, ignore_errors=True)
    atexit.register(remove)
    try:
        yield Path(name)
    finally:
        remove()
        atexit.unregister(remove)


def _read(table: KaldiTable, kind: str) -> Iterator[tuple[str, Any]]:
    """Each value is valid until the next."""
    if table.file.stat().st_size == 0:
        raise OSError(f"{table.name} is empty")
    library = require("kaldi_native_io", "reading Kaldi files", "kaldi")
    if unsound := first_unsound(table, kind):
        raise _corrupt(table, kind, *unsound)
    count, last_key = 0, None
    kind_of_reader = getattr(library, f"Sequential{_READERS[kind]}Reader")
    # Its own __del__ raises if opening failed.
    reader: Any = object.__new__(type("Reader", (kind_of_reader,), {"__del__": lambda self: None}))
    try:
        form = "ark" if table.entries is None else "scp"
        reader.open(f"{form}:{table.file}")
        while not reader.done:
            key = reader.key if table.entries is None else table.entries[count].key
            if not key.isprintable() and table.entries is None:
                break
            yield key, reader.value
            count, last_key = count + 1, key
            reader.next()
        # The library ends a damaged archive as if it were whole. Only this result tells.
        whole = reader.done & reader._impl.close() and ends_whole(table, kind, last_key)
    except (RuntimeError, ValueError, MemoryError):
        whole = False
    finally:
        if hasattr(reader, "_impl"):
            reader.close()
    if not whole or (table.entries is not None and count != len(table.entries)):
        raise _corrupt(table, kind, count, last_key)


def _corrupt(table: KaldiTable, kind: str, count: int, last_key: str | None) -> OSError:
    place = f"after the key {last_key!r}" if count else "before its first key"
    hint = "; as text, it must end with a newline" if kind in ("alignment", "posterior") else ""
    unread = (table.entries or [])[count:]
    entry = f" (at {unread[0].origin})" if unread else ""
    return OSError(
        f"{table.name} is cut short or corrupt {place}{entry}, read as {kind} data{hint}"
    )


def _one_hot(posterior: list[list[tuple[int, float]]], key: str, source: str) -> NDArray[np.int32]:
    pairs = np.array(list(chain.from_iterable(posterior))).reshape(-1, 2)
    if set(map(len, posterior)) - {1} or not np.allclose(pairs[:, 1], 1):
        raise ValueError(
            f"in {source}, the posterior of {key!r} is not one label of weight 1 for each frame; "
            "read_kaldi gives the pairs with soft=True"
        )
    return pairs[:, 0].astype(np.int32)


def _pairs(posterior: list[list[tuple[int, float]]]) -> NDArray[np.float64]:
    pairs = np.zeros((len(posterior), max(map(len, posterior), default=0), 2))
    counts = np.fromiter(map(len, posterior), np.int64, len(posterior))
    pairs[np.arange(pairs.shape[1]) < counts[:, None]] = np.reshape([*chain(*posterior)], (-1, 2))
    return pairs


def _widened(records: list[Record]) -> Iterator[Record]:
    most = max((pairs.shape[1] for _, pairs in records), default=0)
    for key, pairs in records:
        yield key, np.pad(pairs, [(0, 0), (0, most - pairs.shape[1]), (0, 0)])
