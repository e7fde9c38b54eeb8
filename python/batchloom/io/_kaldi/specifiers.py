"""From what a user names to plain files.

kaldi-native-io runs any name that ends in `|` as a command. So it is shown only names that we made,
in a scratch folder: links to plain files, unpacked copies, and the output of permitted commands.
"""

import codecs
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from batchloom.io._kaldi.other_files import holds_audio, names_audio
from batchloom.io._text import COMPRESSIONS, is_compressed, numbered_lines, open_bytes
from batchloom.io._utterances import locate

SPECIFIER = re.compile(r"((?:\w+,)*(?:ark|scp)(?:,\w+)*):(.*)", re.DOTALL)
_LIST_ENDINGS = tuple(f".scp{suffix}" for suffix in ("", *COMPRESSIONS))
_LOCATION = re.compile(r"(.*?)(?::(\d+))?(?:\[([\d:,]*)\])?", re.DOTALL)


class Entry(NamedTuple):
    key: str
    file: Path  # in the scratch folder
    offset: int
    origin: str  # as the user wrote it
    ranges: str  # of rows and columns, such as "0:9,:"

    def cut(self, value: NDArray[Any]) -> NDArray[Any]:
        """Ranges include their end. As in Kaldi's tools, it may lie a little past the data."""
        slices = []
        for axis, text in enumerate(self.ranges.split(",")):
            first, _, last = text.partition(":")
            size = value.shape[axis] if axis < value.ndim else 0
            whole = size > 0 and text in ("", ":")
            numeric = first.isdecimal() and last.isdecimal()
            if not (
                whole or (numeric and int(first) <= int(last) < size + 3 and int(first) < size)
            ):
                raise ValueError(f"the range of {self.origin} does not fit the shape {value.shape}")
            slices.append(slice(None) if whole else slice(int(first), int(last) + 1))
        return value[tuple(slices)].copy()


class KaldiTable(NamedTuple):
    name: str
    file: Path
    entries: list[Entry] | None  # of an scp


class Opener:
    def __init__(self, scratch: Path, allow_pipes: bool) -> None:
        self._scratch, self._allow_pipes = scratch, allow_pipes
        self._made: dict[str, Path] = {}

    def open(self, specifier: str, listed_in: str | None = None) -> KaldiTable:
        match = SPECIFIER.fullmatch(specifier)
        name = match[2].strip() if match else specifier
        options = match[1].split(",") if match else []
        if "p" in options or {"ark", "scp"} <= set(options):
            raise ValueError(f"the options {','.join(options)} of {specifier} are not supported")
        listed = "scp" in options if match else name.lower().endswith(_LIST_ENDINGS)
        if listed_in and not name.endswith("|"):
            name = str(locate(name, listed_in))
        file = self._plain_file(name, None)
        if listed:
            return KaldiTable(name, file, self._read_list(name, file))
        return KaldiTable(name, self._as_utf8(name, file), None)

    def _as_utf8(self, name: str, file: Path) -> Path:
        """An archive, which Windows may have saved as UTF-16 if it is text."""
        with file.open("rb") as stream:
            if stream.read(2) not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                return file
        lines, narrow = dict(_lines(name, file)), self._scratch / "narrow"
        text = "".join(f"{lines.get(number + 1, '')}\n" for number in range(max(lines, default=0)))
        narrow.write_bytes(os.fsencode(text))
        return narrow

    def _read_list(self, name: str, file: Path) -> list[Entry]:
        entries: list[Entry] = []
        for number, line in _lines(name, file):
            key, *rest = line.split(maxsplit=1)
            location = _LOCATION.fullmatch(rest[0].strip()) if rest else None
            if location is None:
                raise ValueError(
                    f"line {number} of {name} needs a key and a file, not {line!r:.80}"
                )
            try:
                target = self._plain_file(location[1], name)
            except (FileNotFoundError, ValueError) as error:
                if names_audio(location[1]):  # so finding the file or running it would not help
                    kind = ValueError if isinstance(error, ValueError) else OSError
                    raise kind(holds_audio(name)) from None
                raise
            offset = int(location[2] or 0)
            entries.append(Entry(key, target, offset, location[0], location[3] or ""))
        return entries

    def _plain_file(self, name: str, listed_in: str | None) -> Path:
        if name in self._made:
            return self._made[name]
        made = self._made[name] = self._scratch / f"file{len(self._made)}"
        if name.endswith("|"):
            self._run(name, made)
            return made
        path = locate(name, listed_in) if listed_in else Path(name)
        if is_compressed(path):
            _unpack(path, made)
        else:
            path.open("rb").close()  # so that an error names it, and not the link
            made.symlink_to(path.absolute())
        return made

    def _run(self, command: str, output: Path) -> None:
        import subprocess

        if not self._allow_pipes:
            raise ValueError(f"{command!r} is a command; pass allow_pipes=True to run it")
        with output.open("wb") as file:
            status = subprocess.run(command[:-1], shell=True, stdout=file).returncode
        if status != 0:
            raise OSError(f"the command {command!r} ended with status {status}")


def _lines(name: str, file: Path) -> list[tuple[int, str]]:
    try:
        return numbered_lines(file)
    except ValueError as error:  # which names the scratch file
        raise ValueError(str(error).replace(str(file), name)) from None


def _unpack(path: Path, output: Path) -> None:
    import shutil  # slow to import

    with open_bytes(path) as plain, output.open("wb") as file:
        shutil.copyfileobj(plain, file)
