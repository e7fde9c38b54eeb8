from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._util.checks import naming
from batchloom.cli._lengths.columns import from_audio, from_columns
from batchloom.cli._lengths.texts import from_text
from batchloom.cli._lengths.units import Numbers, Request, in_frames
from batchloom.io._csv import CsvSource
from batchloom.io._files import Files
from batchloom.io._formats.speech import AudioSource
from batchloom.io._json import JsonSource
from batchloom.io._source import Options, Source


class Lengths(NamedTuple):
    values: NDArray[np.int64]
    source: str  # how they were read, for the user to check
    notes: list[str]


def read_lengths(
    path: str | Path,
    column: str | None = None,
    frame_rate: float | None = None,
    unit: str | None = None,
    options: Options | None = None,
) -> Lengths:
    request = Request(column, frame_rate, unit)
    parts, readings = [], {}
    with closing(Files([path], replace(options or Options(), for_lengths=True))) as files:
        for source in files.sources if files.end_to_end else [files.holder_of(column)]:
            with naming(source.label):
                numbers = _numbers_in(source, request)
                frames, conversion = in_frames(numbers, request)
            parts.append(frames)
            readings[", ".join(filter(None, [str(path), numbers.origin, conversion]))] = (
                source.label
            )
    if len(readings) > 1:
        raise ValueError(f"{' and '.join(readings.values()):.300} differ in how they hold lengths")
    values = np.concatenate(parts)
    if len(values) == 0:
        raise ValueError(f"{path}: it holds no lengths")
    return Lengths(values, next(iter(readings)), [note.text for note in files.notes])


def _numbers_in(source: Source, request: Request) -> Numbers:
    if isinstance(source, (CsvSource, JsonSource)):
        return from_text(source, request)
    return from_audio(source) if isinstance(source, AudioSource) else from_columns(source, request)
