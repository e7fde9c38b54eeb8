import argparse
import importlib.util
import json
import math
import sys
import warnings
from contextlib import closing
from typing import Any

import numpy as np

from batchloom._config import build_config
from batchloom._util.cores import available_threads
from batchloom._util.terminal import format_count, format_table, listed
from batchloom.cli import _file_options
from batchloom.cli._bench import peers
from batchloom.cli._bench.by_hand import SHORTER_SIDE, Pictures, Recordings, Rows, by_hand
from batchloom.cli._bench.check import WrongBatchError, check
from batchloom.cli._bench.peers import Contender
from batchloom.cli._bench.timing import race
from batchloom.cli._describe import describe_columns
from batchloom.io._internal import IMAGE_SIZE, Columns, Files, chosen, require_equal_rows
from batchloom.loader import Loader
from batchloom.plans import Shuffled

_BATCH_SIZE = 256
_FILES_BATCH_SIZE = 32
_MOST_WORKERS = 8
_BATCHES_A_WORKER = 4
_NUMPY_SUFFIXES = (".npy", ".npz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="any files or folder that batchloom reads (default: a generated table)",
    )
    _file_options.add_columns_argument(parser)
    parser.add_argument(
        "--batch-size",
        type=int,
        help=f"default: {_BATCH_SIZE}, or {_FILES_BATCH_SIZE} images or recordings",
    )
    parser.add_argument("--threads", type=int, help="default: the loader chooses")
    parser.add_argument(
        "--seconds", type=float, default=2.0, help="time for each contender (default: %(default)s)"
    )
    parser.add_argument("--mmap", action="store_true", help="leave NumPy's arrays on disk")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _file_options.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {arguments.seconds}")
    _announce("reading the files" if arguments.paths else "generating a table")
    data = _read(arguments) if arguments.paths else _generated_table()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse .* (beta|disabled)")  # torch's
            result = _compare(data, arguments)
    except WrongBatchError as error:
        print(f"batchloom bench: {error}. This is a bug; please report it.", file=sys.stderr)
        return 1
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return 0


def _read(arguments: argparse.Namespace) -> Columns:
    paths, options = arguments.paths, _file_options.options_of(arguments)
    data: Columns = {}
    apart = len(paths) > 1 and all(path.endswith(_NUMPY_SUFFIXES) for path in paths)
    for own in [[path] for path in paths] if apart else [paths]:
        with closing(Files(own, options)) as files:
            columns = _file_options.chosen_columns(arguments.columns, files.names)
            if apart and columns and not (columns := [n for n in columns if n in files.names]):
                continue
            table = files.remote.first_shard(columns) if files.remote else files.read(columns)
        data |= {f"{own[0]}:{name}" if name in data else name: table[name] for name in table}
        for note in files.notes:
            print(note.text, file=sys.stderr)
    chosen(list(data), _file_options.chosen_columns(arguments.columns, data) if apart else None)
    require_equal_rows({name: len(each) for name, each in data.items()})
    return data


def _generated_table() -> Columns:
    random = np.random.default_rng(0)
    widths = {"features": 64, "context": 16, "label": 1}
    return {name: random.random((1_000_000, width), np.float32) for name, width in widths.items()}


def _compare(data: Columns, arguments: argparse.Namespace) -> dict[str, Any]:
    count = len(next(iter(data.values())))
    if count == 0:
        raise ValueError("the data has no rows")
    columns = {name: by_hand(column, mmap=arguments.mmap) for name, column in data.items()}
    files = next((c for c in columns.values() if isinstance(c, (Pictures, Recordings))), None)
    usual_size = _FILES_BATCH_SIZE if files else _BATCH_SIZE
    plan = Shuffled(usual_size if arguments.batch_size is None else arguments.batch_size)
    rows: Rows | int = count
    workers, notes = 0, []
    if files:
        workers = min(arguments.threads or available_threads(), _MOST_WORKERS)
        rows = np.arange(_BATCHES_A_WORKER * max(workers, 1) * plan.batch_size) % len(files.sources)
        noun, resizing = "recordings", ""
        if isinstance(files, Pictures):
            noun = "images"
            resizing = f" They are resized to {SHORTER_SIDE}, and cropped to {IMAGE_SIZE}."
        notes.append(
            f"Each epoch decodes {len(rows):,} {noun}, from the first {len(set(rows)):,}.{resizing}"
        )

    def ours(to: Any) -> Loader:
        table = {name: each.column for name, each in columns.items()}
        return Loader(table, plan, to=to, threads=arguments.threads, rows=rows if files else None)

    pairs = [(ours("numpy"), peers.python_loop(columns, rows, plan.batch_size))]
    if importlib.util.find_spec("torch") is None:
        notes.append("DataLoader was left out: torch is not installed")
    else:
        try:
            pairs.append(
                (ours("torch"), peers.data_loader(columns, rows, plan.batch_size, workers))
            )
        except TypeError as error:
            notes.append(f"DataLoader was left out: {error}")

    _announce("checking the batches against plain indexing")
    checked, *_ = [check(loader, columns, rows, plan.batch_size) for loader, _ in pairs]
    if not checked.exact:
        notes.append(
            "Pixels were allowed two levels of difference, since Pillow is not version 13."
        )

    _announce("timing")
    own = {peer.to: Contender("batchloom", peer.to, loader.__iter__) for loader, peer in pairs}
    contenders = [each for _, peer in pairs for each in (own[peer.to], peer)]
    seconds = race(contenders, arguments.seconds, whole_epochs=files is not None)
    mean_rows = plan.batch_size if files else count / len(pairs[0][0])
    return {
        "rows": count,
        "batch_size": plan.batch_size,
        "columns": describe_columns(data),
        "checked_batches": checked.batches,
        "results": [
            {
                "name": contender.name,
                "to": contender.to,
                "microseconds_per_batch": taken * 1e6,
                "rows_per_second": mean_rows / taken,
                "bytes_per_second": mean_rows * checked.row_bytes / taken,
                "time_relative_to_batchloom": taken / seconds[own[contender.to]],
            }
            for contender, taken in seconds.items()
        ],
        "notes": notes,
        "build": build_config(),
    }


def _announce(stage: str) -> None:
    print(f"{stage} ...", file=sys.stderr, flush=True)


def _describe(result: dict[str, Any]) -> str:
    columns = listed((f"{name} {kind}" for name, kind in result["columns"].items()), quoted=False)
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
    rows = format_count(result["rows"], "row")
    lines = [
        f"{rows} of {columns}, shuffled, in batches of {result['batch_size']:,}",
        f"Batches checked against plain indexing: {result['checked_batches']:,}, all equal",
        "",
        format_table(table),
        *result["notes"],
    ]
    return "\n".join(lines)
