import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from batchloom._util.checks import choice, flag
from batchloom.columns import Ragged
from batchloom.io._kaldi.records import Records
from batchloom.io._kaldi.specifiers import Opener
from batchloom.io._kaldi.values import Posterior
from batchloom.io._utterances import Utterance, collect, report_repeats

Kind = Literal["matrix", "vector", "alignment", "posterior"]


def read_kaldi(
    path: str | os.PathLike[str],
    *,
    kind: Kind | None = None,
    soft: bool = False,
    allow_pipes: bool = False,
    **options: Any,
) -> tuple[list[str], Ragged]:
    r"""The keys and the contents of an archive or an scp: binary, text, compressed or gzipped.

    Alignments and one-hot posteriors give an int32 label for each frame. A file that is cut short
    or corrupt raises OSError; a repeated key is kept, with a warning. A matrix or a vector without
    a key, such as a global `cmvn.ark`, gives one sequence, whose key is the file's stem.

    A key may have 4,096 bytes, and a text record 256 MiB.

    Args:
        path: A file, or a specifier such as `scp:feats.scp`. Without one, `.scp` marks a list.
        kind: What the file holds, where its first record does not show that. With this,
            matrices and vectors are float32 even if they are stored as doubles.
        soft: Whether to give posteriors as (label, weight) pairs, of shape (frames, pairs, 2).
            Frames with fewer pairs are filled with zeros.
        allow_pipes: Whether a name that ends in `|` may run as a shell command.
        options: Those of `Ragged`.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("feats.ark").write_text("one [\n 1 2\n 3 4 ]\ntwo [\n 5 6 ]\n")
        >>> keys, features = bl.io.read_kaldi("feats.ark")
        >>> keys, features.lengths.tolist()
        (['one', 'two'], [2, 1])
    """
    name = os.fspath(path)
    if kind is not None:
        choice("kind", kind, ["matrix", "vector", "alignment", "posterior"])
    records = kaldi_records(
        name, kind, soft=flag("soft", soft), allow_pipes=flag("allow_pipes", allow_pipes)
    )
    if kind in ("matrix", "vector"):
        records = ((key, array.astype(np.float32, copy=False)) for key, array in records)
    return collect(_widened(list(records)) if soft else records, name, options)


def kaldi_records(
    specifier: str,
    kind: str | None = None,
    *,
    soft: bool = False,
    labels: bool = False,
    allow_pipes: bool = False,
    listed_in: str | None = None,
) -> Iterator[Utterance]:
    with _scratch_folder() as scratch:
        table = Opener(scratch, allow_pipes).open(specifier, listed_in)
        records = Records(table)
        kind = kind or records.first_kind()
        if (labels or soft) and kind == "vector":  # as a text posterior of one frame looks
            kind = "posterior"
        if soft and kind != "posterior":
            raise ValueError(f"soft=True is for posteriors, but {table.name} holds a {kind}")
        keys: list[str] = []
        for key, value in records.read(kind):
            if isinstance(value, Posterior):
                array = _padded_pairs(value) if soft else _one_hot(value, key, table.name)
            else:
                array = value
            entry = table.entries[len(keys)] if table.entries else None
            keys.append(key)
            yield key, entry.cut(array) if entry and entry.ranges else array
        report_repeats(keys, table.name)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A temporary folder. TemporaryDirectory would warn when a half-read stream is collected."""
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


def _one_hot(posterior: Posterior, key: str, source: str) -> NDArray[np.int32]:
    counts, pairs = posterior
    if (counts != 1).any() or not np.allclose(pairs[:, 1], 1):
        raise ValueError(
            f"in {source}, the posterior of {key!r} is not one label of weight 1 for each frame; "
            "read_kaldi gives the pairs with soft=True"
        )
    return pairs[:, 0].astype(np.int32)


def _padded_pairs(posterior: Posterior) -> NDArray[np.float64]:
    counts, pairs = posterior
    padded = np.zeros((len(counts), counts.max(initial=0), 2))
    padded[np.arange(padded.shape[1]) < counts[:, None]] = pairs
    return padded


def _widened(records: list[Utterance]) -> Iterator[Utterance]:
    most = max((pairs.shape[1] for _, pairs in records), default=0)
    for key, pairs in records:
        yield key, np.pad(pairs, [(0, 0), (0, most - pairs.shape[1]), (0, 0)])
