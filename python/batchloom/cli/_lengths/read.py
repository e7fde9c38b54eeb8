import re
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._remote.store import public
from batchloom._util.checks import naming
from batchloom.cli._lengths import names as about
from batchloom.cli._lengths.cells import read_cells
from batchloom.cli._lengths.choice import choose, lengths_of
from batchloom.cli._lengths.units import Numbers, Request, in_frames
from batchloom.columns import Audio, Ragged, as_chunked, seconds_of
from batchloom.io._internal import (
    POINT_SIGNS,
    VALUE,
    AudioFiles,
    CsvFile,
    Files,
    Options,
    TextReader,
    all_rows,
    as_column,
    may_be_thousands,
    model_of,
    open_bytes,
    plain_name,
)

# A number, perhaps after a key as in utt2num_frames.
_PLAIN_LINE = re.compile(r'\s*(?![\d.]+\s+\S|(?i:total))([^\s,;|"[{#]+\s+)?(\d+(?:\.\d+)?)\s*')
_HEADERS = "the files' headers"


class Lengths(NamedTuple):
    values: NDArray[np.int64]
    source: str  # how they were read, for the user to check
    notes: list[str]


def read_lengths(
    path: str | Path,
    column: str | None = None,
    frame_rate: float | None = None,
    unit: str | None = None,
    options: Options = Options(),  # noqa: B008, since it is frozen
) -> Lengths:
    notes, label = [], public(str(path))
    numbers = None if column or options != Options() else _plain_list(Path(path))
    if numbers is None:
        with closing(Files([path], options)) as files:
            numbers = _numbers_in(files, column, label)
        notes = [note.text for note in files.notes]
        if any(isinstance(each, CsvFile) and each.ends_in_total for each in files.sources):
            numbers = _without_total(numbers, label)
    with naming(label):
        if len(numbers.values) == 0:
            raise ValueError("it holds no lengths")
        values, conversion = in_frames(numbers, Request(frame_rate, unit))
    return Lengths(values, ", ".join(filter(None, [label, numbers.origin, conversion])), notes)


def _plain_list(path: Path) -> Numbers | None:
    """A number in each line, which needs no library to read."""
    if path.is_file() and plain_name(path).suffix.lower() != ".ark":
        with suppress(ValueError), open_bytes(path) as file:
            text = TextReader(file, None)
            lines = filter(str.strip, text.lines())
            first = next(lines, "").strip()
            header = first if about.speaks_of_lengths(first) and first.isidentifier() else ""
            cells, keyed, spaced = [], set(), False
            for line in chain([] if header else [first], lines):
                if not (match := _PLAIN_LINE.fullmatch(line)):
                    return None
                cells.append(match[2])
                keyed.add(bool(match[1]))
                spaced = " " in (match[1] or "")
            may_be_header = first == "0" and ".csv" in path.name.lower()  # as pandas writes one
            # Kaldi parts a key by a space, and never groups thousands.
            in_doubt = may_be_header or (not spaced and _in_doubt(cells))
            if len(keyed) < 2 and not in_doubt:
                return Numbers(np.array(cells, float), header or plain_name(path).stem, "")
    return None


def _in_doubt(cells: list[str]) -> bool:
    """Whether the reader of tables would ask about the points."""
    if not any("." in cell for cell in cells):  # which is far quicker than the patterns
        return False
    signs = {sign: re.compile(pattern).search for sign, pattern in POINT_SIGNS.items()}
    return may_be_thousands({sign for sign, search in signs.items() if any(map(search, cells))})


def _without_total(numbers: Numbers, label: str) -> Numbers:
    """Leaves out the last number if it is the sum of the others, as `wc` prints one."""
    are_sums = np.isclose(numbers.values[-2::-1].cumsum(), numbers.values[-1], 1e-4, 0)
    if not are_sums.any():
        return numbers
    if not are_sums[-1]:
        raise ValueError(f"{label}: it has totals that are not of all the rows; remove those lines")
    return numbers._replace(values=numbers.values[:-1], origin=f"{numbers.origin}, less its total")


def _numbers_in(files: Files, column: str | None, label: str) -> Numbers:
    stem = plain_name(Path(label)).stem
    if column in (None, "audio") and any(isinstance(each, AudioFiles) for each in files.sources):
        return Numbers(seconds_of(files.read(["audio"])["audio"]), "audio", _HEADERS, "seconds")
    names = choose(files, column, label)
    name = names[-1] if about.words_of(names[-1]) and names[-1] != VALUE else stem
    chunks: Iterable[Any] = files.chunks(names)
    if files.remote and not about.is_shape(name):  # whose lengths may be stored, unlike its values
        whole = files.read(names)
        models = (model_of(as_chunked(each).chunks[0]) for each in whole.values())
        chunks = [whole] if all(isinstance(each, Ragged) for each in models) else chunks
    found = [[_numbers(chunk[n], name, label) for n in names] for chunk in chunks]
    *start, values = (np.concatenate([own[at][0] for own in found]) for at in range(len(names)))
    _, unit, remark = found[0][-1]
    if start and not (unit or about.unit_of(name)) and (values != np.rint(values)).any():
        name = "duration"
    origin = f"column {' minus column '.join(names[::-1]):.120}"
    return Numbers(values - sum(start), name, ", ".join(filter(None, [origin, remark])), unit)


def _numbers(column: Any, name: str, label: str) -> tuple[NDArray[np.float64], str | None, str]:
    """A column's numbers, their unit if its values show it, and a remark."""
    if isinstance(column, np.ndarray) and column.size == max(column.shape, default=-1):
        column = column.reshape(-1)
    if isinstance(as_chunked(as_column(column)).chunks[0], Audio):
        return seconds_of(column), "seconds", _HEADERS
    if (lengths := lengths_of(column)) is not None and not about.is_shape(name):
        if about.is_tokens(name) and (lengths == 1).all() and np.ndim(column[0]) == 2:
            lengths = np.full(len(column), column[0].shape[1])  # each is a batch of one
        return lengths.astype(float), "frames", ""
    values = all_rows(column)
    if lengths is not None:
        return values[:, 0].astype(float), "frames", "the first axis of each shape"
    if isinstance(values, list) and values and all(isinstance(each, list) for each in values):
        lists = [
            e[0] if about.is_tokens(name) and len(e) == 1 and type(e[0]) is list else e
            for e in values
        ]
        return np.array(list(map(len, lists)), float), "frames", ""
    with naming(label):
        if isinstance(values, list):
            cells = ["" if each is None else str(each).strip() for each in values]
            numbers, unit, remark = read_cells(cells, name)
            return np.array(numbers, float), unit, remark
        if values.dtype.kind not in "iufm" or values.size != len(values):
            kind = f"{values.dtype}{list(values.shape[1:])}"
            raise ValueError(f"expected one number for each sequence, not {kind}")
    if values.dtype.kind == "m":
        return values.reshape(-1) / np.timedelta64(1, "s"), "seconds", ""
    return values.reshape(-1).astype(float), None, ""
