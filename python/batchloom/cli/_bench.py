"""Check and time shuffled batches of your arrays, beside NumPy and torch's DataLoader."""

import argparse
import importlib.util
import json
import math
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._config import build_config
from batchloom._util.terminal import StatusLine, format_table
from batchloom.cli._read_arrays import read_columns
from batchloom.loader import Loader
from batchloom.plans import Shuffled
from batchloom.plans._permutation import Permutation

Columns = dict[str, NDArray[Any]]

_ROUNDS = 5
_CHECKED_BYTES = 1 << 30


class Contender(NamedTuple):
    name: str
    to: str
    epoch: Callable[[], Iterable[Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help=".npy or .npz files with equal row counts (default: a generated table)",
    )
    parser.add_argument("--batch-size", type=int, default=256, help="default: %(default)s")
    parser.add_argument("--threads", type=int, help="default: the loader chooses")
    parser.add_argument(
        "--seconds", type=float, default=2.0, help="time for each contender (default: %(default)s)"
    )
    parser.add_argument("--mmap", action="store_true", help="leave .npy files on disk")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {arguments.seconds}")
    plan = Shuffled(arguments.batch_size)
    _announce("reading the files" if arguments.paths else "generating a table")
    columns = read_columns(arguments.paths, mmap=arguments.mmap) or _generated_table()
    loaders = {"numpy": Loader(columns, plan, threads=arguments.threads)}
    rows = len(next(iter(columns.values())))
    if rows == 0:
        raise ValueError("the arrays have no rows")

    peers = {"numpy": Contender("NumPy take", "numpy", lambda: _by_hand(columns, plan.batch_size))}
    notes = []
    if importlib.util.find_spec("torch") is None:
        notes.append("DataLoader was left out: torch is not installed")
    else:
        try:
            loaders["torch"] = Loader(columns, plan, to="torch", threads=arguments.threads)
            peers["torch"] = _data_loader(columns, plan.batch_size)
        except TypeError as error:
            notes.append(f"DataLoader was left out: {error}")

    _announce("checking the batches against plain indexing")
    row_bytes = sum(column.nbytes for column in columns.values()) // rows
    checked = min(len(loaders["numpy"]), _CHECKED_BYTES // (row_bytes * plan.batch_size + 1) + 1)
    for loader in loaders.values():
        mismatch = _first_mismatch(loader, columns, plan.batch_size, checked)
        if mismatch:
            print(f"batchloom bench: {mismatch}. This is a bug; please report it.", file=sys.stderr)
            return 1

    _announce("timing")
    ours = {to: Contender("batchloom", to, loader.__iter__) for to, loader in loaders.items()}
    seconds = _race([each for to in ours for each in (ours[to], peers[to])], arguments.seconds)
    mean_rows = rows / len(loaders["numpy"])
    result = {
        "rows": rows,
        "batch_size": plan.batch_size,
        "columns": {name: f"{c.dtype}{list(c.shape[1:])}" for name, c in columns.items()},
        "checked_batches": checked,
        "results": [
            {
                "name": contender.name,
                "to": contender.to,
                "microseconds_per_batch": taken * 1e6,
                "rows_per_second": mean_rows / taken,
                "bytes_per_second": mean_rows * row_bytes / taken,
                "time_relative_to_batchloom": taken / seconds[ours[contender.to]],
            }
            for contender, taken in seconds.items()
        ],
        "notes": notes,
        "build": build_config(),
    }
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return 0


def _announce(stage: str) -> None:
    print(f"{stage} ...", file=sys.stderr, flush=True)


def _generated_table() -> Columns:
    random = np.random.default_rng(0)
    widths = {"features": 64, "context": 16, "label": 1}
    return {name: random.random((1_000_000, width), np.float32) for name, width in widths.items()}


def _by_hand(columns: Columns, batch_size: int) -> Iterator[Columns]:
    order = np.random.default_rng().permutation(len(next(iter(columns.values()))))
    # take() is the fastest way, except that it first copies the whole of a strided array.
    plain = {name: np.asarray(column) for name, column in columns.items()}
    for first in range(0, len(order), batch_size):
        rows = order[first : first + batch_size]
        yield {n: c.take(rows, 0) if c.flags.c_contiguous else c[rows] for n, c in plain.items()}


def _data_loader(columns: Columns, batch_size: int) -> Contender:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    tensors = (torch.from_numpy(_native_order(column)) for column in columns.values())
    loader = DataLoader(TensorDataset(*tensors), batch_size, shuffle=True)
    return Contender("torch DataLoader", "torch", loader.__iter__)


def _native_order(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _first_mismatch(loader: Loader, columns: Columns, batch_size: int, steps: int) -> str | None:
    order = Permutation(len(next(iter(columns.values()))), epoch=loader.epoch)
    step = 0
    for step, batch in enumerate(islice(loader, steps), start=1):
        rows = order[(step - 1) * batch_size : step * batch_size]
        for name, column in columns.items():
            if not _identical(np.asarray(batch[name]), _native_order(column[rows])):
                return f"column {name!r} is wrong in batch {step}"
    return None if step == steps else f"the epoch ended after {step} batches"


def _identical(left: NDArray[Any], right: NDArray[Any]) -> bool:
    if (left.dtype, left.shape) != (right.dtype, right.shape):
        return False
    if left.dtype.names:  # by field, since the padding between fields holds anything
        return all(_identical(left[name], right[name]) for name in left.dtype.names)
    return left.tobytes() == right.tobytes() or bool((left == right).all())  # NaN, long double


def _race(contenders: list[Contender], seconds: float) -> dict[Contender, float]:
    """The median seconds a batch. Contenders take turns, so that noise hits them alike."""
    streams = {contender: _endless(contender) for contender in contenders}
    samples: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    with StatusLine() as status:
        for number in range(1, _ROUNDS + 1):
            for contender, stream in streams.items():
                status.show(f"round {number} of {_ROUNDS}: {contender.name} to {contender.to}")
                samples[contender].append(_time_batches(stream, seconds / _ROUNDS))
    return {contender: statistics.median(times) for contender, times in samples.items()}


def _endless(contender: Contender) -> Iterator[Any]:
    return chain.from_iterable(iter(contender.epoch, None))


def _time_batches(stream: Iterator[Any], seconds: float) -> float:
    start, count, elapsed = time.perf_counter(), 0, 0.0
    while elapsed < seconds:
        burst = count // 4 + 1  # reads the clock too rarely to matter
        deque(islice(stream, burst), maxlen=1)
        count += burst
        elapsed = time.perf_counter() - start
    return elapsed / count


def _describe(result: dict[str, Any]) -> str:
    columns = ", ".join(f"{name} {kind}" for name, kind in result["columns"].items())
    table = [["loader", "to", "us/batch", "rows/s", "GB/s", "batchloom is"]]
    for entry in result["results"]:
        ratio = entry["time_relative_to_batchloom"]
        verdict = f"{ratio:,.1f}x faster" if ratio >= 1 else f"{1 / ratio:,.1f}x slower"
        table.append(
            [
                entry["name"],
                entry["to"],
                f"{entry['microseconds_per_batch']:,.1f}",
                f"{entry['rows_per_second']:,.0f}",
                f"{entry['bytes_per_second'] / 1e9:.2f}",
                "" if entry["name"] == "batchloom" else verdict,
            ]
        )
    lines = [
        f"{result['rows']:,} rows of {columns}, shuffled, in batches of {result['batch_size']:,}",
        f"Batches checked against plain indexing: {result['checked_batches']:,}, all equal",
        "",
        format_table(table),
        *result["notes"],
    ]
    return "\n".join(lines)
