import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import choice, flag, integer
from batchloom.compat.speech._base import Array
from batchloom.io._internal import (
    kaldi_records,
    locate,
    numbered_lines,
    read_htk_file,
    report_repeats,
)

_KEYS = (
    "lst_file",
    "file_format",
    "separate_lines",
    "has_labels",
    "offset_labels",
    "shuffle",
    "seed",
    "train_stat",
    "gpu_chunk",
)
_NO_TRANSFORM = "NO_FEATURE_TRANSFORM"
_STATISTICS_MAGIC = 21812

Utterance = tuple[Array, Array | None, str]


class DataReadStream:
    """Utterances from a list of Kaldi or HTK files.

    An entry of the list is `features labels` on one line, or on two with `separate_lines`. For
    Kaldi these read `NO_FEATURE_TRANSFORM scp:feats.scp` and `scp:post.scp`, and labels are one-hot
    posteriors or alignments, looked up by key. HTK labels are text files of integers.

    Args:
        dataset_args: `lst_file` and `file_format` (kaldi, htk or htk_little); and optionally
            `separate_lines`, `has_labels`, `offset_labels` (subtract 1), `shuffle` (of the entries,
            unless it is false), `seed` and `train_stat` (a file of means and inverse deviations).
            Flags and numbers may be strings, as a config file gives them.
        n_ins: The width of the features.
        allow_pipes: Whether a name that ends in `|` may run as a shell command.

    Example:
        >>> from pathlib import Path
        >>> from batchloom.compat.speech import DataReadStream
        >>> header = np.array([2, 100_000], ">i4").tobytes() + np.array([12, 9], ">i2").tobytes()
        >>> _ = Path("a.htk").write_bytes(header + np.ones((2, 3), ">f4").tobytes())
        >>> _ = Path("a.lab").write_text("7 8")
        >>> _ = Path("train.lst").write_text("a.htk a.lab")
        >>> stream = DataReadStream({"lst_file": "train.lst", "file_format": "htk"}, n_ins=3)
        >>> features, labels, name = stream.load_next_seq()
        >>> features.shape, labels.tolist(), name
        ((2, 3), [7, 8], 'a.htk')
        >>> stream.load_next_seq()
        (None, None, None)
    """

    def __init__(
        self, dataset_args: Mapping[str, Any], n_ins: int, *, allow_pipes: bool = False
    ) -> None:
        for key in dataset_args:
            choice("a key of dataset_args", key, _KEYS)  # gpu_chunk only sizes the demo's buffer
        if "lst_file" not in dataset_args:
            raise ValueError("dataset_args needs lst_file")
        self.n_ins = integer("n_ins", n_ins, minimum=1)
        self.lst_file = os.fspath(dataset_args["lst_file"])
        self.file_format = choice(
            "file_format", dataset_args.get("file_format"), ["kaldi", "htk", "htk_little"]
        )
        self.has_labels = _flag(dataset_args, "has_labels", True)
        self.separate_lines = _flag(dataset_args, "separate_lines", False)
        self.offset_labels = _flag(dataset_args, "offset_labels", False)
        self.shuffle = _flag(dataset_args, "shuffle", True)
        seed = dataset_args.get("seed")
        numeral = isinstance(seed, str) and seed.strip().isdecimal()
        self._random = np.random.RandomState(int(str(seed)) if numeral else seed)
        self._allow_pipes = flag("allow_pipes", allow_pipes)
        statistics = dataset_args.get("train_stat")
        self._statistics = (
            None if statistics is None else _read_statistics(Path(statistics), self.n_ins)
        )
        self._entries = self._read_list()
        self.initialize_read()

    def initialize_read(self) -> None:
        """Starts again. As in the demo, the constructor has drawn one order already."""
        self._order = list(self._entries)
        if self.shuffle:
            self._random.shuffle(self._order)  # type: ignore[arg-type]
        self._utterances: Iterator[Utterance] | None = None
        self._failed = False

    def load_next_seq(self) -> Utterance | tuple[None, None, None]:
        """An utterance's features, labels or None, and name; at the end, three Nones."""
        if self._failed:
            raise ValueError("call initialize_read() to start again after an error")
        self._utterances = self._utterances or self._read_all()
        self._failed = True
        result = next(self._utterances, (None, None, None))
        self._failed = False
        return result

    def _read_list(self) -> list[tuple[str, str | None]]:
        lines = [(number, line.strip()) for number, line in numbered_lines(self.lst_file)]
        if self.separate_lines and self.has_labels:
            if len(lines) % 2:
                raise ValueError(f"line {lines[-1][0]} of {self.lst_file} has no labels after it")
            pairs = zip(lines[::2], lines[1::2], strict=True)
            return [(self._without_transform(*first), second[1]) for first, second in pairs]
        entries: list[tuple[str, str | None]] = []
        for number, line in lines:
            names = self._without_transform(number, line)
            words = [names] if self.separate_lines else names.split()
            if not (1 + self.has_labels <= len(words) <= 2):
                raise ValueError(
                    f"line {number} of {self.lst_file} must be `features labels`, not {line!r:.80}"
                )
            entries.append((words[0], words[1] if self.has_labels else None))
        return entries

    def _without_transform(self, number: int, line: str) -> str:
        first, *rest = line.split(maxsplit=1)
        if self.file_format != "kaldi" or first.startswith(("ark:", "ark,", "scp:", "scp,")):
            return line
        if first != _NO_TRANSFORM or not rest:
            raise ValueError(
                f"line {number} of {self.lst_file} must read `{_NO_TRANSFORM} scp:feats.scp`; "
                f"a feature transform such as {first!r:.80} is not supported"
            )
        return rest[0]

    def _read_all(self) -> Iterator[Utterance]:
        read = self._read_kaldi if self.file_format == "kaldi" else self._read_htk
        names: list[str] = []
        for entry in self._order:
            own = set()
            for features, labels, name in read(*entry):
                own.add(name)
                # Label counts come as one column, which is not a frame's width.
                counts = not self.has_labels and features.shape[1:] in ((), (1,))
                if len(features) and not counts and features.shape[1:] != (self.n_ins,):
                    raise ValueError(
                        f"utterance {name!r} has the shape {features.shape}, "
                        f"but n_ins is {self.n_ins}"
                    )
                if self._statistics is not None and len(features):
                    features = (features - self._statistics[0]) * self._statistics[1]
                yield (
                    features,
                    None if labels is None else labels - np.int32(self.offset_labels),
                    name,
                )
            names += own
        report_repeats(names, self.lst_file)

    def _read_kaldi(self, features: str, labels: str | None) -> Iterator[Utterance]:
        options: dict[str, Any] = {"allow_pipes": self._allow_pipes, "listed_in": self.lst_file}
        by_key = dict(kaldi_records(labels, labels=True, **options)) if labels else {}
        for key, matrix in kaldi_records(features, **options):
            yield matrix, by_key.get(key), key

    def _read_htk(self, features: str, labels: str | None) -> Iterator[Utterance]:
        path = locate(features, self.lst_file)
        matrix = read_htk_file(path, "little" if self.file_format == "htk_little" else "big")
        yield matrix, _read_integers(locate(labels, self.lst_file)) if labels else None, path.name


def _flag(arguments: Mapping[str, Any], name: str, default: bool) -> bool:
    value = arguments.get(name, default)
    words = {"true": True, "1": True, "false": False, "0": False}
    return flag(name, words.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _read_integers(path: Path) -> Array:
    """The demo takes them in any notation, such as the 7.0e+00 of `numpy.savetxt`."""
    values: list[float] = []
    for number, line in numbered_lines(path):
        numerals = line.partition("#")[0]
        try:
            found = list(map(float, numerals.split()))
        except ValueError:
            found = [np.nan]
        if "_" in numerals or not all(map(float.is_integer, found)):
            raise ValueError(f"line {number} of {path} must hold integers, not {line!r:.80}")
        values += found
    if max(map(abs, values), default=0) >= 2**31:
        raise ValueError(f"{path} has a label past int32")
    return np.array(values, np.int32)


def _read_statistics(path: Path, width: int) -> Array:
    data = path.read_bytes()
    header = np.frombuffer(data[:12].ljust(12, b"\0"), "<i4")
    if header[0] != _STATISTICS_MAGIC or len(data) != 12 + 8 * int(header[2]):
        raise OSError(f"{path} is cut short, or is not a train_stat file")
    if header[2] != width:
        raise ValueError(f"{path} is for {header[2]} features, not {width}")
    return np.frombuffer(data, "<f4", offset=12).reshape(2, width)
