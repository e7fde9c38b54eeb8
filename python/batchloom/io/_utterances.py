"""What the readers of Kaldi's, HTK's and audio files share."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._util.terminal import StatusLine
from batchloom.columns import Ragged

Utterance = tuple[str, NDArray[Any]]


def collect(
    records: Iterable[Utterance], source: object, options: dict[str, Any]
) -> tuple[list[str], Ragged]:
    keys, arrays = [], []
    model: Utterance | None = None
    with StatusLine(delay=0.5) as status:
        for key, array in records:
            keys.append(key)
            arrays.append(array if len(array) else np.empty(0, array.dtype))
            model = model or ((key, array) if len(array) else None)
            if model and len(array) and array.shape[1:] != model[1].shape[1:]:
                raise ValueError(
                    f"in {source}, the frames of {key!r} have the shape {array.shape[1:]}, "
                    f"but those of {model[0]!r} have {model[1].shape[1:]}"
                )
            status.show(f"reading {source}: {len(keys):,} utterances")
    return keys, Ragged.from_list(arrays, **options)


def report_repeats(keys: Iterable[str], source: object) -> None:
    repeats = [key for key, count in Counter(keys).items() if count > 1]
    if repeats:
        warnings.warn(
            f"{source} repeats the key {repeats[0]!r} ({len(repeats):,} repeated keys in all)",
            stacklevel=3,
        )


def locate(name: str, listed_in: str | os.PathLike[str]) -> Path:
    """A listed file: from the working directory, or else from the list's folder or one above it."""
    candidates = [Path(name), *(folder / name for folder in Path(listed_in).absolute().parents)]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise FileNotFoundError(f"{listed_in} names {name}, which does not exist")
