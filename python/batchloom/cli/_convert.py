"""Write any file or folder that batchloom reads as a saved data set, which opens at once."""

import argparse
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from batchloom._util.terminal import StatusLine, format_bar, format_bytes, format_count
from batchloom.cli import _file_options
from batchloom.cli._describe import describe_columns
from batchloom.io._files import Files
from batchloom.io._saved import load
from batchloom.io._saved.folder import draft_of
from batchloom.io._saved.save import write_chunks

_REDRAW_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="files or a folder")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write the data set")
    _file_options.add_columns_argument(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a saved data set there")
    _file_options.add_text_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder.expanduser().resolve()
    for source in arguments.sources:
        if Path(source).expanduser().resolve().is_relative_to(folder):
            raise ValueError(f"{arguments.folder} holds the source {source}; choose another folder")
    options = _file_options.text_options(arguments, for_saving=True)
    with closing(Files(arguments.sources, options)) as files:
        columns = _file_options.chosen_columns(arguments.columns, files.names)
        try:
            with (
                draft_of(folder, overwrite=arguments.overwrite) as draft,
                _progress_bar(draft, files.progress),
            ):
                write_chunks(draft, files.chunks(columns))
        except FileExistsError as error:
            raise FileExistsError(str(error).replace("overwrite=True", "--overwrite")) from None
    for note in files.notes:
        print(note.text, file=sys.stderr)
    saved = load(folder)
    rows = format_count(len(next(iter(saved.values()))), "row")
    print(f"wrote {rows}, {format_bytes(_bytes_in(folder))}, to {arguments.folder}")
    print(*(f"  {name}: {kind}" for name, kind in describe_columns(saved).items()), sep="\n")
    return 0


@contextmanager
def _progress_bar(draft: Path, share_of: Callable[[int], float | None]) -> Iterator[None]:
    """Drawn by a thread, since one chunk may be a whole mapped file."""
    finished = threading.Event()

    def draw(status: StatusLine) -> None:
        while not finished.wait(_REDRAW_SECONDS):
            with suppress(OSError):  # a file was replaced as it was measured
                written = _bytes_in(draft)
                share = share_of(written)
                bar = "" if share is None else f"{format_bar(share)}  "
                status.show(f"{bar}{format_bytes(written)} written")

    with StatusLine() as status:
        thread = threading.Thread(target=draw, args=[status])
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
