import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import choice, flag, integer
from batchloom.compat.speech._base import Array
from batchloom.io._htk import read_htk_file
from batchloom.io._kaldi.read import kaldi_records
from batchloom.io._records import locate, report_repeats
from batchloom.io._text import numbered_lines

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
            `separate_lines`, `has_labels`, `offset_labels` (subtract 1), `shuffle` and `seed` (of
            the entries) and `train_stat` (a file of means and inverse deviations).
        n_ins: The width of the features.
        allow_pipes: Whether a name that ends in `|` may run as a shell command.
    """

    def __init__(
        self, dataset_args: Mapping[str, Any], n_ins: int, *, allow_pipes: bool = False
    ) -> None:
        for key in dataset_args:
            choice("a key of dataset_args", key, _KEYS)  # gpu_chunk only tunes a buffer
        if "lst_file" not in dataset_args:
            raise ValueError("dataset_args needs lst_file")
        self.n_ins = integer("n_ins", n_ins, minimum=1)
        self.lst_file = os.fspath(dataset_args["lst_file"])
        self.file_format = choice(
            "file_format", dataset_args.get("file_format"), ["kaldi", "htk", "htk_little"]
        )
        self.has_labels = flag("has_labels", dataset_args.get("has_labels", True))
        self.separate_lines = flag("separate_lines", dataset_args.get("separate_lines", False))
        self.offset_labels = flag("offset_labels", dataset_args.get("offset_labels", False))
        self.shuffle = flag("shuffle", dataset_args.get("shuffle", False))
        self._random = np.random.RandomState(dataset_args.get("seed"))
        self._allow_pipes = flag("allow_pipes", allow_pipes)
        statistics = dataset_args.get("train_stat")
        self._statistics = (
            None if statistics is None else _read_statistics(Path(statistics), self.n_ins)
        )
        self._entries = self._read_list()
        self._utterances: Iterator[Utterance] | None = None

    def initialize_read(self) -> None:
        if self.shuffle:
            self._entries = [
                self._entries[at] for at in self._random.permutation(len(self._entries))
            ]
        self._utterances = self._read_all()

    def load_next_seq(self) -> Utterance | tuple[None, None, None]:
        """An utterance's features, labels or None, and name; at the end, three Nones."""
        if self._utterances is None:
            raise ValueError("call initialize_read() first, and again after an error")
        utterances, self._utterances = self._utterances, None
        result = next(utterances, (None, None, None))
        self._utterances = utterances
        return result

    def _read_list(self) -> list[tuple[str, str | None]]:
        lines = [
            (number, line.strip())
            for number, line in numbered_lines(self.lst_file, names_files=True)
        ]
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
                    f"line {number} of {self.lst_file} must be `features labels`, not {line!r}"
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
                f"a feature transform such as {first!r} is not supported"
            )
        return rest[0]

    def _read_all(self) -> Iterator[Utterance]:
        read = self._read_kaldi if self.file_format == "kaldi" else self._read_htk
        names: list[str] = []
        for entry in self._entries:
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


def _read_integers(path: Path) -> Array:
    values: list[int] = []
    for number, line in numbered_lines(path):
        try:
            values += map(int, line.split())
        except ValueError:
            raise ValueError(
                f"line {number} of {path} must hold integers, not {line!r:.80}"
            ) from None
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
