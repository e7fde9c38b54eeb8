"""Write any file or folder that batchloom reads as a saved data set, which opens at once."""

import argparse
import json
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from batchloom._remote.store import public
from batchloom._stored.folder import is_url, local_folder
from batchloom._util.terminal import StatusLine, format_bar, format_bytes, format_count
from batchloom.cli import _file_options
from batchloom.cli._describe import describe_columns
from batchloom.io._internal import Files, Mixed, as_column, load, save_chunks

_REDRAW_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="files or a folder")
    parser.add_argument(
        "folder", metavar="FOLDER", help="where to write the data set; may be a URL"
    )
    _file_options.add_columns_argument(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a saved data set there")
    parser.add_argument(
        "--shard-bytes", type=int, metavar="N", help="cut it into shards (default at a URL: 64 MiB)"
    )
    _file_options.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    folder, shown = arguments.folder, public(arguments.folder)
    for source in arguments.sources:
        if _place(source).is_relative_to(_place(folder)):
            raise ValueError(f"{shown} holds the source {public(source)}; choose another folder")
    notes: dict[str, None] = {}
    with closing(Files(arguments.sources, _file_options.options_of(arguments))) as files:
        columns = _file_options.chosen_columns(arguments.columns, files.names)
        tables = (each.items() for each in files.chunks(columns))
        chunks = ({n: _savable(n, c, notes) for n, c in each} for each in tables)
        try:
            with _progress_bar(files.progress) as watch:
                save_chunks(folder, chunks, arguments.overwrite, arguments.shard_bytes, watch=watch)
        except FileExistsError as error:
            raise FileExistsError(str(error).replace("overwrite=True", "--overwrite")) from None
    for text in [*(note.text for note in files.notes), *notes]:
        print(text, file=sys.stderr)
    saved = load(folder)
    rows = format_count(len(next(iter(saved.values()))), "row")
    size = "" if is_url(folder) else f", {format_bytes(_bytes_in(local_folder(folder)))},"
    print(f"wrote {rows}{size} to {shown}")
    print(*(f"  {name}: {kind}" for name, kind in describe_columns(saved).items()), sep="\n")
    return 0


def _place(given: str) -> Path:
    return Path(public(given)) if is_url(given) else Path(given).expanduser().resolve()


def _savable(name: str, column: Any, notes: dict[str, None]) -> Any:
    """A saved set holds arrays and strings."""
    if isinstance(column, Mixed):
        notes[f"column {name!r:.80} is saved as JSON text"] = None
        encode = json.JSONEncoder(default=partial(_as_text, name)).encode
        column = [str(each) if isinstance(each, Decimal) else encode(each) for each in column]
    elif hasattr(column, "to_pylist") and column.null_count:
        column = column.to_pylist()
    if isinstance(column, list) and None in column:
        notes[f"column {name!r:.80} is saved with empty strings for missing ones"] = None
        column = ["" if each is None else each for each in column]
    return as_column(column)


def _as_text(name: str, value: object) -> str:
    if isinstance(value, bytes):
        raise TypeError(f"JSON cannot hold the bytes in {name!r:.80}; leave it out with --columns")
    return str(value)


@contextmanager
def _progress_bar(share_of: Callable[[int], float]) -> Iterator[Callable[[Path], None]]:
    """Drawn by a thread, since one chunk may be a whole mapped file. It is told the draft."""
    finished = threading.Event()
    drafts: list[Path] = []

    def draw(status: StatusLine) -> None:
        while not finished.wait(_REDRAW_SECONDS):
            with suppress(OSError):  # a file was replaced as it was measured
                written = sum(map(_bytes_in, drafts))
                status.show(f"{format_bar(share_of(written))}  {format_bytes(written)} written")

    with StatusLine() as status:
        thread = threading.Thread(target=draw, args=[status])
        thread.start()
        try:
            yield drafts.append
        finally:
            finished.set()
            thread.join()


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
